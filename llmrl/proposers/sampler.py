"""Samplers move only numbers and choices, and are rebuilt from the study's history in each cycle.

A variant's result is its objective over all its seeds so far. One that failed or broke a guardrail
gets no score, and ranks below all others. CMA-ES learns only from whole generations, so it needs
more than the default six cycles to pull ahead of random search.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from numpy.random import Generator

from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadInput, check_range
from llmrl.core.evidence import Evidence
from llmrl.core.knobs import Knob, Value
from llmrl.core.patch_limits import PatchLimits
from llmrl.core.space import Space
from llmrl.core.trials import Measurement
from llmrl.core.verdicts import Screened
from llmrl.proposers.batch import Batch
from llmrl.proposers.prior import GUESSED, Prior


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


def uniform(knobs: Mapping[str, Knob], rng: Generator) -> dict[str, Value]:
    """A value for each knob, even along its scale."""
    return {name: knob.from_unit(rng.random()) for name, knob in knobs.items()}


def fill_at_random(batch: Batch, evidence: Evidence, rng: Generator, author: str) -> None:
    """Fill the batch with uniform draws, as far as new ones can be found."""
    limits, reachable = evidence.space.limits, evidence.space.reachable(evidence.incumbent)
    knobs = {name: knob for name, knob in reachable.items() if knob.is_scalar}
    limited = limits.restricts_values
    explanation = (
        "Drawn at random, within the limits." if limited else "Every knob drawn at random."
    )
    while not batch.full and batch.draw(
        lambda: uniform(some_knobs(knobs, limits, rng), rng), explanation=explanation, author=author
    ):
        pass


def some_knobs(knobs: Mapping[str, Knob], limits: PatchLimits, rng: Generator) -> dict[str, Knob]:
    """One knob from each group, and as many others as the limits ask for or allow."""
    pools = [[name for name in names if name in knobs] for names in limits.groups.values()]
    chosen = [pool[rng.integers(len(pool))] for pool in pools if pool]
    others = [name for name in knobs if not any(name in pool for pool in pools)]
    if limits.changes:
        others = [others[i] for i in rng.permutation(len(others))][: limits.changes - len(chosen)]
    return {name: knobs[name] for name in (*chosen, *others)}


@dataclass(frozen=True)
class Observation:
    """`merit` is the objective over every seed so far, with better positive.

    It is None for a candidate that failed, was stopped or broke a guardrail. No number may stand
    for that.
    """

    candidate: Candidate
    merit: float | None
    seeds: int = 0


def observations(evidence: Evidence) -> dict[str, Observation]:
    """Every measured candidate by id, oldest first, the baseline and incumbents included."""
    candidates = {evidence.baseline.id: evidence.baseline}
    measured: dict[str, list[Measurement]] = defaultdict(list)
    measured[evidence.baseline.id].append(evidence.baseline_measurement)
    infeasible = set()
    for cycle in evidence.history:
        verdict = cycle.verdict
        candidates[cycle.parent.id] = cycle.parent
        if verdict.incumbent:
            measured[cycle.parent.id].append(verdict.incumbent)
        if verdict.rollback:
            infeasible.add(cycle.parent.id)
        for index, result in enumerate(verdict.variants):
            candidate = cycle.proposal.patches[index].candidate
            if is_infeasible(result) or result.verdict == "stopped":
                infeasible.add(candidate.id)
            elif result.measurement is None:
                continue
            else:
                measured[candidate.id].append(result.measurement)
                if index == verdict.nominee and verdict.confirmed:
                    measured[candidate.id].append(verdict.confirmed)
            candidates[candidate.id] = candidate
    if measured[evidence.incumbent.id]:
        infeasible.discard(evidence.incumbent.id)
    return {
        key: Observation(
            candidate,
            None if key in infeasible else _merit(evidence, measured[key]),
            sum(each.seeds for each in measured[key]),
        )
        for key, candidate in candidates.items()
        if key in infeasible or measured[key]
    }


def prior_of(evidence: Evidence) -> Prior:
    """What the earlier runs are worth, given this study's results."""
    seen = observations(evidence).values() if evidence.earlier else ()
    return Prior(evidence.space, evidence.earlier, [(o.candidate.values, o.merit) for o in seen])


def add_guesses(batch: Batch, evidence: Evidence, prior: Prior, author: str) -> None:
    """Begin with the best of the earlier runs that this study has not trained."""
    patches = [*batch.patches, *(p for cycle in evidence.history for p in cycle.proposal.patches)]
    tried = [evidence.baseline.values, *(patch.candidate.values for patch in patches)]
    for guess in prior.guesses(evidence.incumbent, tried):
        if not batch.full:
            changes = Candidate(guess).changes_from(evidence.incumbent)
            batch.draw(changes.copy, explanation=GUESSED, author=author, tries=1)


def is_infeasible(result: Screened) -> bool:
    return result.failure is not None or result.verdict == "invalid" or "guardrail" in result.flags


def _merit(evidence: Evidence, measurements: list[Measurement]) -> float:
    total = sum(m.metrics[evidence.objective.metric] * m.seeds for m in measurements)
    return evidence.objective.sign * total / sum(m.seeds for m in measurements)


def at_least(proposer: object, **least: float) -> None:
    """Refuse the first of these fields that is below its bound."""
    for name, bound in least.items():
        check_range(f"proposer.{name}", getattr(proposer, name), bound)
