"""MountainCarContinuous-v0."""

import numpy as np
from numpy.random import Generator

from llmrl.envs.physics import State, Step, mountaincar

OUTPUTS = 1

start, observe = mountaincar.start, mountaincar.observe


def step(state: State, action: float, rng: Generator) -> Step:
    """The force is clamped, and its cost is not. Gymnasium keeps this state in single precision."""
    x, speed = mountaincar.roll(state, min(max(action, -1.0), 1.0) * 0.0015)
    arrived = x >= 0.45 and speed >= 0
    reward = (100.0 if arrived else 0.0) - action * action * 0.1
    return (np.float64(np.float32(x)), np.float64(np.float32(speed))), reward, arrived
