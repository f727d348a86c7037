"""llmrl's own race on a recorded task: the real study, with an executor that replays the table."""

import json
import math
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any

from arlbench_tasks import Task
from timing import spec_of

from llmrl.core.overrides import quote
from llmrl.core.spec import Spec
from llmrl.core.trials import CurvePoint, Failure, Outcome, Result
from llmrl.core.watcher import Watcher
from llmrl.driver.building import make_study
from llmrl.execution.executors import Executor
from llmrl.execution.jobs import CurveFile, Job, save_result, spool_file
from llmrl.search.journal import Journal

Settings = Mapping[str, float]

_DIVERGED = Failure("non_finite", "The score is not a number.")
# The first reply holds the opening guesses, and each later one as many as may be asked for.
_OPENING, _LATER = 4, 3


class Replay(Executor):
    """One worker, which logs one evaluation at each poll."""

    local = True

    def __init__(self, task: Task) -> None:
        super().__init__()
        self._task, self._ahead = task, {}

    def _start(self, jobs: Sequence[Job]) -> list[Future]:
        for job in jobs:
            (trial,) = job.trials
            curve = self._task.curve(_settings(trial.candidate.values), trial.seed)
            self._ahead[job] = enumerate(curve.tolist(), 1)
        return [Future() for _ in jobs]

    def _wait(self, seconds: float) -> None:
        for job, future in self.running.items():
            if not future.done() and (not job.ticket.exists() or self._evaluate(job)):
                future.set_result(None)

    def _evaluate(self, job: Job) -> bool:
        """Whether the training has ended."""
        step, score = next(self._ahead[job])
        CurveFile(job.spool).append([CurvePoint(step, step, score)])
        if step < self._task.returns.shape[2] and math.isfinite(score):
            return False
        result: Result = Outcome({"score": score}, step) if math.isfinite(score) else _DIVERGED
        save_result(spool_file(job.spool), job.trials[0], result, step / 10)
        return True


class Race:
    """Studies of one task at one budget. With `advised`, a scripted model gives its guesses."""

    def __init__(self, task: Task, budget: int, advised: bool, folder: Path) -> None:
        self._task, self._replies = task, folder.resolve() / "replies.json"
        self._replies.write_text("[]")
        self._spec = _spec(task, budget, self._replies if advised else None)

    def study(self, task: Task, seed: int, guesses: Sequence[Settings] = ()) -> dict[str, Any]:
        """`task` has the same knobs as the first, but may have other returns."""
        self._replies.write_text(json.dumps(_replies(guesses)))
        spec = replace(self._spec, seed=seed)
        with tempfile.TemporaryDirectory() as name:
            journal = Journal(Path(name), spec)
            make_study(Path(name), journal, spec.budget, Replay(task), Watcher()).run()
        record, test = journal.record, journal.record.test
        best, tested = (
            _settings(each.values) for each in (record.incumbent, record.race.tests[-1].finalist)
        )
        baseline = task.true_score(task.defaults)
        return {
            "budget": spec.budget.trainings,
            "spent": record.spent.trainings,
            "score": task.true_score(best),
            "gain": task.true_score(best) - baseline,
            "claimed": test.gain.mean,
            # The interval is of the finalist's gain, even where the baseline stands.
            "interval": None if test.note else [test.tested_gain.low, test.tested_gain.high],
            "tested_gain": task.true_score(tested) - baseline,
            "noise": math.sqrt((task.noise(tested) ** 2 + task.noise(task.defaults) ** 2) / 2),
        }


def _spec(task: Task, budget: int, replies: Path | None) -> Spec:
    knobs = [
        f"agent.knobs.{name}={{value:{each.default},low:{each.low},high:{each.high},"
        f"kind:{'integer' if each.whole else 'real'},scale:{'log' if each.log else 'linear'}}}"
        for name, each in task.ranges.items()
    ]
    flags = " ".join(f"--{name} {{{name}}}" for name in ("seed", *task.ranges))
    script = ["agent=script", f"agent.command={quote(f'true {flags}')}"]
    model = ["proposer=llm", "llm=scripted", f"llm.replies={quote(str(replies))}"]
    proposer = model if replies else ["proposer=sampler"]
    return spec_of(*script, *knobs, *proposer, f"budget.trainings={budget}")


def _replies(guesses: Sequence[Settings]) -> list[str]:
    variants = [{f"agent.{name}": value for name, value in each.items()} for each in guesses]
    later = (variants[start : start + _LATER] for start in range(_OPENING, len(variants), _LATER))
    replies = [{"action": "tune", "variants": each} for each in (variants[:_OPENING], *later)]
    replies.append({"action": "stop"})
    return [json.dumps({**reply, "explanation": "From the benchmark's list."}) for reply in replies]


def _settings(values: Mapping[str, Any]) -> Settings:
    return {name.removeprefix("agent."): value for name, value in values.items()}
