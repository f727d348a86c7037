"""What a free worker trains next, when the proposer is asked, and who goes to the test.

A worker that the search cannot use trains the baseline on a held-out seed. A search learns nothing
from runs that all start together, so it uses at most 8 workers, or a quarter of the budget if that
is more. The sampler goes on alone if the model stops, fails to answer in form, or reaches its cap.
A proposer with no model, such as `tpe`, supplies every variant itself.

A variant that fails in its first quarter gets a second try, and a leader three in all. After
several failures in a row the baseline is trained again, and if that fails too the study pauses. A
script is refused once four seeds (three, under 16 trainings) have given the same run.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from llmrl.core.space import Space
from llmrl.search.race.runs import BASELINE, Run, by_candidate
from llmrl.search.race.split import Split
from llmrl.search.race.surrogate import Surrogate

_OPTIMISM = 1.0  # deviations, in choosing the leader that gets a further seed
_GUESSES = 6  # at the opening; each poor one costs up to a training
_LATER_GUESSES = 3
_RIVALS = 3  # of the sampler's variants, before advice is judged
_QUESTIONS = 4  # about how often the proposer is asked while exploring


@dataclass(frozen=True)
class Explore:
    """Train a new candidate: a waiting proposal, or else what `suggest` gives."""


@dataclass(frozen=True)
class Repeat:
    """Train this candidate on its next seed. The baseline's first run is asked for so too."""

    candidate: str


@dataclass(frozen=True)
class Wait:
    """Ask again when a running training has ended."""


@dataclass(frozen=True)
class Done:
    """The search is over, and nothing is running."""


Step = Explore | Repeat | Wait | Done


def next_step(
    runs: Sequence[Run], split: Split, left: float, space: Space, *, can_explore: bool = True
) -> Step:
    """`left` is `split.search` less the cost of ended runs and a whole training for each running.

    Pass `can_explore=False` once neither the proposer nor `suggest` has anything new.
    """
    idle = Wait() if any(run.state == "running" for run in runs) else Done()
    if left < 1 - 1e-9:
        return idle
    groups = by_candidate(runs)
    if len(groups.get(BASELINE, ())) < split.baseline:
        return Repeat(BASELINE)
    raced = sum(len(own) - 1 for name, own in groups.items() if name != BASELINE)
    if can_explore and left >= 1 + max(split.race - raced, 0):
        return Explore()
    if leader := _best(runs, space, _OPTIMISM):
        return Repeat(leader)
    return Explore() if can_explore else idle


def finalist(runs: Sequence[Run], space: Space) -> str | None:
    """The best variant, even if the baseline looks better: the test decides between those two.

    None if no variant has a complete run within the guardrails.
    """
    return _best(runs, space, 0.0)


def proposals_wanted(runs: Sequence[Run], split: Split, asked: int) -> int:
    """How many variants to ask the proposer for now, after `asked` earlier calls. Often 0.

    Call it on `Explore`, when no proposal is waiting.
    """
    if not asked:
        return max(min(_GUESSES, split.explore // 2), 1)
    # Beating a poor baseline is no sign of good advice: it must beat the sampler's draws too.
    drawn = sum(not run.advised and run.state != "running" for run in runs[1:])
    best = max((run for run in runs if run.is_scored), key=lambda run: run.score or 0, default=None)
    helps = drawn >= _RIVALS and best is not None and best.advised
    interval = min(max(split.explore / _QUESTIONS, 4), 25)
    # Advice that leads is asked for more at once. Other advice gets one guess, and seldom.
    if sum(run.cost for run in runs) < asked * interval * (0.75 if helps else 2.5):
        return 0
    return _LATER_GUESSES if helps else 1


def _best(runs: Sequence[Run], space: Space, optimism: float) -> str | None:
    """Of the variants that have a score. One that has failed on a seed is a last resort."""
    groups = by_candidate(runs)
    eligible = {
        name: all(run.state != "failed" for run in own)
        for name, own in groups.items()
        if name != BASELINE and any(r.is_scored for r in own) and all(r.feasible for r in own)
    }
    if len(eligible) < 2:
        return next(iter(eligible), None)
    merits = {
        name: mean + optimism * deviation
        for name, (mean, deviation) in Surrogate(space, runs).estimate().items()
    }
    best = max(eligible, key=lambda name: (eligible[name], merits.get(name, -math.inf)))
    # At a score's ceiling, a later edit would only lengthen the patch.
    top, code = _mean_score(groups[best]), groups[best][0].code
    first = next(
        n for n in eligible if n == best or (eligible[n] and _mean_score(groups[n]) == top)
    )
    return best if groups[first][0].code == code else first


def _mean_score(runs: Sequence[Run]) -> float:
    return fmean(run.score for run in runs if run.score is not None)
