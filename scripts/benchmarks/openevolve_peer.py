"""OpenEvolve and llmrl on one noisy task: the gain that each claims, and what fresh seeds confirm.

    python -m venv VENV && VENV/bin/pip install openevolve==0.4.1
    python scripts/benchmarks/openevolve_peer.py VENV/bin/python [KEY=VALUE ...] [--repeats 3]

Both tune four Q-learning settings on FrozenLake, from one baseline and with one model. llmrl's
study runs first, and OpenEvolve then gets as many trials as that study used in all its stages,
rounded up to a whole program. The replies of both are constrained to settings that are in range.

Overrides such as llm.model=NAME hold for both. Work is kept under outputs/benchmarks, so running
the command again continues it; an OpenEvolve run that was cut off begins again.
"""

import argparse
import contextlib
import json
import math
import os
import shutil
import signal
import subprocess
import time
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any

from openevolve_server import PARENT, Programs, Server, train
from resumable import finish

from llmrl.core.candidates import Candidate
from llmrl.core.record import Record
from llmrl.core.seeds import Seeds
from llmrl.core.spec import Spec
from llmrl.core.text import digest
from llmrl.search.folder import read_study
from llmrl.search.statistics import compare
from llmrl.storage.files import write_json, write_text

OUT = Path("outputs/benchmarks/openevolve")
VERSION = "0.4.1"
FRESH_SEEDS = 500
STUDY = (
    "env=frozenlake",
    "tune=[agent.learning_rate,agent.discount,agent.epsilon_end,agent.epsilon_decay]",
    "guardrails.trap_rate=null",  # so that both pursue the score alone
    "budget.cycles=2",  # each costs OpenEvolve several calls, which are slow on a CPU
    "test_seeds=28",  # the trials then come to a multiple of --seeds-each, given a winner
    "ablation_seeds=0",
)

# It runs in OpenEvolve's venv, which has no llmrl, so the server does the training.
EVALUATOR = """\
import json
from pathlib import Path
from urllib.request import urlopen


def evaluate(program_path, url):
    body = json.dumps({"program": Path(program_path).read_text()})
    with urlopen(url, body.encode()) as response:
        return json.load(response)
"""
# OpenEvolve's own are several times as long, and ask for code.
TEMPLATES = {
    "full_rewrite_user": "Best programs so far:\n{evolution_history}\n\n"
    + PARENT
    + "{current_program}\n{metrics}\n\nRewrite the current program to raise combined_score.",
    "evolution_history": "{top_programs}",
    "top_program": "{program_snippet} scored {score}",
}
# As in llmrl's prompt, the example is from another field, so that only its form can be copied.
SYSTEM = """\
You are an expert in reinforcement learning. You improve a Q-learning agent by experiment.
Task: {task}
Aim: maximize combined_score, the mean return after {episodes} training episodes.

A program holds these settings:
{knobs}

Reply in JSON with your main change, and then the whole new program. Change one or two settings. \
Tiny steps are lost in the noise, and the end of a range is too far.
For example, if bread is raw and flat with {{"heat": 120, "minutes": 40, "yeast": 0.1}}, reply:
{{"raise": "heat", "program": {{"heat": 240, "minutes": 40, "yeast": 0.3}}}}"""


def configuration(spec: Spec, server: Server, iterations: int) -> dict[str, Any]:
    knobs = "\n".join(f"{key}, {k.range}: {k.meaning}" for key, k in server.programs.knobs.items())
    system = SYSTEM.format(task=spec.task, episodes=spec.setup.training.episodes, knobs=knobs)
    return {
        "max_iterations": iterations,
        "random_seed": spec.seed,
        "language": "python",
        "diff_based_evolution": False,
        "llm": {
            "models": [{"name": spec.model}],
            "api_base": f"{server.url}/v1",
            "api_key": "unused",
            "max_tokens": 256,
            "timeout": 3600,
            "retries": 0,
        },
        "prompt": {"system_message": system, "template_dir": ".", "num_diverse_programs": 0},
        # The default five islands and archive of 100 would leave a short run little selection.
        "database": {"num_islands": 1, "archive_size": 3, "embedding_model": None},
        "evaluator": {
            "cascade_evaluation": False,
            "max_retries": 0,
            "evaluator_args": {"url": f"{server.url}/score"},
        },
    }


def evolve(python: Path, folder: Path, server: Server, files: dict[str, str]) -> None:
    """Run OpenEvolve's own command on these files, and serve it until it ends."""
    shutil.rmtree(folder, ignore_errors=True)
    for name, text in files.items():
        write_text(folder / name, text)
    arguments = ["initial.py", "evaluator.py", "--config", "config.yaml", "--output", "."]
    with (folder / "console.log").open("w") as log:
        process = subprocess.Popen(
            [python, "-m", "openevolve.cli", *arguments],
            cwd=folder,
            env={},  # no key, proxy or other address reaches it
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        while process.poll() is None:
            server.handle_request()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # with its worker
    if process.returncode:
        raise SystemExit(f"OpenEvolve failed. See {folder / 'console.log'}.")


def openevolve_row(python: Path, folder: Path, study: Record, seeds_each: int) -> dict[str, Any]:
    """Its claim is its best program's score minus its first's, as its own evaluator gave them."""
    spec, began = study.spec, time.monotonic()
    iterations = math.ceil(study.spent.trials / seeds_each) - 1  # the first program is scored too
    with Server(spec, seeds_each) as server:
        files = {f"{name}.txt": text for name, text in TEMPLATES.items()} | {
            "initial.py": server.programs.write(spec.baseline),
            "evaluator.py": EVALUATOR,
            "config.yaml": json.dumps(configuration(spec, server, iterations), indent=2),
        }
        evolve(python, folder, server, files)
    write_json(folder / "calls.json", server.calls)
    print(f"{folder} took {time.monotonic() - began:.0f} s", flush=True)
    best = server.programs.read((folder / "best/best_program.py").read_text())
    assert best is not None
    metrics = json.loads((folder / "best/best_program_info.json").read_text())["metrics"]
    return {
        "trials": server.trials,
        "calls": len(server.calls),
        "valid": sum(call["valid"] for call in server.calls),
        "variants": len(server.tried - {spec.baseline.id}),
        "claimed": {"mean": metrics["combined_score"] - server.scores[0]},
        **confirm(spec, best),
    }


def llmrl_row(study: Record) -> dict[str, Any]:
    return {
        "trials": study.spent.trials,
        "calls": study.spent.llm_calls,
        "valid": sum(bool(cycle.proposal.patches) for cycle in study.cycles),
        "variants": len({p.candidate.id for cycle in study.cycles for p in cycle.proposal.patches}),
        "claimed": asdict(study.tests[-1].gain),
        **confirm(study.spec, study.incumbent),
    }


def confirm(spec: Spec, winner: Candidate) -> dict[str, Any]:
    # Stages never share a seed, and only a study of code runs this one.
    seeds = Seeds(spec.seed).draw("smoke", 0, FRESH_SEEDS)
    gain = compare(train(spec, winner, seeds), train(spec, spec.baseline, seeds), spec.objective)
    return {"confirmed": asdict(gain.interval()), "winner": Programs(spec).write(winner)}


def shown(gain: dict[str, float]) -> str:
    interval = f" ({gain['low']:.3f} to {gain['high']:.3f})" if "low" in gain else ""
    return f"{gain['mean']:+.3f}{interval}"


def print_table(repeats: list[dict[str, Any]]) -> None:
    print(
        f"\nOpenEvolve {VERSION} and llmrl, both with {repeats[0]['model']}. Gains are confirmed "
        f"on {FRESH_SEEDS} fresh seeds, and intervals are 95%.\n\n"
        "| Seed | Tool | Trials | Model calls | Valid replies | Distinct variants | Claimed gain "
        f"| Confirmed gain | Claimed minus confirmed |\n|{'---|' * 9}"
    )
    for tool in ("OpenEvolve", "llmrl"):
        rows = {str(seed): repeat[tool] for seed, repeat in enumerate(repeats)}
        counts, gains = ("trials", "calls", "valid", "variants"), ("claimed", "confirmed")
        mean: dict[str, Any] = {k: fmean(row[k] for row in rows.values()) for k in counts}
        mean |= {k: {"mean": fmean(row[k]["mean"] for row in rows.values())} for k in gains}
        for seed, row in {**rows, "mean": mean}.items():
            excess = row["claimed"]["mean"] - row["confirmed"]["mean"]
            cells = [*(f"{round(row[k], 1):g}" for k in counts), *(shown(row[k]) for k in gains)]
            print(f"| {seed} | {tool} | {' | '.join(cells)} | {excess:+.3f} |")


def installed_version(python: Path) -> str:
    ask = "from importlib.metadata import version; print(version('openevolve'))"
    try:
        return subprocess.run([python, "-c", ask], capture_output=True, text=True).stdout.strip()
    except OSError:
        return ""


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("python", type=Path, help="the interpreter that has OpenEvolve")
    parser.add_argument("overrides", nargs="*", help="for both tools, such as llm.model=NAME")
    parser.add_argument("--repeats", type=int, default=3, help="study seeds, counted from 0")
    parser.add_argument("--seeds-each", type=int, default=16, help="that score a program")
    options = parser.parse_intermixed_args()
    python = options.python.absolute()  # resolving the link would leave the venv
    if installed_version(python) != VERSION:
        parser.error(f"{python} does not have openevolve=={VERSION}. --help says how to get it.")
    if min(options.repeats, options.seeds_each) < 1:
        parser.error("--repeats and --seeds-each must be 1 or more.")
    overrides = [*STUDY, *options.overrides]
    out = OUT / digest(overrides)[:8]  # so that other settings never continue these results
    repeats = []
    for seed in range(options.repeats):
        ours, theirs = out / f"llmrl-{seed}", out / f"openevolve-{options.seeds_each}-each-{seed}"
        saved = theirs.with_suffix(".json")
        if not saved.exists():
            finish(ours, [*overrides, f"seed={seed}"])
            study = read_study(ours)
            peer = openevolve_row(python, theirs, study, options.seeds_each)
            rows = {"model": study.spec.model, "llmrl": llmrl_row(study), "OpenEvolve": peer}
            write_json(saved, rows)
        repeats.append(json.loads(saved.read_text()))
    print_table(repeats)


if __name__ == "__main__":
    main()
