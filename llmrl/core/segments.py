"""Training in segments: one agent goes on learning while the search changes its settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from llmrl.core.candidates import Candidate
from llmrl.core.type_names import Section


@dataclass(frozen=True)
class Demonstrations:
    """`sizes` are the named arguments of `training.demonstrations.demonstrate`."""

    planner: Section
    sizes: Mapping[str, int]


@dataclass(frozen=True)
class Segments:
    """`keep` counts the checkpoints that stay on disk. At most one warm start is given."""

    keep: int
    checkpoint: str | None = None
    demonstrations: Demonstrations | None = None

    @property
    def is_warm(self) -> bool:
        return bool(self.checkpoint or self.demonstrations)

    @property
    def warm_steps(self) -> int:
        """The environment steps that making the warm start takes."""
        shown = self.demonstrations
        return shown.sizes["steps"] + shown.sizes["kept"] if shown else 0


@dataclass(frozen=True)
class Course:
    """What one trial trains: a segment for each candidate of `schedule`, after `done` of `total`.

    It begins at the checkpoint `origin`, and leaves one in `checkpoint`. With no origin it begins
    from scratch, or, if the schedule is empty too, makes the warm start.
    """

    schedule: tuple[Candidate, ...]
    done: int = 0
    total: int = 1
    origin: Path | None = None
    checkpoint: Path | None = None

    @property
    def makes_warm_start(self) -> bool:
        return not (self.schedule or self.origin)


class Episode(NamedTuple):
    """A training episode. `reward` is what it was paid, and `seconds` is when it ended."""

    reward: float
    length: int
    seconds: float
    success: bool
    collision: bool
    timeout: bool


@dataclass(frozen=True)
class Segment:
    """One that training moved on from. `metrics` are its final policy's."""

    candidate: Candidate
    episodes: tuple[Episode, ...]
    metrics: Mapping[str, float]
