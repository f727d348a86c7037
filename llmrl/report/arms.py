"""Sorting studies into problems and arms, by what differs between their settings."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from llmrl.core.record import Record
from llmrl.core.spec import Spec
from llmrl.core.text import digest, show
from llmrl.report.formatting import safe_line
from llmrl.report.study_text import proposer_of

Settings = Mapping[str, Any]

# How a model is reached has no bearing on its replies, and may change on resume.
_CONNECTION = ("api_key_file", "timeout", "retries", "backoff")


def sort_studies(
    studies: Sequence[tuple[Path, Record]],
) -> tuple[dict[str, dict[str, list[Record]]], list[str]]:
    """Records by problem and then by arm, and a sentence for each study that is left out."""
    usable: dict[str, tuple[Path, Record]] = {}
    left_out = []
    for folder, record in studies:
        key = digest([_problem(record), _method(record), record.spec.seed])
        if record.test is None or not record.finished:
            left_out.append(f"{folder} is left out: it is not finished.")
        elif record.spec.sides:
            left_out.append(f"{folder} is not ranked: it is a comparison of its own.")
        elif key in usable:
            left_out.append(f"{folder} is left out: it repeats the seed of {usable[key][0]}.")
        else:
            usable[key] = (folder, record)
    records = [record for _, record in usable.values()]
    problems = named([(_problem(record), record) for record in records], "env")
    return {
        problem: named([(_method(record), record) for record in members], "proposer")
        for problem, members in problems.items()
    }, left_out


def captions(records: Sequence[Record]) -> list[str]:
    """What sets each study apart: its arm's name, and its seed if the seeds differ."""
    arms = named([(_method(record), record) for record in records], "proposer")
    names = {id(record): name for name, members in arms.items() for record in members}
    seeded = len({record.spec.seed for record in records}) > 1
    return [names[id(r)] + (f" seed={r.spec.seed}" if seeded else "") for r in records]


def env_name(record: Record) -> str:
    option = record.spec.choices.get("env", "custom")
    if record.spec.setup.is_script:
        return "script"
    if entry_point := record.spec.setup.env.get("entry_point"):
        return str(entry_point.rpartition(":")[2])
    return str(record.spec.setup.env["id"] if option == "gym" else option)


def model_settings(spec: Spec) -> Settings:
    return {key: value for key, value in (spec.llm or {}).items() if key not in _CONNECTION}


def prompt_digests(spec: Spec) -> Settings:
    """A short name for each of the user's own templates."""
    return {name: digest(text) for name, text in spec.prompts.items()}


def _problem(record: Record) -> Settings:
    """What decides the meaning of a score."""
    spec = record.spec
    judged = any(spec.objective.metric in preset.metrics for preset in spec.setup.presets)
    return {
        "env": env_name(record),
        **flat("objective", asdict(spec.objective)),
        **({"task": spec.task} if judged else {}),
        **flat("env", spec.setup.env),
        **(_scoring(spec.setup.agent) if spec.setup.is_script else {}),
        **{f"env.{key}": value for key, value in spec.baseline.of_group("env").items()},
    }


def _scoring(script: Mapping[str, Any]) -> Settings:
    command = script["evaluate"] or script["command"]
    read = {f"agent.{key}": script[key] for key in ("results", "score", "last")}
    return {"command": command, "agent.zoo.env": (script["zoo"] or {}).get("env"), **read}


def _method(record: Record) -> Settings:
    """Every other setting that can change a result, the most telling first."""
    spec, setup = record.spec, record.spec.setup
    groups = ("experiment", "agent", "rewards", "gate")
    settings = {
        "proposer": proposer_of(spec),
        "model": spec.model,
        **{group: spec.choices.get(group) for group in groups},
        **spec.baseline.values,
    }
    sections = {
        "proposer": spec.proposer,
        "llm": model_settings(spec),
        "agent": setup.agent,
        "rewards": setup.rewards,
        "gate": spec.gate,
        "training": asdict(setup.training),
        "budget": asdict(record.budget),
        "limits": asdict(setup.limits),
        **{group: own for preset in setup.presets for group, own in preset.method().items()},
        "patch": asdict(spec.patch_limits),
        "guardrails": {guardrail.metric: asdict(guardrail) for guardrail in spec.guardrails},
        "prompts": prompt_digests(spec),
        "earlier": {"runs": sum(len(each.runs) for each in spec.earlier)} if spec.earlier else {},
        "knobs": {knob.name: asdict(knob) for knob in spec.knobs},
    }
    for name, section in sections.items():
        settings |= flat(name, section)
    plain = ("variants", "tune", "task", "notes", "test_seeds")
    return settings | {name: getattr(spec, name) for name in plain} | {"engine": setup.engine}


def flat(prefix: str, section: Mapping[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in section.items():
        name = f"{prefix}.{key}"
        found |= flat(name, value) if isinstance(value, Mapping) else {name: value}
    return found


def named(members: Sequence[tuple[Settings, Record]], lead: str) -> dict[str, list[Record]]:
    """Group equal settings. A group's name is its `lead` setting and what else sets it apart."""
    groups: dict[str, tuple[Settings, list[Record]]] = {}
    for settings, record in members:
        groups.setdefault(digest(settings), (settings, []))[1].append(record)
    # Keys that the user typed make the best names.
    typed = {o.partition("=")[0].lstrip("+~") for _, r in members for o in r.spec.overrides}
    typed -= {"llm.command"}  # the model's name is the short form of it
    keys = sorted({key: None for s, _ in members for key in s}, key=lambda key: key not in typed)
    arms: dict[str, list[Record]] = {}
    for settings, records in groups.values():
        words = [str(settings[lead])]
        rivals = [other for other, _ in groups.values() if other[lead] == settings[lead]]
        for key in keys:
            alike = [o for o in rivals if json.dumps(o.get(key)) == json.dumps(settings.get(key))]
            if len(alike) < len(rivals):
                words.append(f"{key}={show(settings.get(key))}")
                rivals = alike
        name = safe_line(" ".join(words), 200)
        arms[f"{name} #{len(arms) + 1}" if name in arms else name] = records
    return arms
