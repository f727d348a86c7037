"""The difference between two versions of the project's files."""

import difflib
import json
import re
from collections.abc import Mapping

from llmrl.core.code import split_lines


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


def _header(path: str) -> str:
    if re.search(r'["\\\t\n]', path):
        return json.dumps(path, ensure_ascii=False)
    return f"{path}\t" if " " in path else path
