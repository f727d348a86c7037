"""A run: an agent's first steps in an environment, on one seed, scored while it learns."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

from llmrl.core.budget import Spent
from llmrl.core.errors import BadInput
from llmrl.core.events import Event
from llmrl.core.preset import Preset
from llmrl.core.record import Record, State
from llmrl.core.spec import Spec
from llmrl.core.type_names import Section
from llmrl.core.verdicts import Interval
from llmrl.storage.files import check_format, read_json, write_text

STEPS_FILE = "steps.json"
STEPS_FORMAT = 1
MODEL, RANDOM = "model", "random"  # two of a run's players; the rest are the other controls

Observation = int | float | tuple[int | float, ...]
Source = Literal["agent", "repaired", "fallback"]
Answer = Literal["yes", "perhaps", "no", "worse"]


@dataclass(frozen=True)
class Play(Preset):
    """`controls` are agents that play the same seeds and steps as the model, by name.

    Each of the study's `test_seeds` is a run. The controls then go on alone, to `control_seeds`.
    """

    controls: Mapping[str, Section]
    in_flight: int
    control_seeds: int | None = None

    name = "llm_agent"
    hooks: ClassVar[Mapping[str, str]] = {
        "reader": "settings:PlayReader",
        "state": "preset:PlayState",
        "driver": "driver:PlayDriver",
    }
    checks_length = True
    fewest_steps = 1

    @property
    def asks_model(self) -> bool:
        return True


class Step(NamedTuple):
    """`reward` is the environment's own. Episodes count from 1."""

    episode: int
    state: Observation
    action: int
    reward: float
    next_state: Observation
    terminated: bool
    truncated: bool
    source: Source = "agent"


@dataclass(frozen=True)
class PlayedRun:
    """`metrics` has each player's. A run that is not `whole` was cut short, and can go on."""

    number: int
    seed: int
    steps: int
    whole: bool
    metrics: Mapping[str, Mapping[str, float]]
    repaired: int
    fallbacks: int
    spent: Spent


@dataclass(frozen=True)
class Played(Event):
    """A run has ended, or was cut short. It replaces any earlier one."""

    run: PlayedRun


@dataclass
class PlayState(State):
    """`runs` are in order."""

    runs: tuple[PlayedRun, ...] = ()

    own_events = (Played,)

    def apply(self, event: Event, record: Record) -> None:
        if isinstance(event, Played):
            by_number = {run.number: run for run in (*self.runs, event.run)}
            self.runs = tuple(run for _, run in sorted(by_number.items()))
            record.spent = sum((run.spent for run in self.runs), Spent())


@dataclass(frozen=True)
class Playthrough:
    """Each player's steps in a run. `width` is the columns of a map whose cells are the states."""

    actions: Sequence[int]
    width: int | None
    players: Mapping[str, Sequence[Step]]


class Entry(NamedTuple):
    folder: Path
    run: PlayedRun


@dataclass(frozen=True)
class Cell:
    """One player's runs in one environment, as a report names them. `role` is its key in a run."""

    player: str
    env: str
    role: str
    entries: tuple[Entry, ...]


@dataclass(frozen=True)
class Finding:
    """A mean over `runs` with its own 95% interval, and whether it is above zero.

    "yes" and "worse" allow for every such question in the report. "perhaps" holds only alone.
    """

    interval: Interval
    runs: int
    answer: Answer


@dataclass(frozen=True)
class Standing:
    """One player in one environment. Each finding is None where under two runs have it."""

    player: str
    env: str
    is_model: bool
    runs: int
    score: float
    cumulative_reward: float
    over_random: Finding | None
    improvement: Finding | None
    steps: int
    repaired: int = 0
    fallbacks: int = 0


def whole_runs(record: Record, role: str = MODEL) -> list[PlayedRun]:
    """One player's runs, without those that were cut short. Random play is in every run."""
    return [run for run in PlayState.of(record).runs if run.whole and role in run.metrics]


def control_runs(spec: Spec) -> int:
    return max(spec.test_seeds, Play.of(spec.setup).control_seeds or 0)


def run_length(spec: Spec) -> int:
    return spec.setup.training.length[0]


def steps_per_run(spec: Spec, with_model: bool = True) -> int:
    """All the players' together."""
    return run_length(spec) * (with_model + len(Play.of(spec.setup).controls))


def episode_returns(steps: Sequence[Step]) -> list[float]:
    """Of the episodes that ended."""
    returns, total = [], 0.0
    for step in steps:
        total += step.reward
        if step.terminated or step.truncated:
            returns.append(total)
            total = 0.0
    return returns


def write_playthrough(folder: Path, playthrough: Playthrough) -> None:
    text = json.dumps({"format": STEPS_FORMAT, **vars(playthrough)}, allow_nan=False)
    write_text(folder / STEPS_FILE, text + "\n")


def read_playthrough(folder: Path) -> Playthrough:
    path = folder / STEPS_FILE
    data = read_json(path, "The run", limit=2**31)
    check_format(data, STEPS_FORMAT, path)
    try:
        players = {name: [Step(*row) for row in rows] for name, rows in data["players"].items()}
        return Playthrough(data["actions"], data["width"], players)
    except (KeyError, TypeError, AttributeError):
        raise BadInput(
            f"{path} is damaged or was edited. Nothing was changed.\nRestore the file from a copy."
        ) from None
