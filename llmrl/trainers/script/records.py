"""From records, which are JSON objects or the rows of a table, to series.

A log may interleave kinds of record, so a last record that lacks a name is often healthy. The final
value is missing when that record is of the name's own kind, and a value was due in it.

Where records have a `phase`, `split`, `mode` or `type`, and one of those is an evaluation, the
evaluation's records count.
"""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_low
from typing import Any

from llmrl.core.text import shorten
from llmrl.trainers.script.series import (
    Log,
    Point,
    Series,
    is_evaluation,
    is_of_episodes,
    is_summary,
    spelled,
    total_steps,
)

_ENV_STEPS = (
    r"(total_?|num_)?(time_?steps?|env_?(steps?|interacts))(_total|_sampled(_lifetime)?)?"
    r"|global_step|total_steps"
)
_STEP = re.compile(rf"(.*[./])?_?({_ENV_STEPS}|steps?)", re.I)
_ENV_STEP = re.compile(rf"(.*[./])?({_ENV_STEPS})", re.I)
_EPISODE = re.compile(r"(.*[./])?(episode|ep)(_(number|num|index|idx))?", re.I)
_COUNTER = re.compile(
    rf"{_STEP.pattern}|{_EPISODE.pattern}|(.*[./])?(epoch|iter|iteration|update|generation)s?|",
    re.I,
)
_CLOCK = re.compile(r"(.*[./])?_?(t|(wall_?|run)?time(stamp)?|(time_)?elapsed|seconds)", re.I)
_LABELS = ("type", "kind", "event", "phase", "split", "mode", "stage")
_ENDED = re.compile(r"done|finish|complete|saved|checkpoint|\bend(ed)?\b", re.I)
_TROUBLE = re.compile(r"error|exception|diverge|fail|\bnan\b", re.I)
_MOST_NAMES = 200  # when all are asked for, since each takes a pass over the records


@dataclass(frozen=True)
class Record:
    """`values` are numbers, text, None for a null, or lists of those. An empty cell is left out.

    A record that could not be parsed says why in `broken`, and has the keys that could be made out.
    """

    values: dict[str, Any]
    broken: str = ""


def log_of(records: Sequence[Record], wanted: Collection[str], whole_lists: bool = False) -> Log:
    """With `whole_lists`, a list is a whole series, and does not continue the lists before it."""
    names = dict.fromkeys(name for record in records for name in record.values)
    found = {name: key for name in wanted or _numeric(records) if (key := spelled(name, names))}
    counter = _step_name(filter(_ENV_STEP.fullmatch, names))
    steps = (_number(record.values.get(counter)) for record in records if counter)
    return Log(
        {name: _series(records, key, whole_lists) for name, key in found.items()},
        list(names),
        total_steps(step for step in steps if step is not None and math.isfinite(step)),
    )


def is_counter(name: str) -> bool:
    """Whether it numbers the records. A table's index column has no name."""
    return bool(_COUNTER.fullmatch(name))


def is_step(name: str) -> bool:
    return bool(_STEP.fullmatch(name))


def is_axis(name: str) -> bool:
    """Whether it says when a record was logged, and measures nothing."""
    return is_counter(name) or bool(_CLOCK.fullmatch(name))


def _numeric(records: Sequence[Record]) -> list[str]:
    """The names that most often hold numbers. Ray Tune repeats the whole config in each record."""
    counts = Counter(
        name
        for record in records
        for name, value in record.values.items()
        if _number(value[-1] if isinstance(value, list) else value) is not None
        and not name.startswith("config.")
    )
    return [name for name, _ in counts.most_common(_MOST_NAMES)]


def _step_name(names: Iterable[str]) -> str:
    """Environment steps before other steps, and the record's own before a nested count."""
    steps = filter(is_step, names)
    return min(steps, key=lambda name: (name.count("."), not _ENV_STEP.fullmatch(name)), default="")


def _series(records: Sequence[Record], name: str, whole_lists: bool) -> Series:
    records = _without_training(records, name)
    places = [i for i, record in enumerate(records) if record.values.get(name) not in (None, "")]
    if not places:
        last = next(record for record in reversed(records) if name in record.values)
        return _ending_in(last, name, [])
    own = [records[place].values for place in places]
    is_list = isinstance(own[-1][name], list)
    kept = own[-1:] if is_list and (whole_lists or is_evaluation(name)) else own
    step = _step_name(own[-1]) or None
    points = [
        Point(_number(values[step]) if step in values else None, _or_nan(value))
        for values in kept
        for value in (values[name] if isinstance(values[name], list) else [values[name]])
    ]
    episodes = is_of_episodes(name, _is_numbered(own)) and (is_list or not is_summary(name))
    if lacking := _lacking(records, places, name, episodes):
        return _ending_in(lacking, name, points)
    final = own[-1][name][-1] if is_list else own[-1][name]
    if final is not None and _number(final) is None:
        return Series(points, f"its last value, {shorten(str(final), 40)!r}, is not a number")
    return Series(points, episodes=episodes)


def _ending_in(record: Record, name: str, points: list[Point]) -> Series:
    if record.broken:
        return Series(points, f"the last record {record.broken}")
    if record.values.get(name, "") is None:  # as many JSON writers put NaN
        return Series([*points, Point(None, math.nan)])
    return Series(points, "the last record of its kind lacks it")


def _without_training(records: Sequence[Record], name: str) -> Sequence[Record]:
    """Where training and evaluation log one name, each under a label, the evaluation counts."""
    for key in _LABELS:
        labels = [str(r.values[key]) for r in records if key in r.values and name in r.values]
        if evaluations := [label for label in labels if is_evaluation(label)]:
            return [r for r in records if r.values.get(key) in (None, evaluations[-1])]
    return records


def _is_numbered(own: Sequence[dict[str, Any]]) -> bool:
    """Whether each record is the next episode's."""
    key = next(filter(_EPISODE.fullmatch, own[-1]), None)
    numbers = [_or_nan(values.get(key)) for values in own] if key else []
    return len(numbers) > 1 and median_low(b - a for a, b in pairwise(numbers)) == 1


def _lacking(
    records: Sequence[Record], places: Sequence[int], name: str, episodes: bool
) -> Record | None:
    """A record after the last of `places` that should have held the name."""
    kind = _Kind(records, places, name)
    after = records[places[-1] + 1 :]
    for record in after:
        if kind.may_be(record) if record.broken else reports_trouble(record):
            return record
    trailing = [record for record in after if kind.includes(record)]
    if not trailing:
        return None
    # A value that comes in every fifth record may be absent from the last four.
    ends = places if len(places) > 1 else [-1, *places]
    gaps = [sum(map(kind.includes, records[a + 1 : b])) for a, b in pairwise(ends)]
    if not median_low(gaps):
        allowed = 0.0
    elif episodes:
        allowed = math.inf
    else:
        allowed = max(gaps) * (1 if min(gaps) == max(gaps) else 2)
    return trailing[-1] if len(trailing) > allowed else None


class _Kind:
    """The records that hold a name, known by their other keys."""

    def __init__(self, records: Sequence[Record], places: Sequence[int], name: str) -> None:
        own = [records[place].values for place in places]
        self._earlier = {key for record in records[: places[-1]] for key in record.values}
        self._name, self._last = name, own[-1]
        self._ever = {key for values in own for key in values}
        self._always = self._ever.intersection(*own) - {name}
        self._measures = {k for k in self._always if not is_axis(k)}
        self._labels = [key for key in _LABELS if isinstance(self._last.get(key), str)]

    def includes(self, record: Record) -> bool:
        values = record.values
        if record.broken or any(
            values.get(k, self._last[k]) != self._last[k] for k in self._labels
        ):
            return False
        if any(f"{key}.".lower().startswith(f"{self._name}.".lower()) for key in values):
            return True
        new = {key: value for key, value in values.items() if key not in self._ever}
        if values.keys() >= self._always and (self._measures or not new):
            return True
        if counters := [key for key in values if is_counter(key) and key in self._last]:
            later = any(_or_nan(values[key]) > _or_nan(self._last[key]) for key in counters)
            return later and not any(map(self._marks_another_kind, new, new.values()))
        return not new and any(_group(key) == _group(self._name) for key in values)

    def may_be(self, broken: Record) -> bool:
        """Its last key may be cut short, and it shows only the last part of a nested one."""
        known = {part for key in self._ever for part in (key, *key.split("."))}
        *whole, last = [*broken.values] or [""]
        return self._name.rpartition(".")[2] in broken.values or (
            known.issuperset(whole) and any(key.startswith(last) for key in known)
        )

    def _marks_another_kind(self, key: str, value: object) -> bool:
        """Of a key that this kind never has. A remark does not, unless that training has ended."""
        if key in self._earlier or isinstance(value, list):
            return True
        if isinstance(value, str) and _number(value) is None:
            return bool(_ENDED.search(value))
        return bool(self._measures) or math.isfinite(_or_nan(value))


def _group(name: str) -> str:
    """As `rollout` in `rollout/ep_rew_mean`."""
    return name.replace(".", "/").rpartition("/")[0]


def reports_trouble(record: Record) -> bool:
    """As {"error": "loss is NaN"}, {"diverged": true} and {"status": "failed"} do."""
    return any(
        (key.lower() in ("error", "exception", "diverged", "failed") and _is_set(value))
        or (key.lower() in ("status", *_LABELS) and _TROUBLE.search(str(value)))
        for key, value in record.values.items()
    )


def _is_set(value: object) -> bool:
    return value is True or (isinstance(value, str) and value != "" and _number(value) is None)


def _number(value: Any) -> float | None:
    try:
        return float(value)
    except OverflowError:
        return math.inf
    except (TypeError, ValueError):
        return None


def _or_nan(value: object) -> float:
    return math.nan if (number := _number(value)) is None else number
