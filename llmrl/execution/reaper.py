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
from contextlib import suppress
from typing import Any

from llmrl.runtime.process_tree import adopt_orphans, kill_descendants, kill_group

_POLL_SECONDS = 0.02


def run(
    command: list[str],
    variables: dict[str, str],
    cwd: str,
    streams: dict[str, int],
    seconds: float,
    confinement: dict[str, Any] | None,
) -> int | str:
    adopt_orphans()
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(1))
    options: dict[str, Any] = {"stdin": subprocess.DEVNULL, **streams}
    confiner = None
    try:
        if confinement:
            from llmrl.sandbox.command import Confinement, Confiner

            confiner = Confiner(Confinement(**confinement))
        # With a session of its own, it cannot join this process's group and signal that.
        options |= {"start_new_session": True, "preexec_fn": confiner and confiner.enter}
        process = subprocess.Popen(command, cwd=cwd, env=variables, **options)
    except subprocess.SubprocessError:
        return "the kernel refused Landlock's or seccomp's rules"
    except (OSError, ValueError, ImportError, RuntimeError) as error:
        return str(error)
    deadline, wake = time.monotonic() + seconds, sys.stdin.fileno()
    try:
        while process.poll() is None:
            if confiner:
                ended = confiner.serve(process.pid, wake, _POLL_SECONDS)
            else:
                ended = bool(select.select([wake], [], [], _POLL_SECONDS)[0])
            if ended or time.monotonic() > deadline:
                return "timeout"
        return int(process.returncode)
    finally:
        with suppress(ChildProcessError):  # there is none, so psutil need not be imported
            os.waitpid(-1, os.WNOHANG)
            kill_descendants(os.getpid())
        kill_group(process.pid)


if __name__ == "__main__":
    print(json.dumps(run(**json.loads(sys.stdin.readline()))))
