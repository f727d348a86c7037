"""How well a state meets a spec. The arithmetic works on arrays of states too."""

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
