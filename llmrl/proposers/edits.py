"""The ways that a reply may give a new value for code or text."""

import difflib
from collections.abc import Mapping, Sequence

from llmrl.core.errors import BadValue
from llmrl.core.knobs import MAX_TEXT
from llmrl.core.text import count, shorten

MAX_EDITS = 50
_EDITS = '{"edits": [{"find": "old text", "replace": "new text"}]}'


def new_text(name: str, value: object, current: str, blocks: Sequence[str]) -> str:
    """The text that `value` stands for: itself, `{"edits": [...]}` or `{"block": N}`."""
    if isinstance(value, str):
        return value
    if isinstance(value, Mapping) and set(value) == {"edits"}:
        return _edited(name, current, value["edits"])
    if isinstance(value, Mapping) and set(value) == {"block"}:
        return _block(name, value["block"], blocks)
    raise BadValue(f'{name} must be the whole text as a string, or {{"block": 1}}, or {_EDITS}.')


def _block(name: str, number: object, blocks: Sequence[str]) -> str:
    if type(number) is not int or not 1 <= number <= len(blocks):
        raise BadValue(
            f"{name} refers to block {shorten(str(number), 20)}, but the reply has "
            f"{count(len(blocks), 'fenced block')} of code. Put each one after the JSON, between "
            "```python and ```, and count from 1."
        )
    return blocks[number - 1].rstrip("\n") + "\n"


def _edited(name: str, text: str, edits: object) -> str:
    if not isinstance(edits, list) or not 1 <= len(edits) <= MAX_EDITS:
        raise BadValue(f"{name} needs 1 to {MAX_EDITS} edits, like {_EDITS}.")
    for number, edit in enumerate(edits, start=1):
        where = f"Edit {number} of {name}"
        parts = edit if isinstance(edit, dict) else {}
        find, replace = parts.get("find"), parts.get("replace")
        if not (isinstance(find, str) and isinstance(replace, str) and find.strip()):
            raise BadValue(f'{where} needs two strings: "find", not blank, and "replace".')
        first = text.find(find)
        if first < 0:
            earlier = " Edits apply in order, each to the result of the last." * (number > 1)
            raise BadValue(f'{where}: "find" is not in the text. {_near_miss(find, text)}{earlier}')
        if (second := text.find(find, first + 1)) >= 0:
            lines = [text.count("\n", 0, place) + 1 for place in (first, second)]
            raise BadValue(
                f'{where}: "find" matches more than once, on lines {lines[0]} and {lines[1]}. '
                "Include the text around it, so that it matches once."
            )
        text = text.replace(find, replace)
        if len(text) > MAX_TEXT:
            raise BadValue(f"{where} makes it longer than {MAX_TEXT:,} characters.")
    return text


def _near_miss(find: str, text: str) -> str:
    wanted = [line for line in find.splitlines() if line.strip()]
    missing = next((line for line in wanted if line not in text), None)
    if missing is None:
        return "Its lines are there, but not in that order or with that spacing. Copy them exactly."
    lines = [line[:200] for line in text.splitlines()[:2000]]
    close = difflib.get_close_matches(missing[:200], lines, n=1, cutoff=0.5)
    hint = f" The nearest line is {close[0]!r}." if close else ""
    return f"No line has {missing[:200]!r}.{hint} Copy the text exactly, with its indentation."
