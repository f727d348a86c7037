"""Running a benchmark's studies in one process, which loads the model once."""

import contextlib
from pathlib import Path

import llmrl
from llmrl.app.overrides import quote
from llmrl.app.resuming import resume
from llmrl.search.folder import SPEC_FILE


def finish(folder: Path, overrides: list[str]) -> None:
    """Start or resume a study, unless it is finished. Its output goes in a log beside it."""
    if (folder / "summary.json").exists():
        return
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".log").open("a") as log, contextlib.redirect_stdout(log):
        if (folder / SPEC_FILE).exists():
            resume(folder, [])
        else:
            llmrl.run([*overrides, "tracking.uri=null", f"hydra.run.dir={quote(str(folder))}"])
    print(f"{folder} is done", flush=True)
