"""`llmrl ab`: a test of two given sides, which stops as soon as its answer is clear.

The sides train on the same seeds, and are compared at 4, 5, 7, 9, 12, 16, ... of them, up to half
of `budget.trainings`. The last comparison has half of the error rate, and the others share the
rest. A gain that stopped the test early tends to be overstated, so quote the interval.
"""

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from llmrl.core import events
from llmrl.core.candidates import USER, Candidate, Patch
from llmrl.core.errors import Halt, OutOfBudget
from llmrl.core.race import PlannedTest, TrainingRun
from llmrl.core.spec import SIDE_FOLDERS
from llmrl.core.trials import Outcome, summarize
from llmrl.core.verdicts import Interval, SealedTest
from llmrl.core.watcher import Watcher
from llmrl.search.journal import Journal
from llmrl.search.race.budget import MOST_TRAININGS, RaceBudget, planned_trainings
from llmrl.search.race.sealed import Comparison, compare
from llmrl.search.race.standings import Standings, guardrail_words
from llmrl.search.race.trainings import Trainings
from llmrl.search.repeated_runs import refuse_repeated_runs
from llmrl.search.runner import Runner

# On three seeds a side, an all-or-nothing score sets the sides wholly apart 3% of the time.
_FIRST_LOOK = 4
_GROWTH = 1.33
_LAST_LINES = 6  # of a failure, and more if its last frame lies above them


def looks(most: int, had: int = 0) -> dict[int, float]:
    """The numbers of seeds at which the sides are compared, each with its share of the error rate.

    The last has half, as a close call ends there. `had` is the seeds of an earlier round.
    """
    sizes, size = [], _FIRST_LOOK
    while size * math.sqrt(_GROWTH) < most:
        sizes += [size] * (size > had)
        size = round(size * _GROWTH)
    return {**dict.fromkeys(sizes, 0.5 / max(len(sizes), 1)), most: 0.5 if sizes else 1.0}


def is_clear(a: Sequence[float], b: Sequence[float], found: Comparison) -> bool:
    """Sides that vary with the seed, and are equal on every one, are the same program."""
    return found.verdict != "open" or (a == b and len(set(a)) > 1)


class ABTest:
    """A is the study's baseline and B its finalist. `runner_of` gives each one's own runner."""

    def __init__(
        self, journal: Journal, runner_of: Callable[[Candidate], Runner], watcher: Watcher
    ) -> None:
        self._journal, self._record, self._watcher = journal, journal.record, watcher
        spec = self._record.spec
        assert spec.sides is not None
        self._a, self._b, self._runner_of = spec.baseline, spec.sides.candidate, runner_of
        self._trainings = Trainings(journal, runner_of, watcher.notice)
        self._workers = runner_of(self._a).executor.workers
        self._budget = RaceBudget(journal, self._workers)

    def run(self) -> None:
        """Take it from wherever it stands to its end."""
        journal, record = self._journal, self._record
        self._trainings.recover()
        if not record.cycles:
            journal.add(events.CycleOpened(self._a, 0))
        if not record.cycles[0].proposal.patches:
            changes = self._b.changes_from(self._a)
            journal.add(events.Drawn(Patch(self._a.id, self._b, changes, "", USER)))
        if record.test is None:
            if record.pending_test is None:
                most = planned_trainings(record.spec, record.budget) or MOST_TRAININGS
                journal.add(events.FinalistChosen(PlannedTest(self._b, most // 2)))
            test, settled = self._test(record.race.tests[-1].seeds)
            reason = "the answer is clear" if settled else "the budget is spent"
            journal.add(events.Stopped(reason, settled, record.spent))
            journal.add(events.Tested(test))
        if not record.finished:
            journal.add(events.Finished((), ""))

    def _test(self, most: int) -> tuple[SealedTest, bool]:
        """A raised budget goes on from the same runs, at half the error rate."""
        record = self._record
        had = record.tests[-1].baseline.seeds if record.tests else 0
        for seeds, share in looks(most, had).items():
            if seeds < most and 2 * (seeds - self._pairs()) in range(1, self._workers):
                continue  # so small a step would leave workers idle
            self._train(seeds)
            if failed := next((run for run in record.race.runs if run.state == "failed"), None):
                return self._failure(failed), True
            cut_short = self._pairs() < seeds
            test, clear = self._compare(min(self._pairs(), seeds), share)
            if clear or cut_short:
                break
        return test, clear

    def _train(self, seeds: int) -> None:
        """Until both sides have so many seeds, B has failed, or a cap is reached."""
        trainings, budget = self._trainings, self._budget
        with contextlib.suppress(OutOfBudget):
            while (missing := self._missing(seeds)) or trainings.running:
                if missing and len(trainings.running) < self._workers and budget.left() >= 1:
                    trainings.start(*missing[0], sealed=True, seconds=self._journal.seconds_left())
                elif not trainings.running:
                    break
                elif trainings.poll()[1]:
                    for side in (self._a, self._b):
                        self._runner_of(side).limit_disk([])
                self._watcher.progress("comparing", len(self._runs()), 2 * seeds)

    def _missing(self, seeds: int) -> list[tuple[Candidate, int]]:
        """Seed by seed, so that a side that cannot run shows at once."""
        had = {(run.candidate.id, run.seed) for run in self._runs()}
        wanted = [(side, seed) for seed in range(seeds) for side in (self._a, self._b)]
        if any(run.state == "failed" for run in self._runs()):
            wanted = [(self._a, 0)]
        return [(side, seed) for side, seed in wanted if (side.id, seed) not in had]

    def _compare(self, seeds: int, share: float) -> tuple[SealedTest, bool]:
        record, aim = self._record, self._record.spec.objective
        if seeds < 2:
            raise Halt("The budget ran out before each side had two seeds.\nResume with more.")
        old, new = (self._outcomes(side)[:seeds] for side in (self._a, self._b))
        refuse_repeated_runs(record, [old, new])
        a, b = ([aim.sign * each.metrics[aim.metric] for each in side] for side in (old, new))
        found = compare(b, a, test=len(record.tests) + 1, share=share)
        if a == b and is_clear(a, b, found):
            found = replace(found, gain=Interval(0.0, 0.0, 0.0), further_trainings=None)
        test = SealedTest(1, self._b.id, summarize(old), summarize(new), found.gain)
        test = replace(test, confidence=found.confidence, smallest_gain=found.smallest_gain)
        if rail := Standings(record).broken_guardrail(new, old):
            test = replace(test, note=f"With B, {guardrail_words(rail, new, old)}.")
        return replace(test, further_trainings=found.further_trainings), is_clear(a, b, found)

    def _failure(self, run: TrainingRun) -> SealedTest:
        assert run.failure is not None
        a, said = summarize(self._outcomes(self._a)), run.failure.message.strip().splitlines()
        frames = [number for number, line in enumerate(said) if line.lstrip().startswith('File "')]
        start = min([*frames[-1:], max(len(said) - _LAST_LINES, 0)])
        note = "\n".join([f"In {SIDE_FOLDERS[1]}:", *said[start:]])
        return SealedTest(1, self._a.id, a, a, Interval(0.0, 0.0, 0.0), note=note)

    def _runs(self) -> list[TrainingRun]:
        return [run for run in self._record.race.runs if run.counts]

    def _outcomes(self, side: Candidate) -> list[Outcome]:
        own = sorted((r for r in self._runs() if r.candidate.id == side.id), key=lambda r: r.seed)
        return [run.outcome for run in own if run.outcome]

    def _pairs(self) -> int:
        return min(len(self._outcomes(side)) for side in (self._a, self._b))
