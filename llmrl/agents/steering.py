"""A scripted planner for the warehouse robot: head for the free place nearest the goal."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium.spaces import Box

from llmrl.agents.untrained import Untrained
from llmrl.core.errors import BadInput

# What it knows of its own body and sensors, in metres. A test holds them equal to the warehouse's.
RADIUS, SENSOR_OFFSET, FARTHEST = 0.3, 0.29, 15.0

_HEADINGS = np.linspace(-math.pi, math.pi, 48, endpoint=False)
_FULL_TURN = 0.2  # radians off course at which it turns its fastest
_BRAKING = 0.4  # metres of free way below which it slows


@dataclass(frozen=True)
class Planner(Untrained):
    """The knobs of a scripted planner, which conf/agent/steering.yaml explains."""

    clearance: float
    look_ahead: float
    turn_cost: float
    keep_away: float

    learns = False

    def check_spaces(self, observation_space: Any, action_space: Any) -> None:
        lows = observation_space.low.tolist() if isinstance(observation_space, Box) else []
        if lows[:6] != [0, -1, -1, -1, -1, 0] or action_space.shape != (2,):
            name = type(self).__name__.lower()
            raise BadInput(f"agent={name} drives only the warehouse robot.\nAdd env=warehouse.")

    def make(self, observation_space: Any, action_space: Any, seed: int) -> Self:
        return self


@dataclass(frozen=True)
class Steering(Planner):
    def act(self, observation: Any) -> Any:
        distance, sine, cosine = observation[:3].tolist()
        distance, bearing = distance * FARTHEST, math.atan2(sine, cosine)
        ranges = observation[5:] * FARTHEST
        angles = math.pi - 2 * math.pi * np.arange(len(ranges)) / len(ranges)
        # Places are complex numbers, with the robot at 0 and facing along the real axis.
        hits = SENSOR_OFFSET + ranges * np.exp(1j * angles)

        headings = np.append(_HEADINGS, bearing)
        ways = np.minimum(_free(hits, headings, self.clearance), min(self.look_ahead, distance))
        left_over = abs(ways * np.exp(1j * headings) - distance * np.exp(1j * bearing))
        dead_end = ways < min(_BRAKING, distance) - 1e-6
        course = headings[np.argmin(left_over + self.turn_cost * abs(headings) + dead_end)]

        ahead, behind = _free(hits, np.array([0, math.pi]), self.clearance / 2)
        speed = min(ahead / _BRAKING, 1) * max(math.cos(course), 0) ** 4
        nearest = hits[np.argmin(abs(hits))]
        if abs(nearest) - RADIUS < self.keep_away:
            way, sign = (behind, -1) if nearest.real > 0 else (ahead, 1)
            speed = sign * min(way / _BRAKING, 0.5)
        return np.clip([speed, course / _FULL_TURN], -1, 1).astype(np.float32)


def _free(hits: Any, headings: Any, clearance: float) -> Any:
    """How far the robot can go along each heading before it is within `clearance` of a hit."""
    turned = hits * np.exp(-1j * headings)[:, None]
    depth = (RADIUS + clearance) ** 2 - turned.imag**2
    stops = np.maximum(turned.real - np.sqrt(np.maximum(depth, 0)), 0)
    return np.where((depth > 0) & (turned.real > 0), stops, FARTHEST).min(axis=1)
