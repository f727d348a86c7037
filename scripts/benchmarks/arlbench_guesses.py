"""A model's opening guesses for each ARLBench task, as the file that `arlbench.py --guesses` reads.

    python scripts/benchmarks/arlbench_guesses.py FOLDER OUT [llm=... ...]

The model gets the race's own first prompt: the task's name, and each knob with its range and value.
It sees no result. Calls are taped under OUT, so running the command again continues it. With
llm=manual, one run writes every prompt, and the next takes the replies that are saved beside them.
"""

import argparse
import contextlib
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from arlbench_llmrl import task_spec
from arlbench_tasks import Task, load_tasks

from llmrl.core.errors import NoValidReply, OutOfBudget
from llmrl.core.evidence import gather_evidence
from llmrl.core.record import Record
from llmrl.core.trials import Measurement
from llmrl.core.watcher import Watcher
from llmrl.driver.building import make_llm, space_of
from llmrl.llm.conversation import Conversation
from llmrl.runtime.components import build
from llmrl.search.race.schedule import proposals_wanted
from llmrl.search.race.split import split

TRAININGS = 20
_WAIT = 2.0  # seconds, for a reply under llm=manual


def opening(task: Task, model: list[str], folder: Path) -> list[dict[str, float]]:
    """Raises `OutOfBudget` while a manual reply is missing."""
    spec = task_spec(task, TRAININGS, model)
    folder.mkdir(parents=True, exist_ok=True)
    patience = _WAIT if spec.choices["llm"] == "manual" else None
    llm = Conversation(make_llm(spec.llm, folder), folder, spec.budget, Watcher(), lambda: patience)
    record = replace(Record.start(spec), baseline_measurement=Measurement(0, {}, {}))
    shares = split(TRAININGS)
    evidence = gather_evidence(record, space_of(spec))
    evidence = replace(evidence, trainings=shares.explore + shares.race)
    try:
        wanted, rng = proposals_wanted([], shares, asked=0), np.random.default_rng(0)
        proposal = build(spec.proposer, llm=llm).propose(evidence, wanted, rng)
    except NoValidReply:
        return []
    return [
        {name.removeprefix("agent."): value for name, value in patch.changes.items()}
        for patch in proposal.patches
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("model", nargs="*", help="overrides; the default model without any")
    args = parser.parse_args()
    guesses = {}
    for task in load_tasks(args.folder, args.out / "tasks"):
        with contextlib.suppress(OutOfBudget):
            guesses[task.name] = opening(task, ["proposer=llm", *args.model], args.out / task.name)
            (args.out / "guesses.json").write_text(json.dumps(guesses, indent=1))
        print(task.name, len(guesses[task.name]) if task.name in guesses else "waits", flush=True)


if __name__ == "__main__":
    main()
