"""CMA-ES, with each finished generation replayed from the evidence."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.random import Generator

from llmrl.core.candidates import Proposal
from llmrl.core.errors import BadValue, check_range
from llmrl.core.evidence import Evidence
from llmrl.core.knobs import Knob, Value
from llmrl.proposers.batch import Batch
from llmrl.proposers.sampler import (
    Sampler,
    add_guesses,
    fill_at_random,
    observations,
    prior_of,
    scalar_knobs,
)


@dataclass(frozen=True)
class CMAES(Sampler):
    """The search runs in a unit cube whose sides are the knobs' scales.

    A generation spans whole cycles. The memo keeps each variant's place before rounding.
    """

    population: int
    sigma: float
    start: Literal["centre", "baseline"]

    def __post_init__(self) -> None:
        check_range("proposer.population", self.population, 4, 1000)
        if not 0 < self.sigma <= 1:
            raise BadValue(f"proposer.sigma={self.sigma} is not allowed.", "Use above 0, up to 1.")

    def propose(self, evidence: Evidence, n: int, rng: Generator) -> Proposal:
        knobs = scalar_knobs(evidence.space, evidence.incumbent)
        strategy = self._replay(evidence, knobs, n, rng)
        explanation = f"Generation {strategy.generation + 1} of CMA-ES."
        batch = Batch(evidence, n)
        points: dict[str, list[float]] = {}
        point: list[float] = []

        add_guesses(batch, evidence, prior := prior_of(evidence), author="cmaes")

        def values(place: list[float]) -> dict[str, Value]:
            return {k.name: k.from_unit(u) for k, u in zip(knobs.values(), place, strict=True)}

        def sample() -> dict[str, Value]:
            point[:] = prior.best_of(lambda: strategy.ask().tolist(), values)
            return values(point)

        while not batch.full and batch.draw(sample, explanation=explanation, author="cmaes"):
            points[batch.patches[-1].candidate.id] = list(point)
        fill_at_random(batch, evidence, rng, author="cmaes")
        return batch.proposal(explanation, {"format": 1, "points": points})

    def _replay(self, evidence: Evidence, knobs: dict[str, Knob], n: int, rng: Generator) -> Any:
        from cmaes import CMA

        size = n * math.ceil(self.population / n)
        mean = [
            knob.to_unit(evidence.baseline.values[name]) if self.start == "baseline" else 0.5
            for name, knob in knobs.items()
        ]
        strategy = CMA(
            mean=np.clip(mean, 0.0, 1.0),
            sigma=self.sigma,
            bounds=np.array([[0.0, 1.0]] * len(knobs)),
            n_max_resampling=0,  # clip instead, since a range's end is often the best value
            population_size=size,
            seed=int(rng.integers(2**31)),
        )
        seen = observations(evidence)
        told = [
            (np.array(point), seen[key].merit)
            for cycle in evidence.history
            for key, point in sorted(cycle.proposal.memo.get("points", {}).items())
            if key in seen and len(point) == len(knobs)
        ]
        for first in range(0, len(told) - size + 1, size):
            # Only the order counts, so an infeasible variant needs no score: it comes last.
            ranked = sorted(told[first : first + size], key=lambda t: (t[1] is None, -(t[1] or 0)))
            strategy.tell([(point, rank) for rank, (point, _) in enumerate(ranked)])
        return strategy
