"""Hierarchical potential-based reward shaping (HPRS) turns the requirements into a reward.

A requirement's score is 1 where it holds, and falls in a straight line to 0 at its variable's `min`
or `max`. S is 1 if every safety requirement holds and 0 otherwise, and T is the mean score of the
targets:

```
potential = safety requirements that hold + S * T * (1 + sum of comfort scores)
reward    = base + scale * (discount * potential after - potential before)
```

With the defaults, the potential changes how fast the agent learns, but not which policy is best for
`base`. `rewards.progress` and `rewards.penalties` lie outside the potential, and can change that. A
time limit is not a terminal state.

`rewards.terminal=original rewards.discount=1` gives auto-shaping's reward, under which a fatal step
costs nothing. Unlike auto-shaping, a file may have several targets.
"""

import math
import operator
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, SupportsFloat

import gymnasium
import numpy as np

from llmrl.core.arrays import copied
from llmrl.core.errors import TrialError, suggest
from llmrl.core.learning import Transition
from llmrl.core.text import shorten
from llmrl.rewards.hprs.expressions import BadExpression, floats
from llmrl.rewards.hprs.spec import Formula, Rank, Requirement, Spec

_COMPARE = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_NO_WIDTH = 1e-6
_LARGEST_EXPONENT = 700.0
Env = gymnasium.Env[Any, Any]

_SIDES = ("before", "after")


class Assessment(NamedTuple):
    """`potential` has one part for each rank. `reached` says whether every target holds."""

    values: Mapping[str, Any]
    potential: Mapping[Rank, Any]
    reached: Any


def assess(spec: Spec, given: Mapping[str, Any]) -> Assessment:
    """`given` holds the constants, `state`, `action` and `env`. Raises `TrialError`."""
    values = dict(given)
    with np.errstate(all="ignore"):
        for name, formula in spec.formulas.items():
            values[name] = _value(formula, values, name in spec.numbers)
    return _assessment(spec, values)


def reassess(spec: Spec, constants: Mapping[str, float], stored: Mapping[str, Any]) -> Assessment:
    """Many past states under new constants. `stored` has an array for each of `spec.measured`."""
    values = {**constants, **stored}
    rows = {name: column.tolist() for name, column in stored.items() if spec.recomputed}
    with np.errstate(all="ignore"):
        for name in spec.recomputed:
            formula = spec.formulas[name]
            varying = [read for read in formula.expression.reads if read in rows]
            if not varying:
                values[name] = _value(formula, values, name in spec.numbers)
                continue
            rows[name] = [
                _value(formula, values | dict(zip(varying, row, strict=True)), single=True)
                for row in zip(*(rows[read] for read in varying), strict=True)
            ]
            values[name] = np.array(rows[name])
    return _assessment(spec, values)


def _assessment(spec: Spec, values: Mapping[str, Any]) -> Assessment:
    holds: dict[Rank, list[Any]] = {"safety": [], "target": [], "comfort": []}
    scores: dict[Rank, list[Any]] = {"safety": [], "target": [], "comfort": []}
    for requirement in spec.requirements:
        bounds = spec.formulas[requirement.variable].bounds
        assert bounds
        satisfied, score = _judge(requirement, values, *bounds)
        holds[requirement.rank].append(satisfied)
        scores[requirement.rank].append(score)
    target = math.prod(holds["safety"]) * sum(scores["target"]) / len(scores["target"])
    potential: dict[Rank, Any] = {
        "safety": sum(holds["safety"], 0.0),
        "target": target,
        "comfort": target * sum(scores["comfort"]),
    }
    return Assessment(values, potential, math.prod(holds["target"]) == 1)


def _judge(
    requirement: Requirement, values: Mapping[str, Any], low: float, high: float
) -> tuple[Any, Any]:
    """Whether it holds, and a score that falls from 1 at the threshold to 0 at the far bound."""
    value, threshold = values[requirement.variable], requirement.factor
    if requirement.constant:
        threshold *= values[requirement.constant]
    if requirement.function == "abs":
        value = abs(value)
    elif requirement.function == "exp" and isinstance(value, float):
        value = math.exp(min(value, _LARGEST_EXPONENT))
    elif requirement.function == "exp":
        value = np.exp(np.minimum(value, _LARGEST_EXPONENT))
    satisfied = _COMPARE[requirement.comparison](value, threshold)
    if requirement.comparison.startswith(">"):
        return satisfied, _share(value, low, threshold)
    return satisfied, 1 - _share(value, threshold, high)


def _share(value: Any, start: Any, end: Any) -> Any:
    """As in the original, a threshold beyond its variable's bound makes this a step."""
    width = end - start
    begun = (abs(width) > _NO_WIDTH) & (value >= start)
    between = (begun & (value <= end)) * (value - start) / (width + (width == 0))
    return (begun & (value > end)) + between


def _value(formula: Formula, values: Mapping[str, Any], single: bool) -> Any:
    try:
        value = floats(formula.expression.evaluate(values))
    except BadExpression as error:
        raise TrialError("exception", f"{formula.label} {error}") from None
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        problem = f"{type(error).__name__}: {shorten(str(error))}"
        raise TrialError("exception", f"{formula.label} failed with {problem}") from None
    if not single:
        return value
    if not isinstance(value, float):
        if value.size != 1:
            raise TrialError("exception", f"{formula.label} gives {value.size} numbers, not one.")
        value = value.item()
    if not math.isfinite(value):
        raise TrialError("not_finite", f"{formula.label} gives {value}.")
    return value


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
