"""Maze and Nim: two finite games, as Gymnasium environments."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable
from typing import Any

import gymnasium
from gymnasium.spaces import Discrete

from llmrl.envs import canvas
from llmrl.envs.table import thresholds

# Probability, next state, reward and whether the episode ends, as in Gymnasium's toy text.
Result = tuple[float, int, float, bool]

_SIDE, _GOAL = 3, 8
_PASSAGES = {(0, 1), (1, 2), (2, 5), (4, 5), (0, 3), (3, 6), (6, 7), (7, 8)}
_MOVES = (-_SIDE, _SIDE, 1, -1)
_STEP_COST = 0.1 / 9
_STICKS, _MOST = 10, 3


class _Finite(gymnasium.Env[int, int], ABC):
    """One uniform draw for each reset and each step, so that its table plays the same episodes."""

    metadata = canvas.metadata(fps=2)

    def __init__(self, states: int, actions: Any, start: int, render_mode: str | None) -> None:
        self.observation_space: Any = Discrete(states)
        self.action_space: Any = actions
        self.render_mode = render_mode
        self.state = self._start = start
        self.initial_state_distrib = [float(state == start) for state in range(states)]
        choices = range(actions.start, actions.start + actions.n)
        self.P = {s: {a: self.results(s, a) for a in choices} for s in range(states)}

    @abstractmethod
    def results(self, state: int, action: int, /) -> list[Result]:
        """All that an action can lead to."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.np_random.random()
        self.state = self._start
        return self.state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        results = self.results(self.state, int(action))
        edges = thresholds(result[0] for result in results)
        _, self.state, reward, ended = results[bisect_right(edges, self.np_random.random())]
        return self.state, reward, ended, False, {}


class Maze(_Finite):
    """Walk from cell 0 to cell 8, with the actions 0 up, 1 down, 2 right and 3 left.

    ```
    +---+---+---+
    | 0   1   2 |
    +   +---+   +
    | 3 | 4   5 |
    +   +---+---+
    | 6   7   8 |
    +---+---+---+
    ```

    The goal pays 1 and any other step -0.1/9, so the best return is 0.967.
    """

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(_SIDE**2, Discrete(len(_MOVES)), 0, render_mode)

    def results(self, cell: int, action: int) -> list[Result]:
        if not 0 <= action < len(_MOVES):
            raise ValueError(f"the action must be 0 to {len(_MOVES) - 1}, not {action}")
        near = cell + _MOVES[action]
        if (min(cell, near), max(cell, near)) not in _PASSAGES:
            near = cell
        return [(1.0, near, 1.0 if near == _GOAL else -_STEP_COST, near == _GOAL)]

    def render(self) -> Any:
        wall = 0.06
        picture = canvas.Canvas(_SIDE + 2 * wall, _SIDE + 2 * wall, 120, canvas.DARK)

        def corner(cell: int) -> canvas.Point:
            return cell % _SIDE + 2 * wall, cell // _SIDE + 2 * wall

        room = 1 - 2 * wall
        for first, second in _PASSAGES:
            (x, y), (far_x, far_y) = corner(first), corner(second)
            picture.box(x, y, far_x - x + room, far_y - y + room, canvas.PALE)
        picture.box(*corner(_GOAL), room, room, canvas.GREEN)
        x, y = corner(self.state)
        picture.disc(x + room / 2, y + room / 2, 0.28, canvas.BLUE)
        return picture.pixels()


def draw_maze(free: Callable[[int], str]) -> str:
    """The map, with `free` giving each cell's character. Walls take the places between cells."""

    def mark(y: int, x: int) -> str:
        first, second = y // 2 * _SIDE + x // 2, (y + 1) // 2 * _SIDE + (x + 1) // 2
        if first == second:
            return "G" if first == _GOAL else free(first)
        return " " if (first, second) in _PASSAGES else "#"

    places = range(2 * _SIDE - 1)
    return "\n".join(" ".join(mark(y, x) for x in places) for y in places)


class Nim(_Finite):
    """Take 1 to 3 of 10 sticks in turn with a perfect opponent, seeing how many are left.

    Taking the last stick, or more than are left, pays -1. A win pays 1, and perfect play always
    wins. From a lost position the opponent plays at random.
    """

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(_STICKS + 1, Discrete(_MOST, start=1), _STICKS, render_mode)

    def results(self, sticks: int, taken: int) -> list[Result]:
        if not 1 <= taken <= min(_MOST, sticks):
            return [(1.0, sticks, -1.0, True)]
        left = sticks - taken
        if not left:
            return [(1.0, 0, -1.0, True)]
        winning = (left - 1) % (_MOST + 1)
        answers = [winning] if winning else range(1, min(_MOST, left) + 1)
        return [(1 / len(answers), left - a, float(a == left), a == left) for a in answers]

    def render(self) -> Any:
        picture = canvas.Canvas(_STICKS + 1, 7, 40)
        for stick in range(_STICKS):
            there = stick < self.state
            picture.box(stick + 0.85, 1, 0.3, 4, canvas.AMBER if there else canvas.PALE)
            picture.disc(stick + 1, 1, 0.28, canvas.RED if there else canvas.PALE)
        picture.text((_STICKS + 1) / 2, 6, f"{self.state} left", 0.9, canvas.DARK)
        return picture.pixels()
