"""The proposer that follows the diagnosis with no model, which shows what a model adds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from numpy.random import Generator

from llmrl.core.candidates import Proposal
from llmrl.core.evidence import Evidence
from llmrl.core.knobs import Knob, Value
from llmrl.proposers.batch import Batch, Repeat
from llmrl.proposers.diagnosis import diagnose
from llmrl.proposers.prompting import described
from llmrl.proposers.remedies import Move, has_room, ordered_knobs, remedies
from llmrl.proposers.sampler import Sampler, fill_at_random, some_knobs

_STEP = 0.3, 0.7  # of the way to the end of a knob's scale
_MOST_MOVES = 2  # in a variant after the first
_NEAR = 0.1  # of each knob's scale: a variant so close to another is a wasted training
_TRIES = 20


@dataclass(frozen=True)
class Rules(Sampler):
    """`proposer=rules` applies the remedies with no model.

    Its first variant takes each symptom's first remedy, and the others take one or two of any. Each
    moves a value 30% to 70% of the way to the end of its scale. Where no rule applies, it moves one
    or two values at random. In a race it is asked when a model would be, and leaves those draws to
    the sampler.
    """

    heeds_limits: ClassVar[bool] = True

    def propose(self, evidence: Evidence, n: int, rng: Generator) -> Proposal:
        symptoms = diagnose(evidence)
        said = " ".join(described(evidence, symptoms))
        solved = any(symptom.name == "solved" for symptom in symptoms)
        if solved and evidence.objective.metric == "score":
            return Proposal(stop=True, explanation=said)
        knobs, batch = ordered_knobs(evidence), Batch(evidence, n)
        lists = [moves for moves in remedies(evidence, symptoms).values() if moves]

        def fill(moves: Sequence[Move], explanation: str, whole: bool = False) -> None:
            def sample() -> dict[str, Value]:
                changes = _variant(evidence, knobs, moves, whole, rng)
                if any(_is_near(changes, patch.changes, knobs) for patch in batch.patches):
                    raise Repeat("It is nearly another variant.")
                return changes

            draw = partial(
                batch.draw, sample, explanation=explanation, author="rules", tries=_TRIES
            )
            while moves and not batch.full and draw() and not whole:
                pass

        fill([moves[0] for moves in lists], said, whole=True)
        fill([move for moves in lists for move in moves], said)
        if evidence.trainings:
            return Proposal(tuple(batch.patches), said or "No rule applies.")
        values, unruled = evidence.incumbent.values, "No further rule applies, so this is a guess."
        ways = [Move(n, w) for n in knobs for w in (1, -1) if has_room(knobs[n], values[n], w)]
        explanation = said if batch.patches else unruled
        fill(ways, unruled)
        fill_at_random(batch, evidence, rng, author="random")  # where only choices are open
        return batch.proposal(explanation)


def _variant(
    evidence: Evidence,
    knobs: Mapping[str, Knob],
    moves: Sequence[Move],
    whole: bool,
    rng: Generator,
) -> dict[str, Value]:
    limits = evidence.space.limits
    ways = dict(moves[index] for index in rng.permutation(len(moves)))
    names = list(ways) if whole else list(ways)[: rng.integers(1, _MOST_MOVES + 1)]
    if limits.changes or limits.groups:
        names = list(some_knobs({name: knobs[name] for name in ways}, limits, rng))
    values = evidence.incumbent.values
    return {name: _moved(knobs[name], values[name], ways[name], rng) for name in names}


def _is_near(
    one: Mapping[str, Value], other: Mapping[str, Value], knobs: Mapping[str, Knob]
) -> bool:
    gaps = (abs(knobs[name].to_unit(one[name]) - knobs[name].to_unit(other[name])) for name in one)
    return one.keys() == other.keys() and all(gap < _NEAR for gap in gaps)


def _moved(knob: Knob, value: Value, way: int, rng: Generator) -> Value:
    """The first of some places on the way to the end that is another value."""
    here, end, share = knob.to_unit(value), float(way > 0), rng.uniform(*_STEP)
    places = (knob.from_unit(here + part * (end - here)) for part in (share, (1 + share) / 2, 1))
    return next((place for place in places if place != value), value)
