"""Symptoms that can be read off a measurement. They hold for any task; the prompt words them."""

from collections.abc import Mapping
from statistics import fmean

from llmrl.core.evidence import Evidence

_OFTEN = 0.1
# A change counts once it is this share of the way that the score has come, or has yet to go.
_NOTABLE = 0.1


def symptoms(evidence: Evidence) -> dict[str, Mapping[str, float]]:
    """The symptoms that the incumbent shows, each with the figures that show it."""
    measurement, found = evidence.measurement, {}
    metrics, curve = measurement.metrics, measurement.curve
    score, optimum = metrics["score"], evidence.problem.optimum
    scale = max(score, *curve, optimum or score) - min(score, *curve) if curve else 0.0
    if optimum is not None and optimum - score <= 0.02 * abs(optimum):
        return {"solved": {"optimum": optimum}}
    discount = evidence.incumbent.values.get("agent.discount")
    if isinstance(discount, float) and (1 - discount) * metrics.get("length", 0.0) > 1:
        found["short_sighted"] = {"horizon": 1 / (1 - discount), "length": metrics["length"]}
    if len(curve) >= 4:
        half = len(curve) // 2
        quarter = len(curve) // 4
        if fmean(curve[-quarter:]) - fmean(curve[half - quarter : half]) > _NOTABLE * scale:
            found["still_learning"] = {}
        else:
            found["stalled"] = {}
    if metrics.get("timeout_rate", 0.0) > _OFTEN and "success_rate" in metrics:
        found["wanders"] = {"share": metrics["timeout_rate"]}
    if scale and measurement.spread.get("score", 0.0) > 2 * _NOTABLE * scale:
        found["unsteady"] = {"spread": measurement.spread["score"]}
    return found
