"""Reading the source in a code knob without running it, and writing tuned values into it."""

import ast
import builtins
import re
import symtable
import warnings
from collections.abc import Iterator, Mapping
from functools import lru_cache

from llmrl.core.errors import BadValue
from llmrl.core.knobs import Knob, Value

REGION_START, REGION_END = "# llmrl: begin", "# llmrl: end"
MAX_DECLARED_KNOBS = 20
BOM = "\ufeff"

_RESERVED = {"source", "file", "type", "knobs", "settings", "llm", "folder"}
_KNOB_SHAPE = '{"name": {"value": 0.1, "low": 0, "high": 1, "meaning": "..."}}'


def is_path(name: str) -> bool:
    """Whether a code knob is a file of the project, and not a setting such as `agent.source`."""
    return not re.match(r"(env|rewards|agent)\.(?!py$)", name)


def normalized(text: str) -> str:
    """Without a BOM, and with plain newlines."""
    return text.removeprefix(BOM).replace("\r\n", "\n")


def is_python(name: str) -> bool:
    return name.endswith(".py") or not is_path(name)


def constants_prefix(name: str) -> str:
    """How the names of a code knob's declared knobs begin: `agent.` or `envs/dock.py:`."""
    return f"{name}:" if is_path(name) else f"{name.partition('.')[0]}."


def tuned_source(name: str, values: Mapping[str, Value]) -> str:
    """A code knob's text, with the values of the knobs that it declares written in."""
    source, prefix = str(values[name]), constants_prefix(name)
    names = [knob.name for knob, _ in declared_knobs(source, name) if knob.name in values]
    return standalone(source, {each.removeprefix(prefix): values[each] for each in names})


def parse(source: str, name: str) -> ast.Module:
    """The source's syntax tree. Raises `BadValue` with the line of a syntax error."""
    source = source.removeprefix(BOM)
    try:
        with warnings.catch_warnings(action="ignore"):  # those are for whoever runs it
            compile(source, name, "exec", dont_inherit=True)
            return ast.parse(source, name)
    except SyntaxError as error:
        line = (error.text or "").strip()
        raise BadValue(f"{name}, line {error.lineno}: {error.msg}: {line}") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise BadValue(f"{name} cannot be parsed: {error or 'it is nested too deeply'}") from None


def split_lines(text: str) -> list[str]:
    """With their endings, and split where git and Python split them: not at a form feed."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def undefined_names(source: str, name: str) -> set[str]:
    """The global names that the source reads and never sets. After `import *`, none is known."""
    if any(
        isinstance(node, ast.alias) and node.name == "*" for node in ast.walk(parse(source, name))
    ):
        return set()
    with warnings.catch_warnings(action="ignore"):
        tables = [top := symtable.symtable(source.removeprefix(BOM), name, "exec")]
    read, known = set[str](), set(dir(builtins))
    for table in tables:
        tables += table.get_children()
        for symbol in table.get_symbols():
            if table is top or symbol.is_declared_global() or not symbol.is_local():
                if symbol.is_assigned() or symbol.is_imported():
                    known.add(symbol.get_name())
                elif symbol.is_referenced() and not symbol.is_free():
                    read.add(symbol.get_name())
    return {each for each in read - known if not each.startswith("__")}


def check_names(old: str, new: str, name: str) -> None:
    """Refuse an edit that could only end in a NameError, perhaps hours into training."""
    if missing := sorted(undefined_names(new, name) - undefined_names(old, name)):
        raise BadValue(
            f"{name} uses {', '.join(missing[:5])}, which it neither defines nor imports."
        )


@lru_cache(maxsize=64)
def declared_knobs(source: str, name: str) -> tuple[tuple[Knob, Value], ...]:
    """The knobs in the source's `KNOBS = {...}` literal, each with its starting value."""
    declared: object = {}
    for node in parse(source, name).body if is_python(name) else ():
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
        name=constants_prefix(name) + key,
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
    for number, line in enumerate(source.removeprefix(BOM).splitlines(), start=1):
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


def standalone(source: str, values: Mapping[str, object]) -> str:
    """The source with `values` written into its KNOBS, and every line where it was.

    The keys have no group prefix. Those that the source does not declare are ignored.
    """
    if not values:
        return source
    if source.startswith(BOM):
        return BOM + standalone(source[1:], values)
    lines = source.encode().splitlines(keepends=True)  # the tree's columns count bytes
    for name, node in reversed(list(_starting_values(parse(source, "source")))):
        if name not in values:
            continue
        value = values[name]
        if not isinstance(value, int | float):
            raise TypeError(f"the knob {name} takes a number, not {type(value).__name__}")
        if ast.literal_eval(node) == value:
            continue  # so that 1e-3 stays as it was typed
        first, last = node.lineno - 1, (node.end_lineno or node.lineno) - 1
        number = repr(float(value) if isinstance(value, float) else int(value)).encode()
        before, after = lines[first][: node.col_offset], lines[last][node.end_col_offset :]
        lines[first : last + 1] = [before + number + b"\n" * (last - first) + after]
    return b"".join(lines).decode()


def _starting_values(tree: ast.Module) -> Iterator[tuple[str, ast.expr]]:
    for node in tree.body:
        if isinstance(node, ast.Assign | ast.AnnAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if isinstance(target, ast.Name) and target.id == "KNOBS":
                for name, entry in _items(node.value):
                    yield from ((name, value) for key, value in _items(entry) if key == "value")


def _items(node: ast.expr | None) -> Iterator[tuple[str, ast.expr]]:
    if isinstance(node, ast.Dict):
        for key, value in zip(node.keys, node.values, strict=True):
            if isinstance(key, ast.Constant) and isinstance(key.value, str):
                yield key.value, value
