"""Runs from before a study, as its spec keeps them. They guide the search, and prove nothing.

They are not in the journal, so nothing that judges or counts trials can see them. Samplers meet
them through proposers/prior.py.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from llmrl.core.knobs import Value
from llmrl.core.verdicts import Goal


@dataclass(frozen=True)
class EarlierRun:
    """`values` may lack knobs, and a number may be outside its range.

    `score` is in the source's own units, and is None for settings that were pruned or diverged.
    """

    values: Mapping[str, Value]
    score: float | None
    seeds: int = 1


@dataclass(frozen=True)
class EarlierRuns:
    """One source's runs, best first. `notes` tell the user how it was read."""

    source: str
    metric: str
    goal: Goal
    runs: tuple[EarlierRun, ...]
    notes: tuple[str, ...] = ()
