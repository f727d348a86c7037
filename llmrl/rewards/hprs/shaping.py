"""The reward of a step: what the task pays, and the change in potential."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, SupportsFloat

import gymnasium
import numpy as np

from llmrl.core.arrays import copied
from llmrl.core.errors import suggest
from llmrl.core.learning import Transition
from llmrl.rewards.hprs.expressions import BadExpression
from llmrl.rewards.hprs.potential import Assessment, assess, reassess
from llmrl.rewards.hprs.spec import Spec

Env = gymnasium.Env[Any, Any]

_SIDES = ("before", "after")


@dataclass
class Shaping:
    """`base` is `target`, `native` or a variable. The last two maps lead from constant to variable.

    Until it follows an environment it is a pure function of the transition.
    """

    spec: Spec
    constants: Mapping[str, float]
    discount: float
    scale: float
    invariant: bool
    base: str
    progress: Mapping[str, str]
    penalties: Mapping[str, str]
    latest: tuple[Assessment, Assessment] | None = None

    def __call__(self, transition: Transition) -> Mapping[str, float]:
        before, after = self.latest or (
            self.assess(transition.observation),
            self.assess(transition.next_observation),
        )
        return self._terms(transition, before, after)

    def facts(self) -> dict[str, float]:
        """The numbers behind the latest step of the environment that it follows."""
        assert self.latest is not None
        return {
            f"{side}.{column}": state.values[name]
            for side, state in zip(_SIDES, self.latest, strict=True)
            for name, column in self._columns.items()
        }

    def repaid(self, transitions: Transition, facts: Mapping[str, Any]) -> Mapping[str, Any]:
        """The terms of past steps. Each field and each fact is an array with an entry for each."""
        columns = self._columns.items()
        for name in (name for name, column in columns if f"after.{column}" not in facts):
            raise KeyError(f"{name}, as the spec now defines it")
        before, after = (
            reassess(self.spec, self.constants, {n: facts[f"{side}.{c}"] for n, c in columns})
            for side in _SIDES
        )
        return self._terms(transitions, before, after)

    @cached_property
    def _columns(self) -> dict[str, str]:
        return self.spec.fingerprints(self.constants)

    def _terms(self, step: Transition, before: Assessment, after: Assessment) -> dict[str, Any]:
        if self.base == "native":
            terms = {"base": step.reward}
        else:
            terms = {
                "base": 1.0 * (after.reached if self.base == "target" else after.values[self.base])
            }
        going = 1.0 - step.terminated
        for rank, was in before.potential.items():
            change = going * self.discount * after.potential[rank] - was
            terms[rank] = self.scale * (change if self.invariant else going * change)
        for weight, name in self.progress.items():
            terms[weight] = self.constants[weight] * (before.values[name] - after.values[name])
        for weight, name in self.penalties.items():
            terms[weight] = terms.get(weight, 0.0) - self.constants[weight] * after.values[name]
        return terms

    def assess(self, state: Any, action: Any = None, env: Env | None = None) -> Assessment:
        return assess(self.spec, {**self.constants, "state": state, "action": action, "env": env})

    def follow(self, env: Env, signals: Collection[str]) -> Env:
        return _Followed(env, self, signals)


class _Followed(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Assesses each state as it is reached, while the environment's attributes still show it."""

    def __init__(self, env: Env, shaping: Shaping, signals: Collection[str]) -> None:
        super().__init__(env)
        self._shaping, self._silence = shaping, dict.fromkeys(signals, 0.0)
        self._no_action = np.zeros(env.action_space.shape or ())

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        self._now = self._assess(observation, self._no_action, info)
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(copied(action))
        before, self._now = self._now, self._assess(observation, action, info)
        self._shaping.latest = before, self._now
        return observation, reward, terminated, truncated, info

    def _assess(self, observation: Any, action: Any, info: Mapping[str, Any]) -> Assessment:
        if self._shaping.spec.names_state:
            own = observation if isinstance(observation, Mapping) else {}
            named = {**self._silence, **info, **info.get("signals", {}), **own}
            observation = _Named(observation, named)
        return self._shaping.assess(observation, action, self.env)


class _Named:
    """An observation that also answers to names: its own, its signals', and those in `info`."""

    def __init__(self, observation: Any, named: Mapping[str, Any]) -> None:
        self._observation, self._named = observation, named

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, str):
            return self._observation[index]
        if index not in self._named:
            known = suggest(index, set(map(str, self._named)) - {"signals"})
            raise BadExpression(f"asks for {index!r}, which this environment lacks. {known}")
        return self._named[index]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self._observation, dtype)
