"""What the study has learned about each candidate, in the form that a sampler needs."""

from collections import defaultdict
from dataclasses import dataclass

from llmrl.core.candidates import Candidate
from llmrl.core.evidence import Evidence
from llmrl.core.trials import Measurement
from llmrl.core.verdicts import Screened


@dataclass(frozen=True)
class Observation:
    """`merit` is the objective over every seed so far, with better positive.

    It is None for a candidate that failed or broke a guardrail, which no number may stand for.
    """

    candidate: Candidate
    merit: float | None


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
            if is_infeasible(result):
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
        key: Observation(candidate, None if key in infeasible else _merit(evidence, measured[key]))
        for key, candidate in candidates.items()
        if key in infeasible or measured[key]
    }


def is_infeasible(result: Screened) -> bool:
    return result.failure is not None or result.verdict == "invalid" or "guardrail" in result.flags


def _merit(evidence: Evidence, measurements: list[Measurement]) -> float:
    total = sum(m.metrics[evidence.objective.metric] * m.seeds for m in measurements)
    return evidence.objective.sign * total / sum(m.seeds for m in measurements)
