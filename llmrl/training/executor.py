"""Jobs: a candidate's trials, each saved as it ends, so that a lost batch loses no result."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from llmrl.core.codec import decode
from llmrl.core.errors import BadInput
from llmrl.core.logfile import LogFile
from llmrl.core.trials import Failure, Outcome, Result, Setup, Trial
from llmrl.training.supervisor import Worker

SPOOL_FORMAT = 1
_WORTH_A_SYNC = 1.0  # seconds of training


@dataclass(frozen=True)
class Job:
    """`spool` is a file of the job's own. `deadline` is Unix time."""

    setup: Setup
    trials: tuple[Trial, ...]
    spool: Path
    deadline: float | None = None


# Calls `run_job` for every job, here or elsewhere, and raises what any of them raised.
Executor = Callable[[Sequence[Job]], None]


def run_job(job: Job) -> None:
    """Run trials until one fails: that disqualifies the candidate, so the rest would be wasted."""
    if not _worker().alive:
        close_worker()
    spool = _spool(job.spool)
    with contextlib.closing(_worker().run(job.setup, job.trials, job.deadline)) as results:  # type: ignore[type-var]
        for index, (result, seconds) in enumerate(results):
            trial = job.trials[index]
            kind = "failure" if isinstance(result, Failure) else "outcome"
            entry = {"key": trial.key, "seconds": seconds, kind: vars(result)}
            spool.append(entry, durable=seconds > _WORTH_A_SYNC)


def run_here(jobs: Sequence[Job]) -> None:
    """The executor of the plain command: one job after another."""
    for job in jobs:
        run_job(job)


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
    if _worker.cache_info().currsize:
        _worker().close()
        _worker.cache_clear()


@cache
def _worker() -> Worker:
    return Worker()


def _spool(path: Path) -> LogFile:
    return LogFile(path, "spool", SPOOL_FORMAT)
