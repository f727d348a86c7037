"""Runs one command, and ends every process that it started, however the trial ends.

This is a process of its own, as a worker that is killed can end nothing. It learns of that when its
input closes. It prints the command's status, or `timeout`, or why the command could not start.
"""

import json
import os
import select
import signal
import subprocess
import sys
import time

from llmrl.runtime.process_tree import adopt_orphans, kill_descendants, kill_group

_POLL_SECONDS = 0.02


def keep(
    command: list[str], variables: dict[str, str], cwd: str, out: int, err: int, seconds: float
) -> int | str:
    adopt_orphans()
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
        kill_descendants(os.getpid())
        kill_group(process.pid)


if __name__ == "__main__":
    print(json.dumps(keep(**json.loads(sys.stdin.readline()))))
