"""Advice to a sampler: which knobs to move, and where to look."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from llmrl.core.candidates import Proposal
from llmrl.core.errors import BadReply, BadValue, suggest
from llmrl.core.evidence import Evidence
from llmrl.core.knobs import Knob, Value
from llmrl.core.text import shorten, show
from llmrl.llm.parsing import extract_json
from llmrl.proposers.replies import (
    Schema,
    full_name,
    object_schema,
    read_changes,
    read_header,
    read_variants,
)
from llmrl.proposers.scalars import scalar_knobs

if TYPE_CHECKING:
    from numpy.random import Generator

# A direction leaves out this share of the way to the range's end: a small step proves nothing.
_FIRST_STEP = 0.2
# A named value is searched this far to either side, as a share of the knob's scale.
_NEAR = 0.1
_SHAPE = '{"action": "advise", "explanation": "...", "moves": [{"KNOB": "higher"}]}'


@dataclass(frozen=True)
class Move:
    """Look at `knob` from `low` to `high` on its unit scale. For a choice the two are equal."""

    knob: str
    words: str
    low: float
    high: float


@dataclass(frozen=True)
class Advice:
    explanation: str
    moves: tuple[Move, ...]


def open_moves(knob: Knob, current: Value) -> list[Value]:
    """The directions in which a number has room, or a choice's other values."""
    if knob.kind == "choice":
        return [choice for choice in knob.choices if knob.to_unit(choice) != knob.to_unit(current)]
    ends = {"higher": knob.from_unit(1.0), "lower": knob.from_unit(0.0)}
    return [direction for direction, end in ends.items() if end != current]


def make_move(knob: Knob, current: Value, target: object) -> Move:
    """`target` is `higher`, `lower` or a value. Raises `BadValue` if the knob does not allow it."""
    if knob.kind != "choice" and target in ("higher", "lower"):
        here, end = knob.to_unit(current), float(target == "higher")
        low, high = sorted((here + _FIRST_STEP * (end - here), end))
        return Move(knob.name, str(target), low, high)
    value = knob.check(target)
    unit = knob.to_unit(value)
    if knob.kind == "choice":
        return Move(knob.name, show(value), unit, unit)
    return Move(knob.name, f"near {show(value)}", max(unit - _NEAR, 0.0), min(unit + _NEAR, 1.0))


def random_advice(evidence: Evidence, size: int, rng: "Generator") -> Advice:
    """Advice of the model's shape, with the knobs and directions drawn at random."""
    values = evidence.incumbent.values
    knobs = list(_movable(evidence).values())
    moves = []
    for index in rng.permutation(len(knobs))[:size]:
        knob = knobs[index]
        targets = open_moves(knob, values[knob.name])
        moves.append(make_move(knob, values[knob.name], targets[rng.integers(len(targets))]))
    return Advice("Knobs and directions drawn at random.", tuple(moves))


def advice_schema(evidence: Evidence, size: int, *, may_stop: bool, characters: int) -> Schema:
    """The schema of a reply with `size` moves, or as many as there are knobs."""
    options = [
        object_schema({name: {"enum": open_moves(knob, evidence.incumbent.values[name])}})
        for name, knob in _movable(evidence).items()
    ]
    size = min(size, len(options))
    moves = {"type": "array", "items": {"anyOf": options}, "maxItems": size}
    return object_schema(
        {
            "explanation": {"type": "string", "maxLength": characters},
            "action": {"enum": ["advise", *["stop"] * may_stop]},
            "moves": {**moves, "minItems": 0 if may_stop else size},
        }
    )


def parse_advice(text: str, evidence: Evidence) -> Advice | Proposal:
    """Advice, or a stop. A tuning reply counts as advice to look near its values."""
    reply = extract_json(text)
    action, explanation = read_header(reply, ("advise", "tune", "stop"), _SHAPE)
    if action == "stop":
        return Proposal(stop=True, explanation=explanation)
    entries = read_variants(reply) if action == "tune" else _read_moves(reply)
    knobs = scalar_knobs(evidence.space, evidence.incumbent)
    moves: dict[str, Move] = {}
    try:
        for entry in entries:
            for name, target in read_changes(entry, evidence).items():
                if name not in knobs:
                    raise BadValue(f"{shorten(name, 60)} cannot be moved. {suggest(name, knobs)}")
                move = make_move(knobs[name], evidence.incumbent.values[name], target)
                moves[name] = _join(moves.get(name), move, knobs[name], action)
    except BadValue as error:
        raise BadReply(error.problem) from None
    if not moves:
        raise BadReply(f"Name at least one knob, as in {_SHAPE}.")
    return Advice(explanation, tuple(moves.values()))


def _read_moves(reply: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    moves = reply.get("moves")
    entries = [moves] if isinstance(moves, dict) else moves
    if not (isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)):
        raise BadReply(f'"moves" must be a list of objects, as in {_SHAPE}.')
    return entries


def _join(first: Move | None, second: Move, knob: Knob, action: str) -> Move:
    """Variants' values for one number span a stretch. Otherwise the first word stands."""
    if first is None or action != "tune" or knob.kind == "choice" or second.words in first.words:
        return first or second
    words = shorten(f"{first.words} or {second.words}", 80)
    return Move(knob.name, words, min(first.low, second.low), max(first.high, second.high))


def _movable(evidence: Evidence) -> dict[str, Knob]:
    knobs = scalar_knobs(evidence.space, evidence.incumbent)
    return {n: k for n, k in knobs.items() if open_moves(k, evidence.incumbent.values[n])}
