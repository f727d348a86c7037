"""A code knob as a plain Python file. The sandbox runs this same text."""

import ast
from collections.abc import Iterator, Mapping

from llmrl.core.code import parse


def standalone(source: str, values: Mapping[str, object]) -> str:
    """The source with `values` written into its KNOBS, and every line where it was.

    The keys have no group prefix. Those that the source does not declare are ignored.
    """
    if not values:
        return source
    lines = source.encode().splitlines(keepends=True)  # the tree's columns count bytes
    for name, node in reversed(list(_starting_values(parse(source, "source")))):
        if name not in values:
            continue
        value = values[name]
        if not isinstance(value, int | float):
            raise TypeError(f"the knob {name} takes a number, not {type(value).__name__}")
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
