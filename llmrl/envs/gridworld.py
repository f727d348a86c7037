"""The grid world: from a random free cell, reach the goal without entering a trap.

| Action | Result | Signal | Reward |
|---|---|---|---|
| 0 up, 1 right, 2 down, 3 left | reaches the goal, which ends the episode | `goal` | +3 |
| | enters a trap, which ends the episode | `trap` | -2 |
| | anything else; a wall or an edge leaves the agent in place | `move` | -0.05 |
| 4 sense | stays, and observes which of the four neighbours are traps | `sense` | -0.01 |

The observation is one integer, `row * columns + column`. Just after sensing, `cells * (1 +
pattern)` is added, where `pattern` sums 1, 2, 4 and 8 for a trap above, right, below and left. The
next move clears it.

Every start has a way to the goal. With fixed traps, sensing tells the agent nothing new. It is
still the cheapest step, so an agent that has not found the goal often senses until its time is up.
With `env.redraw_traps=true`, sensing is how to stay alive.

In a drawn policy, an arrow is the move from that cell. A double arrow senses and then moves, and
`?` senses again. Where the traps move, the arrow is the move after sensing none.

The `env.train_*` settings change only the grid that the agent trains on. The learning curve and its
metrics then describe that grid, and an easier one would raise them, so they are refused as the
objective while `env.*` is tuned.
"""

from bisect import bisect_right
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete

from llmrl.core.errors import BadInput, BadValue, check_range
from llmrl.core.learning import Transition
from llmrl.envs import canvas
from llmrl.envs.interface import BaseWorld, check_step_limit
from llmrl.envs.layout import MAX_SIDE, Layout, parse_layout, shuffled, with_traps
from llmrl.envs.table import Branches, Table, tabulate, thresholds
from llmrl.storage.files import read_text

SENSE = 4
ACTIONS = 5
# Nothing sensed, or one of the 16 patterns of traps in the four neighbouring cells.
READINGS = 17
# Exactly one signal fires on each step. These rewards are the score, so they are not settings.
REWARDS = {"goal": 3.0, "trap": -2.0, "move": -0.05, "sense": -0.01}
SIGNALS = {
    "goal": "1 on the step that reaches the goal, which ends the episode.",
    "trap": "1 on the step that enters a trap, which ends the episode.",
    "move": "1 on any other move.",
    "sense": "1 on a step spent sensing the neighbouring cells for traps.",
}
_MAX_MAP_BYTES = 100_000


@dataclass(frozen=True)
class Grid(BaseWorld):
    """`start_radius` keeps the starts within that share of the longest way to the goal."""

    layout: Layout
    slip: float
    horizon: int
    redraw_traps: bool = False
    start_radius: float = 1.0

    @property
    def signals(self) -> Mapping[str, str]:
        return SIGNALS

    @property
    def table(self) -> Table | None:
        return None if self.redraw_traps else _tabulate(self)

    @property
    def text_map(self) -> str:
        """The layout in the form that `env.train_layout` takes."""
        drawn = self.layout.draw(lambda cell: "S" if cell in self.layout.marked_starts else ".")
        return drawn.replace(" ", "").replace("\n", "/")

    def make(self, render: bool = False) -> "GridEnv":
        return GridEnv(self, "rgb_array" if render else None)

    def explain_spaces(self) -> tuple[str, str]:
        return (
            f"row * {self.layout.columns} + column; just after sensing, add {self.layout.cells} * "
            "(1 + the sum of 1, 2, 4, 8 for a trap above, right, below, left)",
            "0 up, 1 right, 2 down, 3 left, 4 sense",
        )

    def draw(self, act: Callable[[Any], Any]) -> str:
        """Each cell shows the action on arriving there. A double arrow senses, and then moves.

        Traps that move are left out, so that is the move after sensing none.
        """
        layout = replace(self.layout, traps=frozenset()) if self.redraw_traps else self.layout

        def mark(cell: int) -> str:
            action = act(cell)
            return "⇑⇒⇓⇐?"[act(_sensed(layout, cell))] if action == SENSE else "↑→↓←"[action]

        return layout.draw(mark)

    def starts(self, layout: Layout) -> dict[int, float]:
        """Each start with its probability."""
        away = [layout.distances[cell] for cell in layout.starts]
        reach = max(self.start_radius * max(away), min(away))
        near = [cell for cell in layout.starts if layout.distances[cell] <= reach]
        return dict.fromkeys(near, 1 / len(near))

    def branches(self, layout: Layout, observation: int, action: int) -> Branches:
        """A move goes as meant, or slips to either side."""
        cell = observation % layout.cells

        def transition(event: str, result: int) -> Transition:
            signals = {name: float(name == event) for name in SIGNALS}
            ends = event in ("goal", "trap")
            return Transition(observation, action, result, REWARDS[event], signals, ends)

        def move(turn: int) -> Transition:
            near = layout.neighbour(cell, (action + turn) % 4)
            event = "goal" if near == layout.goal else "trap" if near in layout.traps else "move"
            return transition(event, near)

        if action == SENSE:
            return [(1.0, transition("sense", _sensed(layout, cell)))]
        chances = {0: 1 - self.slip, -1: self.slip / 2, 1: self.slip / 2}
        return [(chance, move(turn)) for turn, chance in chances.items() if chance > 0]


class GridEnv(gymnasium.Env[int, int]):
    """Reach the goal from a random start without entering a trap."""

    metadata = canvas.metadata(fps=6)

    def __init__(self, grid: Grid, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.observation_space: Any = Discrete(grid.layout.cells * READINGS)
        self.action_space: Any = Discrete(ACTIONS)
        self.layout = grid.layout
        self._grid = grid
        self._observation = self._steps = 0
        self._use(grid.layout)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        if self._grid.redraw_traps:
            bare = replace(self._grid.layout, traps=frozenset())
            order = shuffled(bare.cells, self.np_random)
            self._use(with_traps(bare, len(self._grid.layout.traps), order))
        self._observation = self._starts[bisect_right(self._start_edges, self.np_random.random())]
        self._steps = 0
        return self._observation, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        pair = (self._observation, int(action))
        if pair not in self._known:
            if not 0 <= action < ACTIONS:
                raise ValueError(f"the action must be 0 to {ACTIONS - 1}, not {action}")
            chances, transitions = zip(*self._grid.branches(self.layout, *pair), strict=True)
            self._known[pair] = (thresholds(chances), transitions)
        edges, transitions = self._known[pair]
        step = transitions[bisect_right(edges, self.np_random.random())]
        self._observation = step.next_observation
        self._steps += 1
        truncated = self._steps >= self._grid.horizon
        info = {"signals": dict(step.signals)}
        return self._observation, step.reward, step.terminated, truncated, info

    def render(self) -> Any:
        """The agent has a ring just after sensing."""
        layout = self.layout
        colours = dict.fromkeys(layout.traps, canvas.RED) | dict.fromkeys(layout.walls, canvas.DARK)
        colours[layout.goal] = canvas.GREEN
        picture = canvas.Board(layout.rows, layout.columns, colours)
        sensed, cell = divmod(self._observation, layout.cells)
        if sensed:
            picture.piece(cell, 0.5, canvas.AMBER)
        picture.piece(cell, 0.35, canvas.BLUE)
        return picture.pixels()

    def _use(self, layout: Layout) -> None:
        starts = self._grid.starts(layout)
        self.layout = layout
        self._starts, self._start_edges = list(starts), thresholds(starts.values())
        self._known: dict[tuple[int, int], tuple[list[float], tuple[Transition, ...]]] = {}


def _sensed(layout: Layout, cell: int) -> int:
    pattern = sum(2**side for side in range(4) if layout.neighbour(cell, side) in layout.traps)
    return cell + layout.cells * (1 + pattern)


@lru_cache(maxsize=16)
def _tabulate(grid: Grid) -> Table:
    return tabulate(
        grid.layout.cells * READINGS,
        ACTIONS,
        grid.starts(grid.layout),
        lambda state, action: grid.branches(grid.layout, state, action),
    )


@dataclass(frozen=True)
class GridWorld:
    """A map, inline or in a file, takes the place of `size`, `traps` and `layout_seed`."""

    size: int
    traps: int
    slip: float
    step_limit: int
    layout_seed: int
    redraw_traps: bool
    layout: str | None
    layout_file: Path | None
    train_extra_slip: float = 0.0
    train_extra_traps: int = 0
    train_layout_seed: int = 0
    train_start_radius: float = 1.0
    train_layout: str = ""

    def __post_init__(self) -> None:
        check_range("env.size", self.size, 2, MAX_SIDE)
        check_range("env.slip", self.slip, 0, 1)
        check_step_limit(self.step_limit)
        check_range("env.layout_seed", self.layout_seed, 0, 2**32)
        check_range("env.train_layout_seed", self.train_layout_seed, 0, 2**32)
        if self.layout is not None and self.layout_file is not None:
            raise BadInput("env.layout and env.layout_file both give a map.\nKeep one of them.")
        self.training_world()

    def world(self) -> Grid:
        return self._real

    def training_world(self) -> Grid:
        return self._training

    def embedded(self) -> dict[str, object]:
        """Settings that hold the map itself, so that a stored study does not need its file."""
        if self.layout_file is None:
            return {}
        return {"layout": self._real.text_map, "layout_file": None}

    @cached_property
    def _real(self) -> Grid:
        if self.layout_file is not None:
            text = read_text(Path(self.layout_file), "env.layout_file", _MAX_MAP_BYTES)
            layout = parse_layout(text, f"env.layout_file: {self.layout_file}")
        elif self.layout is not None:
            layout = parse_layout(self.layout, "env.layout")
        else:
            most = self.size**2 * 3 // 5
            if not 0 <= self.traps <= most:
                raise BadInput(
                    f"env.traps={self.traps} is outside its range, 0 to {most} with "
                    f"env.size={self.size}.\nChange one of them."
                )
            layout = _random_layout(self.size, self.traps, self.layout_seed)
        return Grid(layout, float(self.slip), self.step_limit, self.redraw_traps)

    @cached_property
    def _training(self) -> Grid:
        real = layout = self._real.layout
        if self.train_layout.strip():
            layout = parse_layout(self.train_layout, "env.train_layout")
            if (layout.rows, layout.columns) != (real.rows, real.columns):
                raise BadValue(
                    f"env.train_layout is {layout.rows}x{layout.columns}, and must have "
                    f"{real.rows} rows of {real.columns} cells like the real grid."
                )
        return replace(
            self._real,
            layout=_evolved(layout, self.train_extra_traps, self.train_layout_seed),
            slip=min(max(self.slip + self.train_extra_slip, 0.0), 1.0),
            start_radius=self.train_start_radius,
        )


@lru_cache(maxsize=64)
def _random_layout(size: int, traps: int, seed: int) -> Layout:
    goal, *order = shuffled(size * size, np.random.default_rng(seed))
    return with_traps(Layout(size, size, goal), traps, order)


@lru_cache(maxsize=64)
def _evolved(layout: Layout, extra_traps: int, seed: int) -> Layout:
    """The goal, the walls and any marked starts stay where they are."""
    order = shuffled(layout.cells, np.random.default_rng([seed, 1]))
    count = max(len(layout.traps) + extra_traps, 0)
    return with_traps(replace(layout, traps=frozenset()) if seed else layout, count, order)
