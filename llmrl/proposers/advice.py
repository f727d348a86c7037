"""Advice to a sampler: which knobs to move, and where to look."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from llmrl.core.candidates import Proposal
from llmrl.core.errors import BadReply, BadValue, suggest
from llmrl.core.evidence import Evidence
from llmrl.core.knobs import Knob, Value
from llmrl.core.text import shorten, show
from llmrl.llm.parsing import extract_json
from llmrl.proposers.replies import Direction, read_changes, read_header, read_variants
from llmrl.proposers.scalars import scalar_knobs
from llmrl.proposers.schemas import directions

if TYPE_CHECKING:
    from numpy.random import Generator

# A direction leaves out this share of the way to the range's end: a small step proves nothing.
_FIRST_STEP = 0.2
# A named value is searched this far to either side, as a share of the knob's scale.
_NEAR = 0.1
_SHAPE = '{"action": "advise", "explanation": "...", "moves": [{"raise": "KNOB"}]}'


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


def random_advice(evidence: Evidence, size: int, rng: "Generator") -> Advice:
    """Advice of the model's shape, with the knobs and directions drawn at random."""
    knobs = list(scalar_knobs(evidence.space, evidence.incumbent).values())
    moves = []
    for index in rng.permutation(len(knobs)):
        knob = knobs[index]
        current = evidence.incumbent.values[knob.name]
        targets: list[object] = [Direction(way) for way in directions(knob, current)]
        targets += [choice for choice in knob.choices if choice != current]
        if targets:
            moves.append(_move(knob, current, targets[rng.integers(len(targets))]))
    return Advice("Knobs and directions drawn at random.", tuple(moves[:size]))


def parse_advice(text: str, evidence: Evidence) -> Advice | Proposal:
    """Advice, or a stop. A tuning reply counts as advice to look around its values."""
    reply = extract_json(text)
    action, explanation = read_header(reply, ("advise", "tune", "stop"), _SHAPE)
    if action == "stop":
        return Proposal(stop=True, explanation=explanation)
    entries = read_variants(reply) if action == "tune" else [reply.get("moves") or []]
    knobs = scalar_knobs(evidence.space, evidence.incumbent)
    moves: dict[str, Move] = {}
    try:
        for entry in entries:
            for name, target in read_changes(entry, evidence).items():
                if name not in knobs:
                    raise BadValue(f"{shorten(name, 60)} cannot be moved. {suggest(name, knobs)}")
                move = _move(knobs[name], evidence.incumbent.values[name], target)
                moves[name] = _cover(moves[name], move) if name in moves else move
    except BadValue as error:
        raise BadReply(error.problem) from None
    if not moves:
        raise BadReply(f"Name at least one knob, as in {_SHAPE}.")
    return Advice(explanation, tuple(moves.values()))


def _move(knob: Knob, current: Value, target: object) -> Move:
    if isinstance(target, Direction):
        if target.value not in directions(knob, current):
            raise BadValue(
                f"You cannot {target.value} {knob.name}: it is {show(current)}, and may be "
                f'{knob.range}. Choose another move, or write {{"set": "KNOB", "to": VALUE}}.'
            )
        here, end = knob.to_unit(current), float(target is Direction.HIGHER)
        low, high = sorted((here + _FIRST_STEP * (end - here), end))
        return Move(knob.name, f"{'above' if end else 'below'} {show(current)}", low, high)
    value = knob.check(target)
    unit = knob.to_unit(value)
    if knob.kind == "choice":
        return Move(knob.name, show(value), unit, unit)
    return Move(knob.name, f"near {show(value)}", max(unit - _NEAR, 0.0), min(unit + _NEAR, 1.0))


def _cover(first: Move, second: Move) -> Move:
    """One move for two variants' values. For a choice, the first stands."""
    if first.low == first.high or first.low <= second.low <= second.high <= first.high:
        return first
    words = shorten(f"{first.words} or {second.words}", 80)
    return Move(first.knob, words, min(first.low, second.low), max(first.high, second.high))
