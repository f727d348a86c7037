"""A finite environment as data, and the best score that it allows."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from llmrl.core.arrays import Flags, Floats, Ints
from llmrl.core.learning import Transition

# What one action can lead to, each with its probability.
Branches = Sequence[tuple[float, Transition]]


class Dynamics(NamedTuple):
    """The arrays that a compiled loop reads.

    The transitions of a state and action lie side by side from `first[state, action]`. A uniform
    draw picks the first whose `cumulative` probability is above it, as Gymnasium's own do.
    """

    starts: Ints
    start_cumulative: Floats
    first: Ints
    cumulative: Floats
    next_state: Ints
    reward: Floats
    terminated: Flags


@dataclass(frozen=True, eq=False)
class Table:
    """Every transition that an episode can reach. The arrays follow the order of `transitions`.

    `dynamics` counts actions from 0, and the environment from `first_action`.
    """

    dynamics: Dynamics
    transitions: tuple[Transition, ...]
    probability: Floats
    state: Ints
    action: Ints
    signals: Mapping[str, Floats]
    first_action: int = 0


def tabulate(
    states: int,
    actions: int,
    starts: Mapping[int, float],
    branches: Callable[[int, int], Branches],
    first_action: int = 0,
) -> Table:
    """Walk an environment from its start states."""
    first = np.zeros((states, actions), np.int64)
    transitions: list[Transition] = []
    probability: list[float] = []
    cumulative: list[float] = []
    queue, seen = list(starts), set(starts)
    for state in queue:
        for action in range(actions):
            first[state, action] = len(transitions)
            possible = [
                branch for branch in branches(state, first_action + action) if branch[0] > 0
            ]
            cumulative += thresholds(chance for chance, _ in possible)
            for chance, transition in possible:
                probability.append(chance)
                transitions.append(transition)
                if not transition.terminated and transition.next_observation not in seen:
                    seen.add(transition.next_observation)
                    queue.append(transition.next_observation)
    origin, action_taken, next_state, reward, signals, terminated = zip(*transitions, strict=True)
    return Table(
        dynamics=Dynamics(
            starts=np.array(list(starts), np.int64),
            start_cumulative=np.array(thresholds(starts.values())),
            first=first,
            cumulative=np.array(cumulative),
            next_state=np.array(next_state, np.int64),
            reward=np.array(reward, np.float64),
            terminated=np.array(terminated, np.bool_),
        ),
        transitions=tuple(transitions),
        probability=np.array(probability),
        state=np.array(origin, np.int64),
        action=np.array(action_taken, np.int64),
        signals={name: np.array([step[name] for step in signals]) for name in signals[0]},
        first_action=first_action,
    )


def thresholds(chances: Iterable[float]) -> list[float]:
    """Running totals. The last is exactly 1, so that rounding leaves no draw without a result."""
    return [*list(accumulate(chances))[:-1], 1.0]


@lru_cache(maxsize=16)
def optimum(table: Table, horizon: int) -> float:
    """The highest expected return within `horizon` steps, by dynamic programming."""
    dynamics = table.dynamics
    states, actions = dynamics.first.shape
    pair = table.state * actions + table.action - table.first_action
    value = np.zeros(states)
    for _ in range(horizon):
        ahead = np.where(dynamics.terminated, 0.0, value[dynamics.next_state])
        expected = table.probability * (dynamics.reward + ahead)
        better = np.bincount(pair, expected, states * actions).reshape(states, actions).max(axis=1)
        if np.array_equal(better, value):
            break
        value = better
    return float(np.sum(np.diff(dynamics.start_cumulative, prepend=0.0) * value[dynamics.starts]))
