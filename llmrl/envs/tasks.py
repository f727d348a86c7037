"""The control tasks: those of the ProPS paper, and Acrobot. The MuJoCo ones need `llmrl[mujoco]`.

| `env` | Numbers observed | Actions | Success |
|---|---|---|---|
| `cartpole` | 4 | 2 discrete | the pole stays up |
| `mountaincar` | 2 | 3 discrete | the car reaches the flag |
| `mountaincar_continuous` | 2 | 1 force | the car reaches the flag |
| `acrobot` | 6 | 3 discrete | the tip swings above the line |
| `navigation` | 5 | 3 discrete | the robot does not crash |
| `pong` | 5 | 3 discrete | the agent misses no ball |
| `inverted_pendulum` (MuJoCo) | 4 | 1 force | the pole stays up |
| `inverted_double_pendulum` (MuJoCo) | 9 | 1 force | the poles stay up |
| `reacher` (MuJoCo) | 10 | 2 torques | the fingertip ends within 2 cm of the target |
| `swimmer` (MuJoCo) | 8 | 2 torques | not defined |
| `hopper` (MuJoCo) | 11 | 3 torques | the hopper does not fall |
| `walker` (MuJoCo) | 17 | 6 torques | the walker does not fall |

Success sets the `goal` signal on an episode's last step, which gives `success_rate`. `cartpole`
also has the signal and metric `cart_position`, from -2.4 (left) to 2.4.

Navigation, Pong, Maze and Nim are llmrl's own, and are ordinary Gymnasium environments, as in
`gymnasium.make("llmrl.envs:llmrl/Pong-v0", render_mode="rgb_array")`.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import ModuleType
from typing import Any, SupportsFloat

import gymnasium
import numpy as np

from llmrl.core.errors import BadInput
from llmrl.core.text import shorten
from llmrl.envs import robots
from llmrl.envs.interface import Env, Port
from llmrl.envs.physics import (
    acrobot,
    cartpole,
    cartpole_random_start,
    mountaincar,
    mountaincar_continuous,
    navigation,
    pong,
)
from llmrl.envs.registered import Registered

_TOUCHING = 0.02  # metres between the centres of Reacher's fingertip and its target


def _lasted(observation: Any, terminated: bool) -> bool:
    return not terminated


def _arrived(observation: Any, terminated: bool) -> bool:
    return terminated


@dataclass(frozen=True)
class _Facts:
    """`success` words what `succeeded` tests, and is empty if the task has no such thing.

    `gauges` gives each averaged signal's place in the observation, and its meaning.
    """

    success: str = ""
    succeeded: Callable[[Any, bool], bool] = _lasted
    physics: ModuleType | robots.Robot | None = None
    gauges: Mapping[str, tuple[int, str]] = field(default_factory=dict)


_FACTS = {
    "CartPole-v1": _Facts(
        "the pole stays up",
        physics=cartpole,
        gauges={"cart_position": (0, "The cart's position, from -2.4 (left) to 2.4 (right).")},
    ),
    "MountainCar-v0": _Facts("the car reaches the flag", _arrived, mountaincar),
    "MountainCarContinuous-v0": _Facts(
        "the car reaches the flag", _arrived, mountaincar_continuous
    ),
    "Acrobot-v1": _Facts("the tip swings above the line", _arrived, acrobot),
    "llmrl/Navigation-v0": _Facts("the robot does not crash", physics=navigation),
    "llmrl/Pong-v0": _Facts("the agent misses no ball", lambda seen, _: seen[1] >= 0, pong),
    "InvertedPendulum-v5": _Facts("the pole stays up", physics=robots.PENDULUM),
    "InvertedDoublePendulum-v5": _Facts("the poles stay up", physics=robots.DOUBLE_PENDULUM),
    "Reacher-v5": _Facts(
        "the fingertip ends on the target",
        lambda seen, _: math.hypot(*seen[8:10]) < _TOUCHING,
        robots.REACHER,
    ),
    "Swimmer-v5": _Facts(physics=robots.SWIMMER),
    "Hopper-v5": _Facts("the hopper does not fall", physics=robots.HOPPER),
    "Walker2d-v5": _Facts("the walker does not fall", physics=robots.WALKER),
}


@dataclass(frozen=True)
class Task(Registered):
    """One of the environments above. `kwargs` may change its physics, so they rule out the port."""

    random_start: bool = False

    @classmethod
    def expanded(cls, data: Mapping[str, Any]) -> Mapping[str, Any]:
        """The usual start is not stored, as it does not make this another environment."""
        usual = data.get("random_start") is False
        return {k: v for k, v in super().expanded(data).items() if k != "random_start" or not usual}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.id not in _FACTS:
            raise BadInput(
                f"env.id={shorten(str(self.id), 60)} is not one of the control tasks.\n"
                "Add env=gym to use any Gymnasium environment."
            )
        if self.random_start and _FACTS[self.id].physics is not cartpole:
            raise BadInput("env.random_start is for CartPole.\nLeave it out.")

    @cached_property
    def signals(self) -> Mapping[str, str]:
        facts = self._facts
        goal = {"goal": f"1 on the last step of an episode in which {facts.success}."}
        gauges = {name: meaning for name, (_, meaning) in facts.gauges.items()}
        return goal | gauges if facts.success else gauges

    @property
    def gauges(self) -> tuple[str, ...]:
        return tuple(self._facts.gauges)

    @cached_property
    def port(self) -> Port | None:
        facts = self._facts
        if facts.physics is None or self.kwargs:
            return None
        places = {name: place for name, (place, _) in facts.gauges.items()}
        return Port(facts.physics, facts.succeeded, places)

    @property
    def reusable(self) -> bool:
        return True

    def make(self, render: bool = False) -> Env:
        env = super().make(render)
        return _Judged(_RandomStart(env) if self.random_start else env, self._facts)

    @property
    def _has_own_signals(self) -> bool:
        return True

    @property
    def _facts(self) -> _Facts:
        facts = _FACTS[str(self.id)]
        return replace(facts, physics=cartpole_random_start) if self.random_start else facts


class _RandomStart(gymnasium.Wrapper[Any, Any, Any, Any]):
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        _, info = self.env.reset(seed=seed, options=options)
        bare: Any = self.unwrapped
        bare.state[0] *= cartpole_random_start.WIDENING
        return np.array(bare.state, np.float32), info


class _Judged(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Env, facts: _Facts) -> None:
        super().__init__(env)
        self._facts = facts

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        facts, signals = self._facts, {}
        if facts.success:
            over = terminated or truncated
            signals["goal"] = float(over and facts.succeeded(observation, bool(terminated)))
        for name, (place, _) in facts.gauges.items():
            signals[name] = float(observation[place])
        info["signals"] = signals
        return observation, reward, terminated, truncated, info
