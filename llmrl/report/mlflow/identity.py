"""Telling a study's run in MLflow from that of a copy of its folder, which has the same id."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from llmrl.core.errors import BadInput
from llmrl.report.mlflow.view import View
from llmrl.storage.files import read_json


def own_run(view: View, runs: Sequence[Any], last_step: Callable[[Any], int]) -> Any | None:
    """Of the parent runs with this study's id, the one that this folder may write to.

    That is the one that names this folder, or else one whose folder is gone, as after a move.
    A run that is ahead of this folder was written from another, such as one on another machine.
    """
    here = view.parent.tags["folder"]
    moved = []
    for run in runs:
        there = run.data.tags.get("folder", here)
        if there == here or Path(there).resolve() == Path(here).resolve():
            return run
        if not _holds(Path(there), view):
            moved.append((last_step(run), run))
    reached = max((step for _, step in view.parent.points), default=-1)
    behind = [(step, run) for step, run in moved if step <= reached]
    return max(behind, key=lambda pair: pair[0])[1] if behind else None


def _holds(folder: Path, view: View) -> bool:
    try:
        if view.parent.key != "study":  # a report on several studies has no spec of its own
            return folder.is_dir()
        if not (folder / "spec.json").is_file():
            return False
        return bool(read_json(folder / "spec.json", "", 2**31)["study_id"] == view.study_id)
    except (OSError, BadInput, KeyError, TypeError):
        return True  # it may be another user's, and so is left alone
