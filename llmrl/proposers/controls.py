"""The proposers that learn nothing from the evidence: none, placebo and random."""

from dataclasses import dataclass
from typing import ClassVar

from numpy.random import Generator

from llmrl.core.candidates import SALT, Candidate, Patch, Proposal
from llmrl.core.evidence import Evidence
from llmrl.core.space import Space
from llmrl.proposers.batch import Batch
from llmrl.proposers.sampler import Sampler, fill_at_random


@dataclass(frozen=True)
class NoSearch:
    """The baseline is trained and tested, and nothing else."""

    searches: ClassVar[bool] = False

    def propose(self, evidence: Evidence, n: int, rng: Generator) -> Proposal:
        return Proposal(stop=True, explanation="proposer=none changes nothing.")


@dataclass(frozen=True)
class SamplerOnly:
    """A race never asks it, and so draws every variant itself."""

    def check(self, space: Space, baseline: Candidate) -> None:
        Sampler().check(space, baseline)

    def propose(self, evidence: Evidence, n: int, rng: Generator) -> Proposal:
        return Proposal(stop=True, explanation="proposer=sampler leaves the variants to the race.")


@dataclass(frozen=True)
class Placebo:
    """Variants that differ only in their training seed, so every acceptance is a false one."""

    def propose(self, evidence: Evidence, n: int, rng: Generator) -> Proposal:
        parent = evidence.incumbent
        explanation = "A placebo: the same settings, with training reseeded."
        first = int(rng.integers(1, 2**52))
        patches = tuple(
            Patch(
                parent.id,
                Candidate({**parent.values, SALT: salt}),
                {SALT: salt},
                explanation,
                author="placebo",
            )
            for salt in range(first, first + n)
        )
        return Proposal(patches, explanation)


@dataclass(frozen=True)
class RandomSearch(Sampler):
    """Each variant draws every scalar knob afresh, or as many as the limits on a patch allow."""

    heeds_limits: ClassVar[bool] = True

    def propose(self, evidence: Evidence, n: int, rng: Generator) -> Proposal:
        batch = Batch(evidence, n)
        fill_at_random(batch, evidence, rng, author="random")
        return batch.proposal("Random search.")
