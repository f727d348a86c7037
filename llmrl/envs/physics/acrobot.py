"""Acrobot-v1: two links of unit mass, length and inertia, each with its weight at its middle."""

import math

import numpy as np
from numpy.random import Generator

from llmrl.envs.physics import State, Step

OUTPUTS = 3

_GRAVITY, _TICK = 9.8, 0.2


def start(rng: Generator) -> State:
    return (_jitter(rng), _jitter(rng), _jitter(rng), _jitter(rng))


def observe(state: State) -> State:
    upper, lower, upper_spin, lower_spin = state
    return (
        math.cos(upper),
        math.sin(upper),
        math.cos(lower),
        math.sin(lower),
        upper_spin,
        lower_spin,
    )


def step(state: State, action: int, rng: Generator) -> Step:
    """One step of fourth-order Runge-Kutta."""
    torque = action - 1.0
    k1 = _rates(state, torque)
    k2 = _rates(_plus(state, k1, _TICK / 2), torque)
    k3 = _rates(_plus(state, k2, _TICK / 2), torque)
    k4 = _rates(_plus(state, k3, _TICK), torque)
    slope = _plus(_plus(_plus(k1, k2, 2.0), k3, 2.0), k4, 1.0)
    upper, lower, upper_spin, lower_spin = _plus(state, slope, _TICK / 6)
    upper, lower = _wrapped(upper), _wrapped(lower)
    upper_spin = min(max(upper_spin, -4 * math.pi), 4 * math.pi)
    lower_spin = min(max(lower_spin, -9 * math.pi), 9 * math.pi)
    raised = -math.cos(upper) - math.cos(lower + upper) > 1.0
    return (upper, lower, upper_spin, lower_spin), 0.0 if raised else -1.0, raised


def _rates(state: State, torque: float) -> State:
    upper, lower, upper_spin, lower_spin = state
    cos, sin = math.cos(lower), math.sin(lower)
    inertia, coupling = 3.5 + cos, 1.25 + 0.5 * cos
    lower_load = 0.5 * _GRAVITY * math.sin(upper + lower)
    swing = sin * lower_spin * (0.5 * lower_spin + upper_spin)
    upper_load = 1.5 * _GRAVITY * math.sin(upper) + lower_load - swing
    drive = torque + coupling / inertia * upper_load - 0.5 * upper_spin**2 * sin - lower_load
    lower_rate = drive / (1.25 - coupling**2 / inertia)
    return (upper_spin, lower_spin, -(coupling * lower_rate + upper_load) / inertia, lower_rate)


def _plus(a: State, b: State, times: float) -> State:
    return (a[0] + times * b[0], a[1] + times * b[1], a[2] + times * b[2], a[3] + times * b[3])


def _wrapped(angle: float) -> float:
    return (angle + math.pi) % (2 * math.pi) - math.pi


def _jitter(rng: Generator) -> float:
    return np.float64(np.float32(-0.1 + 0.2 * rng.random()))
