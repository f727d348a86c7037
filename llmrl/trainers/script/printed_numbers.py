"""A number as a program prints it: bare, with a unit, or inside an array or a tensor."""

import re

from llmrl.storage.tables import cell_value

NUMBER = re.compile(
    r"[-+\N{MINUS SIGN}]?"
    r"(?:(?:[1-9]\d{0,2}(?:,\d{3})++(?!\d)|\d++)(?:\.\d*+)?+|\.\d++)(?:[eE][-+]?\d++)?+"
    r"|[-+]?(?i:nan|inf(?:inity)?)\b"
)
_WRAPPER = r"(?:\w++\.)*+(?:[tT]ensor|\w*[aA]rray|u?(?:float|int)\d*+)\("
# What follows a number must not make it part of a date, a version, a fraction or a longer word.
_VALUE = re.compile(
    rf"(?:{_WRAPPER}|[\"'(])?+(?:\[++(?P<list>[^\[\]\n]*+)\]"
    rf"|(?P<number>{NUMBER.pattern})(?P<unit>[kKM]|ms|sec|min|[smh%])?+(?!\w|[-:,./]\d|(?<=\.)\d))"
    r"|(?:np\.)?(?P<truth>[tT]rue|[fF]alse)_?\b"
)
_SCALES = {"k": 1e3, "K": 1e3, "M": 1e6}

Value = float | list[float]


def value_at(text: str, start: int = 0) -> tuple[Value | None, int]:
    """The value that begins at `start`, or None, and where it ends."""
    if not (found := _VALUE.match(text, start)):
        return None, start
    if found["truth"]:
        return found["truth"].lower() == "true", found.end()
    if found["number"]:
        return _float(found["number"]) * _SCALES.get(found["unit"], 1), found.end()
    items = found["list"].replace(",", " ").split()
    if not items or not all(map(NUMBER.fullmatch, items)):
        return None, start
    return _float(items[0]) if len(items) == 1 else [*map(_float, items)], found.end()


def number_in(cell: str, point: str) -> float | None:
    """Of a table's cell, which may also be `[0.25]` or `tensor(0.25)`."""
    value = value_at(cell)[0] if cell.endswith(("]", ")")) else cell_value(cell, point)
    return None if isinstance(value, list) else value


def _float(number: str) -> float:
    return float(number.replace(",", "").replace("\N{MINUS SIGN}", "-"))
