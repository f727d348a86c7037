"""Reading lines in a form of the user's own, by the regular expression in `agent.regex`.

Its one unnamed group is the score, and named groups are steps or names for `agent.metrics`. If a
later line would match but for a `nan` or a minus sign, the training fails.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from llmrl.core.errors import BadInput
from llmrl.core.text import shorten
from llmrl.trainers.script.log_text import printed_text
from llmrl.trainers.script.printed_numbers import NUMBER, value_at
from llmrl.trainers.script.records import Record, log_of
from llmrl.trainers.script.series import Log

# The opening of a group. Escapes and sets of characters are matched only to be passed over.
_OPENING = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]])*\]|(\((?:\?P<\w+>|(?!\?)))")
_EXAMPLE = r"'reward (\S+)'"


def check(expression: str, score: str, results: str) -> None:
    if results in ("monitor", "tensorboard") or results.endswith((".npz", ".npy")):
        raise BadInput(f"agent.regex reads lines of text, and not {results}.\nLeave it out.")
    try:
        pattern = re.compile(expression)
    except re.error as error:
        raise BadInput(
            f"agent.regex is not a regular expression: {error}.\nWrite one such as {_EXAMPLE}."
        ) from None
    _groups(pattern, score)


def read(expression: str, path: Path, wanted: Sequence[str], running: bool) -> Log:
    """Each match is a record. Its groups are the values, and one without a name is the score."""
    text, pattern = printed_text(path, running), re.compile(expression, re.MULTILINE)
    groups = _groups(pattern, wanted[0])
    matches = [*pattern.finditer(text)]
    if not matches:
        raise BadInput(
            f"Nothing in {path.name} fits agent.regex={shorten(expression, 80)}.\n"
            "Try it on that file. What `logging` prints needs agent.results=stderr."
        )
    records = [
        Record({name: _value(match, group) for name, group in groups.items() if match[group]})
        for match in matches
    ]
    if _missed(expression, groups[wanted[0]], text, matches[-1].end()):
        records.append(Record({wanted[0]: None}, "has a value that agent.regex does not match"))
    return log_of(records, wanted)


def _groups(pattern: re.Pattern[str], score: str) -> dict[str, int]:
    named = dict(pattern.groupindex)
    if score in named:
        return named
    unnamed = set(range(1, pattern.groups + 1)) - set(named.values())
    if len(unnamed) != 1:
        raise BadInput(
            f"agent.regex does not say which value is the score: it has {len(unnamed)} groups "
            f"without a name, and none named {score}.\nPut the score in brackets, as in "
            rf"{_EXAMPLE}, and name any other value, as in (?P<step>\d+)."
        )
    return named | {score: unnamed.pop()}


def _value(match: re.Match[str], group: int) -> Any:
    """The whole number, where a group such as ([0-9.]+) leaves out its sign or its exponent."""
    text, start = match.string, match.start(group)
    if start and text[start - 1] == "-" and not text[start - 2 : start - 1].isalnum():
        start -= 1
    whole, end = value_at(text, start)
    if whole is not None and end >= match.end(group):
        return whole
    own = value_at(match[group].strip())[0]
    return match[group] if own is None else own


def _missed(expression: str, group: int, text: str, after: int) -> bool:
    """Whether a later line would match, if the score's group could take nan or a minus sign."""
    starts = [found.end() for found in _OPENING.finditer(expression) if found[1]]
    start = starts[group - 1]
    loose = rf"{expression[:start]}{NUMBER.pattern}|None|null|{expression[start:]}"
    return bool(re.compile(loose, re.MULTILINE).search(text, after))
