"""Planning a table from the trajectories of earlier ones. It uses counts, and no language model.

A table's score says little when most tables never reach the goal, but each step that it took says
where an action leads. Exploring tables head for the actions that were seldom tried, as in R-max.
"""

import numpy as np

from llmrl.core.knobs import Knob
from llmrl.core.trials import MAX_TRAJECTORY, Trajectory
from llmrl.presets.policy_search.coordinates import Array
from llmrl.presets.policy_search.vectors import Vector

MOST_STATES = 500

_DISCOUNT = 0.99
_IMPROVEMENTS = 50


class Counts:
    """What each action paid in each state, and where it led."""

    def __init__(self, knob: Knob, step_limit: int) -> None:
        shape = (knob.size, int(knob.high - knob.low + 1))
        self._knob, self._whole = knob, min(step_limit, MAX_TRAJECTORY)
        self._tries, self._paid = np.zeros(shape), np.zeros(shape)
        self._led = np.zeros((*shape, knob.size))

    def add(self, steps: Trajectory) -> None:
        """The last step of a trajectory that was cut short is left out, as its end is unknown."""
        ended = len(steps) < self._whole
        for index, (state, action, reward) in enumerate(steps if ended else steps[:-1]):
            pair = (state, action - int(self._knob.low))
            self._tries[pair] += 1
            self._paid[pair] += reward
            if index + 1 < len(steps):
                self._led[pair][steps[index + 1][0]] += 1

    def exploring(self) -> Vector:
        """The table that heads for the least tried actions, in the states that have been seen."""
        seen = self._tries.any(axis=1) | self._led.any(axis=(0, 1))
        fewest = self._tries[seen].min() if seen.any() else 0
        unknown = self._tries <= 2 * fewest
        return self._plan(unknown, self._extreme * (1 + 1 / (1 + self._tries)))

    def best(self) -> Vector:
        """The best table if the counts are true. It shuns what was never tried."""
        return self._plan(self._tries == 0, np.full(self._tries.shape, -self._extreme))

    @property
    def _extreme(self) -> float:
        """More than any table can earn or lose."""
        return float(1 + np.abs(self._paid / np.maximum(self._tries, 1)).max()) / (1 - _DISCOUNT)

    def _plan(self, unknown: Array, worth: Array) -> Vector:
        """Policy iteration, where an unknown action ends the episode and pays its `worth`."""
        tries, states = np.maximum(self._tries, 1), np.arange(self._knob.size)
        paid = np.where(unknown, worth, self._paid / tries)
        onward = _DISCOUNT * self._led * (~unknown / tries)[:, :, None]
        table = paid.argmax(axis=1)
        for _ in range(_IMPROVEMENTS):
            flow = np.eye(len(states)) - onward[states, table]
            values = paid + onward @ np.linalg.solve(flow, paid[states, table])
            better = values.max(axis=1) > values[states, table] + 1e-7
            if not better.any():
                break
            table = np.where(better, values.argmax(axis=1), table)
        return self._knob.nearest(table + self._knob.low)
