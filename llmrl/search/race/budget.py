"""What the caps leave of a race, in trainings, and how that is shared out.

`budget.trainings` may be 6 to 1,000. A run starts only if a whole training still fits. One that is
stopped, fails or is cut off costs its share of the baseline's length: in steps where its log has
them, and else in time, or in log lines if every training has as many and that is more.
"""

import math
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

import numpy as np

from llmrl.core.budget import Budget
from llmrl.core.errors import BadInput
from llmrl.core.race import TrainingRun
from llmrl.core.spec import Spec
from llmrl.search.journal import Journal
from llmrl.search.race.split import FEWEST_TRAININGS, Split, split

MOST_TRAININGS = 1000  # in one round; the sampler's cost grows with the runs that it has seen
USUAL_TRAININGS = 40

_TIME_MARGIN = 1.3  # on the sealed test's time
_ABLATES_FROM, _MOST_UNDONE = 30, 8  # trainings, and changes
_TIES = 4  # variants with the very same best score
_ROUNDING = 1e-6


def ablation_trainings(spec: Spec) -> int:
    """The most that the ablation can take: each knob undone, the best and the baseline.

    With edits it undoes only a few changes, and takes the other two from the sealed test.
    """
    if spec.setup.edit:
        trainings = planned_trainings(spec, spec.budget) or USUAL_TRAININGS
        return min(max(trainings // 20, 2), _MOST_UNDONE) * spec.ablation_seeds
    knobs = sum(any(fnmatchcase(name, each) for each in spec.tune) for name in spec.baseline.values)
    return (knobs + 2) * spec.ablation_seeds


def usual_ablation_seeds(spec: Spec) -> int:
    """For a study that edits files. A small race needs all its trainings to find a gain."""
    if not spec.is_race:
        return 4
    return 2 * ((planned_trainings(spec, spec.budget) or USUAL_TRAININGS) >= _ABLATES_FROM)


def planned_trainings(spec: Spec, budget: Budget) -> int | None:
    """What the caps allow before anything is trained. None if only time bounds it."""
    caps = [] if budget.trainings is None else [budget.trainings]
    if budget.env_steps is not None:
        caps.append(budget.env_steps // spec.steps_per_trial)
    return min(caps, default=None)


def planned_split(spec: Spec, budget: Budget) -> Split | None:
    """Raises `BadInput` if the caps are too small or too large. None if only time bounds it."""
    if (trainings := planned_trainings(spec, budget)) is None:
        return None
    seeds, ablation = spec.gate["test_seeds"], ablation_trainings(spec)
    fewest = max(FEWEST_TRAININGS, 2 * (seeds or 0) + 2) + ablation
    if trainings < fewest:
        cap, needed = f"budget.trainings={trainings}", f"budget.trainings={fewest}"
        if trainings != budget.trainings:
            cap = f"budget.env_steps={budget.env_steps}"
            needed = f"budget.env_steps={fewest * spec.steps_per_trial}"
        savings = ", or ablation_seeds=0" * bool(ablation) + ", or test_seeds=null" * bool(seeds)
        raise BadInput(
            f"{cap} cannot pay for the baseline, one variant and the final test"
            f"{' and ablation' * bool(ablation)}.\nUse at least {needed}{savings}."
        )
    if trainings == budget.trainings and trainings - ablation > MOST_TRAININGS:
        raise BadInput(
            f"gate=race takes at most budget.trainings={MOST_TRAININGS}.\n"
            "With more to spend, use gate=sequential, which proves each step."
        )
    return _shared(trainings - ablation, seeds, first=True)


def _within_limits(trainings: int) -> int:
    return min(max(trainings, FEWEST_TRAININGS), MOST_TRAININGS)


def _shared(trainings: int, test_seeds: int | None, first: bool) -> Split:
    trainings = _within_limits(trainings)
    usual = split(trainings)
    seeds = test_seeds or usual.test_seeds
    variants = max(trainings - 2 * seeds - usual.baseline * first, 0)
    race = variants * usual.race // (usual.explore + usual.race)
    return replace(usual, explore=variants - race, race=race, test_seeds=seeds)


@dataclass
class RaceBudget:
    """A running training counts as a whole one, so that no cap can be passed.

    `overhead` is the seconds that a run takes besides its own.
    """

    journal: Journal
    workers: int
    overhead: float = 0.0

    def split(self) -> Split:
        """Of the current round, which is all that has been allowed since the last test."""
        record = self.journal.record
        total = self._begun() + min(self.left(), self._in_time(self.journal.seconds_left()))
        if total == math.inf:  # until the baseline has been timed
            return split(max(USUAL_TRAININGS, min(5 * self.workers, MOST_TRAININGS)))
        trainings, seeds = math.floor(total + _ROUNDING), record.spec.gate["test_seeds"]
        further = record.tests[-1].further_trainings if record.tests else None
        if record.tests and not seeds:  # a stricter test on no more seeds could prove even less
            seeds = max(
                split(_within_limits(trainings)).test_seeds,
                record.race.tests[len(record.tests) - 1].seeds + 1,
            )
        if further and further <= trainings:  # as the last result advised
            seeds = max(further // 2, seeds or 0)
        shares = _shared(trainings, seeds, first=not record.tests)
        if seeds or not self._edits_tie():
            return shares
        seeds = int(min(shares.test, (self.left() + len(self.sealed_runs())) // 2))
        return _shared(trainings, max(seeds, shares.test_seeds), first=True)

    def _edits_tie(self) -> bool:
        """Whether a mended task is at its ceiling, where only the test can use more trainings."""
        spec, runs = self.journal.record.spec, self.journal.record.race.runs
        aim = spec.objective
        scores = [
            (aim.sign * run.outcome.metrics[aim.metric], run.candidate.id)
            for run in runs
            if spec.setup.edit and run.outcome and not run.sealed
        ]
        top, _ = max(scores, default=(0.0, ""))
        tied = {name for score, name in scores if score == top}
        return len(tied) >= _TIES and spec.baseline.id not in tied

    def left(self) -> float:
        """The trainings that the caps on trainings and steps leave, less the ablation's."""
        record = self.journal.record
        spec, budget, runs = record.spec, record.budget, record.race.runs
        caps = [math.inf]
        if budget.trainings is not None:
            caps.append(budget.trainings - record.spent.trainings)
        if budget.env_steps is not None:  # a script may train for longer than it is told to
            each = max([spec.steps_per_trial, *(run.env_steps for run in runs)])
            caps.append((budget.env_steps - record.spent.env_steps) / each)
        return min(caps) - self._running() - ablation_trainings(spec) + _ROUNDING

    def left_to_search(self, shares: Split) -> float:
        most = MOST_TRAININGS - self._begun() - self._test_left(shares)
        in_time = self._in_time(self.seconds_to_search(shares))
        return min(self.left() - self._test_left(shares) - self._testing(), in_time, most)

    def test_seeds(self, shares: Split) -> int:
        """What the search could not use goes to the test, up to as much again."""
        if self.journal.record.spec.gate["test_seeds"]:
            return shares.test_seeds
        seconds = self.journal.seconds_left()
        in_time = self._in_time(None if seconds is None else seconds / _TIME_MARGIN, waves=True)
        affordable = min(min(self.left(), in_time) + len(self.sealed_runs()), 4 * shares.test_seeds)
        return max(int(affordable // 2), 2)

    def seconds_to_search(self, shares: Split) -> float | None:
        """The time left once the sealed test and the ablation are provided for."""
        if (left := self.journal.seconds_left()) is None:
            return None
        later = self._test_left(shares) + ablation_trainings(self.journal.record.spec)
        return left - _TIME_MARGIN * math.ceil(later / self.workers) * (self._pace() or 0.0)

    def binding_cap(self, shares: Split) -> str:
        """The one that ended the search, in words."""
        budget = self.journal.record.budget
        if self._in_time(self.seconds_to_search(shares)) < 1:
            return f"the rest of budget.minutes={budget.minutes:g} is for the sealed test"
        record = self.journal.record
        spent = record.spent.trainings + self._running() + ablation_trainings(record.spec)
        if budget.trainings is not None and budget.trainings - spent - self._test_left(shares) < 1:
            return f"the rest of budget.trainings={budget.trainings} is for the sealed test"
        if self.left() - self._test_left(shares) < 1:
            return f"the rest of budget.env_steps={budget.env_steps} is for the sealed test"
        return "the race has nothing more to try"

    def sealed_runs(self) -> list[TrainingRun]:
        """Those of the current round's test. The baseline's may begin before the search ends."""
        runs, round_ = self.journal.record.race.runs, len(self.journal.record.tests)
        return [run for run in runs if run.sealed and run.round == round_ and run.counts]

    def _test_left(self, shares: Split) -> int:
        return shares.test - min(len(self.sealed_runs()), shares.test_seeds)

    def _begun(self) -> float:
        """What the current round has cost."""
        record = self.journal.record
        own = (run for run in record.race.runs if run.round == len(record.tests))
        return sum(1.0 if run.state == "running" else run.cost for run in own)

    def _in_time(self, seconds: float | None, waves: bool = False) -> float:
        """The further trainings that can end within so many seconds."""
        if seconds is None or (pace := self._pace()) is None:
            return math.inf
        if seconds < pace:
            return 0.0
        turns = seconds // pace if waves else seconds / pace
        return max(self.workers * turns - self._running() / 2, 1.0)

    def _pace(self) -> float | None:
        """The seconds of a rather slow training, as the finalist may be one."""
        times = [run.seconds for run in self.journal.record.race.runs if run.outcome]
        return max(float(np.quantile(times, 0.9)) + self.overhead, 1e-3) if times else None

    def _testing(self) -> float:
        """What agent.test may add to the cost of the running trainings, and of one more."""
        runs = self.journal.record.race.runs
        running = sum(run.tested and run.state == "running" for run in runs)
        return max((run.cost - 1 for run in runs if run.cost > 1), default=0.0) * (running + 1)

    def _running(self) -> int:
        return sum(run.state == "running" for run in self.journal.record.race.runs)
