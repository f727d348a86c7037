"""What a free worker trains next, when the proposer is asked, and who goes to the test."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from llmrl.core.space import Space
from llmrl.search.race.runs import BASELINE, Run, by_candidate
from llmrl.search.race.split import Split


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
    if can_explore and left >= split.race + 1:
        return Explore()
    if leaders := _ranked(runs)[:3]:
        return Repeat(min(leaders, key=lambda leader: len(groups[leader])))
    return Explore() if can_explore else idle


def finalist(runs: Sequence[Run], space: Space) -> str | None:
    """The best variant, even if the baseline looks better: the test decides between those two.

    None if no variant has a complete run within the guardrails.
    """
    return next(iter(_ranked(runs)), None)


def proposals_wanted(runs: Sequence[Run], split: Split, asked: int) -> int:
    """How many variants to ask the proposer for now, after `asked` earlier calls. Often 0.

    Call it on `Explore`, when no proposal is waiting.
    """
    if not asked:
        return min(6, math.ceil(split.explore / 2))
    spent = sum(run.cost for run in runs)
    return 2 if spent >= asked * max(split.explore / 3, 4) else 0


def _ranked(runs: Sequence[Run]) -> list[str]:
    scores = [run.score for run in runs if run.score is not None]
    merits = {}
    for candidate, own in by_candidate(runs).items():
        mine = [run.score for run in own if run.score is not None]
        if candidate != BASELINE and mine and all(r.feasible and r.state != "failed" for r in own):
            merits[candidate] = (sum(mine) + 0.3 * sum(scores) / len(scores)) / (len(mine) + 0.3)
    return sorted(merits, key=lambda candidate: -merits[candidate])
