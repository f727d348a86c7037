"""Replacing one place in a text, which a model may have copied with other spacing."""

import ast
import difflib
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from llmrl.core.errors import BadValue

_TAB = 4  # columns


@dataclass(frozen=True)
class Replacement:
    """With `lines`, both texts are whole lines, and `line` is where a diff says that they begin.

    `file` is as the reply wrote it, if it did.
    """

    find: str
    replace: str
    file: str = ""
    lines: bool = False
    line: int | None = None

    def apply(self, text: str, moved: int = 0) -> str:
        """`moved` is the lines that earlier edits have added. Raises `BadValue`."""
        ways = [self._as_text, lambda text: self._as_lines(text, moved)]
        for way in reversed(ways) if self.lines else ways:
            if (result := way(text)) is not None:
                return result
        raise BadValue(f"The text to find is not there. {_near_miss(self.find, text)}")

    def _as_text(self, text: str) -> str | None:
        find, replace = self.find, self.replace
        if self.lines:
            find, replace = find.removesuffix("\n"), replace.removesuffix("\n")
        if (first := text.find(find)) < 0:
            return None
        if (second := text.find(find, first + 1)) >= 0:
            raise _ambiguous([text.count("\n", 0, place) for place in (first, second)])
        start = text.rfind("\n", 0, first) + 1
        before = text[start:first]
        head, *rest = replace.split("\n")
        if before.isspace() and _is_flush_left(replace) and "\n" not in find.rstrip("\n"):
            rest = [line and before + line for line in rest]
        if uses_tabs(text):
            head = head if before else indented(head, 0, tabs=True)
            rest = [indented(line, 0, tabs=True) for line in rest]
        return text[:first] + "\n".join([head, *rest]) + text[first + len(find) :]

    def _as_lines(self, text: str, moved: int) -> str | None:
        """Blank lines do not count, and indentation only where it tells two places apart."""
        lines, old = text.split("\n"), _lines(self.find)
        filled = [number for number, line in enumerate(lines) if line.strip()]
        wanted = [line for line in old if line.strip()]
        for key in (str.rstrip, str.strip):
            if starts := _starts(wanted, [lines[number] for number in filled], key):
                break
        else:
            return None
        above = old.index(wanted[0])
        stated = [s for s in starts if self.line and filled[s] == self.line - 1 + above + moved]
        if len(starts := stated or starts) > 1:
            raise _ambiguous([filled[start] for start in starts])
        places = filled[starts[0] : starts[0] + len(wanted)]
        first, last = places[0], places[-1]
        new = _without_shared_blanks(_lines(self.replace), old)
        own = [lines[place] for place in places]
        lines[first : last + 1] = _in_place_of(wanted, own, new, uses_tabs(text))
        return "\n".join(lines)


def uses_tabs(text: str) -> bool:
    return text.count("\n\t") > text.count("\n  ")


def indentation(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip(" \t"))].expandtabs(_TAB))


def indented(line: str, more: int, tabs: bool) -> str:
    """The line moved by so many columns, in the file's own kind of indentation."""
    if not line.strip():
        return line
    width = max(indentation(line) + more, 0)
    lead = "\t" * (width // _TAB) + " " * (width % _TAB) if tabs else " " * width
    return lead + line.lstrip(" \t")


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _starts(wanted: Sequence[str], lines: Sequence[str], key: Callable[[str], str]) -> list[int]:
    keys, own = [*map(key, wanted)], [*map(key, lines)]
    return [n for n, line in enumerate(own) if line == keys[0] and own[n : n + len(keys)] == keys]


def _without_shared_blanks(new: list[str], old: list[str]) -> list[str]:
    """Blank lines around the old text stay in the file, so they are not written again."""
    for _ in range(2):
        while new and not new[0].strip() and not old[0].strip():
            new, old = new[1:], old[1:]
        new, old = new[::-1], old[::-1]
    return new


def _in_place_of(copied: list[str], own: list[str], new: list[str], tabs: bool) -> list[str]:
    """`new` was written to replace `copied`, which the file has as `own`."""
    shifts: dict[int, int] = {}
    for theirs, ours in zip(copied, own, strict=True):
        shift = indentation(ours) - indentation(theirs)
        if shifts.setdefault(indentation(theirs), shift) != shift:
            raise BadValue("Its lines are there, but indented otherwise. Copy them exactly.")
    result = []
    for line in new:
        level = max((each for each in shifts if each <= indentation(line)), default=min(shifts))
        result.append(indented(line, shifts[level], tabs))
    for start, place, size in difflib.SequenceMatcher(None, copied, new).get_matching_blocks():
        result[place : place + size] = own[start : start + size]
    return result


def _is_flush_left(code: str) -> bool:
    """Whether these are statements written from the margin, for a place that is indented."""
    if re.search(r"^(def |class |@)", code, re.MULTILINE) or not re.search(
        r"\n\S|:\n {1,4}\S", code
    ):
        return False
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


def _ambiguous(lines: Sequence[int]) -> BadValue:
    return BadValue(
        f"The text to find matches more than once, on lines {lines[0] + 1} and {lines[1] + 1}. "
        "Include the text around it, so that it matches once."
    )


def _near_miss(find: str, text: str) -> str:
    wanted = [line for line in find.splitlines() if line.strip()]
    missing = next((line for line in wanted if line.strip() not in text), None)
    if missing is None:
        return "Its lines are there, but not together in that order. Copy them exactly."
    lines = [line[:200] for line in text.splitlines()[:5000]]
    close = difflib.get_close_matches(missing[:200], lines, n=1, cutoff=0.5)
    hint = f" The nearest line is {close[0]!r}." if close else ""
    return f"No line has {missing[:200]!r}.{hint} Copy the text exactly, with its indentation."
