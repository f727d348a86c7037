"""A race's final test: its best variant against the baseline, on a few held-out seeds each.

The sides are compared as independent samples, since two settings on one seed barely correlate in
deep RL. The interval is wider than Welch's, which covers too seldom on so few runs. Further tests
have more seeds, at 97.5%, 98.75% and so on, and a variant that is proven is not tested again. A
test that lost runs uses fewer seeds, and the study pauses if it cannot pay for two a side.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from llmrl.core.verdicts import Interval
from llmrl.search.race.runs import BASELINE, Run, by_candidate
from llmrl.search.statistics import student

_POWER = 0.8
_MOST_SEEDS = 500
_FREEDOM = 1.3  # in effect, for each seed of an arm after its first; a pooled t-test would have 2
_ROUNDING = 1e-12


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
    new: Sequence[float],
    old: Sequence[float],
    runs: Sequence[Run] = (),
    test: int = 1,
    finalist: str | None = None,
    share: float = 1.0,
) -> Comparison:
    """`new` and `old` are two or more sealed scores each, and `runs` are the search's.

    The means are of sealed scores alone. Welch's interval covers only 85% of the time on so few
    deep-RL runs, which often miss a rarer outcome altogether, so it is widened in two ways. A test
    that looks at its runs more than once gives each look a `share` of its error rate.
    """
    a, b = _variance(new, runs, finalist) / len(new), _variance(old, runs, BASELINE) / len(old)
    mean, error = float(np.mean(new) - np.mean(old)), math.sqrt(a + b)
    # Rounding error must not pass for a perfectly repeatable gain.
    mean *= abs(mean) > _ROUNDING * float(np.abs([*new, *old]).max())
    part = a / (a + b) if error else 0.5
    freedom = 1 / (part**2 / (len(new) - 1) + (1 - part) ** 2 / (len(old) - 1))
    seeds = min(len(new), len(old))
    # The second part is what it would cost if one more seed ended as the other arm's did.
    reach = math.hypot(student(1 - share * level(test), freedom) * error, mean / seeds)
    gain = Interval(mean, mean - reach, mean + reach)
    spread, confidence = error * math.sqrt(seeds / 2), 1 - 2 * level(test)
    smallest = smallest_gain(spread, seeds, test)
    if abs(mean) > reach:
        return Comparison(gain, confidence, "gain" if mean > 0 else "loss", smallest, None)
    sizes = range(seeds, _MOST_SEEDS)
    enough = (2 * n for n in sizes if smallest_gain(spread, n, test + 1) < abs(mean))
    return Comparison(gain, confidence, "open", smallest, next(enough, None))


def smallest_gain(noise: float, seeds: int, test: int = 1) -> float:
    """The gain that `seeds` for each arm prove four times in five, at this standard deviation."""
    freedom = _FREEDOM * (seeds - 1)
    critical = student(1 - level(test), freedom) + student(_POWER, freedom)
    return critical * noise * math.sqrt(2 / seeds / (1 - seeds**-2))


def noise(runs: Sequence[Run]) -> float | None:
    """The run-to-run standard deviation, once two complete runs have been repeats."""
    squares, freedom = 0.0, 0
    for own in by_candidate(runs).values():
        if scores := [run.score for run in own if run.score is not None]:
            squares += float(np.var(scores)) * len(scores)
            freedom += len(scores) - 1
    return math.sqrt(squares / freedom) if freedom >= 2 else None


def _variance(sealed: Sequence[float], runs: Sequence[Run], candidate: str | None) -> float:
    """The arm's runs in the search helped to choose, so they may only add to its variance."""
    own = (run.score for run in runs if run.candidate == candidate and run.score is not None)
    return max(float(np.var(scores, ddof=1)) for scores in (sealed, [*sealed, *own]))
