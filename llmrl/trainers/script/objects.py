"""Finding objects in text: JSON, or a dict as Python prints it, on one line or on several."""

import ast
import json
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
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
_REPR = re.compile(rf"({_STRING})|<.{{1,500}}?>(?=\s*[,:}})\]])")
_WRAPPERS = re.compile(r"(np|numpy|tf|jnp)\.\w+|(\w+\.)*(tensor|\w*array|float\d*)", re.I)
_NAMES = {
    "nan": math.nan, "inf": math.inf, "infinity": math.inf, "null": None, "none": None,
    "true": True, "false": False, "np.true_": True, "np.false_": False,
}  # fmt: skip
_UNIQUE = unique_keys("it")
_DECODER = json.JSONDecoder(object_pairs_hook=_UNIQUE)


def find_objects(text: str) -> Iterator[tuple[int, int, list[Record]]]:
    """Where each object in the text starts and ends, and its records."""
    end = 0
    while opening := _OPENING.search(text, end):
        start, end = opening.start(), _end_of_object(text, opening.start())
        source = text[start:end]
        try:
            data = parse(source)
        except (ValueError, BadInput) as error:
            keys = {quoted or bare: None for quoted, bare in _KEY.findall(source.rstrip())}
            twice = isinstance(error, BadInput)
            why = "gives a key twice" if twice else "is cut short or not JSON"
            yield start, end, [Record(keys, why)]
        else:
            yield start, end, [*flattened(data)]


def parse(source: str) -> Any:
    """Raises `ValueError` for anything but one whole value, and `BadInput` for a repeated key."""
    try:
        try:
            return _DECODER.decode(source)
        except ValueError:
            source = _REPR.sub(lambda found: found[1] or "'an object'", source.strip())
            with suppress(SyntaxError), warnings.catch_warnings(action="ignore"):  # of odd escapes
                return _literal(ast.parse(source, mode="eval").body)
            raise
    except (RecursionError, MemoryError):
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


def _literal(node: ast.expr) -> Any:
    """The data in a `repr`. Nothing is run: any other expression becomes its own text."""
    match node:
        case ast.Constant(value=str() | int() | float() | None):
            return node.value
        case ast.Dict(keys=keys, values=values):
            names = [str(_literal(key)) if key else "" for key in keys]
            return _UNIQUE([*zip(names, map(_literal, values), strict=True)])
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [*map(_literal, items)]
        case ast.UnaryOp(op=ast.USub() | ast.UAdd()):
            if isinstance(value := _literal(node.operand), int | float):
                return -value if isinstance(node.op, ast.USub) else value
        case ast.Call(args=[first, *_]) if _WRAPPERS.fullmatch(ast.unparse(node.func)):
            return _literal(first)
        case ast.Call(args=[*_, ast.Dict() as mapping]):  # as a defaultdict
            return _literal(mapping)
    text = ast.unparse(node)
    return _NAMES.get(text.lower(), text)
