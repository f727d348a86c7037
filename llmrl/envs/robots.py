"""The observations and rewards of Gymnasium's MuJoCo tasks, as functions that numba can compile.

MuJoCo itself still does the physics, and Gymnasium each reset. These are the v5 defaults.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from llmrl.core.arrays import Floats

_TOP_SPEED = 10.0  # larger velocities are observed as this
_FINGERTIP, _TARGET = -2, -1  # Reacher's last two bodies


class State(NamedTuple):
    """Views of the simulator's own arrays, under MuJoCo's names."""

    qpos: Floats
    qvel: Floats
    ctrl: Floats
    xpos: Floats
    site_xpos: Floats
    qfrc_constraint: Floats

    @classmethod
    def of(cls, data: Any) -> "State":
        return cls(*(getattr(data, name) for name in cls._fields))


class Robot(NamedTuple):
    """`observe` fills in an observation. `judge` gives a step's reward and whether it terminated,
    from the state, the speed along x and the sum of the squared torques."""

    name: str
    observe: Callable[[State, Floats], None]
    judge: Callable[[State, float, float], tuple[float, bool]]


def _clipped(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


def _joints(state: State, seen: Floats, hidden: int, top_speed: float) -> None:
    shown = len(state.qpos) - hidden
    for joint in range(shown):
        seen[joint] = state.qpos[hidden + joint]
    for joint in range(len(state.qvel)):
        seen[shown + joint] = _clipped(state.qvel[joint], top_speed)


def _observe_pendulum(state: State, seen: Floats) -> None:
    _joints(state, seen, 0, math.inf)


def _judge_pendulum(state: State, speed: float, effort: float) -> tuple[float, bool]:
    upright = abs(state.qpos[1]) <= 0.2
    return 1.0 * upright, not upright


def _observe_double_pendulum(state: State, seen: Floats) -> None:
    seen[0] = state.qpos[0]
    for hinge in range(1, 3):
        seen[hinge], seen[2 + hinge] = math.sin(state.qpos[hinge]), math.cos(state.qpos[hinge])
    for joint in range(3):
        seen[5 + joint] = _clipped(state.qvel[joint], _TOP_SPEED)
    seen[8] = _clipped(state.qfrc_constraint[0], 10.0)


def _judge_double_pendulum(state: State, speed: float, effort: float) -> tuple[float, bool]:
    along, height = state.site_xpos[0, 0], state.site_xpos[0, 2]
    astray = 0.01 * along**2 + (height - 2) ** 2
    swinging = 1e-3 * state.qvel[1] ** 2 + 5e-3 * state.qvel[2] ** 2
    return 10.0 * (height > 1) - astray - swinging, height <= 1


def _gap(state: State, axis: int) -> float:
    gap: float = state.xpos[_FINGERTIP, axis] - state.xpos[_TARGET, axis]
    return gap


def _observe_reacher(state: State, seen: Floats) -> None:
    for index in range(2):
        seen[index], seen[2 + index] = math.cos(state.qpos[index]), math.sin(state.qpos[index])
        seen[4 + index], seen[6 + index] = state.qpos[2 + index], state.qvel[index]
        seen[8 + index] = _gap(state, index)


def _judge_reacher(state: State, speed: float, effort: float) -> tuple[float, bool]:
    distance = math.sqrt(_gap(state, 0) ** 2 + _gap(state, 1) ** 2 + _gap(state, 2) ** 2)
    return -distance - effort, False


def _observe_swimmer(state: State, seen: Floats) -> None:
    _joints(state, seen, 2, math.inf)


def _judge_swimmer(state: State, speed: float, effort: float) -> tuple[float, bool]:
    return speed - 1e-4 * effort, False


def _observe_legs(state: State, seen: Floats) -> None:
    _joints(state, seen, 1, _TOP_SPEED)


def _judge_hopper(state: State, speed: float, effort: float) -> tuple[float, bool]:
    healthy = state.qpos[1] > 0.7 and abs(state.qpos[2]) < 0.2
    for joint in range(len(state.qvel)):
        healthy &= abs(state.qvel[joint]) < 100 and (joint < 2 or abs(state.qpos[joint]) < 100)
    return speed + 1.0 * healthy - 1e-3 * effort, not healthy


def _judge_walker(state: State, speed: float, effort: float) -> tuple[float, bool]:
    healthy = 0.8 < state.qpos[1] < 2.0 and abs(state.qpos[2]) < 1.0
    return speed + 1.0 * healthy - 1e-3 * effort, not healthy


PENDULUM = Robot("pendulum", _observe_pendulum, _judge_pendulum)
DOUBLE_PENDULUM = Robot("double_pendulum", _observe_double_pendulum, _judge_double_pendulum)
REACHER = Robot("reacher", _observe_reacher, _judge_reacher)
SWIMMER = Robot("swimmer", _observe_swimmer, _judge_swimmer)
HOPPER = Robot("hopper", _observe_legs, _judge_hopper)
WALKER = Robot("walker", _observe_legs, _judge_walker)
