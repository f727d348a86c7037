"""The knobs that a sampler can move: single numbers and choices."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadInput
from llmrl.core.evidence import Evidence
from llmrl.core.knobs import Knob, Value
from llmrl.core.patch_limits import PatchLimits
from llmrl.core.space import Space
from llmrl.proposers.batch import Batch

if TYPE_CHECKING:
    from numpy.random import Generator


class Sampler:
    """The base of the proposers that move scalar knobs only."""

    heeds_limits: ClassVar[bool] = False

    def check(self, space: Space, baseline: Candidate) -> None:
        if space.limits.restricts_values and not self.heeds_limits:
            raise BadInput(
                "This proposer cannot keep to the limits under patch.\n"
                "Use proposer=llm or proposer=random, or lift them with patch=null."
            )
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
    limits, reachable = evidence.space.limits, evidence.space.reachable(evidence.incumbent)
    knobs = {name: knob for name, knob in reachable.items() if knob.is_scalar}
    limited = limits.restricts_values
    explanation = (
        "Drawn at random, within the limits." if limited else "Every knob drawn at random."
    )
    while not batch.full and batch.draw(
        lambda: uniform(_some(knobs, limits, rng), rng), explanation=explanation, author=author
    ):
        pass


def _some(knobs: Mapping[str, Knob], limits: PatchLimits, rng: "Generator") -> dict[str, Knob]:
    """One knob from each group, and as many others as the limits ask for or allow."""
    pools = [[name for name in names if name in knobs] for names in limits.groups.values()]
    chosen = [pool[rng.integers(len(pool))] for pool in pools if pool]
    others = [name for name in knobs if not any(name in pool for pool in pools)]
    if limits.changes:
        others = [others[i] for i in rng.permutation(len(others))][: limits.changes - len(chosen)]
    return {name: knobs[name] for name in (*chosen, *others)}
