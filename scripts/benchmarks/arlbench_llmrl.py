"""llmrl's own race on a recorded task: the real study, with an executor that replays the table."""

import contextlib
import json
import math
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from arlbench_tasks import MEANINGS, Task
from timing import spec_of

from llmrl.core.errors import SeedIgnored
from llmrl.core.overrides import quote
from llmrl.core.spec import Spec
from llmrl.core.trials import CurvePoint, Failure, Outcome
from llmrl.core.watcher import Watcher
from llmrl.driver.opening import make_study
from llmrl.execution.executors import Executor
from llmrl.execution.jobs import CurveFile, Job, save_result, spool_file
from llmrl.search.journal import Journal

Settings = Mapping[str, float]

_DIVERGED = Failure("not_finite", "The score is not a number.")
# The first reply holds the opening guesses, and each later one as many as may be asked for.
_OPENING, _LATER = 6, 3


class Replay(Executor):
    """One worker, which logs one evaluation at each poll."""

    local = True

    def __init__(self, task: Task) -> None:
        super().__init__()
        self._task, self._curves, self._steps = task, {}, {}

    def _start(self, jobs: Sequence[Job]) -> list[Future]:
        for job in jobs:
            (trial,) = job.trials
            curve = self._task.curve(_settings(trial.candidate.values), trial.seed)
            self._curves[job], self._steps[job] = self._task.as_recorded(curve), 0
        return [Future() for _ in jobs]

    def _wait(self, seconds: float) -> None:
        for job, future in self.running.items():
            if not future.done() and (not job.ticket.exists() or self._evaluate(job)):
                future.set_result(None)

    def _evaluate(self, job: Job) -> bool:
        """Whether the training has ended."""
        self._steps[job] += 1
        step, curve = self._steps[job], self._curves[job]
        score = curve[step - 1]
        steps = step * self._task.steps // len(curve)
        CurveFile(job.spool).append([CurvePoint(steps, step, score)])
        if step < len(curve) and math.isfinite(score):
            return False
        result = Outcome({"score": score}, steps, curve) if math.isfinite(score) else _DIVERGED
        save_result(spool_file(job.spool), job.trials[0], result, step / 10)
        return True


def task_spec(task: Task, budget: int, overrides: Sequence[str]) -> Spec:
    """The task as its user would describe their script. The command is never run."""
    environment, _, algorithm = task.name.rpartition("_")
    knobs = [
        f"agent.knobs.{name}={{value:{each.default},low:{each.low},high:{each.high},"
        f"meaning:{quote(MEANINGS[name])},kind:{'integer' if each.whole else 'real'},"
        f"scale:{'log' if each.log else 'linear'}}}"
        for name, each in task.ranges.items()
    ]
    flags = " ".join(f"--{name} {{{name}}}" for name in ("seed", "steps", *task.ranges))
    words = f"Earn the highest return with {algorithm.upper()} on {environment}."
    own = [f"agent.command={quote(f'true {flags}')}", f"task={quote(words)}", *knobs]
    sizes = [f"training.steps={task.steps}", f"budget.trainings={budget}"]
    return spec_of("agent=script", *own, *sizes, *overrides)


def scripted(guesses: Sequence[Settings], path: Path) -> list[str]:
    """The overrides for a scripted model that gives these guesses."""
    variants = [{f"agent.{name}": value for name, value in each.items()} for each in guesses]
    later = (variants[start : start + _LATER] for start in range(_OPENING, len(variants), _LATER))
    replies = [{"action": "tune", "variants": each} for each in (variants[:_OPENING], *later)]
    replies.append({"action": "stop"})
    said = [json.dumps({**reply, "explanation": "From the benchmark's list."}) for reply in replies]
    path.write_text(json.dumps(said))
    return ["proposer=llm", "llm=scripted", f"llm.replies={quote(str(path.resolve()))}"]


def study(task: Task, spec: Spec, folder: Path) -> dict[str, Any]:
    folder.mkdir(parents=True, exist_ok=True)
    journal = Journal(folder, spec)
    with contextlib.suppress(SeedIgnored):
        make_study(folder, journal, spec.budget, Replay(task), Watcher()).run()
    record, baseline = journal.record, task.true_score(task.defaults)
    cost = {"budget": spec.budget.trainings, "spent": record.spent.trainings}
    if not record.tests:  # it took equal runs for a script that ignores its seed
        nothing = dict.fromkeys(("gain", "claimed", "tested_gain", "noise"), 0.0)
        return {**cost, "score": baseline, "interval": None, "refused": True, **nothing}
    test = record.test
    best, tested = (
        _settings(each.values) for each in (record.incumbent, record.race.tests[-1].finalist)
    )
    interval = [test.tested_gain.low / task.scale, test.tested_gain.high / task.scale]
    return {
        **cost,
        "score": task.true_score(best),
        "gain": task.true_score(best) - baseline,
        "claimed": test.gain.mean / task.scale,
        # The interval is of the finalist's gain, even where the baseline stands.
        "interval": None if test.note else interval,
        "tested_gain": task.true_score(tested) - baseline,
        "noise": math.sqrt((task.noise(tested) ** 2 + task.noise(task.defaults) ** 2) / 2),
    }


def _settings(values: Mapping[str, Any]) -> Settings:
    return {name.removeprefix("agent."): value for name, value in values.items()}
