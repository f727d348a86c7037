"""The race's sampler, guided by earlier runs. They take no part in it, and so cannot win."""

from collections.abc import Callable, Sequence
from statistics import fmean

from llmrl.core.candidates import Candidate
from llmrl.core.earlier import EarlierRuns
from llmrl.core.space import Space
from llmrl.proposers.prior import GUESSED, Prior, Values
from llmrl.search.race.runs import BASELINE, Run, by_candidate


def guided(
    draw: Callable[[], Values | None],
    space: Space,
    earlier: Sequence[EarlierRuns],
    runs: Sequence[Run],
) -> tuple[Values | None, str]:
    """The next settings and their explanation: an earlier leader's, or the best of a few draws."""
    if not earlier:
        return draw(), ""
    ended = by_candidate([run for run in runs if run.state != "running"]).values()
    prior = Prior(space, earlier, [(own[0].values, _merit(own)) for own in ended])
    baseline = next(run.values for run in runs if run.candidate == BASELINE)
    for guess in prior.guesses(Candidate(baseline), [run.values for run in runs]):
        return guess, GUESSED
    drawn = prior.best_of(lambda: dict(draw() or {}), dict)
    return drawn or draw(), ""


def _merit(runs: Sequence[Run]) -> float | None:
    scores = [run.score for run in runs if run.score is not None and run.feasible]
    return fmean(scores) if scores else None
