"""Statistics for a handful of studies."""

import math
from collections.abc import Sequence

import numpy as np

from llmrl.core.verdicts import Interval

_RESAMPLES = 4000


def mean_interval(
    values: Sequence[float], minus: Sequence[float] = (), alpha: float = 0.05
) -> Interval:
    """The mean of `values`, less that of the independent sample `minus`. Each needs two values.

    A bootstrap of five values is far too narrow, so each end is the further of the bootstrap's
    and Student's (Welch's, for two samples).
    """
    from scipy.special import stdtrit

    rng = np.random.default_rng(0)
    mean, resampled, variances, freedoms = 0.0, np.zeros(_RESAMPLES), [], []
    for sign, sample in ((1, values), (-1, minus)):
        if len(sample):
            data = np.sort(sample)  # so that the order of the studies does not matter
            mean += sign * float(data.mean())
            resampled += sign * rng.choice(data, (_RESAMPLES, len(data))).mean(axis=1)
            variances.append(float(data.var(ddof=1)) / len(data))
            freedoms.append(len(data) - 1)
    total = sum(variances)
    if total == 0:
        return Interval(mean, mean, mean)
    freedom = 1 / sum((v / total) ** 2 / f for v, f in zip(variances, freedoms, strict=True))
    half = float(stdtrit(freedom, 1 - alpha / 2)) * math.sqrt(total)
    low, high = np.quantile(resampled, [alpha / 2, 1 - alpha / 2])
    return Interval(mean, min(float(low), mean - half), max(float(high), mean + half))


def interquartile_mean(values: Sequence[float]) -> float:
    """The mean without the lowest and highest quarters, which are rounded down."""
    cut = len(values) // 4
    return float(np.mean(sorted(values)[cut : len(values) - cut]))


def probability_of_improvement(ours: Sequence[float], theirs: Sequence[float]) -> float:
    """How often one of ours is above one of theirs. A tie counts as half."""
    return float((np.sign(np.subtract.outer(ours, theirs)).mean() + 1) / 2)
