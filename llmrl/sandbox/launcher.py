"""Starting this process's zygote, and asking it for children."""

import atexit
import json
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from llmrl.core.errors import BadInput, TrialError

MECHANISMS = ("landlock+seccomp", "seccomp")  # the first that works is used

_START_SECONDS = 120
_BOOT = (
    "import json, sys; arguments = json.loads(sys.argv.pop()); sys.path += arguments[1]; "
    "from llmrl.sandbox.zygote import main; main(*arguments)"
)
_ENVIRONMENT = {
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
}
_NEEDED_TO_START = ("LD_LIBRARY_PATH", "PYTHONHOME")


class Launcher:
    """`isolation` is the name of what confines the children, and why nothing does if so."""

    def __init__(self, mechanisms: Sequence[str] = MECHANISMS) -> None:
        if os.name != "posix":
            raise BadInput("Code knobs cannot run on Windows.\nUse Linux, for example in WSL.")
        self._lock = threading.RLock()
        self._control, theirs = socket.socketpair()
        self._control.settimeout(_START_SECONDS)
        inherited = {name: os.environ[name] for name in _NEEDED_TO_START if name in os.environ}
        with theirs:
            arguments = json.dumps([theirs.fileno(), _package_folders(), list(mechanisms)])
            self._process = subprocess.Popen(
                [sys.executable, "-S", "-P", "-B", "-c", _BOOT, arguments],
                env={**inherited, **_ENVIRONMENT},
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )
        name, obstacle = self._ask(None)
        self.isolation: tuple[str, str] = name, obstacle

    @property
    def running(self) -> bool:
        """Whether it can still be asked for children."""
        return self._control.fileno() >= 0 and self._process.poll() is None

    def spawn(self, limits: Mapping[str, int], requests: int, replies: int) -> int:
        """The id of a new confined process that serves these pipes."""
        return int(self._ask(dict(limits), [requests, replies]))

    def end(self, child: int) -> int | None:
        """Kill a child. Returns its exit status, or None if the zygote has gone too."""
        try:
            return int(self._ask(child))
        except TrialError:
            return None

    def close(self) -> None:
        """End the zygote and all its children."""
        self._control.close()
        self._process.wait()

    def _ask(self, request: object, pipes: Sequence[int] = ()) -> Any:
        with self._lock:
            try:
                if pipes:
                    socket.send_fds(self._control, [json.dumps(request).encode()], pipes)
                elif request is not None:
                    self._control.sendall(json.dumps(request).encode())
                return json.loads(self._control.recv(4096))
            except BaseException as error:  # after an interruption, answers would be out of step
                self._control.close()
                if isinstance(error, OSError | ValueError):
                    raise TrialError("crash", "The sandbox could not be started.") from error
                raise


def _package_folders() -> list[str]:
    specs = [find_spec(name) for name in ("numpy", "pyseccomp", "llmrl")]
    files = [Path(spec.origin) for spec in specs if spec and spec.origin]
    return [str(file.parents[file.name == "__init__.py"]) for file in files]


_shared: Launcher | None = None


def shared() -> Launcher:
    """This process's launcher, started on first use and again if its zygote has died."""
    global _shared
    if _shared is None or not _shared.running:
        _shared = Launcher()
    return _shared


@atexit.register
def _close_shared() -> None:
    if _shared is not None:
        _shared.close()


def _disown() -> None:
    """A forked copy of this process must neither use the zygote nor keep it alive."""
    global _shared
    if _shared is not None:
        _shared._control.close()
        _shared = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
