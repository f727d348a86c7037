"""The textbook remedies for each symptom, among a study's open knobs."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain, zip_longest
from typing import NamedTuple

from llmrl.core.evidence import Evidence
from llmrl.core.knobs import Knob, Value
from llmrl.proposers.diagnosis import Symptom
from llmrl.proposers.roles import role_of, weighs

MORE, LESS = 1, -1
_REMEDIES = {
    "collapse": {"step_size": LESS, "batch": MORE, "step_limit": LESS, "target_speed": LESS},
    "flat": {"step_size": MORE, "exploring": MORE, "novelty": MORE, "target_speed": MORE},
    "learning": {"reuse": MORE, "step_size": MORE, "target_speed": MORE},
    "stalled": {"exploring": MORE, "novelty": MORE, "late_exploring": MORE, "batch": MORE},
    "diverging": {"step_size": LESS, "target_speed": LESS, "discount": LESS},
    "large_updates": {"step_size": LESS, "reuse": LESS, "step_limit": LESS, "batch": MORE},
    "small_updates": {"step_size": MORE, "reuse": MORE},
    "entropy_gone": {"exploring": MORE, "step_size": LESS},
    "poor_critic": {"critic_weight": MORE, "reuse": MORE},
    "drowning": {"task": MORE},
    "reward_hacking": {"task": MORE, "progress": LESS},
    "short_sighted": {"discount": MORE},
    "lost": {"novelty": MORE, "progress": MORE},
    "unsteady": {"late_exploring": MORE, "novelty": MORE, "batch": MORE},
    "timid": {"progress": MORE, "task": MORE, "penalty": LESS},
    "reckless": {"progress": LESS, "penalty": MORE},
}
_WEIGHTS = ("penalty", "progress", "task")


class Move(NamedTuple):
    """`way` is 1 to raise the knob, and -1 to lower it."""

    knob: str
    way: int


def remedies(evidence: Evidence, symptoms: list[Symptom]) -> dict[Symptom, list[Move]]:
    """The least tried come first, and a graver symptom's are never undone by another's.

    A move that has already failed from this incumbent is left out.
    """
    values = evidence.incumbent.values
    knobs = ordered_knobs(evidence)
    tried, failed = _moves_so_far(evidence)
    found: dict[Symptom, list[Move]] = {}
    for symptom in symptoms:
        taken = {Move(knob, -way) for knob, way in chain(*found.values())} | failed
        moves = (move for move in _textbook(symptom, knobs, values) if move not in taken)
        usable = [m for m in dict.fromkeys(moves) if has_room(knobs[m.knob], values[m.knob], m.way)]
        found[symptom] = sorted(usable, key=tried.__getitem__)
    return found


def ordered_knobs(evidence: Evidence) -> dict[str, Knob]:
    """Those that can be raised and lowered now: numbers, and choices of numbers in rising order."""
    inactive = evidence.space.inactive(evidence.incumbent.values)
    return {
        name: knob
        for name, knob in evidence.space.reachable(evidence.incumbent).items()
        if name not in inactive and (knob.kind in ("real", "integer") or _rises(knob.choices))
    }


def has_room(knob: Knob, value: Value, way: int) -> bool:
    return knob.from_unit(1.0 if way > 0 else 0.0) != value


def _rises(choices: tuple[Value, ...]) -> bool:
    numbers = [each for each in choices if isinstance(each, int | float) and type(each) is not bool]
    return len(choices) > 1 and sorted(numbers) == list(choices)


def _textbook(
    symptom: Symptom, knobs: Mapping[str, Knob], values: Mapping[str, Value]
) -> Iterator[Move]:
    """The first knob of each role, then the second of each, and so on."""

    def stronger(name: str) -> int:
        """A weight below zero is made stronger by lowering it."""
        value = values[name]
        return -1 if isinstance(value, int | float) and value < 0 else 1

    if symptom.name == "drowning":
        yield from (Move(n, -stronger(n)) for n in knobs if weighs(n, symptom.subject))
    roles = {name: role_of(name) for name in knobs}
    ranked = sorted(knobs, key=lambda name: roles[name].rank)
    by_role = (
        [
            Move(name, way * (stronger(name) if role in _WEIGHTS else roles[name].way))
            for name in ranked
            if roles[name].name == role
        ]
        for role, way in _REMEDIES.get(symptom.name, {}).items()
    )
    yield from filter(None, chain(*zip_longest(*by_role)))


def _moves_so_far(evidence: Evidence) -> tuple[Counter[Move], set[Move]]:
    """How often each move was made on purpose, and those that did not improve on the incumbent."""
    tried, failed, helped = Counter[Move](), set[Move](), set[Move]()
    # An agent that trains on has changed since, so what was no help may be now.
    for cycle in () if evidence.segment else evidence.history:
        for patch, result in zip(cycle.proposal.patches, cycle.verdict.variants, strict=False):
            if patch.author not in ("llm", "rules") and not patch.advice:
                continue
            pairs = (
                (name, cycle.parent.values.get(name), to) for name, to in patch.changes.items()
            )
            moves = {
                Move(name, 1 if new > old else -1)
                for name, old, new in pairs
                if isinstance(old, int | float) and isinstance(new, int | float)
            }
            tried.update(moves)
            if cycle.parent.id == evidence.incumbent.id and result.verdict != "untried":
                hopeful = result.verdict == "inconclusive" and (result.gain or 0) > 0
                (helped if hopeful else failed).update(moves)
    return tried, failed - helped
