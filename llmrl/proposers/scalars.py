"""The knobs that a sampler can move: single numbers and choices."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadInput
from llmrl.core.evidence import Evidence
from llmrl.core.knobs import Knob, Value
from llmrl.core.space import Space
from llmrl.proposers.batch import Batch

if TYPE_CHECKING:
    from numpy.random import Generator


class Sampler:
    """The base of the proposers that move scalar knobs only."""

    def check(self, space: Space, baseline: Candidate) -> None:
        if not scalar_knobs(space, baseline):
            raise BadInput(
                f"tune=[{','.join(space.tune)}] opens no number or choice, and this proposer "
                "moves nothing else.\n"
                "Add such a knob to tune, or use proposer=llm for code and text."
            )


def scalar_knobs(space: Space, candidate: Candidate) -> dict[str, Knob]:
    """The tunable scalars, with those that the candidate's code declares."""
    return {name: knob for name, knob in space.tunable(candidate).items() if knob.is_scalar}


def uniform(knobs: Mapping[str, Knob], rng: "Generator") -> dict[str, Value]:
    """A value for each knob, even along its scale."""
    return {name: knob.from_unit(rng.random()) for name, knob in knobs.items()}


def fill_at_random(batch: Batch, evidence: Evidence, rng: "Generator", author: str) -> None:
    """Fill the batch with uniform draws, as far as new ones can be found."""
    knobs = scalar_knobs(evidence.space, evidence.incumbent)
    while not batch.full and batch.draw(
        lambda: uniform(knobs, rng), explanation="Every knob drawn at random.", author=author
    ):
        pass
