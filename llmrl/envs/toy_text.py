"""Gymnasium's toy-text environments, to which llmrl adds signals, tables and maps.

| Environment | Observation | Actions | Signals |
|---|---|---|---|
| `frozenlake` | the cell, row by row | 0 left, 1 down, 2 right, 3 up | goal, trap (a hole), move |
| `cliffwalking` | the same | 0 up, 1 right, 2 down, 3 left | goal, trap (the cliff), move |
| `blackjack` | total, dealer's card, usable ace | 0 stick, 1 hit | goal (a win) |
| `Taxi-v4` | Gymnasium's | Gymnasium's | goal (a delivery), move |

Maze has the signals `goal` and `move`, and Nim has `goal`. A step reports its signals in
`info["signals"]`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from llmrl.core.learning import Transition
from llmrl.envs.layout import Layout
from llmrl.envs.puzzles import draw_maze
from llmrl.envs.table import Branches, Table, tabulate

_CLIFF_REWARD = -100


@dataclass(frozen=True)
class Toy:
    """`event` names the signal that fires, given the bare environment and a step's results.

    `tabular` says whether the environment's `P` is all there is to it. `draw` replaces
    the layout's own, which has no walls between cells.
    """

    signals: Mapping[str, str]
    event: Callable[[Any, Any, float, bool], str]
    tabular: Callable[[Any], bool]
    layout: Callable[[Any], Layout | None] = lambda env: None
    arrows: str = ""
    observation: str = ""
    action: str = ""
    draw: Callable[[Callable[[int], str]], str] | None = None

    def read(self, env: Any, observation: Any, reward: float, ended: bool) -> dict[str, float]:
        """The signals of a step that led to `observation`."""
        event = self.event(env, observation, reward, ended)
        return {name: float(name == event) for name in self.signals}

    def table(self, env: Any) -> Table | None:
        if not self.tabular(env):
            return None

        def branches(state: int, action: int) -> Branches:
            found = []
            for chance, result, reward, ended in env.P[state][action]:
                signals = self.read(env, result, reward, ended)
                step = Transition(state, action, int(result), float(reward), signals, bool(ended))
                found.append((float(chance), step))
            return found

        starts = {state: float(p) for state, p in enumerate(env.initial_state_distrib) if p > 0}
        states, actions = int(env.observation_space.n), env.action_space
        return tabulate(states, int(actions.n), starts, branches, int(actions.start))


def _lake_layout(env: Any) -> Layout | None:
    marks = env.desc.tobytes().decode()
    if marks.count("G") != 1:
        return None
    holes = frozenset(cell for cell, mark in enumerate(marks) if mark == "H")
    return Layout(env.nrow, env.ncol, marks.index("G"), holes)


def _cliff_layout(env: Any) -> Layout:
    rows, columns = env.shape
    goal = rows * columns - 1
    return Layout(rows, columns, goal, frozenset(range(goal - columns + 2, goal)))


# By exact class, as a subclass may step in ways that its `P` does not show.
_TOYS = {
    "frozen_lake.FrozenLakeEnv": Toy(
        signals={
            "goal": "1 on the step that reaches the goal, which ends the episode.",
            "trap": "1 on the step that falls into a hole, which ends the episode.",
            "move": "1 on any other step.",
        },
        event=lambda env, cell, reward, ended: (
            "move" if not ended else "goal" if env.desc.flat[cell] == b"G" else "trap"
        ),
        tabular=lambda env: True,
        layout=_lake_layout,
        arrows="←↓→↑",
        observation="the cell, numbered row by row",
        action="0 left, 1 down, 2 right, 3 up",
    ),
    "cliffwalking.CliffWalkingEnv": Toy(
        signals={
            "goal": "1 on the step that reaches the goal, which ends the episode.",
            "trap": "1 on a step off the cliff, which sends the agent back to the start.",
            "move": "1 on any other step.",
        },
        event=lambda env, cell, reward, ended: (
            "goal" if ended else "trap" if reward == _CLIFF_REWARD else "move"
        ),
        tabular=lambda env: True,
        layout=_cliff_layout,
        arrows="↑→↓←",
        observation="the cell, numbered row by row",
        action="0 up, 1 right, 2 down, 3 left",
    ),
    "taxi.TaxiEnv": Toy(
        signals={
            "goal": "1 on the step that delivers the passenger, which ends the episode.",
            "move": "1 on any other step.",
        },
        event=lambda env, state, reward, ended: "goal" if ended else "move",
        tabular=lambda env: not env.fickle_passenger,
    ),
    "blackjack.BlackjackEnv": Toy(
        signals={"goal": "1 on the step that wins the hand."},
        event=lambda env, hand, reward, ended: "goal" if reward > 0 else "",
        tabular=lambda env: False,
        observation="the player's total, the dealer's card, and 1 with a usable ace",
        action="0 stick, 1 hit",
    ),
    "llmrl.envs.puzzles.Maze": Toy(
        signals={
            "goal": "1 on the step that reaches the goal, which ends the episode.",
            "move": "1 on any other step.",
        },
        event=lambda env, cell, reward, ended: "goal" if ended else "move",
        tabular=lambda env: True,
        layout=lambda env: Layout(3, 3, goal=8),
        arrows="↑↓→←",
        observation="the cell, numbered row by row",
        action="0 up, 1 down, 2 right, 3 left",
        draw=draw_maze,
    ),
    "llmrl.envs.puzzles.Nim": Toy(
        signals={"goal": "1 on the step that wins the game."},
        event=lambda env, sticks, reward, ended: "goal" if reward > 0 else "",
        tabular=lambda env: True,
        observation="the sticks left",
        action="the sticks to take",
    ),
}


def recognise(env: Any) -> Toy | None:
    """What is known of a bare environment, if anything."""
    name = f"{type(env).__module__}.{type(env).__name__}"
    return _TOYS.get(name.removeprefix("gymnasium.envs.toy_text."))
