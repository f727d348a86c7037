"""The coordinates in which CMA-ES searches, and the way back from them to a plain policy."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from llmrl.core.evidence import Evidence
from llmrl.core.knobs import Knob
from llmrl.core.trials import Measurement
from llmrl.presets.policy_search.vectors import Vector, knob_of

Array = NDArray[Any]

_MOST_RATIO = 30.0  # between two inputs' steps: beyond it, rounding would erase the smaller


class Coordinates(Protocol):
    """A first step of 1 in every coordinate is a broad search."""

    @property
    def size(self) -> int: ...

    def policy(self, point: Array) -> Vector:
        """The legal vector that a point stands for."""

    def point(self, policy: Vector) -> Array:
        """A point that stands for the vector, or for one that acts alike."""


@dataclass(frozen=True)
class TableCoordinates:
    """A preference for each action in each state."""

    knob: Knob

    @property
    def size(self) -> int:
        return self.knob.size * int(self.knob.high - self.knob.low + 1)

    def policy(self, point: Array) -> Vector:
        return self.knob.nearest(point.reshape(self.knob.size, -1).argmax(axis=1) + self.knob.low)

    def point(self, policy: Vector) -> Array:
        preferences = np.zeros(self.size).reshape(self.knob.size, -1)
        preferences[np.arange(self.knob.size), (np.array(policy) - self.knob.low).astype(int)] = 1
        return preferences.ravel()


@dataclass(frozen=True)
class LinearCoordinates:
    """The weights of observations less their `centre`, each row in units of its `steps`.

    Without a bias there is no last row, and the centre is zero.
    """

    knob: Knob
    argmax: bool
    centre: Array
    steps: Array

    @property
    def size(self) -> int:
        return self.knob.size

    def policy(self, point: Array) -> Vector:
        knob, inputs = self.knob, len(self.centre)
        rows = point.reshape(len(self.steps), -1) * self.steps[:, None]
        if not self.argmax:  # rounded first, so that the bias makes up for the rounding
            rows[:inputs] = np.reshape(knob.nearest(rows[:inputs].ravel()), (inputs, -1))
        rows[inputs:] -= self.centre @ rows[:inputs]
        if self.argmax:
            # Shifting a row or scaling the whole changes no action, so the range is filled.
            rows -= (rows.max(axis=1, keepdims=True) + rows.min(axis=1, keepdims=True)) / 2
            rows *= (knob.high - knob.low) / 2 / (np.abs(rows).max() or 1.0)
            rows += (knob.high + knob.low) / 2
        return knob.nearest(rows.ravel())

    def point(self, policy: Vector) -> Array:
        rows, inputs = np.reshape(policy, (len(self.steps), -1)).astype(float), len(self.centre)
        rows[inputs:] += self.centre @ rows[:inputs]
        rows /= self.steps[:, None]
        if self.argmax:
            rows -= rows.mean(axis=1, keepdims=True)
            rows /= rows.std() or 1.0
        return rows.ravel()


class ObservationStats:
    """The mean and variance of each observation, with every screen counting alike."""

    def __init__(self) -> None:
        self._screens = 0
        self._sums: Array = np.zeros(())

    def add(self, measurement: Measurement) -> None:
        if seen := measurement.observations:
            mean = np.array(seen.mean)
            self._sums = self._sums + np.array([mean, np.array(seen.variance) + mean**2])
            self._screens += 1

    def coordinates(self, evidence: Evidence, bias: bool) -> dict[str, Coordinates]:
        """Both are offered: where the range is tight, normalising can cost more than it gives."""
        knob, argmax = knob_of(evidence), evidence.problem.action_space.startswith("Discrete")
        mean, square = self._sums / self._screens
        centre = mean if bias else np.zeros_like(mean)
        spread = np.sqrt(np.maximum(square - centre**2, 1e-12))
        spreads = {"normalised": (centre, spread), "raw": (0 * mean, np.ones_like(mean))}
        options: dict[str, Coordinates] = {}
        for name, (origin, unit) in spreads.items():
            steps = 1 / np.append(np.where(unit > 1e-5, unit, 1.0), [1.0] * bias)
            if argmax:
                steps = np.maximum(steps / steps.max(), 1 / _MOST_RATIO)
            else:
                finest = 0.0 if knob.decimals is None else 10.0**-knob.decimals
                steps = np.clip(steps / np.sqrt(len(steps)), finest, (knob.high - knob.low) / 4)
            options[name] = LinearCoordinates(knob, argmax, origin, steps)
        return options
