"""A state's novelty is 1/sqrt(1 + its visits), where a continuous state is its bin.

The table agent learns where novelty lies ahead in a table of its own, which steers training and
leaves the final policy alone. Novelty counts double for the states and actions in `agent.goals`.
The model picks those from the sentence, and from how often each phrase held in the current best's
training. `agent.count_bonus=0.5` is the control that needs no model.

Under CMA-ES a state is its phrases, and novelty is added to the return. The first
`exploration_fraction` of the generations are ranked by novelty alone.
"""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from llmrl.agents import tabular
from llmrl.agents.states import numbering
from llmrl.agents.tabular import Memory

# How many times more a suggested goal or action appeals.
SUGGESTED = 2.0


class StateMemory:
    """Counts visits. Each number of a continuous observation is cut into `bins` steps."""

    def __init__(self, space: Any, bins: int = 8) -> None:
        states, self._number = numbering(space, bins)
        self._visits = [0] * states

    def add(self, observation: Any) -> None:
        self._visits[self._number(observation)] += 1

    def novelty(self, observation: Any) -> float:
        """1 for a state that is new, and towards 0 with every visit."""
        return 1 / math.sqrt(1 + self._visits[self._number(observation)])


class Curiosity:
    """Learns where novelty lies ahead, in the bonus table of `memory`, which starts at `scale`."""

    def __init__(
        self, memory: Memory, seen: StateMemory, scale: float, suggested: Collection[int]
    ) -> None:
        self.ahead = memory.bonus_values
        self._memory, self._seen, self._scale = memory, seen, scale
        self._lift = np.array([SUGGESTED if a in suggested else 1.0 for a in memory.actions])

    def learn(
        self, state: int, action: int, reached: int, terminated: bool, at_goal: bool
    ) -> float:
        """The step's intrinsic reward."""
        bonus = self._scale * self._seen.novelty(reached) * (SUGGESTED if at_goal else 1)
        self._seen.add(reached)
        tabular.carry_bonus(self._memory, state, action, bonus, reached, terminated)
        return bonus

    def explore(self, state: int, rng: np.random.Generator) -> int:
        """The action that promises most novelty, whatever it pays."""
        appeal = self.ahead[state] * self._lift
        best = np.flatnonzero(appeal == appeal.max())
        return int(best[int(rng.random() * len(best))])
