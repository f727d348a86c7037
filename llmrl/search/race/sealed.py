"""The finalist against the baseline, on a few seeds each that chose nothing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from llmrl.core.verdicts import Interval
from llmrl.search.race.runs import Run, by_candidate
from llmrl.search.statistics import student

_POWER = 0.8
_MOST_SEEDS = 500


@dataclass(frozen=True)
class Comparison:
    """`gain` is the finalist's mean less the baseline's, with its interval at `confidence`.

    `smallest_gain` is what a test of this size and noise proves four times in five. For an open
    result, `further_trainings` is the size of a new test, both arms together, that would settle a
    difference as large as the measured one; None if it is settled, or no affordable test would.
    """

    gain: Interval
    confidence: float
    verdict: Literal["gain", "loss", "open"]
    smallest_gain: float
    further_trainings: int | None


def level(test: int = 1) -> float:
    """The chance of a false claim in a study's `test`-th test: 2.5%, 1.25%, ..., 5% in all."""
    return 0.05 / 2.0**test


def compare(
    new: Sequence[float], old: Sequence[float], runs: Sequence[Run] = (), test: int = 1
) -> Comparison:
    """`new` and `old` are two or more sealed scores each, and `runs` are the search's."""
    a, b = (float(np.var(arm, ddof=1)) / len(arm) for arm in (new, old))
    mean, error = float(np.mean(new) - np.mean(old)), math.sqrt(a + b)
    freedom = (a + b) ** 2 / (a**2 / (len(new) - 1) + b**2 / (len(old) - 1)) if error else 1
    reach = student(1 - level(test), int(freedom)) * error
    gain = Interval(mean, mean - reach, mean + reach)
    seeds = min(len(new), len(old))
    spread, confidence = error * math.sqrt(seeds / 2), 1 - 2 * level(test)
    smallest = smallest_gain(spread, seeds, test)
    if abs(mean) > reach:
        return Comparison(gain, confidence, "gain" if mean > 0 else "loss", smallest, None)
    enough = (
        n for n in range(seeds, _MOST_SEEDS) if smallest_gain(spread, n, test + 1) < abs(mean)
    )
    return Comparison(gain, confidence, "open", smallest, next((2 * n for n in enough), None))


def smallest_gain(noise: float, seeds: int, test: int = 1) -> float:
    """The gain that `seeds` for each arm prove four times in five, at this standard deviation."""
    freedom = 2 * seeds - 2
    critical = student(1 - level(test), freedom) + student(_POWER, freedom)
    return critical * noise * math.sqrt(2 / seeds)


def noise(runs: Sequence[Run]) -> float | None:
    """The run-to-run standard deviation, once some candidate has two complete runs."""
    squares, freedom = 0.0, 0
    for own in by_candidate(runs).values():
        if scores := [run.score for run in own if run.score is not None]:
            squares += float(np.var(scores)) * len(scores)
            freedom += len(scores) - 1
    return math.sqrt(squares / freedom) if freedom else None
