"""How well one state meets a spec."""

import math
import operator
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from llmrl.core.errors import TrialError
from llmrl.core.text import shorten
from llmrl.rewards.hprs.expressions import BadExpression, floats
from llmrl.rewards.hprs.spec import Formula, Rank, Requirement, Spec

_COMPARE = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_NO_WIDTH = 1e-6
_LARGEST_EXPONENT = 700.0


class Assessment(NamedTuple):
    """`potential` has one part for each rank. `reached` says whether every target holds."""

    values: Mapping[str, Any]
    potential: Mapping[Rank, float]
    reached: bool


def assess(spec: Spec, given: Mapping[str, Any]) -> Assessment:
    """`given` holds the constants, `state`, `action` and `env`. Raises `TrialError`."""
    values = dict(given)
    thresholds = {requirement.constant for requirement in spec.requirements}
    with np.errstate(all="ignore"):
        for name, formula in spec.formulas.items():
            values[name] = _value(formula, values, bool(formula.bounds) or name in thresholds)
    holds: dict[Rank, list[bool]] = {"safety": [], "target": [], "comfort": []}
    scores: dict[Rank, list[float]] = {"safety": [], "target": [], "comfort": []}
    for requirement in spec.requirements:
        bounds = spec.formulas[requirement.variable].bounds
        assert bounds
        satisfied, score = _judge(requirement, values, *bounds)
        holds[requirement.rank].append(satisfied)
        scores[requirement.rank].append(score)
    target = all(holds["safety"]) * sum(scores["target"]) / len(scores["target"])
    potential: dict[Rank, float] = {
        "safety": float(sum(holds["safety"])),
        "target": target,
        "comfort": target * sum(scores["comfort"]),
    }
    return Assessment(values, potential, all(holds["target"]))


def _judge(
    requirement: Requirement, values: Mapping[str, Any], low: float, high: float
) -> tuple[bool, float]:
    """Whether it holds, and a score that falls from 1 at the threshold to 0 at the far bound."""
    value, threshold = values[requirement.variable], requirement.factor
    if requirement.constant:
        threshold *= values[requirement.constant]
    if requirement.function == "abs":
        value = abs(value)
    elif requirement.function == "exp":
        value = math.exp(min(value, _LARGEST_EXPONENT))
    satisfied = _COMPARE[requirement.comparison](value, threshold)
    if requirement.comparison.startswith(">"):
        return satisfied, _share(value, low, threshold)
    return satisfied, 1 - _share(value, threshold, high)


def _share(value: float, start: float, end: float) -> float:
    """As in the original, a threshold beyond its variable's bound makes this a step."""
    if abs(end - start) <= _NO_WIDTH or value < start:
        return 0.0
    return 1.0 if value > end else (value - start) / (end - start)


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
