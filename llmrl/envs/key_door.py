"""`env=key_door` is two rooms of 7 by 7, with one sparse reward.

The key lies in the far corner of the first room, and the door opens when the agent walks into it
with the key. Only the goal, in the far corner of the second, pays: 1, within 100 steps. The
shortest way is 36. The signals are `key`, `door` and `goal`. `env.layout` takes a text map with one
`S`, `K`, `D` and `G`, and no traps.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import gymnasium
from gymnasium.spaces import Discrete

from llmrl.core.errors import BadInput
from llmrl.core.learning import Transition
from llmrl.envs import canvas
from llmrl.envs.interface import BaseWorld, check_step_limit
from llmrl.envs.layout import Layout, parse_layout
from llmrl.envs.table import Table, tabulate

EMPTY_HANDED, HOLDING, OPENED = STAGES = range(3)
SIGNALS = {
    "key": "1 on the step that picks up the key.",
    "door": "1 on the step that opens the door.",
    "goal": "1 on the step that reaches the goal, which ends the episode.",
}
_LEGEND = "one each of S for the start, K the key, D the door and G the goal"


@dataclass(frozen=True)
class KeyDoor(BaseWorld):
    """Only the goal pays. `train_start` lets training begin with the earlier stages done."""

    layout: str
    step_limit: int
    train_start: Literal["start", "key", "door"] = "start"

    def __post_init__(self) -> None:
        check_step_limit(self.step_limit)
        if any(self._marks.count(mark) != 1 for mark in "SKDG") or set(self._marks) & set("XTH"):
            raise BadInput(f"env.layout needs {_LEGEND}, and no traps.\nMend the map.")
        locked = replace(self.floor, goal=self.key, walls=self.floor.walls | {self.door})
        if locked.stranded:
            raise BadInput("env.layout has its key behind the door.\nMove the key.")

    def world(self) -> "KeyDoor":
        return self if self.train_start == "start" else replace(self, train_start="start")

    @cached_property
    def floor(self) -> Layout:
        return parse_layout(re.sub("[KDkd]", ".", self.layout), "env.layout")

    @cached_property
    def key(self) -> int:
        return self._marks.index("K")

    @cached_property
    def door(self) -> int:
        return self._marks.index("D")

    @property
    def start(self) -> int:
        cells = self.floor.cells
        later = {"key": self.key + HOLDING * cells, "door": self.door + OPENED * cells}
        return later.get(self.train_start, self.floor.starts[0])

    @property
    def signals(self) -> Mapping[str, str]:
        return SIGNALS

    @property
    def horizon(self) -> int:
        return self.step_limit

    @cached_property
    def table(self) -> Table:
        states = len(STAGES) * self.floor.cells
        return tabulate(states, 4, {self.start: 1.0}, lambda *pair: [(1.0, self.move(*pair))])

    def make(self, render: bool = False) -> "KeyDoorEnv":
        return KeyDoorEnv(self, "rgb_array" if render else None)

    def explain_spaces(self) -> tuple[str, str]:
        return (
            f"row * {self.floor.columns} + column; add {self.floor.cells} with the key in hand, "
            "and twice that once the door is open",
            "0 up, 1 right, 2 down, 3 left",
        )

    def move(self, observation: int, action: int) -> Transition:
        """The key is taken, and the door opened with it, by walking there."""
        stage, cell = divmod(observation, self.floor.cells)
        near, event = self.floor.neighbour(cell, action), ""
        if (near, stage) == (self.door, EMPTY_HANDED):
            near = cell
        elif (near, stage) in ((self.key, EMPTY_HANDED), (self.door, HOLDING)):
            event, stage = ("key", "door")[stage], stage + 1
        elif near == self.floor.goal:
            event = "goal"
        signals = {name: float(name == event) for name in SIGNALS}
        reached = near + stage * self.floor.cells
        return Transition(observation, action, reached, signals["goal"], signals, event == "goal")

    @cached_property
    def _marks(self) -> str:
        return re.sub(r"[^\w.#]", "", self.layout).upper()


class KeyDoorEnv(gymnasium.Env[int, int]):
    metadata = canvas.metadata(fps=6)

    def __init__(self, world: KeyDoor, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.observation_space: Any = Discrete(len(STAGES) * world.floor.cells)
        self.action_space: Any = Discrete(4)
        self._world, self._observation, self._steps = world, world.start, 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._observation, self._steps = self._world.start, 0
        return self._observation, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        step = self._world.move(self._observation, int(action))
        self._observation, self._steps = step.next_observation, self._steps + 1
        truncated = self._steps >= self._world.horizon
        return self._observation, step.reward, step.terminated, truncated, {"signals": step.signals}

    def render(self) -> Any:
        """The key and the shut door are amber, and so is the agent's ring while it has the key."""
        floor, world = self._world.floor, self._world
        stage, place = divmod(self._observation, floor.cells)
        colours = dict.fromkeys(floor.walls, canvas.DARK) | {floor.goal: canvas.GREEN}
        colours |= {} if stage == OPENED else {world.door: canvas.AMBER}
        picture = canvas.Board(floor.rows, floor.columns, colours)
        if stage == EMPTY_HANDED:
            picture.piece(world.key, 0.25, canvas.AMBER)
        elif stage == HOLDING:
            picture.piece(place, 0.5, canvas.AMBER)
        picture.piece(place, 0.35, canvas.BLUE)
        return picture.pixels()
