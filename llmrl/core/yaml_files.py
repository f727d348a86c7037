"""Reading a user's YAML as they meant it, within stated limits."""

import re
from pathlib import Path
from typing import Any

import yaml

from llmrl.core.errors import BadInput
from llmrl.core.files import read_text
from llmrl.core.text import shorten

MAX_BYTES = 500_000
MAX_DEPTH = 20
MAX_VALUES = 20_000  # with every alias written out

_MERGE = "tag:yaml.org,2002:merge"


class _Loader(yaml.SafeLoader):
    """YAML 1.1 reads `1e-3` as text, `2026-01-01` as a date, and lets the last of two keys win."""

    def construct_document(self, node: yaml.Node) -> Any:
        _refuse_repeated_keys(node, set())
        return super().construct_document(node)  # type: ignore[no-untyped-call]


_Loader.add_implicit_resolver(  # type: ignore[no-untyped-call]
    "tag:yaml.org,2002:float",
    re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)[eE][-+]?\d+$"),
    [*"-+.0123456789"],
)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def read_yaml(path: Path, what: str) -> Any:
    """`what` names the setting that gave the path, for the error message."""
    return parse_yaml(read_text(path, what, MAX_BYTES), str(path))


def parse_yaml(text: str, file: str) -> Any:
    try:
        _check_size(text, file)
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError) as error:
        raise not_yaml(error, file) from None


def not_yaml(error: Exception, file: str) -> BadInput:
    mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
    place = f"{file}, line {mark.line + 1}" if mark else file
    return BadInput(
        f"{place}: this is not valid YAML ({shorten(str(problem))}).\n"
        "Mend it there, and indent with spaces."
    )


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
