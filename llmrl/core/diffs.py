"""The difference between two versions of the project's files."""

import ast
import difflib
import json
import re
from collections.abc import Mapping, Sequence

from llmrl.core.code import is_python, parse, split_lines, undefined_names
from llmrl.core.errors import BadValue

_Opcodes = Sequence[tuple[str, int, int, int, int]]


def file_patch(old: Mapping[str, str], new: Mapping[str, str]) -> str:
    """A patch for `git apply` or `patch -p1` in the project's folder. Empty if nothing differs.

    It has no `diff --git` lines. With those, git takes the paths to be from the repository's top,
    and in a subfolder it skips every file without a word.
    """
    lines: list[str] = []
    for path, text in new.items():
        a, b = (_header(f"{side}/{path.removeprefix('./')}") for side in "ab")
        lines += difflib.unified_diff(split_lines(old[path]), split_lines(text), a, b)
    ends = ("" if line.endswith("\n") else "\n\\ No newline at end of file\n" for line in lines)
    return "".join(line + end for line, end in zip(lines, ends, strict=True))


def line_counts(old: str, new: str) -> str:
    """`+3 -1 lines`"""
    steps = difflib.SequenceMatcher(None, split_lines(old), split_lines(new)).get_opcodes()
    changed = [(d - c, b - a) for kind, a, b, c, d in steps if kind != "equal"]
    return f"+{sum(added for added, _ in changed)} -{sum(gone for _, gone in changed)} lines"


def without_each_edit(old: str, new: str, path: str, most: int | None = None) -> dict[str, str]:
    """The new text with each edit undone, by a name such as `train.py line 40`.

    An edit is a hunk of the diff. One that only serves another, as an import does, is not undone
    alone. Past `most`, neighbours are undone together. A file's only edit has the file's name.
    """
    before, after = split_lines(old), split_lines(new)

    def without(hunks: Sequence[_Opcodes]) -> str:
        lines = after.copy()
        for _, a, b, c, d in reversed([step for hunk in hunks for step in hunk]):
            lines[c:d] = before[a:b]
        return "".join(lines)

    groups = difflib.SequenceMatcher(None, before, after, autojunk=False).get_grouped_opcodes(1)
    hunks = [[step for step in group if step[0] != "equal"] for group in groups]
    hunks = [hunk for hunk in hunks if _stands_alone(without([hunk]), new, path)]
    if (parts := min(len(hunks), most or len(hunks))) < 2:
        return {path: old}
    texts = {}
    for part in range(parts):
        own = hunks[len(hunks) * part // parts : len(hunks) * (part + 1) // parts]
        places = ", ".join(str(hunk[0][3] + 1) for hunk in own)
        texts[f"{path} line{'s' * (len(own) > 1)} {places}"] = without(own)
    return texts


def _stands_alone(without: str, whole: str, path: str) -> bool:
    """Whether the file does something else without a hunk, and still has all that it uses."""
    if not is_python(path):
        return True
    try:
        trees = [parse(text, path) for text in (without, whole)]
    except BadValue:
        return False
    (kept, used), (defined, _) = map(_attributes, trees)
    lacking = undefined_names(without, path) - undefined_names(whole, path)
    return not (lacking or used & (defined - kept)) and ast.dump(trees[0]) != ast.dump(trees[1])


def _attributes(tree: ast.Module) -> tuple[set[str], set[str]]:
    """The attributes and methods that it defines, and those that it reads."""
    nodes = [*ast.walk(tree)]
    found = [node for node in nodes if isinstance(node, ast.Attribute)]
    defined = {node.attr for node in found if isinstance(node.ctx, ast.Store)}
    defined |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    return defined, {node.attr for node in found if isinstance(node.ctx, ast.Load)}


def _header(path: str) -> str:
    if re.search(r'["\\\t\n]', path):
        return json.dumps(path, ensure_ascii=False)
    return f"{path}\t" if " " in path else path
