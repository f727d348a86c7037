"""The child process that talks to MLflow, and the driver's end of it.

A process can be ended when a store hangs, and it keeps MLflow's imports, logging and global state
out of the study. It reads pickled views, and answers each with a line of JSON. An empty line is a
sign of life.
"""

import json
import os
import pickle
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache

from llmrl.report.formatting import safe_line
from llmrl.report.mlflow.runs import View
from llmrl.report.mlflow.store import Writer, prepare
from llmrl.runtime.process import collect_seldom, keep_libraries_offline

_SETTINGS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "OPENBLAS_NUM_THREADS": "1",
}
_STUDIES_KEPT = 64  # a writer that was dropped reads its study back from the store


class StoreError(Exception):
    """The store could not be written to. The relay is of no more use."""


class StoreSilent(StoreError):
    """The store did not answer."""


class Relay:
    """The child ends when its input closes, so it never outlives the driver."""

    def __init__(self, uri: str) -> None:
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**_SETTINGS, **os.environ, "MLFLOW_TRACKING_URI": uri},
            start_new_session=True,  # it must outlast a Ctrl-C, to mark the run as killed
        )
        self._lines: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def write(self, view: View, patience: Callable[[], float]) -> str:
        """Returns the run's id. Gives up after `patience()` seconds with no sign of life."""
        assert self._child.stdin
        with suppress(OSError, ValueError):  # a child that has ended says why below
            pickle.dump(view, self._child.stdin)
            self._child.stdin.flush()
        heard = time.monotonic()
        while True:
            try:
                line = self._lines.get(timeout=0.2)
            except queue.Empty:
                if time.monotonic() - heard > patience():
                    raise StoreSilent("the store is locked or does not answer") from None
                continue
            if line is None:
                raise StoreError("the process that writes to it ended")
            if line.strip():
                answer = json.loads(line)
                if "error" in answer:
                    raise StoreError(safe_line(answer["error"], 300))
                return str(answer["run"])
            heard = time.monotonic()

    def close(self) -> None:
        self._child.kill()
        self._child.wait()
        assert self._child.stdin
        with suppress(OSError):
            self._child.stdin.close()

    def _listen(self) -> None:
        assert self._child.stdout
        with self._child.stdout as lines:
            for line in lines:
                self._lines.put(line)
        self._lines.put(None)


def _serve() -> None:
    answers = os.dup(1)
    os.dup2(2, 1)  # whatever a library prints is not an answer
    views: queue.SimpleQueue[View] = queue.SimpleQueue()

    def receive() -> None:
        try:
            while True:
                views.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)

    def say(line: str = "") -> None:
        os.write(answers, f"{line}\n".encode())

    threading.Thread(target=receive, daemon=True).start()
    keep_libraries_offline()
    collect_seldom()
    uri = os.environ["MLFLOW_TRACKING_URI"]
    try:
        with _beating(say):
            prepare(uri)
        writer_of = lru_cache(_STUDIES_KEPT)(lambda _study: Writer(uri, say))
        while True:
            view = views.get()
            say(json.dumps({"run": writer_of(view.study_id).write(view)}))
    except Exception as error:  # MLflow passes on the errors of every database and HTTP library
        say(json.dumps({"error": _cause(error)}))
        os._exit(1)


def _cause(error: BaseException) -> str:
    """The first cause in a chain is the plainest, such as `Connection refused`."""
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    return str(error) or type(error).__name__


@contextmanager
def _beating(beat: Callable[[], None]) -> Iterator[None]:
    """Signs of life during imports and a store's creation, which are slow but sure to end."""
    done = threading.Event()

    def keep_beating() -> None:
        while not done.wait(0.5):
            beat()

    threading.Thread(target=keep_beating, daemon=True).start()
    try:
        yield
    finally:
        done.set()


if __name__ == "__main__":
    _serve()
