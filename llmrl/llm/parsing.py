"""The answer is found in a reply among reasoning, prose and code.

The parser accepts think blocks, code fences, `BEGIN_JSON` and `END_JSON`, trailing commas,
typographic minus signs and raw newlines in strings. An answer in a think block that never closes
counts only if the reply ends with it. It refuses two different answers, a repeated key, NaN and
infinity, nesting deeper than 32, and more than 500,000 characters.

One pass splits the text into think blocks, fences and JSON objects, so a tag or a fence inside a
JSON string is only text, and braces inside code are only code.
"""

import json
import math
import re
import textwrap
from dataclasses import dataclass, field, replace
from typing import Any

from llmrl.core.errors import BadReply
from llmrl.core.text import shorten

MAX_CHARACTERS = 500_000
MAX_DEPTH = 32
MAX_OBJECTS = 500

_TAG = r"(?i:think|thinking|reasoning)>"
_THINK_END = re.compile(f"</{_TAG}")
_OBJECT_START = r"""\{(?=\s*+(?:["'}/\u201c]|\w++\s*+:))"""
_LANDMARK = re.compile(
    rf"(?P<think><{_TAG})|(?P<think_end></{_TAG})|(?P<object>{_OBJECT_START})"
    r"|(?P<begin>BEGIN_JSON)|(?P<end>END_JSON)"
    # A fence may open in the middle of a line only if it names its language.
    r"|(?P<fence>(?:^[ \t]*+|(?<![`~])(?=`++\w))(?P<ticks>`{3,}+|~{3,}+)(?P<info>[^\n`{]*+)\n)",
    re.MULTILINE,
)
_JSON_BODY = re.compile(rf"\s*+(?:BEGIN_JSON\s*+)?(?:\[\s*+)?(?={_OBJECT_START})")
_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_BRACKET = re.compile(rf"{_STRING}|[{{}}\[\]]", re.DOTALL)
_SLIP = re.compile(
    rf"{_STRING}|(?P<blank>,(?=\s*+[}}\]])|\xa0)|(?P<minus>[\u2010-\u2014\u2212\ufe63\uff0d])",
    re.DOTALL,
)
_ONLY_CLOSERS = re.compile(r"(?:\s|`|END_JSON)*+")


@dataclass(frozen=True)
class _Object:
    """Text that sets out to be JSON. `marked` means in a fence or after BEGIN_JSON."""

    text: str
    end: int
    data: dict[str, Any] | None = None
    problem: str = ""
    marked: bool = False


@dataclass
class _Parts:
    """What lies outside think blocks. `thought` is the text of one that never closes.

    `tangled` means that there were too many objects to read them all.
    """

    kept: list[str] = field(default_factory=list)
    objects: list[_Object] = field(default_factory=list)
    blocks: list[tuple[str, str]] = field(default_factory=list)
    thought: str | None = None
    open_fence: bool = False
    tangled: bool = False


def extract_json(text: str) -> dict[str, Any]:
    """The one JSON object that a reply gives as its answer. Raises `BadReply` otherwise."""
    if len(text) > MAX_CHARACTERS:
        raise BadReply(f"It is over {MAX_CHARACTERS:,} characters long. Keep it short.")
    parts = _split(text)
    if parts.tangled:
        raise BadReply("It holds too many JSON objects. Give exactly one.")
    objects = parts.objects
    if not objects and parts.thought is not None:
        # The closing tag may just be missing. But if the thinking goes on, it was a draft.
        objects = _split(parts.thought).objects
        if not objects or not _ONLY_CLOSERS.fullmatch(parts.thought, objects[-1].end):
            raise BadReply("It ends inside a think block. Close it, then give the JSON object.")
    if not objects:
        raise BadReply("It holds no JSON object. Give one, outside any Python code.")
    return _choose([found for found in objects if found.data != {}] or objects)


def strip_reasoning(text: str) -> str:
    """The reply without its think blocks, closed or not."""
    return "".join(_split(text).kept).strip()


def code_blocks(text: str) -> list[tuple[str, str]]:
    """Each fence outside think blocks, as its info string and its body."""
    return _split(text).blocks


def ends_unfinished(text: str) -> bool:
    """Whether the text stops inside a think block or a fence."""
    parts = _split(text)
    return parts.thought is not None or parts.open_fence


def _choose(objects: list[_Object]) -> dict[str, Any]:
    answer = max(objects, key=lambda found: (found.marked, found.data is not None))
    if answer.data is None:
        raise BadReply(answer.problem)
    same = json.dumps(answer.data, sort_keys=True)
    for other in objects:
        if other.data is None:
            related = any(key in other.text for key in answer.data)
            in_prose = not other.text[1:].lstrip().startswith('"')
        else:
            related, in_prose = not answer.data.keys().isdisjoint(other.data), False
        if not related and not other.marked and (answer.marked or in_prose):
            continue  # a remark, such as one setting quoted beside the answer
        if other.data is None:
            raise BadReply(f"{other.problem} Give exactly one JSON object.")
        if json.dumps(other.data, sort_keys=True) != same:
            raise BadReply("It holds two different JSON objects. Give exactly one.")
    return answer.data


def _split(text: str) -> _Parts:
    parts, position, kept_from, marked = _Parts(), 0, 0, False
    fence_end = 0  # while reading a fence that holds JSON: where it ends
    objects = characters = 0
    while found := _LANDMARK.search(text, position):
        position, kind = found.end(), found.lastgroup
        if kind == "think":
            parts.kept.append(text[kept_from : found.start()])
            closing = _THINK_END.search(text, position)
            if closing is None:
                parts.thought = text[position:]
                return parts
            position = kept_from = closing.end()
        elif kind == "think_end":  # the chat template opened the block
            parts, kept_from, marked = _Parts(), position, False
        elif kind == "object":
            read = _read_object(text, found.start())
            parts.objects.append(replace(read, marked=marked or position <= fence_end))
            position, objects, characters = read.end, objects + 1, characters + len(read.text)
            if objects > MAX_OBJECTS or characters > 2 * MAX_CHARACTERS:
                parts.tangled = True
                break
        elif kind in ("begin", "end"):
            marked = kind == "begin"
        elif found.start() >= fence_end:
            holds_json, end = _read_fence(text, found, parts)
            if holds_json:
                fence_end = end
            else:
                position = end
    parts.kept.append(text[kept_from:])
    return parts


def _read_fence(text: str, opening: re.Match[str], parts: _Parts) -> tuple[bool, int]:
    """Add the block to `parts`. Returns whether it holds JSON, and where it ends."""
    info, start = opening["info"].strip(), opening.end()
    ticks = rf"{opening['ticks'][0]}{{{min(len(opening['ticks']), 16)},}}+"
    closer, search_from = rf"^[ \t]*+{ticks}[ \t\r]*+$", start
    lead = None if info.lower().startswith("py") else _JSON_BODY.match(text, start)
    if lead and (first := _read_object(text, lead.end())).data is not None:
        closer, search_from = ticks, first.end
    closing = re.compile(closer, re.MULTILINE).search(text, search_from)
    body = text[start : closing.start() if closing else len(text)].replace("\r\n", "\n")
    parts.blocks.append((info, textwrap.dedent(body) if opening[0][0] in " \t" else body))
    parts.open_fence = closing is None
    holds_json = lead is not None or info.lower().startswith("json")
    return holds_json, closing.end() if closing else len(text)


def _read_object(text: str, start: int) -> _Object:
    depth, deepest, end = 0, 0, len(text)
    for token in _BRACKET.finditer(text, start):
        depth += (token[0] in ("{", "[")) - (token[0] in ("}", "]"))
        deepest = max(deepest, depth)
        if depth == 0:
            end = token.end()
            break
    source = text[start:end]
    try:
        if deepest > MAX_DEPTH:
            raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
        return _Object(source, end, data=_load(source))
    except json.JSONDecodeError as error:
        near = shorten(source[max(error.pos - 30, 0) : error.pos + 30])
        cause = f"{error.msg.removesuffix(' at')} near `{near}`"
        if depth:
            cause += ", and the object is never closed"
    except ValueError as error:
        cause = shorten(str(error))
    # A broken draft must not swallow the end of the reasoning that it is part of.
    if tag := _THINK_END.search(text, start, end):
        end = tag.start()
    return _Object(source, end, problem=f"Its JSON is not valid: {cause}.")


def _load(source: str) -> dict[str, Any]:
    mends = {"blank": " ", "minus": "-"}  # each keeps the length, so errors point at the source
    data: dict[str, Any] = json.loads(
        _SLIP.sub(lambda slip: mends.get(slip.lastgroup or "", slip[0]), source),
        strict=False,
        object_pairs_hook=_unique,
        parse_constant=_finite,
        parse_float=_finite,
        parse_int=_integer,
    )
    try:
        json.dumps(data, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise ValueError("a string holds half of a surrogate pair") from None
    return data


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for key, value in pairs:
        if key in data:
            raise ValueError(f"the key {shorten(key, 60)!r} appears twice in one object")
        data[key] = value
    return data


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{shorten(text, 20)} is not a finite number")
    return number


def _integer(text: str) -> int:
    _finite(text)
    return int(text)
