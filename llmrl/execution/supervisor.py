"""Watching over a worker process: its time, its memory and its death.

Every trial runs in such a child, which is kept between trials to save starting another. When a
script or a race's run is cancelled it is asked to stop. Any other trial is killed with its process.
"""

import contextlib
import os
import re
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from multiprocessing.connection import Pipe
from typing import Any

import psutil

from llmrl.core.errors import Cancelled, OutOfBudget
from llmrl.core.logged import Series
from llmrl.core.trials import WORTH_A_WAIT, CurvePoint, Failure, Result, Setup, Trial
from llmrl.execution.faults import OUTSIDE_SIGNALS, MachineFault
from llmrl.execution.interpreter import USERS_PYTHONPATH
from llmrl.execution.workspace import Workspace
from llmrl.keys.redaction import redact
from llmrl.runtime.process_tree import kill_descendants, kill_group

Timed = tuple[Result, float]
OnPoints = Callable[[Sequence[CurvePoint]], None]

STOP = "stop"
_POLL_SECONDS = 0.05
_HEARTBEAT_SECONDS = 0.25
_STOP_SECONDS = 5.0  # for a trial to heed STOP, before it is killed
_START_SECONDS = 600.0  # for importing and compiling on a busy machine
_OUTPUT_KEPT = 2000
_SCRIPT_GRACE = 30.0  # a script's trial keeps its own time, so that it can show the output
# Parallel trials must not fight over cores.
_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")}


class Worker:
    """One child process. It serves many jobs, until a trial fails."""

    def __init__(self, gpu: int | None = None, workspace: Workspace | None = None) -> None:
        self.workspace = workspace and workspace.root
        variables = {**_ONE_THREAD, **os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
        variables[USERS_PYTHONPATH] = os.environ.get("PYTHONPATH", "")
        if gpu is not None:
            variables["CUDA_VISIBLE_DEVICES"] = str(gpu)
        self.gpus = variables.get("CUDA_VISIBLE_DEVICES")
        self._connection, theirs = Pipe()
        command = [sys.executable, "-P", "-m", "llmrl.trainers.worker"]
        with theirs:
            self._process = subprocess.Popen(
                [*command, str(theirs.fileno()), str(os.getpid())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=variables,
                start_new_session=True,
            )
        assert self._process.stdout is not None
        self._stdout = self._process.stdout
        os.set_blocking(self._stdout.fileno(), False)
        self._output = b""
        self._preparing, self._busy = True, False
        self._sources = select.poll()
        self._sources.register(self._connection, select.POLLIN)
        self._sources.register(self._stdout, select.POLLIN)
        self._send(workspace)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def run(
        self,
        setup: Setup,
        trials: Sequence[Trial],
        deadline: float | None = None,
        wanted: Callable[[], bool] = lambda: True,
        on_points: OnPoints | None = None,
    ) -> Generator[Timed, None, None]:
        """Each trial's result and seconds, up to the first failure.

        A trial begins only once its result is asked for, so the caller can save the one before,
        unless that one was too quick to be worth a wait. `on_points` gets the curve as it grows,
        and no points now and then as a sign of life. Raises `MachineFault`, `OutOfBudget` once
        Unix time passes `deadline`, or `Cancelled` once the trials are no longer `wanted`.
        """
        self._busy = True
        try:
            self._send((setup, trials, on_points is not None))
            for left in reversed(range(len(trials))):
                result, seconds = self._await_result(setup, deadline, wanted, on_points)
                self._busy = left > 0 or isinstance(result, Failure)
                yield result, seconds
                if isinstance(result, Failure):
                    break
                if left and seconds > WORTH_A_WAIT:
                    if not wanted():
                        raise Cancelled
                    self._send(None)
        finally:
            if self._busy:
                self.close()

    def close(self) -> None:
        """End the process and whatever it started."""
        if not self._connection.closed:
            if self.alive:
                self._process.send_signal(signal.SIGSTOP)  # so that it starts nothing more
                kill_descendants(self._process.pid)
            kill_group(self._process.pid)
            self._process.wait()
            self._connection.close()
            self._stdout.close()

    def _send(self, message: object) -> None:
        with contextlib.suppress(ConnectionError):  # the wait that follows says why it is gone
            self._connection.send(message)

    def _await_result(
        self,
        setup: Setup,
        deadline: float | None,
        wanted: Callable[[], bool],
        on_points: OnPoints | None,
    ) -> Timed:
        self._output, limits = b"", setup.limits
        used = preparing = 0.0
        last = measured = beat = time.monotonic()
        while True:
            if deadline is not None and time.time() > deadline:
                raise OutOfBudget("budget.minutes ran out")
            # The shorter a followed trial, the more a late stop costs it.
            wait = min(_POLL_SECONDS, max(used / 200, 0.005)) if on_points else _POLL_SECONDS
            ready = dict(self._sources.poll(1000 * wait))
            now = time.monotonic()
            # A long gap means that the machine slept or the job was suspended.
            gap, last = min(now - last, 1.0), now
            if self._preparing:
                preparing += gap
            else:
                used += gap
            if self._stdout.fileno() in ready:
                self._read_output()
            if (heard := self._connection.fileno() in ready) or not self.alive:
                kind, content = self._receive(heard)
                if kind == "dead":
                    return self._explain_death(), used
                if kind == "result":
                    result, seconds = content
                    return result, seconds
                if kind == "points" and on_points:
                    on_points(content)
                self._preparing = kind == "compiling"
            if not wanted():
                if not self._preparing and (on_points or setup.is_script):
                    raise Cancelled(self._ask_to_stop(on_points))
                raise Cancelled
            if on_points and not self._preparing and now >= beat:
                beat = now + _HEARTBEAT_SECONDS
                on_points(())
            if preparing > _START_SECONDS:
                raise MachineFault(f"a worker took over {_START_SECONDS:g} seconds to start")
            if used > limits.seconds + _SCRIPT_GRACE * setup.is_script:
                message = f"The trial ran past limits.seconds={limits.seconds:g}."
                return Failure("timeout", message), used
            if now >= measured + _POLL_SECONDS and not self._preparing:
                cpu = time.thread_time()
                megabytes = self._megabytes()
                measured = now + 50 * (time.thread_time() - cpu)  # it reads every process's entry
                if megabytes > limits.memory_mb:
                    message = f"The trial used more than limits.memory_mb={limits.memory_mb}."
                    return Failure("memory", message), used

    def _ask_to_stop(self, on_points: OnPoints | None) -> Series:
        """What it had logged. One that listens tidies up, and leaves the process fit for more."""
        self._send(STOP)
        until, kind = time.monotonic() + _STOP_SECONDS, "points"
        while kind in ("points", "compiling", "ready"):
            if not self._connection.poll(max(until - time.monotonic(), 0)):
                return {}
            kind, content = self._receive(heard=True)
            if on_points:  # it is charged for as far as it came
                on_points(content if kind == "points" else ())
        self._busy = kind != "stopped"
        return {} if self._busy else content

    def _receive(self, heard: bool) -> tuple[str, Any]:
        try:
            if not (heard or self._connection.poll()):
                raise EOFError
            kind, content = self._connection.recv()
        except (EOFError, OSError):
            return "dead", None
        if kind == "fault":
            raise MachineFault(content)
        return kind, content

    def _explain_death(self) -> Failure:
        try:
            status = self._process.wait(timeout=5)
        except subprocess.TimeoutExpired:
            return Failure("crash", "The trial closed the worker's connection.")
        self._read_output()
        output = redact(self._output.decode(errors="replace")).strip()
        if -status in OUTSIDE_SIGNALS:
            raise MachineFault(f"a worker was ended by {signal.Signals(-status).name}")
        if self._preparing:
            raise MachineFault(f"a worker could not start:\n{output}")
        if status >= 0:
            return Failure("exit", f"The trial ended its process with status {status}.")
        # faulthandler's innermost frames, without the paths and addresses that vary by run
        stack = output.rpartition("Current thread")[2]
        frames = re.findall(r'File "[^"]*?([^"/]+)", (line \d+ in \S+)', stack)[:3]
        where = "".join(f"  {file}, {place}\n" for file, place in reversed(frames))
        return Failure("crash", f"{where}The trial crashed: {signal.strsignal(-status)}.")

    def _read_output(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._output = (self._output + os.read(self._stdout.fileno(), 1 << 16))[-_OUTPUT_KEPT:]

    def _megabytes(self) -> float:
        try:
            worker = psutil.Process(self._process.pid)
            family = [worker, *worker.children(recursive=True)]
            return sum(int(member.memory_info().rss) for member in family) / 2**20
        except psutil.Error:
            return 0.0


_idle: list[Worker] = []
_idle_lock = threading.Lock()


@contextlib.contextmanager
def kept_worker(workspace: Workspace | None = None) -> Iterator[Worker]:
    """An idle worker if there is one, since a new one takes a second or more to start."""
    fit = True, os.environ.get("CUDA_VISIBLE_DEVICES"), workspace and workspace.root
    with _idle_lock:
        while _idle and (_idle[-1].alive, _idle[-1].gpus, _idle[-1].workspace) != fit:
            _idle.pop().close()
        worker = _idle.pop() if _idle else Worker(workspace=workspace)
    try:
        yield worker
    finally:
        with _idle_lock:
            _idle.append(worker)


def close_workers(keep: int = 0) -> None:
    """End this process's idle workers, but for the latest few."""
    with _idle_lock:
        while len(_idle) > keep:
            _idle.pop(0).close()
