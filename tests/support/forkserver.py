"""Starting `python -m llmrl...` by forking a server that has already imported what it needs.

Most of a small study's time goes to imports, in the command, the worker and MLflow's relay. A fork
is still a real child with its own pid, files, variables and signals. A test that is about start-up
is marked `cold_start`, and gets a new interpreter.
"""

import _posixsubprocess
import contextlib
import ctypes
import fcntl
import gc
import importlib
import os
import pickle
import runpy
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

WORKER = "llmrl.trainers.worker"
# These start processes of their own: the command, and a job of joblib's or of submitit's.
PARENTS = (
    "llmrl",
    "joblib.externals.loky.backend.popen_loky_posix",
    "submitit.local._local",
    "submitit.core._submit",
)
FORKED = (WORKER, "llmrl.report.mlflow.relay", *PARENTS)

# Workers have a small server of their own, as their memory is held to a limit.
_SMALL = ["gymnasium", WORKER, "numba.np.arraymath", "psutil", "scipy.linalg"]
_SMALL += ["llmrl.trainers.script.trainer", "pydantic.type_adapter"]
_LARGE = [*_SMALL, "llmrl.cli.main", "llmrl.config.sweeper", "llmrl.driver.running", "joblib"]
_LARGE += ["llmrl.report.mlflow.relay", "matplotlib.figure", "scipy.special", "submitit"]
_PR_SET_CHILD_SUBREAPER = 36
_MOST_BYTES = 1 << 20
_fork_exec = subprocess._fork_exec
_servers = {}
_lock = threading.Lock()


class Launch(NamedTuple):
    """The leading arguments of `subprocess._fork_exec`, the step of `Popen` that is replaced."""

    args: list
    executables: tuple
    close_fds: bool
    keep: tuple
    cwd: str | None
    env: list | None
    stdin: int
    stdin_peer: int
    stdout_peer: int
    stdout: int
    stderr_peer: int
    stderr: int
    errors_peer: int
    errors: int
    restore_signals: bool
    new_session: bool
    group: int


def use(wanted):
    start = _start if wanted and sys.platform == "linux" else _fork_exec
    subprocess._fork_exec = _posixsubprocess.fork_exec = start


def _start(*arguments):
    launch, preexec_fn = Launch(*arguments[: len(Launch._fields)]), arguments[21]
    words = [os.fsdecode(word) for word in launch.args]
    options = [word for word in words[1:2] if word in ("-P", "-u")]
    flag, module, *rest = [*words[1 + len(options) :], "", ""]
    if preexec_fn or words[0] != sys.executable or flag != "-m" or module not in FORKED:
        return _fork_exec(*arguments)
    streams = (launch.stdin, launch.stdout, launch.stderr)
    files = {number: number if fd < 0 else fd for number, fd in enumerate(streams)}
    files |= {fd: fd for fd in launch.keep if fd != launch.errors}
    variables = dict(os.environ)
    if launch.env is not None:
        variables = dict(os.fsdecode(entry).split("=", 1) for entry in launch.env)
    request = {
        "parent": os.getpid(),
        "argv": [module, *rest[:-2]],
        "safe_path": "-P" in options,
        "cwd": Path(launch.cwd or "").absolute(),
        "variables": variables,
        "numbers": list(files),
        "new_session": launch.new_session,
        "group": launch.group,
    }
    size = "small" if module == WORKER else "large"
    with _lock:
        if size not in _servers:
            _servers[size] = _new_server(size)
        with _adopting():
            socket.send_fds(_servers[size], [pickle.dumps(request)], list(files.values()))
            return int(_servers[size].recv(32))


def _new_server(size):
    """It ends when its input closes."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    paths = {"PYTHONPATH": str(Path(__file__).parents[2])}
    with theirs:
        os.posix_spawn(
            sys.executable,
            [sys.executable, "-P", "-m", __name__, size],
            {**os.environ, **paths},
            file_actions=[(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0)],
            setsid=True,
        )
    assert ours.recv(32) == b"ready", "the fork server could not start"
    return ours


@contextlib.contextmanager
def _adopting():
    """An orphan among our descendants becomes our child, so that `Popen` can wait for it."""
    prctl = ctypes.CDLL(None).prctl
    prctl(_PR_SET_CHILD_SUBREAPER, 1)
    try:
        yield
    finally:
        prctl(_PR_SET_CHILD_SUBREAPER, 0)


def _serve(connection):
    """Returns only in a new child, with its request and its open files."""
    while True:
        message, files, *_ = socket.recv_fds(connection, _MOST_BYTES, 64)
        if not message:
            os._exit(0)
        request = pickle.loads(message)
        reader, writer = os.pipe()
        if (middle := os.fork()) == 0:
            if os.fork():
                os._exit(0)
            # The caller may signal the group as soon as it has the pid.
            if request["new_session"]:
                os.setsid()
            elif request["group"] >= 0:
                os.setpgid(0, request["group"])
            os.write(writer, b"%d" % os.getpid())
            connection.detach()
            return request, files
        os.waitpid(middle, 0)
        connection.send(os.read(reader, 32))
        for fd in (reader, writer, *files):
            os.close(fd)


def _become(request, files, libraries):
    """Set up what a new interpreter would have found, and run the module."""
    above = max(*files, *request["numbers"]) + 8
    moved = [fcntl.fcntl(fd, fcntl.F_DUPFD, above) for fd in files]
    os.closerange(3, above)
    for fd, number in zip(moved, request["numbers"], strict=True):
        os.dup2(fd, number)
        os.close(fd)
    while os.getppid() != request["parent"]:
        time.sleep(0.001)
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["variables"])
    folders = [*filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)), *libraries]
    sys.path[:] = [str(Path.cwd())] * (not request["safe_path"]) + folders
    sys.argv[:] = request["argv"]
    # Its command line stays the server's, so tests know it by this name.
    Path("/proc/self/comm").write_text(sys.argv[0].rpartition(".")[2])
    if sys.argv[0] in PARENTS:
        _serve_own_children(libraries)
    if sys.argv[0] != "llmrl":
        sys.modules.pop(sys.argv[0], None)
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)


def _serve_own_children(libraries):
    """A process can adopt only its descendants, so a parent needs a server beneath it."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    if os.fork() == 0:
        ours.close()
        os.setsid()
        for stream in (0, 1, 2):  # whoever reads the command's output waits for every writer
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        _become(*_serve(theirs), libraries)
        sys.exit()
    theirs.close()
    _servers.update(small=ours, large=ours)
    use(True)


def _warm_up():
    """A first config and a first store cost far more than later ones."""
    from mlflow import MlflowClient

    from tests.support import caches, studies

    caches.share_config_work()
    caches.share_mlflow_tables()
    studies.spec_of("proposer=none")
    with tempfile.TemporaryDirectory() as folder:
        MlflowClient(f"sqlite:///{folder}/mlflow.db").search_runs(["0"])


def _main(size):
    gc.disable()
    importlib.import_module("llmrl")  # first, as it keeps the libraries offline
    for name in _SMALL if size == "small" else _LARGE:
        importlib.import_module(name)
    importlib.import_module("tests.support.setups").train()  # loads the usual compiled code
    if size == "large":
        _warm_up()
    gc.freeze()
    gc.enable()
    connection = socket.socket(fileno=0)
    connection.send(b"ready")
    _become(*_serve(connection), libraries=sys.path[1:])


if __name__ == "__main__":
    _main(sys.argv[1])
