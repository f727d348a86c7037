"""Your files are read as UTF-8, with or without a BOM or CRLF, and YAML may be named `.yml`.

`1e-3` is a number, and `010` and `16:9` are text. A key that is given twice is an error. A file may
have 500 kB, nest 20 deep, and hold 20,000 values with its aliases written out.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from llmrl.core.errors import BadInput
from llmrl.core.text import shorten
from llmrl.storage.files import read_text

MAX_BYTES = 500_000
MAX_DEPTH = 20
MAX_VALUES = 20_000  # with every alias written out

ITEM = "#"  # stands for any entry of a list, in a dotted key

_MERGE, _TEXT = "tag:yaml.org,2002:merge", "tag:yaml.org,2002:str"
# YAML 1.1 reads 010 as 8 and 16:9 as 969. On the command line they are text.
_OCTAL_OR_BASE_60 = re.compile(r"[-+]?(0[0-7_]+|\d[\d_]*(:\d+)+(\.[\d_]*)?)")
_SWITCH = re.compile(r"on|off|yes|no", re.IGNORECASE)

IsText = Callable[[str, str], bool]


class _Loader(yaml.SafeLoader):
    """YAML 1.1 reads `1e-3` as text, `2026-01-01` as a date, and lets the last of two keys win."""

    def __init__(self, text: str, is_text: IsText | None) -> None:
        super().__init__(text)
        self._is_text = is_text

    def construct_document(self, node: yaml.Node) -> Any:
        _refuse_repeated_keys(node, set())
        if self._is_text:
            node = _with_text(node, (), self._is_text)
        return super().construct_document(node)  # type: ignore[no-untyped-call]


_Loader.add_implicit_resolver(  # type: ignore[no-untyped-call]
    "tag:yaml.org,2002:float",
    re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)[eE][-+]?\d+$"),
    [*"-+.0123456789"],
)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def read_yaml(path: Path, what: str) -> Any:
    """Another program's file, in the YAML 1.1 of PyYAML. `what` names the setting that gave it."""
    return _load(read_text(path, what, MAX_BYTES), str(path), None)


def parse_yaml(text: str, file: str, is_text: IsText = lambda _key, _typed: False) -> Any:
    """Settings for llmrl. `is_text` says, by dotted key, which values stay as they were typed."""
    return _load(text, file, is_text)


def _load(text: str, file: str, is_text: IsText | None) -> Any:
    try:
        _check_size(text, file)
        return _Loader(text, is_text).get_single_data()
    except (yaml.YAMLError, ValueError) as error:
        raise not_yaml(error, file) from None


def not_yaml(error: Exception, file: str) -> BadInput:
    mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
    place = f"{file}, line {mark.line + 1}" if mark else file
    return BadInput(
        f"{place}: this is not valid YAML ({shorten(str(problem))}).\n"
        "Mend it there, and indent with spaces."
    )


def _with_text(node: yaml.Node, keys: tuple[str, ...], is_text: IsText) -> yaml.Node:
    """A copy with such values tagged as text. Through an alias, one node may have two keys."""
    marks = node.start_mark, node.end_mark
    if isinstance(node, yaml.SequenceNode):
        below = keys[:-1] if keys[-1:] == ("<<",) else (*keys, ITEM)
        return yaml.SequenceNode(
            node.tag, [_with_text(n, below, is_text) for n in node.value], *marks
        )
    if isinstance(node, yaml.MappingNode):
        keys, pairs = tuple(key for key in keys if key != "<<"), []
        for key, value in node.value:
            name = key.value if isinstance(key, yaml.ScalarNode) else ""
            if _SWITCH.fullmatch(name):
                key = yaml.ScalarNode(_TEXT, name, key.start_mark, key.end_mark)
            pairs.append((key, _with_text(value, (*keys, name), is_text)))
        return yaml.MappingNode(node.tag, pairs, *marks)
    text = _OCTAL_OR_BASE_60.fullmatch(node.value) or is_text(".".join(keys), node.value)
    return yaml.ScalarNode(_TEXT, node.value, *marks) if text else node


def _check_size(text: str, file: str) -> None:
    """Nothing is built yet, so aliases of aliases cannot fill the memory."""
    values, sizes = 0, dict[str | None, tuple[int, int]]()
    opened: list[list[Any]] = []  # each one's anchor, the values before it, and its greatest depth
    for event in yaml.parse(text, yaml.SafeLoader):
        depth = len(opened)
        if isinstance(event, yaml.CollectionEndEvent):
            anchor, before, depth = opened.pop()
            sizes[anchor] = values - before, depth - len(opened)
        elif isinstance(event, yaml.AliasEvent):
            endless = any(event.anchor == anchor for anchor, _, _ in opened)
            size, height = (1, MAX_DEPTH) if endless else sizes.get(event.anchor, (1, 0))
            values, depth = values + size, depth + height
        elif isinstance(event, yaml.NodeEvent):
            if isinstance(event, yaml.CollectionStartEvent):
                opened.append([event.anchor, values, depth := depth + 1])
            values += 1
        if opened:
            opened[-1][2] = max(opened[-1][2], depth)
        if depth > MAX_DEPTH or values > MAX_VALUES:
            assert event.start_mark
            raise BadInput(
                f"{file}, line {event.start_mark.line + 1}: it is nested over {MAX_DEPTH} deep, or "
                f"holds over {MAX_VALUES:,} values.\nMake it smaller."
            )


def _refuse_repeated_keys(node: yaml.Node, done: set[int]) -> None:
    if id(node) in done or isinstance(node, yaml.ScalarNode):
        return
    done.add(id(node))
    mapping, lines = isinstance(node, yaml.MappingNode), dict[str, int]()
    for key, _ in node.value if mapping else ():
        if isinstance(key, yaml.ScalarNode) and key.tag != _MERGE:
            if key.value in lines:
                problem = (
                    f"{shorten(key.value, 60)} is given twice, first on line {lines[key.value]}"
                )
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            lines[key.value] = key.start_mark.line + 1 if key.start_mark else 0
    for child in node.value:
        _refuse_repeated_keys(child[1] if mapping else child, done)
