"""Any environment in Gymnasium's registry, as in `env=gym env.id=Taxi-v4`.

`env.id=my_package:MyEnv-v0` imports the package first, so that it can register the environment.
Atari is `env.id=ale_py:ALE/Pong-v5`, after `pip install ale-py`. MuJoCo's v2 and v3 have left
Gymnasium, so use v5.

`is_success` or `success` in `info` gives `success_rate`, and `env.info` names further keys. With
neither, the environment has no signals, and `rewards=weighted` is refused.
"""

import warnings
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, SupportsFloat

import gymnasium

from llmrl.core.errors import BadInput, needs_extra
from llmrl.core.text import shorten
from llmrl.envs.advice import advice, nearest
from llmrl.envs.info import SUCCESS_KEYS, InfoKeys, probe
from llmrl.envs.interface import BaseWorld, Env, check_step_limit
from llmrl.envs.layout import Layout
from llmrl.envs.table import Table
from llmrl.envs.toy_text import Toy, recognise

_EXTRAS = ("mujoco", "box2d")


@dataclass(frozen=True)
class Registered(BaseWorld):
    """`kwargs` go to `gymnasium.make`. With no `step_limit`, the environment's own applies."""

    id: str | None
    step_limit: int | None
    kwargs: dict[str, Any]
    info: dict[str, str | dict[str, str] | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.id:
            raise BadInput("env.id is not set.\nName an environment, as in env.id=Taxi-v4.")
        check_step_limit(self.step_limit)

    @classmethod
    def expanded(cls, data: Mapping[str, Any]) -> Mapping[str, Any]:
        """An empty `info` is not stored, as it does not make this another environment."""
        return {key: value for key, value in data.items() if key != "info" or value}

    def embedded(self) -> dict[str, object]:
        """The keys of `info` to read: any that reports success, and those that the user names."""
        if self._has_own_signals:
            if self.info:
                raise BadInput(
                    f"env.info would do nothing: {self.id} has llmrl's own signals.\nLeave it out."
                )
            return {}
        survey = probe(self._open, self.horizon, "env.kwargs").info
        ways = survey.ways()
        taken = [key for key in SUCCESS_KEYS if key in ways]
        return {"info": survey.settled(taken, self.info)} if taken or self.info else {}

    @property
    def signals(self) -> Mapping[str, str]:
        if self._toy:
            return self._toy.signals
        return InfoKeys(self.info).signals if self.info else {}

    @property
    def measures(self) -> Mapping[str, str]:
        return InfoKeys(self.info).measures

    @property
    def final_signals(self) -> frozenset[str]:
        return InfoKeys(self.info).final_signals

    @property
    def reusable(self) -> bool:
        return self.table is not None

    @cached_property
    def horizon(self) -> int:
        limit = self.step_limit or (self._sample.spec and self._sample.spec.max_episode_steps)
        if not limit:
            raise BadInput(
                f"env.id={self.id} has no step limit, so an episode might never end.\n"
                "Set one, as in env.step_limit=200."
            )
        return int(limit)

    @cached_property
    def table(self) -> Table | None:
        return self._toy.table(self._sample.unwrapped) if self._toy else None

    def make(self, render: bool = False) -> Env:
        draws = render and "rgb_array" in self._sample.metadata.get("render_modes", ())
        env = self._open(render_mode="rgb_array") if draws else self._open()
        if self._toy:
            return _WithSignals(env, self._toy)
        return InfoKeys(self.info).wrap(env) if self.info else env

    def explain_spaces(self) -> tuple[str, str]:
        return (self._toy.observation, self._toy.action) if self._toy else ("", "")

    def draw(self, act: Callable[[Any], Any]) -> str:
        if not (self._toy and (floor := self.floor)):
            return ""
        return (self._toy.draw or floor.draw)(lambda cell: self.arrows[act(cell)])

    @property
    def floor(self) -> Layout | None:
        """Its map, if it is a grid."""
        return self._toy.layout(self._sample.unwrapped) if self._toy else None

    @property
    def arrows(self) -> str:
        """Each action's direction on that map."""
        return self._toy.arrows if self._toy else ""

    @property
    def _has_own_signals(self) -> bool:
        return self._toy is not None

    @cached_property
    def _sample(self) -> Env:
        """A closed instance, kept for its attributes."""
        with closing(self._open()) as env:
            return env

    @cached_property
    def _toy(self) -> Toy | None:
        wrapped = self._sample.spec and self._sample.spec.additional_wrappers
        toy = None if wrapped else recognise(self._sample.unwrapped)
        if toy:
            with closing(self._open()) as other:
                if toy.layout(other.unwrapped) != toy.layout(self._sample.unwrapped):
                    raise BadInput(
                        f"env.id={self.id} draws a new map each time, so scores cannot be compared."
                        "\nGive env.kwargs a map_name or a desc."
                    )
        return toy

    def _open(self, **more: Any) -> Env:
        name, kwargs = str(self.id), self.kwargs | more
        try:
            with warnings.catch_warnings(action="ignore"):
                return gymnasium.make(
                    name, max_episode_steps=self.step_limit, disable_env_checker=True, **kwargs
                )
        except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
            entry = str(getattr(gymnasium.registry.get(name), "entry_point", ""))
            extra = next((extra for extra in _EXTRAS if f".{extra}" in entry), None)
            if extra == "mujoco":
                raise needs_extra(f"env.id={name}", extra) from None
            if extra:
                raise BadInput(
                    f"env.id={name} needs an extra.\n"
                    f"Install it with: pip install 'gymnasium[{extra}]'"
                ) from None
            fix = advice(name) or "Install what it needs, or choose another environment."
            raise BadInput(
                f"env.id={shorten(name, 60)} cannot be loaded: {shorten(str(error))}\n{fix}"
            ) from None
        except gymnasium.error.Error:
            raise BadInput(
                f"env.id={shorten(name, 60)} is not a Gymnasium environment.\n"
                f"{advice(name) or nearest(name)}"
            ) from None
        except (TypeError, ValueError, LookupError, AssertionError) as error:
            reason = shorten(str(error).partition(" was raised from")[0])
            raise BadInput(
                f"env.id={shorten(name, 60)} cannot be made with env.kwargs="
                f"{shorten(str(self.kwargs))} ({type(error).__name__}: {reason}).\n"
                "Check its arguments in Gymnasium's documentation."
            ) from None


class _WithSignals(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Env, toy: Toy) -> None:
        super().__init__(env)
        self._toy, self._bare = toy, env.unwrapped

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        info["signals"] = self._toy.read(self._bare, observation, float(reward), terminated)
        return observation, reward, terminated, truncated, info
