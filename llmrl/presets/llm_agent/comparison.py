"""The players compared: a table for each environment, and every step in two files."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from llmrl.core.text import count
from llmrl.presets.llm_agent.plots import save_grids
from llmrl.presets.llm_agent.preset import MODEL, Cell, Finding, Standing, Step, read_playthrough
from llmrl.presets.llm_agent.standings import Study, sort_runs, standings
from llmrl.report.comparison import Report, Section, Table
from llmrl.report.formatting import figure, interval
from llmrl.storage.files import writing

_MANY_FALLBACKS = 0.05
_NO_FINDING = "No run was played to its end, so there is no finding."
_KEY = """\
Score is the mean return of an episode. Improved is a run's later episodes less its earlier ones.
Each has its own 95% interval over runs. "yes" and "worse" allow for every question in this table;
"perhaps" holds only when asked alone, so try it again with another seed. "no" means not shown.
"-" means too few runs to tell."""

RESULTS, TRAJECTORIES = "results.json", "trajectories.jsonl"
RESULTS_FORMAT = TRAJECTORIES_FORMAT = 1


def players_report(studies: Sequence[Study]) -> Report:
    cells, notes = sort_runs(studies)
    found = standings(cells)
    sections = [_section(env, found) for env in dict.fromkeys(each.env for each in found)]
    said = [_KEY, *_illegal_replies(found)] if found else [_NO_FINDING]
    return Report(
        sections, [*said, *notes], partial(write_files, cells, found), partial(save_grids, cells)
    )


def _section(env: str, found: Sequence[Standing]) -> Section:
    rows = [
        [
            each.player,
            str(each.runs),
            figure(each.score),
            _said(each.over_random, each.runs),
            _said(each.improvement, each.runs),
        ]
        for each in found
        if each.env == env
    ]
    return Section(
        "", [Table([[env, "runs", "score", "beat random?", "improved?"], *rows], left=(0, 3, 4))]
    )


def _said(finding: Finding | None, runs: int) -> str:
    if finding is None:
        return "-"
    fewer = f", {count(finding.runs, 'run')}" if finding.runs < runs else ""
    ends = finding.interval
    said = interval(ends) if ends.low < ends.high else f"{figure(ends.mean, '+')} in every run"
    return f"{finding.answer:<7} {said}{fewer}"


def _illegal_replies(standings: Sequence[Standing]) -> list[str]:
    lines = []
    for model in dict.fromkeys(each.player for each in standings if each.is_model):
        own = [each for each in standings if each.is_model and each.player == model]
        repaired, fallbacks = sum(s.repaired for s in own), sum(s.fallbacks for s in own)
        lines.append(
            f"{model}: {count(sum(each.steps for each in own), 'step')}, {repaired:,} repaired, "
            f"{fallbacks:,} taken by the fallback."
        )
        if doubtful := [s.env for s in own if s.fallbacks > _MANY_FALLBACKS * s.steps]:
            lines[-1] += f" In {', '.join(doubtful)}, its figures are partly the fallback's."
    return lines


def write_files(cells: Sequence[Cell], standings: Sequence[Standing], out: Path) -> list[Path]:
    findings = json.dumps([asdict(standing) for standing in standings], indent=2)
    with writing(out / RESULTS) as results, writing(out / TRAJECTORIES) as trajectories:
        results.write(f'{{"format": {RESULTS_FORMAT},\n"standings": {findings},\n"runs": [')
        for place, (about, steps) in enumerate(_runs(cells)):
            whole = {**about, "steps": [step._asdict() for step in steps]}
            results.write(f"{',' if place else ''}\n{json.dumps(whole)}")
            columns = {
                f"{name}s": [getattr(step, name) for step in steps]
                for name in ("episode", "state", "action", "reward", "source")
            }
            line = {"format": TRAJECTORIES_FORMAT, **about, **columns}
            trajectories.write(f"{json.dumps(line)}\n")
        results.write("\n]}\n")
    return [out / RESULTS, out / TRAJECTORIES]


def _runs(cells: Sequence[Cell]) -> Iterator[tuple[dict[str, Any], Sequence[Step]]]:
    for cell in cells:
        for folder, run in cell.entries:
            played = read_playthrough(folder)
            about = {
                "model": cell.player,
                "is_model": cell.role == MODEL,
                "env": cell.env,
                "run": run.number,
                "seed": run.seed,
                "whole": run.whole,
                "metrics": run.metrics[cell.role],
                "available_actions": played.actions,
                "width": played.width,
            }
            yield about, played.players[cell.role]
