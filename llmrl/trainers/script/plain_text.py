"""Finding `name: value` and `name=value` in lines of text, and the tables that SB3 prints."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from llmrl.trainers.script.printed_numbers import value_at
from llmrl.trainers.script.records import Record, is_axis, is_counter
from llmrl.trainers.script.series import is_evaluation, is_summary

_WORD = r"[A-Za-z_](?:\w|[./-](?=\w))*+"
_PHASE = r"(?i:train(?:ing)?|eval(?:uation)?|test(?:ing)?|val(?:id|idation)?)"
_COUNTER = r"(?i:episode|ep|epoch|iter|iteration|update|generation|(?:time)?step)"
_PART = re.compile(
    rf"(?<![\w./-])(?:(?P<counter>{_COUNTER}) ++#?(?P<count>\d++)(?![.,]\d)"
    rf"|(?P<name>{_WORD}(?: (?!{_COUNTER} ++#?\d){_WORD})*+)"
    r"(?P<sign>(?: ?\([^()\n]{0,40}\))?[ \t]*+[:=](?![:=/])[ \t]*+)?)"
)
_LEADING_PHASE = re.compile(rf"({_PHASE})\b(?![./-]) ?")
# A name begins after a level of `logging`, or after the words that lead up to it in a sentence.
_LEAD_IN = re.compile(r".*\b(?:DEBUG|INFO|WARNING|(?i:with|at|and|the|a|done|finished)) ")
# A label may go on after a number, as in `Mean return over the last 50 episodes`.
_LINK = r"(?:over|across|after|in|of|for|on|from|last)"
_BEFORE_A_COUNT = re.compile(rf"(?i)(.+?)( {_LINK}(?: the)?(?: (?:last|first|past|final))?)")
_COUNT = re.compile(r" \d[\d,]*+[kKM]? ")
_QUALIFIER = re.compile(r"(?i)target|goal|high|top|total|prev|old|initial|baseline|opponent")
_FRACTION = re.compile(r"(\d++)/\d")
_TABLE_ROW = re.compile(r"\|(?P<indent> ++)(?P<name>[^|]+?) *\| *+(?P<value>[^|]*?) *\|\s*")
_STATES = ("status", "diverged")


def find_pairs(text: str, running: bool = False) -> Iterator[Record]:
    """A record for each line that names a value, and for each table. Names are in lower case.

    A value that is no number is kept as text, as it may be a score that went wrong.
    """
    table: dict[str, Any] = {}
    group = ""
    for line in text.splitlines():
        if row := _TABLE_ROW.fullmatch(line):
            if row["name"].endswith("/"):
                group = row["name"]
            else:
                name = _name(group * (len(row["indent"]) > 1) + row["name"])
                table[name] = _value(name, row["value"], 0)[0]
            continue
        if table:
            yield Record(table)
            table, group = {}, ""
        if (":" in line or "=" in line) and (values := _pairs(line)):
            yield Record(values)
    if table and not running:
        yield Record(table)


def measured(records: Collection[Record], wanted: Collection[str]) -> Iterator[Record]:
    """Without the prose, and without messages such as `Saved at step=100`."""
    names = {k for r in records for k, value in r.values.items() if not isinstance(value, str)}
    names |= {*map(_name, wanted), *_STATES}
    for record in records:
        values = {name: value for name, value in record.values.items() if name in names}
        if not all(map(is_axis, values)) or values.keys() & wanted:
            yield Record(values)


def meant(wanted: str, names: Collection[str]) -> str | None:
    """The one of `names` that is `wanted`, or that only adds a group or `final` before it.

    A label with a number in it also goes by its words before that, or by those after it.
    """
    bare = _name(wanted)
    same = [name for name in names if name.replace("/", "_") == bare.replace("/", "_")]
    longer = [name for name in names if name.endswith(f"/{bare}") or name == f"final_{bare}"]
    whole, start = re.sub(r"_\d+_", "_n_", bare), re.compile(rf"{re.escape(bare)}[_/]{_LINK}_")
    labels = [
        name
        for name in names
        if "_n_" in (flat := name.replace("/", "_"))
        and (flat == whole or start.match(flat) or flat.endswith(f"_n_{bare}"))
    ]
    for fitting in (same, [*filter(is_evaluation, longer)], longer, labels):
        if len(fitting) == 1:
            return fitting[0]
    return bare if bare in names else None


def _pairs(line: str) -> dict[str, Any]:
    """A phase that heads the line, as in `Eval num_timesteps=10, reward=1`, groups its names."""
    values: dict[str, Any] = {}
    group, place, label = "", 0, ""
    while part := _PART.search(line, place):
        goes_on = label and part["sign"] != "=" and _COUNT.fullmatch(line, place, part.start())
        place, start, label = part.end(), f"{label} n " if goes_on else "", ""
        if part["counter"]:
            values.setdefault(_name(part["counter"]), float(part["count"]))
            continue
        words = start + _LEAD_IN.sub("", part["name"], 1)
        if not part["sign"] and (linked := _BEFORE_A_COUNT.fullmatch(part["name"])):
            label = _LEAD_IN.sub("", linked[1], 1) + linked[2]
        phase = _LEADING_PHASE.match(words)
        own, words = (f"{phase[1]}/", words[phase.end() :]) if phase else (group, words)
        lead, _, last = words.rpartition(" ")
        if lead and part["sign"] == "=" and not (is_summary(lead) or _QUALIFIER.search(lead)):
            words = f"{lead}/{last}"  # as in `RESULT score=1`, where the key is one word
        value, end = _value(_name(words), line, place)
        if phase and (all(map(is_axis, values)) or (not words and isinstance(value, str))):
            group = own
        if part["sign"] and (words or not isinstance(value, str)):
            values.setdefault(_name(own + words).rstrip("/"), value)
            place = end
    return values


def _value(name: str, line: str, start: int) -> tuple[Any, int]:
    if is_counter(name) and (progress := _FRACTION.match(line, start)):
        return float(progress[1]), progress.end(1)
    value, end = value_at(line, start)
    if value is None:
        return line[start : start + 40].strip() or "nothing", start
    return value, end


def _name(words: str) -> str:
    return "_".join(words.lower().split())
