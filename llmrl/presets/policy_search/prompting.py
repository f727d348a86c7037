"""Asking a model for a vector: the prompt, the reply's schema, and what is sent back."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from llmrl.core.errors import BadReply
from llmrl.core.evidence import Evidence
from llmrl.core.knobs import Knob
from llmrl.core.text import shorten, show
from llmrl.llm.interface import Message, Question
from llmrl.llm.json_schema import Schema, array_of, object_of, string
from llmrl.llm.parsing import extract_json, strip_reasoning
from llmrl.presets.policy_search.parsing import parse_vector
from llmrl.presets.policy_search.state import ScreensState
from llmrl.presets.policy_search.vectors import Vector, is_table, knob_of, vector_of
from llmrl.prompts import render

Answer = tuple[Vector, str]  # with its explanation

_COMMENTS = 5  # the latest
_TRAJECTORY_STEPS = 20
_EXPLANATION = 160  # characters, where the schema is enforced
_WORD = re.compile(r"(?<![^\W\d_])(?!param|json|python)[^\W\d_]{2}", re.I)  # not a vector's label


@dataclass(frozen=True)
class Entry:
    vector: Vector
    score: float
    trajectory: Sequence[Sequence[float]] = ()


@dataclass(frozen=True)
class Brief:
    """With no `description`, the prompt speaks of a function and never of the task."""

    description: str | None
    optimum: float | None
    step_size: float | None
    explain: bool
    comments_with_params: bool = True


def question(
    evidence: Evidence,
    brief: Brief,
    best: Sequence[Entry],
    latest: Sequence[Entry],
    tried: Mapping[Vector, Entry | None],
    seed: int,
) -> Question[Answer]:
    """`best` is best first and `latest` oldest first. A vector in `tried` is sent back."""
    knob = knob_of(evidence)
    return Question(
        cycle=evidence.cycle,
        render=partial(_prompt, evidence, brief, best, latest),
        history=len(best) + len(latest),
        parse=partial(_answer, knob=knob, tried=tried),
        schema=_schema(knob, brief.explain),
        seed=seed,
    )


def _prompt(
    evidence: Evidence, brief: Brief, best: Sequence[Entry], latest: Sequence[Entry], room: int
) -> tuple[Message, ...]:
    knob, table = knob_of(evidence), is_table(evidence)
    recent = min(len(latest), max(room // 2, room - len(best)))
    best, latest = best[: room - recent], latest[len(latest) - recent :]
    traced = [*best[:1], *latest[-1:]] if brief.description and table else []

    def lines(entries: Sequence[Entry]) -> list[tuple[str, str, str]]:
        return [
            (_listed(knob, e.vector), f"{e.score:.2f}", _steps(e) if e in traced else "")
            for e in entries
        ]

    comments = evidence.extra(ScreensState).comments
    said = [comment for comment in comments if comment.text][-_COMMENTS:]
    text = render(
        "policy",
        brief=brief,
        knob=knob,
        actions=list(range(int(knob.low), int(knob.high) + 1)) if table else [],
        objective=evidence.objective,
        notes=evidence.notes,
        best=lines(best),
        latest=lines(latest),
        comments=[(_listed(knob, vector_of(c.candidate)), c.text) for c in said],
    )
    return (Message("user", text),)


def _listed(knob: Knob, vector: Vector) -> str:
    style = ".6g" if knob.decimals is None else f".{knob.decimals}f"
    return f"[{', '.join(format(value, style) for value in vector)}]"


def _steps(entry: Entry) -> str:
    shown = entry.trajectory[:_TRAJECTORY_STEPS]
    steps = " ".join(f"({', '.join(f'{part:.3g}' for part in step)})" for step in shown)
    return steps + " ..." * (len(entry.trajectory) > len(shown))


def _schema(knob: Knob, explain: bool) -> Schema:
    number: Schema = {"type": "number", "minimum": knob.low, "maximum": knob.high}
    if knob.decimals == 0:
        number["type"] = "integer"
    elif knob.decimals is not None:
        number["multipleOf"] = float(f"1e-{knob.decimals}")
    explanation = {"explanation": string(_EXPLANATION)} if explain else {}
    return object_of(params=array_of(number, knob.size, knob.size), **explanation)


def _answer(reply: str, knob: Knob, tried: Mapping[Vector, Entry | None]) -> Answer:
    """Surplus decimals are rounded off. A table's actions must be whole as they stand."""
    written = parse_vector(reply, knob.size)
    whole = knob.decimals == 0
    wrong = [
        f"params[{index}] = {show(value)}"
        for index, value in enumerate(written)
        if not knob.low <= value <= knob.high or (whole and not value.is_integer())
    ]
    if wrong:
        allowed = f"{'a whole number ' * whole}from {knob.range}"
        raise BadReply(f"Out of range: {shorten(', '.join(wrong), 300)}. Each must be {allowed}.")
    vector = knob.nearest(written)
    if vector in tried:
        result = f"gave {entry.score:.2f}" if (entry := tried[vector]) else "failed"
        raise BadReply(f"That vector was already tried, and {result}. Change some of its values.")
    return vector, _explanation(reply)


def _explanation(reply: str) -> str:
    with contextlib.suppress(BadReply):
        return shorten(str(extract_json(reply).get("explanation", "")), 2000)
    _, *lines = strip_reasoning(reply).split("\n")
    return shorten(" ".join(line for line in lines if _WORD.search(line)), 2000)
