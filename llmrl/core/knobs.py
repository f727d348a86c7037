"""An entry of `knobs`: one setting that may change, with its range and its meaning.

- `low`, `high`: a number's range, with both ends.
- `kind`: `real` or `integer`. It is `integer` by itself with a whole `low` and `step`, with `pow2`
  from 1 up, or with a script's whole `value`, `low` and `high`.
- `scale`: where samplers draw: `linear`, `log`, `near_low` or `near_high`. `pow2` allows only
  powers of two.
- `step`: allows only `low`, `low + step` and so on.
- `choices`: numbers, text, `true`, `false`, `null` or flat lists. They replace any range.
- `when`, `constraint`: conditions. `null` removes one, or a `step`.
- `meaning`: one sentence for the model.

A script's entry also holds its baseline, `value`. Elsewhere that is a setting beside `knobs`, such
as `agent.batch_size`. To change a built-in entry, override a key:
`agent.knobs.batch_size.scale=pow2`.
"""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

from llmrl.core.errors import BadValue
from llmrl.core.overrides import one_value
from llmrl.core.text import show

Value = bool | int | float | str | tuple[Any, ...] | None  # a tuple is a vector, or a listed choice
KnobKind = Literal["real", "integer", "choice", "vector", "code", "text"]
Scale = Literal["linear", "log", "pow2", "near_low", "near_high"]

MAX_TEXT = 100_000
# On the near_* scales, half of all draws fall in the tenth of the range next to that end.
_CROWDING = 80.0
_SLACK = 1e-6  # of a step, for the rounding of floats


@dataclass(frozen=True)
class Knob:
    """`name` is the config key, such as `agent.discount`. `scale` guides samplers.

    A `step` from `low`, or the scale `pow2`, leaves only some numbers of the range: its levels.
    The knob is inactive unless its `when` holds. While it is active, its `constraint` must hold.

    `decimals` is the precision at which a vector is searched, and None is full precision. With 0
    the vector is a table of actions, and only whole numbers are allowed.
    """

    name: str
    meaning: str
    kind: KnobKind = "real"
    low: float = 0.0
    high: float = 0.0
    scale: Scale = "linear"
    choices: tuple[Value, ...] = ()
    size: int = 0
    decimals: int | None = None
    step: float | None = None
    when: str = ""
    constraint: str = ""

    def __post_init__(self) -> None:
        if self.kind in ("real", "integer", "vector"):
            if self.low == self.high == 0:
                raise BadValue(f"{self.name} has no range.", "Give it low and high, or choices.")
            if not -math.inf < self.low < self.high < math.inf:
                span = f"{show(self.low)} to {show(self.high)}"
                raise BadValue(f"{self.name} has the range {span}.", "Put low below high.")
            if self.scale in ("log", "pow2") and self.low <= 0:
                raise BadValue(
                    f"{self.name} has a {self.scale} scale.", "Give it a low above zero."
                )
            self._check_levels()
        if self.kind == "choice" and not self.choices:
            raise BadValue(f"{self.name} has no choices.", "List them under `choices`.")

    def _check_levels(self) -> None:
        if self.step is not None:
            if self.scale == "pow2" or self.kind == "vector":
                other = "the scale pow2" if self.scale == "pow2" else "decimals"
                raise BadValue(f"{self.name} cannot have a step.", f"Use {other} alone.")
            uneven = self.kind == "integer" and (self.step % 1 or self.low % 1)
            if uneven or not 0 < self.step <= (self.high - self.low) * (1 + _SLACK):
                raise BadValue(
                    f"{self.name} cannot go from {show(self.low)} to {show(self.high)} in steps of "
                    f"{show(self.step)}.",
                    "Use whole numbers, or kind: real." if uneven else "Use a step that fits.",
                )
        if self.scale == "pow2" and len(self.levels) < 2:
            raise BadValue(f"{self.name} has under two powers of two in its range.", "Widen it.")

    @property
    def is_stepped(self) -> bool:
        return self.kind in ("real", "integer") and (self.step is not None or self.scale == "pow2")

    @property
    def levels(self) -> range:
        """For an integer or a stepped number, the indices that `level` takes. Otherwise empty."""
        if not (self.is_stepped or self.kind == "integer"):
            return range(0)
        low = max(self.low, 1) if self.kind == "integer" and self.scale == "pow2" else self.low
        first, last = self.index(low), self.index(self.high)
        return range(math.ceil(first - _SLACK), math.floor(last + _SLACK) + 1)

    def level(self, index: int) -> float:
        value = 2.0**index if self.scale == "pow2" else index
        if self.step:
            value = float(Decimal(repr(self.low)) + index * Decimal(repr(self.step)))
        return round(value) if self.kind == "integer" else value + 0.0

    def index(self, value: float) -> float:
        """The inverse of `level`, which is not whole for a number between two levels."""
        if self.step:
            return (value - self.low) / self.step
        return math.log2(value) if self.scale == "pow2" else value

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
        if self.is_stepped:
            span = " to ".join(show(self.level(self.levels[end])) for end in (0, -1))
            return f"{span} in {f'steps of {show(self.step)}' if self.step else 'powers of two'}"
        return f"{show(self.low)} to {show(self.high)}"

    def check(self, value: object) -> Value:
        """The value in its one canonical form. Raises `BadValue` if it is not allowed."""
        if self.kind == "choice":
            value = tuple(value) if isinstance(value, list) else value
            for choice in self.choices:
                if value == choice and isinstance(value, bool) == isinstance(choice, bool):
                    return choice
            alike = [choice for choice in self.choices if spelt_otherwise(value, choice)]
            if len(alike) == 1:
                return alike[0]
            texts = (show(c).strip("[]").replace(" ", "") for c in self.choices)
            split = [text for text in texts if show(value) in text.split(",") and "," in text]
            raise BadValue(
                f"{self.name}={_as_given(value)} is not allowed: it must be {self.range}.",
                f"Hydra splits at commas. {one_value(self.name, split[0])}." if split else "",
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
        if self.is_stepped:
            place = self.index(value)
            if abs(place - round(place)) <= _SLACK and round(place) in self.levels:
                return self.level(round(place))
            near = (i for i in (math.floor(place), math.ceil(place)) if i in self.levels)
            hint = " or ".join(show(self.level(i)) for i in near)
            raise BadValue(
                problem(f"is not allowed: it must be {self.range}, such as {hint}"),
                "Choose such a value, or change its step or scale.",
            )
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
        if self._has_even_levels:
            levels = self.levels
            return self.level(levels[min(int(unit * len(levels)), len(levels) - 1)])
        if self.scale == "log":
            value = self.low * (self.high / self.low) ** unit
        else:
            share = {
                "linear": unit,
                "near_low": _crowd(unit),
                "near_high": 1 - _crowd(1 - unit),
            }[self.scale]
            value = self.low + share * (self.high - self.low)
        if levels := self.levels:
            return self.level(min(max(round(self.index(value)), levels[0]), levels[-1]))
        return float(min(max(float(f"{value:.4g}"), self.low), self.high)) + 0.0

    def to_unit(self, value: Value) -> float:
        """The inverse of `from_unit`."""
        if self.kind == "choice":
            return (self.choices.index(value) + 0.5) / len(self.choices)
        assert isinstance(value, int | float)
        if self._has_even_levels:
            return (self.index(value) - self.levels[0] + 0.5) / len(self.levels)
        if self.scale == "log":
            return math.log(value / self.low) / math.log(self.high / self.low)
        share = (value - self.low) / (self.high - self.low)
        if self.scale == "near_low":
            return _uncrowd(share)
        return 1 - _uncrowd(1 - share) if self.scale == "near_high" else share

    @property
    def _has_even_levels(self) -> bool:
        """Each is then as likely as any other, the first and the last too."""
        return self.is_stepped and self.scale in ("linear", "pow2")


def spelt_otherwise(value: object, choice: object) -> bool:
    """Whether one is text that spells the other, as `1e-3` does 0.001 and `on` does true.

    A script's choices stay as they were typed, and a model's JSON has only one spelling.
    """
    if isinstance(value, tuple) and isinstance(choice, tuple):
        pairs = zip(value, choice, strict=False)
        return len(value) == len(choice) and all(a == b or spelt_otherwise(a, b) for a, b in pairs)
    text, other = (value, choice) if isinstance(value, str) else (choice, value)
    if isinstance(other, tuple) and isinstance(text, str):
        return text.replace(" ", "") == json.dumps(other).replace(" ", "")
    if other is None:
        return isinstance(text, str) and text.lower() in ("none", "null")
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
