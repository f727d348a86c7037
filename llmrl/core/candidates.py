"""Candidates, and the patches and proposals that lead from one to the next."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from llmrl.core.code import is_path
from llmrl.core.diffs import line_counts
from llmrl.core.knobs import Knob, Value
from llmrl.core.text import digest, show

# The placebo's value: it reseeds training and changes nothing else.
SALT = "salt"
# The label that sets apart the two candidates of `llmrl ab`, whose settings may be equal.
SIDE = "side"
# The author of a variant that the user gave.
USER = "user"
# Stands for an explanation that was left empty.
NO_REASON = "No reason was given."


@dataclass(frozen=True)
class Candidate:
    """A value for every knob."""

    values: Mapping[str, Value]

    @cached_property
    def id(self) -> str:
        return digest(dict(self.values))

    def of_group(self, group: str) -> dict[str, Value]:
        """The values of `agent`, `rewards` or `env`, by their keys there.

        An edited file may well be called env.py. Neither it nor its constants are settings.
        """
        own = {
            name.removeprefix(f"{group}."): value
            for name, value in self.values.items()
            if name.startswith(f"{group}.") and not name.startswith(f"{group}.py:")
        }
        return {k: value for k, value in own.items() if not (k == "py" and isinstance(value, str))}

    def changes_from(self, other: "Candidate") -> dict[str, Value]:
        """The values that are new or different here."""
        return {
            name: value
            for name, value in self.values.items()
            if name not in other.values or other.values[name] != value
        }


@dataclass(frozen=True)
class Patch:
    """One variant of the incumbent.

    `author` says what chose the values: `llm`, a sampler's name, or both, as in `llm+tpe`.
    `advice` holds the words of an adviser's part where a sampler did the rest.
    """

    parent: str
    candidate: Candidate
    changes: Mapping[str, Value]
    explanation: str
    author: str
    advice: str = ""


@dataclass(frozen=True)
class Screening:
    """The seeds that a sampler asks for. Variants with the same `series` share theirs."""

    series: int
    seeds: int


@dataclass(frozen=True)
class Proposal:
    """A proposer's answer for one cycle. With `stop`, the explanation says why.

    `memo` is JSON data that the proposer reads back from later evidence, as it keeps no state.
    A periodic gate heeds `screening`, and confirms the first variant of the cycle `recommended`
    in place of the best seen.
    """

    patches: tuple[Patch, ...] = ()
    explanation: str = ""
    stop: bool = False
    memo: Mapping[str, Any] = field(default_factory=dict)
    screening: Screening | None = None
    recommended: int | None = None


def describe_changes(old: Candidate, new: Candidate) -> str:
    """`agent.discount 0.9 -> 0.99, ...`"""
    return ", ".join(
        f"{name} {show(old.values[name]) or 'none'} -> {show(value) or 'none'}"
        if name in old.values and not _is_file(name, value)
        else _new_value(name, old, value)
        for name, value in new.changes_from(old).items()
        if name != SIDE
    )


def largest_changes(
    old: Candidate, new: Candidate, knobs: Mapping[str, Knob], most: int | None = None
) -> str:
    """`agent.discount 0.99, ...`, with the `most` that move furthest within their ranges."""

    def size(name: str) -> float:
        knob = knobs.get(name)
        if knob is None or knob.kind not in ("real", "integer") or rewritten:
            return 1.0
        return abs(knob.to_unit(new.values[name]) - knob.to_unit(old.values[name]))

    changed = new.changes_from(old)
    rewritten = any(knobs[name].kind == "code" for name in changed if name in knobs)
    kept = sorted(changed, key=size, reverse=True)[:most]
    words = [_new_value(name, old, changed[name]) for name in changed if name in kept]
    more = len(changed) - len(kept)
    return ", ".join(words) + (f" and {more} more" if more else "")


def _is_file(name: str, value: Value) -> bool:
    return is_path(name) and isinstance(value, str) and "\n" in value


def _new_value(name: str, old: Candidate, value: Value) -> str:
    """`agent.discount 0.99`, or `train.py (+3 -1 lines, 5f2a9c)`, which names the version."""
    if not _is_file(name, value):
        return f"{name} {show(value)}"
    return f"{name} ({line_counts(str(old.values.get(name, '')), str(value))}, {digest(value)[:6]})"


def unified_diff(old: Candidate, new: Candidate) -> str:
    """The change as a diff, with code and maps compared line by line."""
    lines: list[str] = []
    for name in {**old.values, **new.values}:
        before, after = (_lines(name, candidate) for candidate in (old, new))
        lines += difflib.unified_diff(before, after, f"a/{name}", f"b/{name}", lineterm="")
    return "".join(f"{line}\n" for line in lines)


def _lines(name: str, candidate: Candidate) -> list[str]:
    if name not in candidate.values:
        return []
    value = candidate.values[name]
    if isinstance(value, tuple):
        return [str(entry) for entry in value]
    return value.splitlines() if isinstance(value, str) else [str(value)]
