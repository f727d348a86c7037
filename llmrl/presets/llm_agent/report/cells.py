"""Sorting runs into a grid: a row for each player, and a column for each environment."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from llmrl.core.record import Record
from llmrl.llm.tape import run_folder
from llmrl.presets.llm_agent.preset import (
    MODEL,
    Cell,
    Entry,
    Play,
    PlayState,
    run_length,
)
from llmrl.report.arms import Settings, env_name, flat, model_settings, named, prompt_digests

Study = tuple[Path, Record]


def places(records: Sequence[Record]) -> list[tuple[str, str]]:
    """Each study's row and column, named by what sets them apart from the others."""
    rows = _names([(_player(record), record) for record in records], "model")
    columns = _names([(_world(record), record) for record in records], "env")
    return [(rows[id(record)], columns[id(record)]) for record in records]


def sort_runs(studies: Sequence[Study]) -> tuple[list[Cell], list[str]]:
    """The cells, column by column, and a sentence for each study that repeats another's runs.

    A control plays a seed alike beside every model, so it has each seed once.
    """
    found: dict[tuple[str, str, str], dict[int, Entry]] = {}
    repeats: dict[str, None] = {}
    for (folder, record), (row, column) in zip(
        studies, places([record for _, record in studies]), strict=True
    ):
        for run in PlayState.of(record).runs:
            for role in run.metrics:
                player = row if role == MODEL else control_name(role)
                entries = found.setdefault((column, player, role), {})
                if run.seed not in entries or entries[run.seed].run.steps < run.steps:
                    entries[run.seed] = Entry(run_folder(folder, run.number), run)
                elif role == MODEL:
                    repeats[f"{folder} repeats another study's runs, which count once."] = None
    columns = list(dict.fromkeys(column for column, _, _ in found))
    order = sorted(found, key=lambda key: (columns.index(key[0]), key[2] != MODEL))
    cells = [Cell(key[1], key[0], key[2], tuple(found[key].values())) for key in order]
    return cells, list(repeats)


def control_name(role: str) -> str:
    return f"{role} (no model)"


def _names(members: Sequence[tuple[Settings, Record]], lead: str) -> Mapping[int, str]:
    return {id(r): name for name, records in named(members, lead).items() for r in records}


def _player(record: Record) -> Settings:
    spec = record.spec
    # A local model is the same player on any number of threads.
    llm = {key: value for key, value in model_settings(spec).items() if key != "threads"}
    return {
        "model": spec.model,
        **flat("agent", spec.setup.agent),
        **flat("llm", llm),
        **flat("prompts", prompt_digests(spec)),
    }


def _world(record: Record) -> Settings:
    """What decides the meaning of a score, and how the controls play."""
    spec = record.spec
    return {
        "env": env_name(record),
        "training.steps": run_length(spec),
        "rewards": spec.choices.get("rewards"),
        **flat("env", spec.setup.env),
        **flat("rewards", spec.setup.rewards),
        **spec.baseline.values,
        **flat("controls", Play.of(spec.setup).controls),
        "task": spec.task,
        "notes": spec.notes,
    }
