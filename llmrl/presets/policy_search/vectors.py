"""The policy's vector as a proposer handles it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

from llmrl.core.candidates import Candidate, Patch, Proposal
from llmrl.core.errors import BadInput
from llmrl.core.evidence import Evidence
from llmrl.core.knobs import Knob
from llmrl.core.record import Cycle
from llmrl.core.space import Space

if TYPE_CHECKING:
    from numpy.random import Generator

PARAMS = "agent.params"
Vector = tuple[float, ...]

_SPREAD = 0.25  # of the range: the standard deviation of a random linear policy's entries


class VectorProposer:
    """The base of the proposers that move `agent.params` and nothing else."""

    def check(self, space: Space, baseline: Candidate) -> None:
        if PARAMS not in space.tunable(baseline):
            raise BadInput(
                f"This proposer searches {PARAMS}, which is not open here.\n"
                f"Use experiment=policy_search with agent=policy, and keep {PARAMS} in tune=."
            )


def knob_of(evidence: Evidence) -> Knob:
    return next(knob for knob in evidence.space.knobs if knob.name == PARAMS)


def vector_of(candidate: Candidate) -> Vector:
    vector = candidate.values[PARAMS]
    assert isinstance(vector, tuple)
    return vector


def is_table(evidence: Evidence) -> bool:
    return evidence.problem.observation_space.startswith(("Discrete", "Tuple"))


def random_vector(evidence: Evidence, rng: "Generator") -> Vector:
    """Uniform actions for a table. For a linear policy, normal about the middle of the range."""
    knob = knob_of(evidence)
    if is_table(evidence):
        return knob.nearest(rng.integers(int(knob.low), int(knob.high) + 1, knob.size))
    middle, width = (knob.low + knob.high) / 2, knob.high - knob.low
    return knob.nearest(rng.normal(middle, _SPREAD * width, knob.size))


def candidate_of(evidence: Evidence, vector: Vector) -> Candidate:
    return Candidate({**evidence.incumbent.values, PARAMS: knob_of(evidence).check(vector)})


def patch_to(evidence: Evidence, vector: Vector, explanation: str, author: str) -> Patch:
    """It may change nothing, as a sampler also screens the incumbent again."""
    parent, candidate = evidence.incumbent, candidate_of(evidence, vector)
    return Patch(parent.id, candidate, candidate.changes_from(parent), explanation, author)


class Reader(Protocol):
    def read(self, cycle: Cycle) -> None: ...


R = TypeVar("R", bound=Reader)


@dataclass
class HistoryCache(Generic[R]):
    """Saves reading the whole history in every cycle. It never changes what is read."""

    _reader: R | None = None
    _read: list[Proposal] = field(default_factory=list)

    def catch_up(self, history: Sequence[Cycle], begin: Callable[[], R]) -> R:
        """A reader from `begin` that has read each cycle of the history once, in order."""
        done = len(self._read)
        continues = 0 < done <= len(history) and history[done - 1].proposal is self._read[-1]
        if self._reader is None or not continues:
            self._reader, self._read, done = begin(), [], 0
        for cycle in history[done:]:
            self._reader.read(cycle)
            self._read.append(cycle.proposal)
        return self._reader
