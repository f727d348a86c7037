"""Reading search-and-replace blocks and unified diffs."""

import re
from dataclasses import replace

from llmrl.core.errors import BadValue
from llmrl.proposers.edits.replacements import Replacement

SEARCH = re.compile(r"\s*<{3,} ?(SEARCH|ORIGINAL|FIND)\b.*", re.IGNORECASE)
REPLACE = re.compile(r"\s*>{3,} ?(REPLACE|UPDATED)\b.*", re.IGNORECASE)
_DIVIDER = re.compile(r"\s*={5,9}\s*")
_FILE = re.compile(
    r"(?:^|(?<=[\s`*\"'=:(]))((?:[\w.-]+/)*[\w-][\w.-]*\.(?:py|pyx|source|ya?ml|json|toml|cfg|ini|gin"
    r"|xml|sh|txt))[`*\"')]*[:.]?[`*]*\s*$"
)
_HUNK = re.compile(r"@@(?: -(\d{1,9})[^@]*)?.*")
_GIT_LINE = re.compile(r"diff --git |index \w+\.\.|\*\*\* (Begin|End) |\\ ")
_SHAPE = "<<<<<<< SEARCH, the old lines, =======, the new lines and >>>>>>> REPLACE"


def read_replacements(block: str) -> list[Replacement]:
    """Empty if the block is in neither format."""
    lines = block.rstrip("\n").split("\n")
    if any(map(SEARCH.fullmatch, lines)):
        return _search_and_replace(lines)
    headed = any(is_diff_header(lines, number) for number in range(len(lines)))
    marks = {line[:1] for line in lines}
    bare = "+" in marks and marks <= {"+", "-", " ", ""}
    if headed or bare or any(map(_HUNK.fullmatch, lines)):
        return _hunks(lines)
    return []


def file_named(line: str) -> str:
    """The path that a line ends in, as in `In **envs/dock.py**:`. Empty if there is none."""
    found = _FILE.search(line[-300:])
    return found[1] if found else ""


def is_diff_header(lines: list[str], number: int) -> bool:
    return [line[:4] for line in lines[number : number + 2]] == ["--- ", "+++ "]


def _search_and_replace(lines: list[str]) -> list[Replacement]:
    found, file = [], ""
    sides: list[list[str]] = []
    for line in lines:
        if not sides:
            sides, file = [[]] if SEARCH.fullmatch(line) else [], file_named(line) or file
        elif _DIVIDER.fullmatch(line):
            sides.append([])
        elif REPLACE.fullmatch(line) and len(sides) == 2:
            find, new = ("".join(f"{each}\n" for each in side) for side in sides)
            found.append(_replacement(find, new, file))
            sides = []
        elif SEARCH.fullmatch(line) or REPLACE.fullmatch(line):
            break
        else:
            sides[-1].append(line)
    if sides:
        raise BadValue(f"A search-and-replace block needs {_SHAPE}, each once and in that order.")
    return found


def _hunks(lines: list[str]) -> list[Replacement]:
    """Models miscount, so a hunk is found by its text, and ends where the next begins."""
    hunks: list[tuple[str, int | None, list[str]]] = [("", None, [])]
    for number, line in enumerate(lines):
        if is_diff_header(lines, number):
            if "/dev/null" in line + lines[number + 1]:
                raise BadValue("A diff may change files, but not add or delete them.")
        elif number and is_diff_header(lines, number - 1):
            hunks.append((line[4:].partition("\t")[0].strip(' "'), None, []))
        elif line.startswith("*** Update File:"):
            hunks.append((line.partition(":")[2].strip(), None, []))
        elif header := _HUNK.fullmatch(line):
            hunks.append((hunks[-1][0], int(header[1]) if header[1] else None, []))
        elif not _GIT_LINE.match(line):
            hunks[-1][2].append(line)
    found = []
    for file, start, body in hunks:
        if any(line[:1] in ("+", "-") for line in body):
            find, new = (_side(body, without) for without in "+-")
            found.append(replace(_replacement(find, new, file), line=start))
    if not found:
        raise BadValue("The diff has no line that begins with + or -.")
    return found


def _side(body: list[str], without: str) -> str:
    kept = (line for line in body if line[:1] != without)
    return "".join(f"{line[1:] if line[:1] in ' +-' else line}\n" for line in kept)


def _replacement(find: str, new: str, file: str) -> Replacement:
    if not find.strip():
        raise BadValue(
            "An edit has no old lines, so it has no place. Copy a line that is beside it."
        )
    return Replacement(find, new, file, lines=True)
