"""Symptoms that can be read off a measurement. They hold for any task; the prompt words them."""

from collections.abc import Mapping

from llmrl.core.evidence import Evidence

_NEARLY = 0.02  # of the optimum, or of the episodes
_OFTEN = 0.1  # of the episodes
_VERY_LOW = 0.75  # a success rate
_TREND, _SPREAD = 0.1, 0.4  # of the room to improve


def symptoms(evidence: Evidence) -> dict[str, float]:
    """The symptoms that the incumbent shows, each with the figure that shows it."""
    measurement, optimum = evidence.measurement, evidence.problem.optimum
    metrics, score = measurement.metrics, measurement.metrics["score"]
    if evidence.segment and "success_rate" in metrics:
        return _failures(metrics)
    if optimum is not None and optimum - score <= _NEARLY * abs(optimum):
        return {"solved": optimum}
    # With no known optimum, the way that training has come stands in for the way left to go.
    room = optimum - score if optimum is not None else score - min((score, *measurement.curve))
    found = {}
    if "trend" in metrics:
        found["learning" if metrics["trend"] > _TREND * room else "stalled"] = metrics["trend"]
    discount = evidence.incumbent.values.get("agent.discount")
    if isinstance(discount, float) and (1 - discount) * metrics.get("length", 0.0) > 1:
        found["short_sighted"] = 1 / (1 - discount)
    if "success_rate" in metrics and metrics.get("timeout_rate", 0.0) > _OFTEN:
        found["lost"] = metrics["timeout_rate"]
    if measurement.spread.get("score", 0.0) > _SPREAD * room > 0:
        found["unsteady"] = measurement.spread["score"]
    return found


def _failures(metrics: Mapping[str, float]) -> dict[str, float]:
    """Which way a policy goes wrong more often. One segment is too short to show a trend."""
    timeouts = metrics["timeout_rate"]
    mishaps = metrics.get("collision_rate", metrics.get("trap_rate", 0.0))
    found = {}
    if max(timeouts, mishaps) > _NEARLY:
        found = {"timid": timeouts} if timeouts > mishaps else {"reckless": mishaps}
    if metrics["success_rate"] < _VERY_LOW:
        found["failing"] = metrics["success_rate"]
    return found
