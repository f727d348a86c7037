"""Under CMA-ES each skill has a linear policy, as the task has, and all are searched together.

A further reward term, `skills`, pays up to 1 a step: half for the share of subgoals that have been
reached, and half for those of them that still hold.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from llmrl.agents.policy import Linear
from llmrl.core.arrays import Floats
from llmrl.presets.language.hierarchy import Guidance, next_skill
from llmrl.presets.language.phrasebook import Phrasebook


class LinearAgent:
    """`weights` has a matrix for each skill and a last one for the task, in normalised units.

    A skill's is added to the task's, so it has only to learn how it differs. `begun` and `done`
    count each skill's episodes of training.
    """

    capacity = 0  # it stores no steps

    def __init__(self, guidance: Guidance, observations: Any, actions: Any) -> None:
        self._book, self._actions = guidance.phrasebook, actions
        self.subgoals = [self._book.clauses.index(skill.subgoal) for skill in guidance.skills]
        self.begun, self.done = np.zeros((2, len(self.subgoals)), np.int64)
        (inputs,) = observations.shape
        # Only differences between outputs matter, so the first action's is always 0.
        self.weights: Floats = np.zeros((len(self.subgoals) + 1, inputs + 1, int(actions.n) - 1))
        sizes = [max(map(abs, edges)) for edges in self._book.cuts] or [1.0] * inputs
        self._units = np.array([*sizes, 1.0])[:, None]

    def matrices(self, weights: Floats) -> Floats:
        """The policies that such weights stand for, each as `Linear` takes it."""
        matrices = np.zeros((*weights.shape[:2], weights.shape[2] + 1))
        matrices[:, :, 1:] = weights / self._units
        matrices[:-1] += matrices[-1]
        return matrices

    def policy(self) -> "LinearHierarchy":
        policies = [Linear(matrix, self._actions) for matrix in self.matrices(self.weights)]
        return LinearHierarchy(policies, self.subgoals, self._book)

    def snapshot(self) -> dict[str, Any]:
        arrays: dict[str, Any] = {"weights": self.weights[-1].copy()}
        for place, subgoal in enumerate(self.subgoals):
            arrays[f"skill.{subgoal}.weights"] = self.weights[place].copy()
            arrays[f"skill.{subgoal}.counts"] = np.array([self.begun[place], self.done[place]])
        return arrays

    def restore(self, arrays: Mapping[str, Any]) -> None:
        """A skill keeps what was learned for the same subgoal."""
        if "weights" not in arrays or arrays["weights"].shape != self.weights.shape[1:]:
            raise ValueError("it holds no linear policy for these observations and actions")
        self.weights[-1] = arrays["weights"]
        for place, subgoal in enumerate(self.subgoals):
            self.weights[place] = arrays.get(f"skill.{subgoal}.weights", 0.0)


class LinearHierarchy:
    """Runs each skill's policy until its subgoal holds, and then the task's own."""

    def __init__(self, policies: list[Linear], subgoals: list[int], book: Phrasebook) -> None:
        self._policies, self._subgoals, self._book, self._place = policies, subgoals, book, 0
        self.remembers = bool(subgoals)

    def reset(self) -> None:
        self._place = 0

    def act(self, observation: Any) -> Any:
        if self._place < len(self._subgoals):
            self._place = next_skill(self._subgoals, self._place, self._book.of_state(observation))
        return self._policies[self._place].act(observation)
