"""MountainCar-v0."""

import math

from numpy.random import Generator

from llmrl.envs.physics import State, Step

OUTPUTS = 3


def start(rng: Generator) -> State:
    return (-0.6 + (0.6 - 0.4) * rng.random(), 0.0)


def observe(state: State) -> State:
    return state


def step(state: State, action: int, rng: Generator) -> Step:
    x, speed = roll(state, (action - 1) * 0.001)
    return (x, speed), -1.0, x >= 0.5 and speed >= 0


def roll(state: State, push: float) -> State:
    """One tick on the hill. The wall on the left stops the car dead."""
    x, speed = state
    speed = min(max(speed + (push - 0.0025 * math.cos(3 * x)), -0.07), 0.07)
    x = min(max(x + speed, -1.2), 0.6)
    return (x, 0.0 if x == -1.2 and speed < 0 else speed)
