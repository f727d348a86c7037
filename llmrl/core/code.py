"""Reading the source in a code knob without running it."""

import ast
import re
from functools import lru_cache

from llmrl.core.errors import BadValue
from llmrl.core.knobs import Knob, Value

REGION_START, REGION_END = "# llmrl: begin", "# llmrl: end"
MAX_DECLARED_KNOBS = 20

_RESERVED = {"source", "file", "type", "knobs", "settings", "llm", "folder"}
_KNOB_SHAPE = '{"name": {"value": 0.1, "low": 0, "high": 1, "meaning": "..."}}'


def parse(source: str, name: str) -> ast.Module:
    """The source's syntax tree. Raises `BadValue` with the line of a syntax error."""
    try:
        compile(source, name, "exec", dont_inherit=True)
        return ast.parse(source, name)
    except SyntaxError as error:
        line = (error.text or "").strip()
        raise BadValue(f"{name}, line {error.lineno}: {error.msg}: {line}") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise BadValue(f"{name} cannot be parsed: {error or 'it is nested too deeply'}") from None


@lru_cache(maxsize=64)
def declared_knobs(source: str, name: str) -> tuple[tuple[Knob, Value], ...]:
    """The knobs in the source's `KNOBS = {...}` literal, each with its starting value."""
    declared: object = {}
    for node in parse(source, name).body:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value is not None:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if isinstance(target, ast.Name) and target.id == "KNOBS":
                try:
                    declared = ast.literal_eval(node.value)
                except (ValueError, TypeError):
                    declared = None
    if not isinstance(declared, dict) or len(declared) > MAX_DECLARED_KNOBS:
        raise BadValue(
            f"KNOBS in {name} must be a literal of at most {MAX_DECLARED_KNOBS} entries, "
            f"like {_KNOB_SHAPE}."
        )
    return tuple(_declared_knob(name, key, entry) for key, entry in declared.items())


def _declared_knob(name: str, key: object, entry: object) -> tuple[Knob, Value]:
    if not isinstance(key, str) or not re.fullmatch(r"[a-z]\w{0,39}", key, re.ASCII):
        raise BadValue(f"KNOBS in {name}: {key!r} must be a short lower-case name.")
    if key in _RESERVED:
        raise BadValue(f"KNOBS in {name}: the name {key!r} is taken. Choose another.")
    if not (
        isinstance(entry, dict)
        and all(_is_number(entry.get(field)) for field in ("value", "low", "high"))
        and entry.get("kind", "real") in ("real", "integer")
        and entry.get("scale", "linear") in ("linear", "log", "near_low", "near_high")
    ):
        raise BadValue(
            f"KNOBS[{key!r}] in {name} must look like {_KNOB_SHAPE}. It may add "
            '"kind": "integer", and a "scale" of log, near_low or near_high.'
        )
    knob = Knob(
        name=f"{name.partition('.')[0]}.{key}",
        meaning=" ".join(str(entry.get("meaning", key)).split())[:200],
        kind=entry.get("kind", "real"),
        low=float(entry["low"]),
        high=float(entry["high"]),
        scale=entry.get("scale", "linear"),
    )
    return knob, knob.check(entry["value"])


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e100


def fixed_lines(source: str, name: str) -> list[str] | None:
    """The lines outside the marked regions, markers included. None if nothing is marked."""
    fixed: list[str] = []
    inside = marked = False
    for number, line in enumerate(source.splitlines(), start=1):
        marker = line.strip().lower()
        if marker in (REGION_START, REGION_END):
            if inside == (marker == REGION_START):
                expected = REGION_END if inside else REGION_START
                raise BadValue(f"{name}, line {number}: expected `{expected}` before this line.")
            inside, marked = not inside, True
            fixed.append(marker)
        elif marker and not inside:
            fixed.append(line.rstrip())
    if inside:
        raise BadValue(f"{name}: the last `{REGION_START}` has no `{REGION_END}`.")
    return fixed if marked else None


def check_regions(old: str, new: str, name: str) -> None:
    """Where the old source marks regions, refuse a change outside them."""
    fixed = fixed_lines(old, name)
    if fixed is not None and fixed != fixed_lines(new, name):
        raise BadValue(
            f"{name} may change only between `{REGION_START}` and `{REGION_END}`. "
            "Keep the markers and every other line as they are."
        )
