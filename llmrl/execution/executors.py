"""Executors: submit jobs, poll for those that have ended, and cancel them.

Local jobs are threads, since a job only waits on its worker process.
"""

import contextlib
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent import futures
from functools import partial
from typing import Any, Protocol, Self

from llmrl.core.text import shorten
from llmrl.execution.faults import MachineFault
from llmrl.execution.jobs import CurveFile, Job, run_job
from llmrl.execution.slots import Slots
from llmrl.execution.supervisor import close_workers

Task = Callable[[], Exception | None]


class Future(Protocol):
    """What the futures of Python, submitit and Ray have in common."""

    def done(self) -> bool: ...
    def result(self) -> Any: ...
    def cancel(self) -> object: ...


class Executor(ABC):
    """`workers` is how many jobs can run at once. A `local` one starts a job in no time."""

    workers, local = 1, False

    def __init__(self) -> None:
        self.running: dict[Job, Future] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel_all()
        close_workers()

    def submit(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            job.ticket.touch()
        if jobs:
            self.running.update(zip(jobs, self._start(jobs), strict=True))

    def poll(self, seconds: float) -> dict[Job, Exception | None]:
        """Wait at most so long for jobs to end. Each comes with the error that ended it, if any."""
        self._wait(seconds)
        ended = [job for job, future in self.running.items() if future.done()]
        for job in ended:
            job.ticket.unlink(missing_ok=True)
        return {job: _error_of(self.running.pop(job)) for job in ended}

    def cancel(self, job: Job) -> None:
        """It ends within moments. One whose trial is followed is left to tidy up first."""
        job.ticket.unlink(missing_ok=True)
        if not CurveFile(job.spool).path.exists():
            with contextlib.suppress(Exception):  # an engine may refuse, as if the job has ended
                self.running[job].cancel()

    def cancel_all(self) -> None:
        """`poll` will not give these jobs."""
        for job in self.running:
            self.cancel(job)
        self.running.clear()

    @abstractmethod
    def _start(self, jobs: Sequence[Job]) -> Sequence[Future]:
        """Hand the jobs to the engine."""

    def _wait(self, seconds: float) -> None:
        time.sleep(seconds)


class LocalExecutor(Executor):
    """A job only waits on its worker process, so a thread is all that it needs.

    The studies of a sweep take turns on the same `cores`.
    """

    local = True

    def __init__(self, workers: int = 1, cores: Slots | None = None) -> None:
        super().__init__()
        self.workers, self._cores = workers, cores
        self._threads = futures.ThreadPoolExecutor(workers, "job")

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        self._threads.shutdown()

    def cancel_all(self) -> None:
        """And wait, so that whatever had finished is saved."""
        started = self._futures()
        super().cancel_all()
        futures.wait([future for future in started if not future.cancelled()])
        if self._cores:  # or each study of a sweep could come to hold a process for every core
            close_workers(keep=1)

    def _start(self, jobs: Sequence[Job]) -> Sequence[Future]:
        return [self._threads.submit(attempt, job, self._cores) for job in jobs]

    def _wait(self, seconds: float) -> None:
        futures.wait(self._futures(), seconds, futures.FIRST_COMPLETED)

    def _futures(self) -> list[Any]:
        """Python's own, which can be waited for."""
        return list(self.running.values())


class BatchExecutor(Executor):
    """For a launcher that can only run a batch to its end. No trial is stopped early there."""

    def __init__(self, launch: Callable[[Sequence[Task]], Sequence[Any]], workers: int) -> None:
        super().__init__()
        self._launch, self.workers = launch, workers
        self._queued: dict[Job, futures.Future[Exception | None]] = {}

    def _start(self, jobs: Sequence[Job]) -> Sequence[Future]:
        self._queued |= {job: futures.Future() for job in jobs}
        return [self._queued[job] for job in jobs]

    def _wait(self, seconds: float) -> None:
        batch = {job: future for job, future in self._queued.items() if not future.cancelled()}
        self._queued = {}
        if not batch:
            return time.sleep(seconds)
        try:
            errors = self._launch([partial(attempt, job) for job in batch])
        except MachineFault as fault:
            errors = [fault] * len(batch)
        for future, error in zip(batch.values(), errors, strict=True):
            future.set_result(error)


def attempt(job: Job, cores: Slots | None = None) -> Exception | None:
    """A job's own error is returned, so that whatever an engine raises is the engine's."""
    try:
        run_job(job, cores)
    except Exception as error:
        return error
    return None


def lost_job(error: BaseException) -> MachineFault:
    """A lost node, or a job that the scheduler ended, is no fault of the candidate's."""
    said = f"{type(error).__name__}: {shorten(str(error), 400)}"
    return MachineFault(f"the launcher lost a job ({said})")


def _error_of(future: Future) -> Exception | None:
    try:
        error: Exception | None = future.result()
    except Exception as lost:
        return lost_job(lost)
    return error
