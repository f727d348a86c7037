"""Whether a running training is so far behind that the rest of it is not worth its cost.

A run is never stopped on a tie, so a sparse reward that nothing has found yet stops nothing. The
baseline, a leader's further seeds and the final test always run to their end. Nothing is stopped if
there is no curve, the objective is not `score`, an `env.*` setting is tuned, or a training takes
under 0.2 s.
"""

import math
from collections.abc import Sequence

import numpy as np

from llmrl.search.race.curves import CHECKPOINTS, STEP, last_checkpoint, level
from llmrl.search.race.runs import BASELINE, Run

_FIRST_CHECKPOINT = 3  # a fifth of the way; before that, curves say too little
_FEWEST_FINISHED = 3
_SAFE_QUANTILE = 0.6  # a run that is ahead of this share of all runs goes on
_LEADERS = 0.2  # the share of the finished runs that a run must be behind, and at least two
_RISE = 2  # the checkpoints over which a rise is measured
_ALIKE = 0.1  # of a run's gap to the best level: a run no further ahead of it is its precedent
_CONTEMPORARIES = 10  # a precedent is not held to later runs, which a wiser sampler chose
# The rate of overtaking that saves a run. It takes two precedents to fall short of it.
_COMEBACKS = 0.2


def should_stop(run: Run, runs: Sequence[Run]) -> bool:
    """It stops only if it is behind, is not catching up, and runs that were like it ended badly.

    `runs` may hold `run` itself. The baseline and a leader's further seeds are never stopped.
    """
    at = last_checkpoint(run.curve)
    if run.candidate == BASELINE or run.seed or not _FIRST_CHECKPOINT <= at < len(CHECKPOINTS):
        return False
    ended = [each for each in runs if each.state != "running" and not each.seed]
    ended = [each for each in ended if each.code == run.code and not math.isnan(each.levels[at])]
    finished = [each for each in ended if each.is_scored]
    if len(finished) < _FEWEST_FINISHED:
        return False
    own, field = level(run.curve, CHECKPOINTS[at]), sorted(each.levels[at] for each in ended)
    if not own < _quantile(field, _SAFE_QUANTILE):
        return False
    levels = np.array([each.levels[at] for each in finished])
    scores = np.array([each.score for each in finished])
    leaders = np.argsort(-scores, kind="stable")[: max(2, int(_LEADERS * len(finished)))]
    if own >= levels[leaders].min() or _is_catching_up(run, own, finished, at):
        return False
    margin = _ALIKE * (field[-1] - own)
    alike, target = own + margin, min(finished[index].levels[-1] for index in leaders)
    # One that has yet to move, or may still get there, is judged only by runs as far behind as it.
    if abs(own - _first_level(run)) > margin and _projected(run, own, at) < target:
        alike = max(alike, _quantile(field, 0.5))
    return _comeback_rate(scores, behind=levels <= alike) < _COMEBACKS


def _is_catching_up(run: Run, own: float, finished: Sequence[Run], at: int) -> bool:
    """Whether it is rising faster than most finished runs did here, as one that began late does."""
    rises = (each.levels[at] - each.levels[at - _RISE] for each in finished)
    known = sorted(rise for rise in rises if not math.isnan(rise))
    usual = _quantile(known, 0.5) if known else 0.0
    return own - level(run.curve, CHECKPOINTS[at - _RISE]) > max(usual, 0.0)


def _first_level(run: Run) -> float:
    return level(run.curve, max(run.curve[0][0], CHECKPOINTS[0]))


def _projected(run: Run, own: float, at: int) -> float:
    """Its level at the end, if it went on rising as it does now."""
    rise = own - level(run.curve, CHECKPOINTS[at - _RISE])
    return own + max(rise, 0.0) * (1 - CHECKPOINTS[at]) / (_RISE * STEP)


def _comeback_rate(scores: np.ndarray, behind: np.ndarray) -> float:
    """How often a run that was behind ended above one that was ahead. A tie is half.

    It starts at an even chance, so a run with few precedents is left to finish and becomes one.
    """
    (late,), (early,) = behind.nonzero(), (~behind).nonzero()
    compared = early <= late[:, None] + _CONTEMPORARIES
    wins = (1 + np.sign(scores[late, None] - scores[early])) / 2
    rivals = compared.sum(axis=1)
    rates = (wins * compared).sum(axis=1)[rivals > 0] / rivals[rivals > 0]
    return float((rates.sum() + 0.5) / (len(rates) + 1))


def _quantile(ordered: Sequence[float], share: float) -> float:
    """Thirty times as fast as numpy's, on lists as short as these."""
    index, part = divmod(share * (len(ordered) - 1), 1)
    low = ordered[int(index)]
    return low + part * (ordered[int(index) + 1] - low) if part else low
