"""Turning values and untrusted text into something safe to show."""

import hashlib
import json
import re

# Control characters, bidirectional overrides and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_TERMINAL_CODE = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")


def without_colours(text: str) -> str:
    """A program's output, less its codes for colours and the cursor."""
    return _TERMINAL_CODE.sub("", text)


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey."""
    return _UNPRINTABLE.sub(lambda found: ascii(found.group())[1:-1], text.replace("\r\n", "\n"))


def shorten(text: str, limit: int = 200) -> str:
    """One printable line of at most `limit` characters."""
    line = printable(" ".join(text.split()))
    return line if len(line) <= limit else line[: limit - 3] + "..."


def digest(data: object) -> str:
    """A short name for JSON data that depends on its content alone."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:12]


def show(value: object) -> str:
    """A knob's value in a few characters."""
    if isinstance(value, bool) or value is None:
        return json.dumps(value)
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, tuple | list):
        return shorten(f"[{', '.join(map(show, value))}]", 80)
    if isinstance(value, str) and "\n" in value:
        return f"<{len(value.splitlines())} lines, {digest(value)[:6]}>"
    return shorten(str(value), 80)


def count(number: int, noun: str) -> str:
    """`1 seed`, `2,000 seeds`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s" if seconds >= 1 else "under 1 s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
