"""The clean process that every sandbox is forked from.

It starts afresh and imports numpy once. It never sees a key, a trial or a line of model code, so
a child inherits none. It ends, with its children, when its parent's end of the socket closes.
"""

import gc
import importlib.machinery
import json
import os
import signal
import socket
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from llmrl.runtime.process_tree import die_with_parent
from llmrl.sandbox import confine, guest
from llmrl.sandbox.wire import EXIT_UNCONFINED, UNCONFINED

# Without Landlock no file can be opened later, so these and what they import are all there is.
_PRELOADED = """
    __future__ abc array bisect collections copy dataclasses enum functools heapq itertools math
    operator random statistics typing numpy.linalg numpy.random
"""
_PROBE_LIMITS = {"cpu_seconds": 10, "memory_mb": 100, "output_kb": 1}


def main(channel: int, own_paths: Sequence[str], mechanisms: Sequence[str]) -> None:
    """Serve the parent. `own_paths` led to llmrl and its packages, and model code loses them."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    for module in _PRELOADED.split():
        importlib.import_module(module)
    library = sys.path[: -len(own_paths)]
    readable = _importable(library)
    control = socket.socket(fileno=channel)
    restrictions, name, obstacle = _strongest_restrictions(mechanisms, readable)
    sys.path[:] = library
    os.environ.clear()
    gc.freeze()  # so that a child's collector does not copy every page
    children: set[int] = set()
    try:
        _answer(control, [name, obstacle])
        while True:
            message, pipes, _, _ = socket.recv_fds(control, 4096, 2)
            if not message:
                break
            request = json.loads(message)
            if pipes:
                child = _spawn(control, pipes, request, restrictions, readable)
                children.add(child)
                _answer(control, child)
            else:
                children.remove(request)
                _answer(control, _end(request))
    finally:
        for child in children:
            _end(child)
        os._exit(0)


def _answer(control: socket.socket, data: object) -> None:
    control.sendall(json.dumps(data).encode() + b"\n")


def _importable(library: Sequence[str]) -> list[Path]:
    """numpy, and the standard library without the packages that are installed inside it."""
    paths = [Path(np.__file__).parent]
    for root in map(Path, library):
        with suppress(OSError):  # a zip of the library, which is seldom there
            inside = [path for path in root.iterdir() if not path.name.endswith("-packages")]
            paths += [path for path in inside if path.exists()]
        # List the folder now, since a child may not.
        importlib.machinery.PathFinder.find_spec("_", [str(root)])
    return paths


def _strongest_restrictions(
    mechanisms: Sequence[str], readable: Sequence[Path]
) -> tuple[confine.Restrictions | None, str, str]:
    obstacle = "no mechanism was tried"
    for name in mechanisms:
        try:
            restrictions = confine.Restrictions(readable if "landlock" in name else None)
        except (ImportError, RuntimeError, OSError) as error:
            obstacle = str(error)
            continue
        if _is_enforced(restrictions):
            return restrictions, name, ""
        obstacle = f"the kernel does not enforce {name}"
    return None, UNCONFINED, obstacle


def _is_enforced(restrictions: confine.Restrictions) -> bool:
    """Whether a restricted child is refused a file, and killed for signalling itself."""
    reader, writer = os.pipe()
    child = os.fork()
    if not child:
        try:
            die_with_parent(os.getppid())
            confine.limit_resources(_PROBE_LIMITS)
            restrictions.enter()
            os.open(__file__, os.O_RDONLY)
        except PermissionError:
            os.write(writer, b"refused")
            os.kill(os.getpid(), 0)
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader, "rb") as report:
        refused = report.read() == b"refused"
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGSYS and refused


def _spawn(
    control: socket.socket,
    pipes: Sequence[int],
    limits: Mapping[str, Any],
    restrictions: confine.Restrictions | None,
    readable: Sequence[Path],
) -> int:
    parent = os.getpid()
    child = os.fork()
    if child:
        for pipe in pipes:
            os.close(pipe)
        return child
    status = EXIT_UNCONFINED
    try:
        control.close()
        die_with_parent(parent)
        confine.limit_resources(limits)
        if restrictions is not None:
            restrictions.enter()
        status = 1
        guest.serve(pipes[0], pipes[1], readable)
    finally:
        os._exit(status)


def _end(child: int) -> int:
    """Kill a child. One that has already ended keeps its own status."""
    with suppress(ProcessLookupError):
        os.kill(child, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
