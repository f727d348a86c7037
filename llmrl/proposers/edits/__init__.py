"""The ways that a reply may give a new value for code or text.

Each file is a setting, named by its path, and a variant may change several:

```json
{"action": "rewrite", "explanation": "Fuel costs more than docking pays.",
 "variants": [[{"set": "dock.py", "to": {"edits": [{"find": "FUEL = 4", "replace": "FUEL = 1"}]}},
               {"set": "agent.lr", "to": 0.001}]]}
```

`{"block": 1}` stands for the first fenced block after the JSON. A reply may also leave the JSON
out, and begin each variant with a line such as `Variant 2`. A block may hold search-and-replace
blocks, a unified diff, whole functions or the whole file. Line numbers, indentation and blank lines
may differ from the file's, but an edit that fits two places goes back to the model. Line endings,
tabs and a BOM are kept. A small model is shown about eight lines at a time, those of the reward
first, and changes one.

`agent.edit` and `agent.show` may each name 50 UTF-8 files of up to 100,000 bytes. A file that holds
a key cannot be edited. An edit that fails `agent.test` or dies at the start of training costs the
share of a training that it took.
"""

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from llmrl.core.code import BOM, is_path, is_python, normalized, split_lines, undefined_names
from llmrl.core.errors import BadValue
from llmrl.core.knobs import MAX_TEXT
from llmrl.core.text import count, shorten
from llmrl.proposers.edits.definitions import is_whole, merge, refuse_elisions
from llmrl.proposers.edits.formats import read_replacements
from llmrl.proposers.edits.replacements import Replacement
from llmrl.sandbox.source import AGENT, REWARD, check_source

MAX_EDITS = 50
_EDITS = '{"edits": [{"find": "old text", "replace": "new text"}]}'


@dataclass(frozen=True)
class Code:
    """A whole file, or some of its functions. `file` is as the reply wrote it, if it did."""

    text: str
    file: str = ""


Edit = Replacement | Code


def new_text(name: str, value: object, current: str, blocks: Sequence[str]) -> str:
    """The text that `value` stands for: a string, `{"edits": [...]}` or `{"block": N}`."""
    if isinstance(value, str) and not is_path(name):
        return value
    if isinstance(value, Mapping) and set(value) in ({"diff"}, {"patch"}):
        (value,) = value.values()
    if isinstance(value, list) or (isinstance(value, Mapping) and "replace" in value):
        value = {"edits": value if isinstance(value, list) else [value]}
    if isinstance(value, str):
        edits = _own(name, read_edits(value))
        if isinstance(edits[0], Replacement):
            return edited(name, current, edits)
        value = normalized(value)
        whole = not is_python(name) or is_whole(value, normalized(current), name, said_so=True)
        return as_saved(current, value) if whole else edited(name, current, edits)
    if isinstance(value, Mapping) and set(value) == {"edits"}:
        return edited(name, current, _listed(name, value["edits"]))
    if isinstance(value, Mapping) and set(value) == {"block"}:
        numbers = value["block"] if isinstance(value["block"], list) else [value["block"]]
        found = [edit for n in numbers[:MAX_EDITS] for edit in read_edits(_block(name, n, blocks))]
        return edited(name, current, _own(name, found))
    raise BadValue(f'{name} must be the whole text as a string, or {{"block": 1}}, or {_EDITS}.')


def read_edits(block: str) -> Sequence[Edit]:
    """Search-and-replace blocks, a unified diff, or else code."""
    block = normalized(block)
    return read_replacements(block) or [Code(block.rstrip("\n") + "\n")]


def edited(name: str, current: str, edits: Sequence[Edit]) -> str:
    """The text after each edit in turn. Raises `BadValue` for one that fits no place, or two."""
    if not 1 <= len(edits) <= MAX_EDITS:
        raise BadValue(f"{name} needs 1 to {MAX_EDITS} edits, like {_EDITS}.")
    text = first = normalized(current) if is_path(name) else current
    for number, edit in enumerate(edits, start=1):
        try:
            if isinstance(edit, Code):
                text = _with_code(name, text, edit.text)
            else:
                text = edit.apply(text, moved=text.count("\n") - first.count("\n"))
        except BadValue as error:
            earlier = " Edits apply in order, each to the result of the last." * (number > 1)
            raise BadValue(f"Edit {number} of {name}: {error.problem}{earlier}") from None
        if len(text) > MAX_TEXT:
            raise BadValue(f"Edit {number} makes {name} longer than {MAX_TEXT:,} characters.")
    return as_saved(current, text) if is_path(name) else text


def names_file(written: str, name: str) -> bool:
    """Whether a path, as a model or a diff writes it, can mean this file."""
    path, own = written.removeprefix("./"), f"/{name.removeprefix('./')}"
    return own.endswith(f"/{path}") or bool(re.fullmatch(f"[ab]{re.escape(own)}", path))


def as_saved(original: str, text: str) -> str:
    """`text` with the original's BOM, line endings and last newline, so that a diff is small."""
    bom, original = BOM * original.startswith(BOM), original.removeprefix(BOM)
    if original:
        text = text.removesuffix("\n") + "\n"
    if "\r\n" in original:
        ending = "\r\n" if 2 * original.count("\r\n") >= original.count("\n") else "\n"
        old, new = split_lines(original), split_lines(text)
        same = difflib.SequenceMatcher(None, [*map(normalized, old)], new).get_matching_blocks()
        new = [line.replace("\n", ending) for line in new]
        for start, place, size in same:
            new[place : place + size] = old[start : start + size]
        text = "".join(new)
    return bom + (re.sub(r"\r?\n\Z", "", text) if original[-1:] not in ("", "\n") else text)


def _own(name: str, edits: Sequence[Edit]) -> list[Edit]:
    """One diff may cover several files, and be given for each of them."""
    own = [
        edit for edit in edits if not (edit.file and is_path(name)) or names_file(edit.file, name)
    ]
    if edits and not own:
        raise BadValue(f"The edits given for {name} are for {shorten(edits[0].file, 60)}.")
    return own


def _with_code(name: str, text: str, code: str) -> str:
    if is_python(name) and not _is_program(name, code, text):
        return merge(code, text, name)
    if is_path(name):
        refuse_elisions(code, text)
    if not is_python(name) and 2 * code.count("\n") < text.count("\n"):
        raise BadValue("It is only a part of the file. Give a search-and-replace block.")
    return code


def _is_program(name: str, code: str, current: str) -> bool:
    """Whether the code is to stand for the whole text."""
    if is_path(name):
        return is_whole(code, current, name)
    for interface in (each for each in (AGENT, REWARD) if each.knob == name):
        try:
            check_source(code, interface)
        except BadValue:
            return False
        return not undefined_names(code, name)
    return True


def _block(name: str, number: object, blocks: Sequence[str]) -> str:
    if type(number) is not int or not 1 <= number <= len(blocks):
        raise BadValue(
            f"{name} refers to block {shorten(str(number), 20)}, but the reply has "
            f"{count(len(blocks), 'fenced block')} of code. Put each one after the JSON, between "
            "```python and ```, and count from 1."
        )
    return blocks[number - 1]


def _listed(name: str, edits: object) -> list[Edit]:
    found: list[Edit] = []
    for number, edit in enumerate(edits if isinstance(edits, list) else (), start=1):
        parts = edit if isinstance(edit, dict) else {}
        find, replace = parts.get("find", parts.get("search")), parts.get("replace")
        if not (isinstance(find, str) and isinstance(replace, str) and find.strip()):
            raise BadValue(
                f'Edit {number} of {name} needs two strings: "find", not blank, and "replace".'
            )
        found.append(Replacement(normalized(find), normalized(replace)))
    return found
