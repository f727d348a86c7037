"""Whether a running training is so far behind that the rest of it is not worth its cost."""

from collections.abc import Sequence

import numpy as np

from llmrl.search.race.runs import BASELINE, Run


def should_stop(run: Run, runs: Sequence[Run]) -> bool:
    """`runs` may hold `run` itself. The baseline and a leader's further seeds are never stopped."""
    if run.candidate == BASELINE or run.seed or not run.curve:
        return False
    share = run.curve[-1][0]
    if not 0.2 <= share <= 0.8:
        return False
    others = [
        _level(other, share)
        for other in runs
        if other.candidate != run.candidate and other.curve and other.curve[-1][0] >= share
    ]
    return len(others) >= 3 and _level(run, share) < float(np.median(others))


def _level(run: Run, share: float) -> float:
    shares, scores = np.asarray(run.curve).T
    return float(np.interp(np.linspace(share / 2, share, 16), shares, scores).mean())
