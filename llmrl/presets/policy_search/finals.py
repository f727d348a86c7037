"""Choosing what a sampler recommends: its finalists meet on the same series of seeds."""

import math
from collections.abc import Generator
from dataclasses import dataclass, field
from statistics import fmean
from typing import TypeVar

from llmrl.core.seeds import MAX_REPLICATES
from llmrl.core.trials import Measurement
from llmrl.presets.policy_search.vectors import Vector

T = TypeVar("T")

FULL_SCREEN = MAX_REPLICATES  # the gate cuts this down to its screen_seeds
FLAWLESS_EPISODES = 500
_SCREENS = 8  # the most that a close contest takes


@dataclass(frozen=True)
class Step:
    """The next cycle. With no `vector`, the adviser supplies one. `point` is kept in the memo."""

    vector: Vector | None
    series: int
    seeds: int
    author: str
    explanation: str
    point: Vector = ()


@dataclass(frozen=True)
class StepResult:
    """A step's result, all of it from the history. `merit` has better positive, and is minus
    infinity, for ranking only, where the step failed."""

    cycle: int
    vector: Vector
    point: Vector
    merit: float
    spread: float
    measurement: Measurement | None


# A part of a search: it yields steps, receives their results, and returns what it found.
Steps = Generator[Step, StepResult, T]


@dataclass
class Finalist:
    """`screens` holds its results on series 0, 1, 2 and so on."""

    vector: Vector
    author: str
    screens: list[StepResult] = field(default_factory=list)

    def merit(self, screens: int | None = None) -> float:
        return fmean(result.merit for result in self.screens[:screens])

    def error(self, screens: int) -> float:
        played = self.screens[:screens]
        seeds = sum(result.measurement.seeds for result in played if result.measurement)
        return math.sqrt(fmean(result.spread**2 for result in played) / max(seeds, 1))

    def outclassed_by(self, merit: float) -> bool:
        """Whether that is far beyond even this policy's lucky episodes."""
        return merit > self.merit() + 3 * max(result.spread for result in self.screens)

    def play(self) -> Steps[None]:
        reason = "A finalist, on seeds that all finalists share."
        self.screens.append(
            (yield Step(self.vector, len(self.screens), FULL_SCREEN, self.author, reason))
        )


class Finals:
    """`ceiling` is the merit that no episode can pass, where that is known."""

    def __init__(self, baseline: Finalist, ceiling: float | None) -> None:
        self.champion = baseline
        self.finalists = {baseline.vector: baseline}
        self.unbeatable = False
        self._ceiling = ceiling

    @property
    def favourite(self) -> Finalist:
        """A rival that has yet to fall short of the ceiling, or else the champion."""
        rival = next(reversed(self.finalists.values()))
        return rival if rival.screens and self.is_flawless(rival) else self.champion

    def challenge(self, rival: Finalist) -> Steps[bool]:
        """Whether the rival became the champion. One that has had its turn gets no other."""
        if rival.vector in self.finalists:
            return False
        self.finalists[rival.vector] = rival
        while not rival.screens or self.is_flawless(rival):
            played = sum(result.measurement.seeds for result in rival.screens if result.measurement)
            if played >= FLAWLESS_EPISODES:
                self.champion, self.unbeatable = rival, True
                return True
            yield from rival.play()
        champion = self.champion
        while True:
            screens = len(rival.screens)
            while len(champion.screens) < min(screens, _SCREENS):
                yield from champion.play()
            if rival.merit() == -math.inf:
                return False
            lead = rival.merit() - champion.merit(screens)
            # Shared seeds cancel part of the noise, so the larger error stands for both.
            error = max(rival.error(screens), champion.error(screens))
            # One screen can miss a rare disaster, so a win takes more evidence than a loss.
            if screens >= _SCREENS or lead == 0 or not -error < lead < 3 * error:
                self.champion = rival if lead > 0 else champion
                return lead > 0
            yield from rival.play()

    def is_flawless(self, rival: Finalist) -> bool:
        ceiling = self._ceiling
        return ceiling is not None and all(
            result.spread < 1e-9 and result.merit >= ceiling - 1e-9 for result in rival.screens
        )
