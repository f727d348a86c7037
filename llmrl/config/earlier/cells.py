"""A source's cells as numbers and as knobs' values."""

import re
from collections.abc import Callable
from typing import Any

from llmrl.core.conditions import same
from llmrl.core.errors import BadValue
from llmrl.core.knobs import Knob, Value
from llmrl.storage import tables
from llmrl.trainers.script.zoo import knob_value

_BLANK = ("", "-", "n/a", "#n/a", "na", "none", "null")


def as_number(cell: object, point: str) -> float | None:
    if isinstance(cell, str):
        number = tables.cell_value(cell.removesuffix("%").strip(), point)
        return number / 100 if number and cell.endswith("%") else number
    return float(cell) if isinstance(cell, int | float) else None


def is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and cell.lower() in _BLANK)


def as_value(knob: Knob, cell: object, point: str) -> Value:
    """A number, even outside the range, or one of the choices. Raises `BadValue` for the rest."""
    cell = knob_value(cell)
    number = as_number(cell, point)
    if not knob.choices:
        if number is None or not abs(number) < tables.LARGEST:
            raise BadValue("")
        return int(number) if knob.kind == "integer" and number % 1 == 0 else number
    text = "" if cell is None else str(cell)
    items = tuple(re.findall(r"[^\s,;'\"()\[\]]+", text))
    readings = [cell] + [number] * (number is not None)
    readings += [bool(number)] * (number in (0, 1))
    readings += [None] if is_blank(cell) or text.lower() == "nan" else [items]
    fits: list[Callable[[Any], bool]] = [
        *(lambda choice, reading=reading: same(choice, reading) for reading in readings),
        lambda choice: isinstance(choice, str) and choice.lower() == text.lower() != "",
        # A switch is logged as true or false, and is here a flag or nothing.
        lambda choice: number in (0, 1) and _is_switch(knob) and bool(choice) == bool(number),
    ]
    for fit in fits:
        for choice in filter(fit, knob.choices):
            return choice
    raise BadValue("")


def _is_switch(knob: Knob) -> bool:
    flags = [choice for choice in knob.choices if choice != ""]
    is_flag = len(flags) == 1 and re.match(r"--(?!no[-_])", str(flags[0]))
    return len(knob.choices) == 2 and bool(is_flag)


def is_among(cell: object, wanted: object, point: str) -> bool:
    options = wanted if isinstance(wanted, list) else [wanted]
    return any(same(cell, each) or as_number(cell, point) == each is not None for each in options)
