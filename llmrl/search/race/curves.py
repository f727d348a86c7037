"""Learning curves reduced to levels that compare, however often and wherever each was logged."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import pairwise
from operator import itemgetter

# (share of the baseline's length, score), in rising order of share.
Curve = Sequence[tuple[float, float]]

STEP = 0.05
# Curves are compared only here, so one that is logged often has no more chances to look bad.
CHECKPOINTS = tuple(STEP * index for index in range(1, 17))

_WINDOW = 0.3  # the latest part of the training so far, over which a level is averaged
_ROUNDING = 1e-9
_share = itemgetter(0)


def last_checkpoint(curve: Curve) -> int:
    """The index of the last multiple of `STEP` that it has reached, which may be no checkpoint."""
    return math.floor(curve[-1][0] / STEP + _ROUNDING) - 1 if curve else -1


def level(curve: Curve, share: float) -> float:
    """The recent mean score at this share. NaN if the curve ends before it or starts well after."""
    if not curve or curve[-1][0] < share - _ROUNDING or curve[0][0] > share + STEP - _ROUNDING:
        return math.nan
    return _mean(curve, (1 - _WINDOW) * share, share)


def late_level(curve: Curve) -> float:
    """Where it ended, with the noise of its last points averaged out. NaN if it is too short."""
    if len(curve) < 5 or (end := curve[-1][0]) <= 0:
        return math.nan
    parts = [_mean(curve, tenth * end / 10, (tenth + 1) * end / 10) for tenth in range(5, 10)]
    # A mean would lag behind a curve that is still rising, or collapsing.
    if parts in (sorted(parts), sorted(parts, reverse=True)) and not math.isclose(*parts[-2:]):
        return _mean(curve, 0.97 * end, end)
    return _mean(curve, 0.75 * end, end)


def _mean(curve: Curve, start: float, end: float) -> float:
    """Of the line through its points. It is exact for a flat curve, so that ties stay ties."""
    inside = curve[bisect_right(curve, start, key=_share) : bisect_left(curve, end, key=_share)]
    first = _score_at(curve, start)
    points = [(start, first), *inside, (end, _score_at(curve, end))]
    area = sum((b - a) * ((y - first) + (z - first)) for (a, y), (b, z) in pairwise(points))
    return first + area / (2 * (end - start))


def _score_at(curve: Curve, share: float) -> float:
    after = bisect_left(curve, share - _ROUNDING, key=_share)
    if after in (0, len(curve)):
        return curve[0 if after == 0 else -1][1]
    (a, y), (b, z) = curve[after - 1], curve[after]
    return z if b <= share + _ROUNDING else y + (z - y) * (share - a) / (b - a)
