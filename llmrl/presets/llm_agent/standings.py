"""Each player in each environment: did it beat random play, and improve as its runs went on?

The controls play as many steps as the model, and each player's nth episode starts from the same
seed. Q-learning is left out where a table cannot hold the states. A run's score is the mean return
of its finished episodes, or the return so far if none finished. Its improvement needs two episodes.

Each figure is a mean over runs, with Student's 95% interval. A grid asks dozens of questions, so
"yes" and "worse" need Bonferroni's level for all of them together. Runs that all agree exactly are
judged by the sign test. `llmrl compare DIR ... --out DIR` makes one report of studies that ran
apart or are still running. Studies that differ only in `seed` pool their runs, and a model with
your own prompt templates gets a row of its own.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any

from llmrl.core.record import Record
from llmrl.llm.tape import run_folder
from llmrl.presets.llm_agent.preset import (
    MODEL,
    RANDOM,
    Answer,
    Cell,
    Entry,
    Finding,
    Play,
    PlayedRun,
    PlayState,
    Standing,
    run_length,
    whole_runs,
)
from llmrl.report.arms import Settings, env_name, flat, model_settings, named, prompt_digests
from llmrl.search.exports import SUMMARY_FORMAT
from llmrl.search.statistics import Difference

Study = tuple[Path, Record]

_TAIL = 0.025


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


def standings(cells: Sequence[Cell]) -> list[Standing]:
    """A grid asks dozens of questions, so a "yes" must survive Bonferroni's correction for all."""
    runs = [[entry.run for entry in cell.entries if entry.run.whole] for cell in cells]
    asked = [_differences(whole, cell.role) for cell, whole in zip(cells, runs, strict=True)]
    level = _TAIL / max(sum(found is not None for pair in asked for found in pair), 1)
    return [
        Standing(
            player=cell.player,
            env=cell.env,
            is_model=cell.role == MODEL,
            runs=len(whole),
            score=_means(whole, cell.role)["score"],
            cumulative_reward=_means(whole, cell.role)["cumulative_reward"],
            over_random=_finding(over_random, level),
            improvement=_finding(improvement, level),
            steps=sum(run.steps for run in whole),
            repaired=sum(run.repaired for run in whole if cell.role == MODEL),
            fallbacks=sum(run.fallbacks for run in whole if cell.role == MODEL),
        )
        for cell, whole, (over_random, improvement) in zip(cells, runs, asked, strict=True)
        if whole
    ]


def summary(record: Record) -> dict[str, Any]:
    """The fields of every study's summary, and the players. Nothing is tuned, so no gain."""
    spec, runs = record.spec, whole_runs(record)
    assert record.stopped is not None
    played = {"values": spec.baseline.values, "id": spec.baseline.id, "test": _means(runs, MODEL)}
    return {
        "format": SUMMARY_FORMAT,
        "stop_reason": record.stopped.reason,
        "model": spec.model,
        "proposer": spec.choices.get("proposer"),
        "seed": spec.seed,
        "objective": asdict(spec.objective),
        "baseline": played,
        "best": played,
        "gain": {"mean": 0.0, "low": 0.0, "high": 0.0},
        "test_seeds": len(runs),
        "cycles": [],
        "spent": asdict(record.spent),
        "players": {
            role: _player_summary(whole_runs(record, role), role)
            for role in (MODEL, *Play.of(spec.setup).controls)
        },
        "repaired": sum(run.repaired for run in runs),
        "fallbacks": sum(run.fallbacks for run in runs),
    }


def _player_summary(runs: Sequence[PlayedRun], role: str) -> dict[str, Any]:
    intervals = [asdict(found.interval()) if found else None for found in _differences(runs, role)]
    return {"test": _means(runs, role), "over_random": intervals[0], "improvement": intervals[1]}


def _means(runs: Sequence[PlayedRun], role: str) -> dict[str, float]:
    """Each metric, over the runs that have it."""
    found: list[Mapping[str, float]] = [run.metrics[role] for run in runs]
    names = dict.fromkeys(name for metrics in found for name in metrics)
    return {name: fmean(each[name] for each in found if name in each) for name in names}


def _differences(
    runs: Sequence[PlayedRun], role: str
) -> tuple[Difference | None, Difference | None]:
    """The lead over random play on the same seeds, and late episodes' lead over early ones."""
    own = [run.metrics[role] for run in runs]
    chance = [run.metrics[RANDOM]["score"] for run in runs if role != RANDOM]
    gains = [metrics["improvement"] for metrics in own if "improvement" in metrics]
    return (
        Difference.of([each["score"] for each in own], chance) if len(chance) > 1 else None,
        Difference.of(gains, [0.0] * len(gains)) if len(gains) > 1 else None,
    )


def _finding(found: Difference | None, level: float) -> Finding | None:
    if found is None:
        return None
    answer: Answer = "no"
    if found.exceeds(0, _TAIL):
        answer = "yes" if found.exceeds(0, level) else "perhaps"
    elif Difference(-found.mean, found.spread, found.seeds).exceeds(0, level):
        answer = "worse"
    return Finding(found.interval(), found.seeds, answer)
