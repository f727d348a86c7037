"""Running a benchmark's studies in a few processes, each of which loads the model once."""

import contextlib
import multiprocessing
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import llmrl
from llmrl.config.resume import resume_folder
from llmrl.core.overrides import quote
from llmrl.search.folder import SPEC_FILE


def spread(work: Callable[..., Any], arguments: Iterable[tuple[Any, ...]], jobs: int) -> list[Any]:
    """work(*each) for each of the arguments, begun in order, `jobs` at a time."""
    if jobs == 1:
        return [work(*each) for each in arguments]
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        return [future.result() for future in [pool.submit(work, *each) for each in arguments]]


def finish(folder: Path, overrides: list[str]) -> None:
    """Start or resume a study, unless it is finished. Its output goes in a log beside it."""
    if (folder / "summary.json").exists():
        return
    folder.parent.mkdir(parents=True, exist_ok=True)
    began = time.monotonic()
    with Path(f"{folder}.log").open("a") as log, contextlib.redirect_stdout(log):
        if (folder / SPEC_FILE).exists():
            resume_folder(folder, [])
        else:
            llmrl.run([*overrides, "tracking.uri=null", f"hydra.run.dir={quote(str(folder))}"])
    print(f"{folder} took {time.monotonic() - began:.0f} s", flush=True)
