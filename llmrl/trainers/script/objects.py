"""Finding objects in text: JSON, or a dict as Python prints it, on one line or on several."""

import json
import re
from collections.abc import Iterator
from typing import Any

from llmrl.core.errors import BadInput
from llmrl.storage.files import unique_keys
from llmrl.trainers.script.records import Record

_MAX_DEPTH = 20
_STRING = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'"""
_OPENING = re.compile(r"""\{\s*+(?:["']|[A-Za-z_]\w*+\s*+:|\Z)|^\{\}$""", re.M)
# An object goes on past a line break only if the next line is indented, or is plainly a part of it.
_STRUCTURE = re.compile(rf"""{_STRING}|[{{}}]|\n(?![ \t"'\]}}])""")
_KEY = re.compile(r"""[{,]\s*+(?:["']([^"'\n]*+)(?:["']\s*+(?::|\Z)|\Z)|(\w++)\s*+:)""")
_WORD = re.compile(
    rf"(?P<string>{_STRING})"
    r"|\b(?:(?:np|numpy|tf|jnp)\.\w+|tensor|[aA]rray)\((?P<wrapped>\[[^()]*\]|[^(),]*)[^()]*\)"
    r"|(?<![\w.])(?P<key>\w++)(?=\s*:)"
    r"|(?P<number>(?<![\w.])\d++\.(?!\d))"
    r"|(?<![\w.])(?:-(?=(?i:nan))|\+)?(?P<name>[A-Za-z]++)"
    r"|,(?=\s*[\]}])"
)
_NAMES = {"nan": "NaN", "inf": "Infinity", "infinity": "Infinity", "none": "null"}
_DECODER = json.JSONDecoder(object_pairs_hook=unique_keys("it"))


def find_records(text: str) -> tuple[list[Record], str]:
    """The records of every object in the text, and what follows the last object."""
    records: list[Record] = []
    end = 0
    while opening := _OPENING.search(text, end):
        end = _end_of_object(text, opening.start())
        source = text[opening.start() : end]
        try:
            data = parse(source)
        except (ValueError, BadInput) as error:
            keys = {quoted or bare: None for quoted, bare in _KEY.findall(source.rstrip())}
            twice = isinstance(error, BadInput)
            records.append(
                Record(keys, "gives a key twice" if twice else "is cut short or not JSON")
            )
        else:
            records += flattened(data)
    return records, text[end:]


def parse(source: str) -> Any:
    """Raises `ValueError` for anything but one whole value, and `BadInput` for a repeated key."""
    try:
        try:
            return _DECODER.decode(source)
        except ValueError:
            return _DECODER.decode(_WORD.sub(_as_json, source))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def flattened(data: Any, prefix: str = "", depth: int = 0) -> Iterator[Record]:
    """Nested names are joined by dots. Each object in a list is a record of its own."""
    values: dict[str, Any] = {}
    inner: list[Record] = []

    def add(name: str, value: Any, depth: int) -> None:
        if depth > _MAX_DEPTH:
            raise BadInput(f"The results are nested over {_MAX_DEPTH} deep.\nFlatten them.")
        if isinstance(value, dict):
            for key, each in value.items():
                add(f"{name}.{key}" if name else key, each, depth + 1)
        elif isinstance(value, list) and any(isinstance(each, dict) for each in value):
            inner.extend(r for each in value for r in flattened(each or {}, name, depth + 1))
        elif isinstance(value, list) and any(isinstance(each, list) for each in value):
            rows = (each if isinstance(each, list) else [each] for each in value)
            add(name, [each for row in rows for each in row or [""]], depth + 1)
        else:
            values[name or "score"] = "" if value == [] else value

    add(prefix, data, depth)
    yield from inner
    if values or not inner:
        yield Record(values)


def _end_of_object(text: str, start: int) -> int:
    depth = 0
    for mark in _STRUCTURE.finditer(text, start):
        depth += {"{": 1, "}": -1}.get(mark[0], 0)
        if not depth or mark[0] == "\n":
            return mark.end()
    return len(text)


def _as_json(word: re.Match[str]) -> str:
    if string := word["string"]:
        return string if string[0] == '"' else json.dumps(string[1:-1])
    if word["wrapped"] is not None:
        return _WORD.sub(_as_json, word["wrapped"])
    if word["key"]:
        return json.dumps(word["key"])
    if word["number"]:
        return f"{word['number']}0"
    name = (word["name"] or "").lower()
    return _NAMES.get(name, name)
