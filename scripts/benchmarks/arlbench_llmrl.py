"""llmrl's own race on a recorded task: the real study, with an executor that replays the table."""

import contextlib
import json
import math
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any

from arlbench_tasks import MEANINGS, Range, Task
from timing import spec_of

from llmrl.core.candidates import Candidate
from llmrl.core.earlier import EarlierRuns
from llmrl.core.errors import SeedIgnored
from llmrl.core.knobs import Knob
from llmrl.core.overrides import quote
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
        CurveFile(job.spool).append([CurvePoint(step, step, score)])
        if step < len(curve) and math.isfinite(score):
            return False
        result = Outcome({"score": score}, step, curve) if math.isfinite(score) else _DIVERGED
        save_result(spool_file(job.spool), job.trials[0], result, step / 10)
        return True


class Race:
    """Studies at one budget. With `advised`, a scripted model gives its guesses."""

    def __init__(self, budget: int, advised: bool, folder: Path) -> None:
        self._replies = folder.resolve() / "replies.json"
        self._replies.write_text("[]")
        model = ["proposer=llm", "llm=scripted", f"llm.replies={quote(str(self._replies))}"]
        # Composing takes longer than a study, so each task puts its knobs in place of this one.
        self._spec = spec_of(
            "agent=script",
            "agent.command='true {x} {seed}'",
            "agent.knobs.x={value:0.5,low:0,high:1,meaning:Unused}",
            *(model if advised else ["proposer=sampler"]),
            f"budget.trainings={budget}",
        )

    def study(
        self,
        task: Task,
        seed: int,
        guesses: Sequence[Settings] = (),
        earlier: tuple[EarlierRuns, ...] = (),
    ) -> dict[str, Any]:
        self._replies.write_text(json.dumps(_replies(guesses)))
        knobs = tuple(_knob(name, each) for name, each in task.ranges.items())
        defaults = zip(knobs, task.defaults.values(), strict=True)
        start = Candidate({knob.name: knob.check(value) for knob, value in defaults})
        spec = replace(self._spec, seed=seed, knobs=knobs, baseline=start, earlier=earlier)
        with tempfile.TemporaryDirectory() as name:
            journal = Journal(Path(name), spec)
            with contextlib.suppress(SeedIgnored):
                make_study(Path(name), journal, spec.budget, Replay(task), Watcher()).run()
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


def _knob(name: str, each: Range) -> Knob:
    kind, scale = "integer" if each.whole else "real", "log" if each.log else "linear"
    return Knob(f"agent.{name}", MEANINGS[name], kind, each.low, each.high, scale)


def _replies(guesses: Sequence[Settings]) -> list[str]:
    variants = [{f"agent.{name}": value for name, value in each.items()} for each in guesses]
    later = (variants[start : start + _LATER] for start in range(_OPENING, len(variants), _LATER))
    replies = [{"action": "tune", "variants": each} for each in (variants[:_OPENING], *later)]
    replies.append({"action": "stop"})
    return [json.dumps({**reply, "explanation": "From the benchmark's list."}) for reply in replies]


def _settings(values: Mapping[str, Any]) -> Settings:
    return {name.removeprefix("agent."): value for name, value in values.items()}
