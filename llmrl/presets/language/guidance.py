"""The guide's three questions. Every answer is a choice among clauses or versions."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from llmrl.core.errors import BadReply
from llmrl.core.text import shorten
from llmrl.llm.interface import Message
from llmrl.llm.json_schema import array_of, object_of, one_of, string
from llmrl.llm.parsing import extract_json
from llmrl.presets.language.preset import Language, Skill, Version
from llmrl.prompts import render

_MOST_SKILLS, _MOST_GOALS, _MOST_ACTIONS = 4, 2, 2
_NAME_LENGTH = 30
_KITCHEN = ("the kettle is empty", "the kettle is full", "the water boils", "the tea is poured")
_EXAMPLE_TASK = "Fill the kettle, boil it, then pour the tea."


class Brief(NamedTuple):
    """`tried` says what became of earlier answers. `visited` is each clause's share of training."""

    task: str
    language: Language
    notes: Sequence[str] = ()
    tried: Sequence[str] = ()
    visited: Mapping[str, float] = {}


class Ask(NamedTuple):
    """`read` turns a reply into the text of a knob, or raises `BadReply`."""

    messages: tuple[Message, ...]
    schema: Mapping[str, Any]
    read: Callable[[str], str]


def ask_skills(brief: Brief) -> Ask:
    situations = brief.language.subgoals
    skill = object_of(name=string(_NAME_LENGTH), subgoal=one_of(*situations))
    example = [
        {"name": name, "subgoal": subgoal}
        for name, subgoal in zip(("fill", "boil", "pour"), _KITCHEN[1:], strict=True)
    ]
    messages = _messages(
        "skills",
        brief,
        {"situations": situations, "known": brief.language.skills},
        {"situations": _KITCHEN, "known": list[Skill]()},
        {"skills": example},
    )

    def read(reply: str) -> str:
        entries = _list(extract_json(reply), "skills")
        if not all(isinstance(entry, dict) for entry in entries):
            raise BadReply('Each skill is an object with a "name" and a "subgoal".')
        skills: dict[str, str] = {}
        for entry in entries:
            name = shorten(re.sub("[;:]", " ", str(entry.get("name") or "")), _NAME_LENGTH)
            skills.setdefault(_chosen(entry.get("subgoal"), situations), name or "skill")
        return "; ".join(f"{name}: {subgoal}" for subgoal, name in skills.items())

    return Ask(messages, object_of(skills=array_of(skill, 1, _MOST_SKILLS)), read)


def ask_goals(brief: Brief) -> Ask:
    book = brief.language.phrasebook
    actions = book.action.phrases
    messages = _messages(
        "goals",
        brief,
        {
            "visited": [(c, _often(brief.visited.get(c, 0.0))) for c in book.situations],
            "actions": actions,
        },
        {
            "visited": list(zip(_KITCHEN, map(_often, (0.9, 0.1, 0.01, 0)), strict=True)),
            "actions": ("the cook waits", "the cook lights the stove"),
        },
        {"goals": _KITCHEN[2:], "actions": ["the cook lights the stove"]},
    )

    def read(reply: str) -> str:
        data = extract_json(reply)
        goals = [_chosen(goal, book.situations) for goal in _list(data, "goals")]
        goals += [
            _chosen(a, actions) for a in (_list(data, "actions") if data.get("actions") else ())
        ]
        return "; ".join(dict.fromkeys(goals))

    schema = object_of(
        goals=array_of(one_of(*book.situations), 1, _MOST_GOALS),
        actions=array_of(one_of(*actions), 0, _MOST_ACTIONS),
    )
    return Ask(messages, schema, read)


def ask_curriculum(brief: Brief) -> Ask:
    versions = brief.language.versions
    example = {
        "filled": Version("The kettle starts full, so it must be boiled and poured.", {}),
        "boiled": Version("The water has boiled, so it must only be poured.", {}),
    }
    messages = _messages(
        "curriculum",
        brief,
        {"versions": versions},
        {"versions": example},
        {"order": ["boiled", "filled"]},
    )

    def read(reply: str) -> str:
        names = [_chosen(name, list(versions)) for name in _list(extract_json(reply), "order")]
        return "; ".join(dict.fromkeys(names))

    return Ask(messages, object_of(order=array_of(one_of(*versions), 1, len(versions))), read)


def _messages(
    name: str,
    brief: Brief,
    values: Mapping[str, Any],
    example: Mapping[str, Any],
    answer: Mapping[str, Any],
) -> tuple[Message, ...]:
    """A worked example from another world comes first, which a small model needs."""
    template = f"guide_{name}"
    own = render(template, task=brief.task, notes=brief.notes, tried=brief.tried, **values)
    return (
        Message("system", "You guide an agent that learns by trial and error. Reply in JSON."),
        Message("user", render(template, task=_EXAMPLE_TASK, notes=(), tried=(), **example)),
        Message("assistant", json.dumps(answer)),
        Message("user", own),
    )


def _often(share: float) -> str:
    return "never" if not share else f"{share:.0%}" if share >= 0.01 else "under 1%"


def _list(data: Mapping[str, Any], key: str) -> list[Any]:
    entries = data.get(key)
    if not isinstance(entries, list) or not entries:
        raise BadReply(f'"{key}" must be a list with at least one entry.')
    return entries


def _chosen(given: object, options: Sequence[str]) -> str:
    for option in options:
        if option.lower() == str(given).strip().rstrip(".").lower():
            return option
    raise BadReply(f"`{shorten(str(given), 80)}` is not one of: {'; '.join(options)}.")
