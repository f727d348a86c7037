"""Training in segments: one agent goes on learning while the search changes its settings."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar

from llmrl.core.budget import Budget
from llmrl.core.candidates import Candidate
from llmrl.core.preset import Preset
from llmrl.core.type_names import Section

AGENT_SOURCE = "agent.source"


def is_rewrite(old: Candidate, new: Candidate) -> bool:
    """Whether the agent's code differs, and so perhaps the form of what it saves."""
    return old.values.get(AGENT_SOURCE) != new.values.get(AGENT_SOURCE)


@dataclass(frozen=True)
class Demonstrations:
    """`sizes` are the named arguments of `demonstrations.demonstrate`."""

    planner: Section
    sizes: Mapping[str, int]


@dataclass(frozen=True)
class Segments(Preset):
    """`keep` counts the checkpoints that stay on disk. At most one warm start is given."""

    keep: int
    checkpoint: str | None = None
    demonstrations: Demonstrations | None = None

    name = "online_shaping"
    hooks: ClassVar[Mapping[str, str]] = {
        "reader": "settings:SegmentReader",
        "state": "state:SegmentState",
        "callback": "callback:SegmentCallback",
        "trainer": "trainer:SegmentTrainer",
        "views": "views:SegmentViews",
    }
    checks_length = True
    setup_activity = "making the warm start"

    def method(self) -> Mapping[str, Mapping[str, Any]]:
        return {"segments": asdict(self)}

    def test_length(self, budget: Budget) -> int:
        """The first segment, and one after each cycle's patch."""
        return budget.cycles + 1

    @property
    def reference_trials(self) -> int:
        return int(self.is_warm)

    @property
    def is_warm(self) -> bool:
        return bool(self.checkpoint or self.demonstrations)

    @property
    def setup_steps(self) -> int:
        shown = self.demonstrations
        return shown.sizes["steps"] + shown.sizes["kept"] if shown else 0


@dataclass(frozen=True)
class Span:
    """What one trial trains: a segment for each candidate of `schedule`, after `done` of `total`.

    It begins at the checkpoint `origin`, and leaves one in `checkpoint`. With no origin it begins
    from scratch, or, if the schedule is empty too, makes the warm start. With `checks_loading`,
    it fails if an agent ignores the state that it is given.
    """

    schedule: tuple[Candidate, ...]
    done: int = 0
    total: int = 1
    origin: Path | None = None
    checkpoint: Path | None = None
    setup_steps: int = 0
    checks_loading: bool = False

    @property
    def length(self) -> int:
        return len(self.schedule)

    @property
    def makes_warm_start(self) -> bool:
        return not (self.schedule or self.origin)
