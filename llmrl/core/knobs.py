"""A knob: one thing that may change, with its range and its meaning."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from llmrl.core.errors import BadValue
from llmrl.core.text import show

Value = bool | int | float | str | tuple[float, ...] | None
KnobKind = Literal["real", "integer", "choice", "vector", "code", "text"]
Scale = Literal["linear", "log", "near_low", "near_high"]

MAX_TEXT = 100_000
# On the near_* scales, half of all draws fall in the tenth of the range next to that end.
_CROWDING = 80.0


@dataclass(frozen=True)
class Knob:
    """`name` is the config key, such as `agent.discount`. `scale` only guides samplers.

    `decimals` is the precision at which a vector is searched, and None is full precision. With 0
    the vector is a table of actions, and only whole numbers are allowed.
    """

    name: str
    meaning: str
    kind: KnobKind = "real"
    low: float = 0.0
    high: float = 0.0
    scale: Scale = "linear"
    choices: tuple[bool | int | float | str, ...] = ()
    size: int = 0
    decimals: int | None = None

    def __post_init__(self) -> None:
        if self.kind in ("real", "integer", "vector"):
            if not -math.inf < self.low < self.high < math.inf:
                raise BadValue(f"{self.name} has the range {self.range}.", "Put low below high.")
            if self.scale == "log" and self.low <= 0:
                raise BadValue(f"{self.name} has a log scale.", "Give it a low above zero.")
        if self.kind == "choice" and not self.choices:
            raise BadValue(f"{self.name} has no choices.", "List them under `choices`.")

    @property
    def is_scalar(self) -> bool:
        """Whether the knob is one number or one choice, which any sampler can draw."""
        return self.kind in ("real", "integer", "choice")

    @property
    def range(self) -> str:
        """The allowed values in words."""
        if self.kind == "choice":
            return " or ".join(show(choice) or '""' for choice in self.choices)
        if self.kind in ("code", "text"):
            return "Python source" if self.kind == "code" else "text"
        return f"{show(self.low)} to {show(self.high)}"

    def check(self, value: object) -> Value:
        """The value in its one canonical form. Raises `BadValue` if it is not allowed."""
        if self.kind == "choice":
            for choice in self.choices:
                if value == choice and isinstance(value, bool) == isinstance(choice, bool):
                    return choice
            alike = [choice for choice in self.choices if _spelt_otherwise(value, choice)]
            if len(alike) == 1:
                return alike[0]
            raise BadValue(
                f"{self.name}={_as_given(value)} is not allowed: it must be {self.range}."
            )
        if self.kind in ("code", "text"):
            if not isinstance(value, str) or len(value) > MAX_TEXT:
                raise BadValue(f"{self.name} must be text of at most {MAX_TEXT:,} characters.")
            return value
        if self.kind == "vector":
            if not isinstance(value, list | tuple) or len(value) != self.size:
                raise BadValue(f"{self.name} must be a list of {self.size} numbers.")
            return tuple(self._number(entry, index) for index, entry in enumerate(value))
        number = self._number(value)
        return number if self.kind == "real" else int(number)

    def _number(self, value: object, index: int | None = None) -> float:
        def problem(words: str, shown: str = "") -> str:
            place = "" if index is None else [index]
            return f"{self.name}{place}={shown or show(value)} {words}."

        if isinstance(value, bool) or not isinstance(value, int | float):
            raise BadValue(problem(f"must be a number, {self.range}", _as_given(value)))
        if not self.low <= value <= self.high:
            raise BadValue(problem(f"is outside its range, {self.range}"), self._widening())
        if (self.kind == "integer" or self.decimals == 0) and value % 1:
            raise BadValue(problem("must be a whole number"))
        return float(value) + 0.0  # the sum turns -0.0 into 0.0, so equal values hash alike

    def _widening(self) -> str:
        if self.decimals == 0:
            return "Choose one of the environment's actions."
        group, _, key = self.name.partition(".")
        ends = ("param_min", "param_max") if key == "params" else (f"knobs.{key}.low", "high")
        return f"Choose a value inside it, or widen the range with {group}.{ends[0]} or .{ends[1]}."

    def nearest(self, entries: Iterable[float]) -> tuple[float, ...]:
        """The closest vector that is inside the range and has the knob's precision."""
        numbers = [float(entry) for entry in entries]
        if self.decimals is not None:
            numbers = [round(number, self.decimals) for number in numbers]
        return tuple(float(min(max(number, self.low), self.high)) + 0.0 for number in numbers)

    def from_unit(self, unit: float) -> Value:
        """The scalar value at a place from 0 to 1 along the knob's scale."""
        unit = min(max(float(unit), 0.0), 1.0)
        if self.kind == "choice":
            return self.choices[min(int(unit * len(self.choices)), len(self.choices) - 1)]
        if self.scale == "log":
            value = self.low * (self.high / self.low) ** unit
        else:
            share = {
                "linear": unit,
                "near_low": _crowd(unit),
                "near_high": 1 - _crowd(1 - unit),
            }[self.scale]
            value = self.low + share * (self.high - self.low)
        if self.kind == "integer":
            return min(max(round(value), math.ceil(self.low)), math.floor(self.high))
        return float(min(max(float(f"{value:.4g}"), self.low), self.high)) + 0.0

    def to_unit(self, value: Value) -> float:
        """The inverse of `from_unit`."""
        if self.kind == "choice":
            return (self.choices.index(value) + 0.5) / len(self.choices)
        assert isinstance(value, int | float)
        if self.scale == "log":
            return math.log(value / self.low) / math.log(self.high / self.low)
        share = (value - self.low) / (self.high - self.low)
        if self.scale == "near_low":
            return _uncrowd(share)
        return 1 - _uncrowd(1 - share) if self.scale == "near_high" else share


def _spelt_otherwise(value: object, choice: object) -> bool:
    """Whether one is text that spells the other, as `1e-3` does 0.001 and `on` does true.

    A script's choices stay as they were typed, and a model's JSON has only one spelling.
    """
    text, other = (value, choice) if isinstance(value, str) else (choice, value)
    if not isinstance(text, str) or not isinstance(other, int | float) or text == show(other):
        return False
    if isinstance(other, bool):
        return text.lower() in (("true", "yes", "on") if other else ("false", "no", "off"))
    try:
        return float(text) == other
    except ValueError:
        return False


def _as_given(value: object) -> str:
    """Text keeps its quotes, since `"true"` in place of `true` may be the whole mistake."""
    return f'"{show(value)}"' if isinstance(value, str) else show(value)


def _crowd(unit: float) -> float:
    return math.expm1(unit * math.log1p(_CROWDING)) / _CROWDING


def _uncrowd(share: float) -> float:
    return math.log1p(share * _CROWDING) / math.log1p(_CROWDING)
