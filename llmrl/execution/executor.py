"""Jobs: a candidate's trials, each saved as it ends, so that a lost batch loses no result."""

import contextlib
import os
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from llmrl.core.codec import decode
from llmrl.core.errors import BadInput, Halt
from llmrl.core.trials import Failure, Outcome, Result, Setup, Trial
from llmrl.execution.gpus import one_of
from llmrl.execution.snapshot import Snapshot
from llmrl.execution.supervisor import Worker
from llmrl.execution.workspace import Workspace
from llmrl.storage.logfile import LogFile

Timed = tuple[Result, float]

SPOOL_FORMAT = 1
_WORTH_A_SYNC = 1.0  # seconds of training
_kept: list[Worker] = []  # between jobs


@dataclass(frozen=True)
class Job:
    """`spool` is a file of the job's own. `deadline` is Unix time.

    The driver removes `ticket` once it waits no longer, which stops a job left on a cluster.
    No result is saved unless the `snapshot` still holds. The user's classes run in `workspace`.
    """

    setup: Setup
    trials: tuple[Trial, ...]
    spool: Path
    deadline: float | None = None
    ticket: Path | None = None
    snapshot: Snapshot | None = None
    workspace: Workspace | None = None


# Calls `run_job` for every job, here or elsewhere, and raises what any of them raised.
Executor = Callable[[Sequence[Job]], None]


def run_job(job: Job) -> None:
    """Run trials until one fails: that disqualifies the candidate, so the rest would be wasted."""
    _run(job)


def run_here(jobs: Sequence[Job]) -> None:
    """The executor of the plain command: one job after another."""
    failed = set()
    for job in jobs:
        if (candidate := job.trials[0].candidate.id) not in failed and not _run(job):
            failed.add(candidate)


def _run(job: Job) -> bool:
    """Whether no trial failed. A job that a scheduler starts again goes on from its spool."""
    if not job.spool.parent.is_dir():
        raise Halt(
            f"{job.spool.parent.parent} cannot be seen from {socket.gethostname()}.\n"
            "Move the sweep to a folder that every node shares, under the same path."
        )
    saved = {key: result for key, result, _ in read_spool(job.spool)}
    if any(isinstance(result, Failure) for result in saved.values()):
        return False
    trials, spool = [trial for trial in job.trials if trial.key not in saved], _spool(job.spool)
    if not trials or _is_withdrawn(job):
        return True
    with (
        worker_for(job.setup, job.workspace) as worker,
        contextlib.closing(worker.run(job.setup, trials, job.deadline)) as results,  # type: ignore[type-var]
    ):
        for (result, seconds), trial in zip(_verified(results, job.snapshot), trials, strict=False):
            kind = "failure" if isinstance(result, Failure) else "outcome"
            entry = {"key": trial.key, "seconds": seconds, kind: vars(result)}
            spool.append(entry, durable=seconds > _WORTH_A_SYNC)
            if _is_withdrawn(job):
                break
    return kind == "outcome"


def _verified(results: Iterator[Timed], snapshot: Snapshot | None) -> Iterator[Timed]:
    """Each result once the data is known to be unchanged. Quick trials share a look at it."""
    held, due = [], 0.0
    for result in results:
        held.append(result)
        if (began := time.monotonic()) >= due:
            if snapshot:
                snapshot.verify()
                due = began + 10 * (time.monotonic() - began)
            yield from held
            held = []
    if held and snapshot:
        snapshot.verify()
    yield from held


def _is_withdrawn(job: Job) -> bool:
    return job.ticket is not None and not job.ticket.exists()


@contextlib.contextmanager
def worker_for(setup: Setup, workspace: Workspace | None = None) -> Iterator[Worker]:
    """One that is given a GPU ends with its job, as it would go on holding that GPU's memory."""
    if setup.gpus:
        with one_of(setup.gpus) as gpu, contextlib.closing(Worker(gpu, workspace)) as worker:
            yield worker
        return
    wanted = True, os.environ.get("CUDA_VISIBLE_DEVICES"), workspace and workspace.root
    if any((worker.alive, worker.gpus, worker.workspace) != wanted for worker in _kept):
        close_worker()
    if not _kept:
        _kept.append(Worker(workspace=workspace))
    yield _kept[0]


def read_spool(path: Path) -> Iterator[tuple[str, Result, float]]:
    """Each saved trial's key, result and seconds. Whatever a power cut spoilt is run again."""
    with contextlib.suppress(BadInput):
        for entry in _spool(path).read():
            failed = "failure" in entry
            result: Result = (
                decode(Failure, entry["failure"]) if failed else decode(Outcome, entry["outcome"])
            )
            yield entry["key"], result, entry["seconds"]


def close_worker() -> None:
    """End this process's worker, if it has one."""
    while _kept:
        _kept.pop().close()


def _spool(path: Path) -> LogFile:
    return LogFile(path, "spool", SPOOL_FORMAT)
