"""An agent that learns nothing: the floor that any other must beat."""

import copy
from dataclasses import dataclass
from typing import Any

from llmrl.agents.untrained import Untrained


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
