"""Paired comparisons, and the levels that let one be looked at several times."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist

import numpy as np

from llmrl.core.trials import WORST_QUARTILE, Outcome
from llmrl.core.verdicts import Interval, Objective

_NORMAL = NormalDist()
_POWER = 0.8
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Difference:
    """New minus old over paired seeds, with better positive."""

    mean: float
    spread: float
    seeds: int

    @classmethod
    def of(cls, new: Sequence[float], old: Sequence[float]) -> "Difference":
        gaps = np.subtract(new, old)
        # Rounding error must not pass for a perfectly repeatable gain.
        gaps[np.abs(gaps) <= _ROUNDING * np.maximum(np.abs(new), np.abs(old))] = 0.0
        mean, noise = float(gaps.mean()), _ROUNDING * np.abs(gaps).max()
        spread = float(gaps.std(ddof=1)) if np.ptp(gaps) > noise else 0.0
        return cls(mean if abs(mean) > noise else 0.0, spread, len(gaps))

    @property
    def error(self) -> float:
        return self.spread / math.sqrt(self.seeds)

    def interval(self, tail: float = 0.025) -> Interval:
        """Student's interval, with probability `tail` beyond each end."""
        reach = student(1 - tail, self.seeds - 1) * self.error if self.spread else 0.0
        return Interval(self.mean, self.mean - reach, self.mean + reach)

    def exceeds(self, floor: float, level: float) -> bool:
        """A one-sided test. With no variance it is the sign test: n agreeing seeds give 2^-n."""
        if not self.spread:
            return self.mean > floor and 0.5**self.seeds <= level
        return self.interval(level).low > floor

    def chance_to_exceed(self, floor: float, level: float, seeds: int) -> float:
        """The predictive probability that `exceeds` will hold once there are `seeds` seeds."""
        if not self.spread:
            return float(self.mean > floor)
        share = self.seeds / seeds
        needed = student(1 - level, seeds - 1) * math.sqrt(share)
        return _NORMAL.cdf(((self.mean - floor) / self.error - needed) / math.sqrt(1 - share))

    def detectable(self, level: float) -> float:
        """The excess that these seeds would find four times in five."""
        freedom = max(self.seeds - 1, 1)
        return (student(1 - level, freedom) + student(_POWER, freedom)) * self.error

    def seeds_to_show(self, floor: float, level: float) -> int:
        """The seeds that would find the measured excess four times in five."""
        if not self.spread:
            return math.ceil(-math.log2(level))
        critical = _NORMAL.inv_cdf(1 - level)
        ratio = (critical + _NORMAL.inv_cdf(_POWER)) * self.spread / (self.mean - floor)
        return max(math.ceil(ratio**2 + critical**2 / 2), self.seeds + 1)


def compare(new: Sequence[Outcome], old: Sequence[Outcome], aim: Objective) -> Difference:
    """How much better `new` is than `old`, seed by seed."""
    return Difference.of(*([aim.sign * v for v in per_seed(o, aim.metric)] for o in (new, old)))


def per_seed(outcomes: Sequence[Outcome], metric: str) -> list[float]:
    """One value for each seed, whose mean is the metric."""
    if metric != WORST_QUARTILE:
        return [outcome.metrics[metric] for outcome in outcomes]
    # The mean of the worst quarter is a mean over all seeds of scaled shortfalls from its edge.
    scores = [outcome.metrics["score"] for outcome in outcomes]
    worst = math.ceil(len(scores) / 4)
    edge = sorted(scores)[min(worst, len(scores) - 1)]
    return [edge - max(edge - score, 0.0) * len(scores) / worst for score in scores]


@cache
def look_levels(looks: tuple[int, ...], alpha: float) -> tuple[float, ...]:
    """The level to test at on each look, so that all looks together err with chance `alpha`.

    Error is spent in proportion to seeds (Lan and DeMets). The density of the running sum, over
    the paths that have not yet crossed, is carried from look to look on a grid.
    """
    from scipy.special import ndtr

    levels = []
    sums, mass, before = np.zeros(1), np.ones(1), 0.0
    for seeds in looks:
        share = seeds / looks[-1]
        step = math.sqrt(share - before)
        low, high = -10.0, 10.0
        for _ in range(50):
            bound = (low + high) / 2
            crossing = float(mass @ ndtr((sums - bound) / step))
            low, high = (bound, high) if crossing > alpha * (share - before) else (low, bound)
        levels.append(1 - _NORMAL.cdf(bound / math.sqrt(share)))
        edges = np.linspace(-6 * math.sqrt(share), bound, 401)
        mass = np.diff(ndtr((edges[:, None] - sums) / step), axis=0) @ mass
        sums, before = (edges[1:] + edges[:-1]) / 2, share
    return tuple(levels)


def student(probability: float, freedom: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, probability))
