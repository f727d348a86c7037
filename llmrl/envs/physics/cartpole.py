"""CartPole-v1."""

import math

from numpy.random import Generator

from llmrl.envs.physics import State, Step

OUTPUTS = 2

_GRAVITY, _PUSH, _TICK = 9.8, 10.0, 0.02
_POLE_MASS, _MASS, _HALF_LENGTH = 0.1, 1.1, 0.5
_MOMENT = _POLE_MASS * _HALF_LENGTH
_TRACK, _LEAN = 2.4, 12 * 2 * math.pi / 360


def start(rng: Generator) -> State:
    return (_jitter(rng), _jitter(rng), _jitter(rng), _jitter(rng))


def observe(state: State) -> State:
    return state


def step(state: State, action: int, rng: Generator) -> Step:
    x, speed, angle, spin = state
    cos, sin = math.cos(angle), math.sin(angle)
    thrust = ((2 * action - 1) * _PUSH + _MOMENT * (spin * spin) * sin) / _MASS
    inertia = _HALF_LENGTH * (4.0 / 3.0 - _POLE_MASS * (cos * cos) / _MASS)
    turning = (_GRAVITY * sin - cos * thrust) / inertia
    acceleration = thrust - _MOMENT * turning * cos / _MASS
    x, angle = x + _TICK * speed, angle + _TICK * spin
    fallen = abs(x) > _TRACK or abs(angle) > _LEAN
    return (x, speed + _TICK * acceleration, angle, spin + _TICK * turning), 1.0, fallen


def _jitter(rng: Generator) -> float:
    return -0.05 + 0.1 * rng.random()
