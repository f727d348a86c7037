"""Agents that learn nothing: their base, and random play, the floor that any other must beat."""

import copy
from dataclasses import dataclass
from typing import Any, Self


class Untrained:
    """An agent that is its own policy. A subclass adds `act`."""

    def observe(self, *step: Any, **named: Any) -> None:
        """It learns nothing."""

    def policy(self) -> Self:
        return self

    def reset(self) -> None:
        """It remembers nothing of an episode."""


@dataclass(frozen=True)
class Random:
    def check_spaces(self, observation_space: Any, action_space: Any) -> None:
        """Any spaces will do."""

    def make(self, observation_space: Any, action_space: Any, seed: int) -> "RandomAgent":
        return RandomAgent(action_space, seed)


class RandomAgent(Untrained):
    """Draws every action from the action space, in training and after it."""

    def __init__(self, action_space: Any, seed: int) -> None:
        self._actions = copy.deepcopy(action_space)
        self._actions.seed(seed)

    def act(self, observation: Any) -> Any:
        return self._actions.sample()
