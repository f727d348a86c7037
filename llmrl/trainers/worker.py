"""The child process in which trials run, so that whatever goes wrong stays with one trial."""

import contextlib
import errno
import faulthandler
import math
import os
import sys
import time
import traceback
from collections.abc import Iterable, Mapping
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path

from llmrl.core.errors import Cancelled, TrialError
from llmrl.core.trials import WORTH_A_WAIT, CurvePoint, Failure, Outcome, Result, Setup, Trial
from llmrl.execution.supervisor import STOP
from llmrl.keys.redaction import redact
from llmrl.runtime.process_tree import adopt_orphans, die_with_parent, exit_with_parent
from llmrl.trainers.report import NO_REPORT, Report
from llmrl.trainers.trial import run_trial

_MACHINE_ERRORS = {errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.ENFILE, errno.ESTALE, errno.EINTR}
_MAX_MESSAGE = 4000
_SEND_SECONDS = 0.01


def serve(connection: Connection, parent: int) -> None:
    """Answer each (setup, trials, followed) with a result a trial, up to the first failure."""
    faulthandler.enable()
    exit_with_parent(parent)
    die_with_parent(parent)  # the watching thread cannot run while native code holds the GIL
    adopt_orphans()
    with contextlib.ExitStack() as stack:
        if workspace := connection.recv():
            stack.enter_context(workspace.imported())
            os.chdir(workspace.project)
        connection.send(("ready", None))
        _answer(connection)


def _answer(connection: Connection) -> None:
    compiling = _Compiling(connection)
    while True:
        try:
            order = connection.recv()
        except EOFError:
            return
        if order == STOP:  # it crossed with the result
            continue
        setup, trials, followed = order
        if not setup.is_script:
            compiling.listen()
        seconds = 0.0
        for trial in trials:
            if seconds > WORTH_A_WAIT:
                connection.recv()  # the last result is saved, so a kill loses this trial alone
            began = time.monotonic() - compiling.seconds
            report = _Reporter(connection, followed) if followed or setup.is_script else NO_REPORT
            try:
                result = _attempt(setup, trial, report)
            except Cancelled as stop:
                connection.send(("stopped", stop.logged))
                break
            except OSError as error:
                connection.send(("fault", str(error)))
                return
            seconds = time.monotonic() - compiling.seconds - began
            connection.send(("result", (result, seconds)))
            if isinstance(result, Failure):
                return  # a failure may have left anything behind, so the next job starts afresh


def _attempt(setup: Setup, trial: Trial, report: Report) -> Result:
    """The trial's result. Raises `OSError` only for a fault of the machine."""
    try:
        return _plain(run_trial(setup, trial, report))
    except Cancelled:
        raise
    except TrialError as error:
        return Failure(error.kind, redact(str(error))[-_MAX_MESSAGE:])
    except SystemExit as error:
        return Failure("exit", _describe(error))
    except MemoryError as error:
        return Failure("memory", _describe(error))
    except BaseException as error:
        if isinstance(error, OSError) and error.errno in _MACHINE_ERRORS:
            raise
        return Failure("exception", _describe(error))
    finally:
        report.flush()


def _plain(outcome: Outcome) -> Outcome:
    """The outcome in finite Python numbers, as the journal will give it back."""

    def finite(name: str, values: Iterable[float]) -> tuple[float, ...]:
        numbers = tuple(map(float, values))
        if not all(map(math.isfinite, numbers)):
            raise TrialError("not_finite", f"{name} is NaN or infinite.")
        return numbers

    return replace(
        outcome,
        metrics={name: finite(name, [value])[0] for name, value in outcome.metrics.items()},
        env_steps=int(outcome.env_steps),
        curve=finite("The training score", outcome.curve),
        training_reward=finite("The training reward", [outcome.training_reward])[0],
        terms={name: finite(f"Reward term {name}", sums) for name, sums in outcome.terms.items()},
    )


def _describe(error: BaseException) -> str:
    """The traceback with bare file names, since it may go into a prompt that must replay."""
    report = traceback.TracebackException.from_exception(error)
    del report.stack[0]
    for frame in report.stack:
        _ = frame.line  # read the source before its path is lost
        frame.filename = Path(frame.filename).name
    return redact("".join(report.format(chain=False)).rstrip())[-_MAX_MESSAGE:]


class _Reporter(Report):
    """Sends the curve to the supervisor, several points at a time if they come quickly."""

    def __init__(self, connection: Connection, live: bool) -> None:
        self._connection, self.live = connection, live
        self._began = self._sent = time.monotonic()
        self._points: list[CurvePoint] = []

    def __call__(self, step: int | None, metrics: Mapping[str, float]) -> None:
        now = time.monotonic()
        self._points.append(CurvePoint(step, round(now - self._began, 3), float(metrics["score"])))
        if now - self._sent > _SEND_SECONDS:
            self.check()

    def flush(self) -> None:
        if self._points:
            self._connection.send(("points", self._points))
        self._points, self._sent = [], time.monotonic()

    def check(self) -> None:
        self.flush()
        if self._connection.poll():  # nothing but STOP is sent to a running trial
            raise Cancelled


class _Compiling:
    """Tells the supervisor when numba is at work, which is not the trial's own time."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._depth, self._listens = connection, 0, False
        self.seconds = 0.0

    def listen(self) -> None:
        """Importing numba is half of a worker's start, so a script's worker does without."""
        if self._listens:
            return
        self._begin()
        from numba.core import event

        class Listener(event.Listener):  # type: ignore[misc]
            on_start, on_end = self._begin, self._end

        event.register("numba:compiler_lock", Listener())
        self._listens = True
        self._end()

    def _begin(self, _: object = None) -> None:
        self._depth += 1
        if self._depth == 1:
            self.seconds -= time.monotonic()
            self._connection.send(("compiling", None))

    def _end(self, _: object = None) -> None:
        self._depth -= 1
        if self._depth == 0:
            self.seconds += time.monotonic()
            self._connection.send(("ready", None))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])), parent=int(sys.argv[2]))
