"""What a study is called in MLflow's table, and its budget in words."""

import re
from collections.abc import Collection
from dataclasses import asdict
from pathlib import PurePath

from llmrl.core.overrides import split
from llmrl.core.record import Record
from llmrl.core.spec import Spec
from llmrl.core.text import count, digest
from llmrl.report.arms import env_name
from llmrl.report.formatting import safe_line

# Overrides that a name's first words or a column give already, or that cannot change a result.
_NOT_IN_A_NAME = re.compile(r"(hydra|tracking|llm|budget)\b.*|proposer|env|agent|experiment")
_ROOM = 32  # characters for the overrides in a name
_UNITS = {"env_steps": "env step", "llm_calls": "LLM call"}


def subject(record: Record) -> str:
    """The environment, or a script's project."""
    setup = record.spec.setup
    return PurePath(setup.agent["project"]).name if setup.is_script else env_name(record)


def study_name(spec: Spec, lead: str, varied: Collection[str] = ()) -> str:
    """`#3f2a gridworld tpe seed=1`. The id is first, as the table cuts a long name short.

    After `lead` come the overrides that its sweep `varied`, and then any others that fit.
    """
    typed = {key: safe_line(f"{key}={value}", 80) for key, value in map(split, spec.overrides)}
    said = lead.split()
    words = [typed[key] for key in varied if key in typed and split(typed[key])[1] not in said]
    for key in sorted(typed, key=lambda key: key != "seed"):
        fits = len(" ".join([*words, typed[key]])) <= _ROOM
        if fits and key not in varied and not _NOT_IN_A_NAME.fullmatch(key):
            words.append(typed[key])
    return " ".join([short_id(spec.study_id), lead, *words])


def short_id(study_id: str) -> str:
    return f"#{digest(study_id)[:4]}"


def objective_words(spec: Spec) -> str:
    return f"{spec.objective.goal} {spec.objective.metric}"


def budget_words(record: Record) -> str:
    """`40 trainings, $5`. The cap on cycles is left out where it is not what ends the study."""
    spec = record.spec
    caps = {name: cap for name, cap in asdict(record.budget).items() if cap is not None}
    dollars = [f"${caps.pop('usd'):,g}"] if "usd" in caps else []
    if spec.is_race or not spec.is_search or "episodes" in caps:
        del caps["cycles"]
    if not spec.is_search:
        caps["runs"] = spec.test_seeds
    first = sorted(caps, key=lambda name: name not in ("trainings", "runs"))
    words = [count(caps[name], _UNITS.get(name, name.removesuffix("s"))) for name in first]
    return ", ".join([*words, *dollars])
