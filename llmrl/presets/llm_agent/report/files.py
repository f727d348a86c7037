"""Every step of every run, as results.json and trajectories.jsonl. One run is held at a time."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from llmrl.presets.llm_agent.preset import MODEL, Cell, Standing, Step, read_playthrough
from llmrl.storage.files import writing

RESULTS, TRAJECTORIES = "results.json", "trajectories.jsonl"
RESULTS_FORMAT = TRAJECTORIES_FORMAT = 1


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
