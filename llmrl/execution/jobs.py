"""A job: some trials of one candidate, run wherever an executor puts it.

A job and its driver share only files, so that any launcher will do and a lost job loses no result.

Each result is saved at once, because a launcher that loses one job loses its whole batch. A job
ends at its first failure, which disqualifies the variant. It runs only while its ticket file
exists: removing that cancels it under any launcher, and ends the jobs of a study that was killed.
"""

import contextlib
import json
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from llmrl.core.candidates import Candidate
from llmrl.core.codec import decode
from llmrl.core.errors import BadInput, Cancelled, Halt
from llmrl.core.logged import Series
from llmrl.core.trials import CurvePoint, Failure, Outcome, Result, Setup, Trial
from llmrl.execution.slots import Slots, gpu_slots, one_of
from llmrl.execution.snapshot import Snapshot
from llmrl.execution.supervisor import Timed, Worker, kept_worker
from llmrl.execution.workspace import Workspace
from llmrl.storage.logfile import LogFile

SPOOL_FORMAT = 1
_WORTH_A_SYNC = 1.0  # seconds of training


@dataclass(frozen=True, eq=False)
class Job:
    """Results are saved in `spool` as they come. `deadline` is Unix time.

    No result is saved unless the `snapshot` still holds. The user's classes run in `workspace`.
    A `followed` job has one trial, whose curve can be read while it runs.
    """

    setup: Setup
    trials: tuple[Trial, ...]
    spool: Path
    deadline: float | None = None
    snapshot: Snapshot | None = None
    workspace: Workspace | None = None
    followed: bool = False

    @property
    def ticket(self) -> Path:
        """The job runs only while this file exists."""
        return self.spool.with_suffix(".ticket")

    @property
    def candidate(self) -> Candidate:
        return self.trials[0].candidate

    def saved(self) -> int:
        """How many results are in the spool, which works wherever the job runs."""
        return len(self._lines()[1:])

    def has_failed(self) -> bool:
        """Whether its last result is a failure. No other can be."""
        return any("failure" in json.loads(line)["data"] for line in self._lines()[1:][-1:])

    def _lines(self) -> list[bytes]:
        return self.spool.read_bytes().split(b"\n")[:-1] if self.spool.exists() else []


class CurveFile:
    """The points that a followed job reports. The file's time is the job's last sign of life."""

    def __init__(self, spool: Path) -> None:
        self.path, self._read = spool.with_suffix(".curve"), 0
        self.logged_path = spool.with_suffix(".logged")

    def append(self, points: Sequence[CurvePoint]) -> None:
        if self.path.exists() and not points:
            return self.path.touch()
        with self.path.open("a") as file:
            file.write(json.dumps([time.time(), points]) + "\n")

    @contextlib.contextmanager
    def keeping_logged(self) -> Iterator[None]:
        """A trial that is stopped has no result to hold its other series."""
        try:
            yield
        except Cancelled as stop:
            if stop.logged:
                self.logged_path.write_text(json.dumps(stop.logged))
            raise

    def logged(self) -> Series:
        with contextlib.suppress(FileNotFoundError, ValueError):
            return decode(dict[str, tuple[float, ...]], json.loads(self.logged_path.read_text()))
        return {}

    def seconds(self) -> float:
        """From the trial's start to its last sign of life."""
        with contextlib.suppress(FileNotFoundError, ValueError), self.path.open("rb") as file:
            return max(self.path.stat().st_mtime - float(json.loads(file.readline())[0]), 0.0)
        return 0.0

    def new_points(self) -> list[CurvePoint]:
        """Those that have come since the last call."""
        try:
            with self.path.open("rb") as file:
                file.seek(self._read)
                lines = [line for line in file if line.endswith(b"\n")]
        except FileNotFoundError:
            return []
        self._read += sum(map(len, lines))
        with contextlib.suppress(ValueError):  # a power cut may leave anything in it
            return [CurvePoint(*point) for line in lines for point in json.loads(line)[1]]
        return []


def run_job(job: Job, cores: Slots | None = None) -> None:
    """Run trials until one fails: that disqualifies the candidate, so the rest would be wasted.

    A job that a scheduler starts again goes on from its spool.
    """
    if not job.spool.parent.is_dir():
        raise Halt(
            f"{job.spool.parent.parent} cannot be seen from {socket.gethostname()}.\n"
            "Move the sweep to a folder that every node shares, under the same path."
        )
    saved = {key: result for key, result, _ in read_spool(job.spool)}
    trials = [trial for trial in job.trials if trial.key not in saved]
    if not trials or any(isinstance(result, Failure) for result in saved.values()):
        return
    spool, wanted = spool_file(job.spool), job.ticket.exists
    on_points = CurveFile(job.spool).append if job.followed else None
    with contextlib.suppress(Cancelled), contextlib.ExitStack() as stack:
        if not wanted():
            return
        if job.followed:
            stack.enter_context(CurveFile(job.spool).keeping_logged())
        if cores:
            stack.enter_context(one_of(cores, wanted))
        worker = stack.enter_context(worker_for(job.setup, job.workspace, wanted))
        results = worker.run(job.setup, trials, job.deadline, wanted, on_points)
        stack.callback(results.close)
        for (result, seconds), trial in zip(_verified(results, job.snapshot), trials, strict=False):
            save_result(spool, trial, result, seconds)


@contextlib.contextmanager
def worker_for(
    setup: Setup, workspace: Workspace | None = None, wanted: Callable[[], bool] = lambda: True
) -> Iterator[Worker]:
    """One that is given a GPU ends with its job, as it would go on holding that GPU's memory."""
    if not setup.gpus:
        with kept_worker(workspace) as worker:
            yield worker
        return
    with (
        one_of(gpu_slots(setup.gpus), wanted) as gpu,
        contextlib.closing(Worker(gpu, workspace)) as worker,
    ):
        yield worker


def save_result(spool: LogFile, trial: Trial, result: Result, seconds: float) -> None:
    kind = "failure" if isinstance(result, Failure) else "outcome"
    entry = {"key": trial.key, "seconds": seconds, kind: vars(result)}
    spool.append(entry, durable=seconds > _WORTH_A_SYNC)


def read_spool(path: Path) -> Iterator[tuple[str, Result, float]]:
    """Each saved trial's key, result and seconds. Whatever a power cut spoilt is run again."""
    with contextlib.suppress(BadInput):
        for entry in spool_file(path).read():
            failed = "failure" in entry
            result: Result = (
                decode(Failure, entry["failure"]) if failed else decode(Outcome, entry["outcome"])
            )
            yield entry["key"], result, entry["seconds"]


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


def spool_file(path: Path) -> LogFile:
    return LogFile(path, "spool", SPOOL_FORMAT)
