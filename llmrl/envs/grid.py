"""The grid world's rules, as a Gymnasium environment and as a table."""

from bisect import bisect_right
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, ClassVar

import gymnasium
from gymnasium.spaces import Discrete

from llmrl.core.learning import Transition
from llmrl.envs import canvas
from llmrl.envs.layout import Layout, shuffled, with_traps
from llmrl.envs.table import Branches, Table, tabulate, thresholds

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


@dataclass(frozen=True)
class Grid:
    """`start_radius` keeps the starts within that share of the longest way to the goal."""

    layout: Layout
    slip: float
    horizon: int
    redraw_traps: bool = False
    start_radius: float = 1.0

    gauges: ClassVar[tuple[str, ...]] = ()
    port: ClassVar[None] = None
    reusable: ClassVar[bool] = False

    @property
    def signals(self) -> Mapping[str, str]:
        return SIGNALS

    @property
    def table(self) -> Table | None:
        return None if self.redraw_traps else _tabulate(self)

    @property
    def text_map(self) -> str:
        """The layout in the form that `env.train_layout` takes."""
        return self.layout.draw(lambda _: ".").replace(" ", "").replace("\n", "/")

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
