"""Runs one command, and ends every process that it started, however the trial ends.

This is a process of its own, as a worker that is killed can end nothing. It learns of that when its
input closes. It prints the command's status, or `timeout`, or why the command could not start.
"""

import contextlib
import ctypes
import json
import os
import select
import signal
import subprocess
import sys
import time

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_POLL_SECONDS = 0.02


def keep(
    command: list[str], variables: dict[str, str], cwd: str, out: int, err: int, seconds: float
) -> int | str:
    if sys.platform == "linux":  # so that a daemon's orphans become our children, and can be found
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(1))
    streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
    try:
        process = subprocess.Popen(command, cwd=cwd, env=variables, process_group=0, **streams)  # type: ignore[call-overload]
    except (OSError, ValueError) as error:
        return str(error)
    deadline = time.monotonic() + seconds
    try:
        while process.poll() is None:
            if select.select([sys.stdin], [], [], _POLL_SECONDS)[0] or time.monotonic() > deadline:
                return "timeout"
        return int(process.returncode)
    finally:
        _end_descendants(process.pid)


def _end_descendants(group: int) -> None:
    """Again and again, as one may fork while the others are being ended."""
    while family := psutil.Process().children(recursive=True):
        for member in family:
            with contextlib.suppress(psutil.Error):
                member.kill()
        if len(psutil.wait_procs(family, timeout=2)[1]) == len(family):
            break  # none of them can be ended
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


if __name__ == "__main__":
    print(json.dumps(keep(**json.loads(sys.stdin.readline()))))
