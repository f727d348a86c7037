"""One training of the search, as the algorithm sees it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from llmrl.core.knobs import Value
from llmrl.search.race import curves

# The `candidate` of the baseline's runs.
BASELINE = "baseline"

State = Literal["running", "complete", "stopped", "failed"]


@dataclass(frozen=True, eq=False)
class Run:
    """Higher scores are better. Lists of runs are in the order in which they started.

    `seed` counts the candidate's runs from 0. `curve` holds (share of the baseline's length, score)
    in rising order of share; it may be empty, and need not be in the units of `score`. Only a
    complete run has a `score`, which is finite. `cost` is in trainings. `feasible` is False where a
    guardrail was broken, and `advised` is True where a proposer chose the values, not `suggest`.
    `code` names its edits. They may change the reward, so only curves of the same code compare.

    What is worked out from a run is cached by its identity: pass the same object for as long as
    nothing about it changes, and a new one when its curve grows.
    """

    candidate: str
    values: Mapping[str, Value]
    seed: int = 0
    state: State = "running"
    curve: curves.Curve = ()
    score: float | None = None
    cost: float = 0.0
    feasible: bool = True
    advised: bool = False
    code: str = ""

    @cached_property
    def levels(self) -> list[float]:
        """Its level at each checkpoint, and NaN where its curve does not reach."""
        return [curves.level(self.curve, share) for share in curves.CHECKPOINTS]

    @cached_property
    def late_level(self) -> float:
        return math.nan if self.code else curves.late_level(self.curve)

    @property
    def is_scored(self) -> bool:
        """Whether it has a score that may be chosen."""
        return self.score is not None and self.feasible


def advice_leads(runs: Sequence[Run]) -> bool:
    """Whether a proposer's variant is in the best quarter."""
    scored = sorted((run for run in runs if run.is_scored), key=lambda run: -(run.score or 0.0))
    return any(run.advised for run in scored[: max(len(scored) // 4, 1)])


def by_candidate(runs: Sequence[Run]) -> dict[str, list[Run]]:
    groups: dict[str, list[Run]] = {}
    for run in runs:
        groups.setdefault(run.candidate, []).append(run)
    return groups
