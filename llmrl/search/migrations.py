"""Bringing the stored spec of an earlier format up to date, in memory."""

from typing import Any

SPEC_FORMAT = 2


def current_spec(data: dict[str, Any], stored_format: int) -> dict[str, Any]:
    return _from_format_1(data) if stored_format < 2 else data


def _from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had a field for each preset, and the rest followed from the options' types."""
    setup, presets = old["setup"], {}
    if language := setup.get("language"):
        presets["language"] = {**language, "teaching": old["teaching"]}
    if play := old.get("play"):
        presets["llm_agent"] = play
    if segments := setup.get("segments"):
        presets["online_shaping"] = segments
    periodic = old["gate"]["type"] == "llmrl.search.periodic:PeriodicGate"
    if periodic or old["proposer"]["type"].startswith("llmrl.proposers.policies."):
        presets["policy_search"] = {"periodic": periodic}
    if old["gate"]["type"] == "llmrl.search.threshold:ThresholdGate":
        setup = {**setup, "needed_metrics": ["success_rate", "collision_rate", "trap_rate"]}
    return {**old, "setup": {**setup, "presets": presets}}
