"""Tying processes to their parents, so that none outlives its trial.

Workers, a script's reaper and sandboxes all use this. They start in their own ways: a worker is
kept between trials, a reaper must survive its worker, and a sandbox must never have held a key.
"""

import ctypes
import os
import signal
import sys
import threading
import time
from contextlib import suppress

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_POLL_SECONDS = 0.1
_KILL_SECONDS = 2.0  # after which the rest are taken to be unkillable
_libc = ctypes.CDLL(None, use_errno=True) if sys.platform == "linux" else None


def prctl(option: int, first: int, second: int = 0) -> None:
    """Set an attribute of this process. Outside Linux it does nothing."""
    if _libc and _libc.prctl(option, *map(ctypes.c_ulong, (first, second, 0, 0))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def die_with_parent(parent: int) -> None:
    """Have Linux kill this process when the thread that started it ends, whatever it is doing."""
    prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def exit_with_parent(parent: int) -> None:
    """On any system, end this process and the group that it leads soon after `parent` has gone."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_POLL_SECONDS)
        if os.getpgrp() == os.getpid():
            os.killpg(0, signal.SIGKILL)
        os._exit(1)

    threading.Thread(target=watch, name="parent-watch", daemon=True).start()


def adopt_orphans() -> None:
    """A daemon then stays among this process's descendants, where `kill_descendants` finds it."""
    with suppress(OSError):  # an emulated kernel may lack it
        prctl(_PR_SET_CHILD_SUBREAPER, 1)


def kill_descendants(ancestor: int) -> None:
    """Until the tree stops changing, as one may fork while the others are being killed."""
    import psutil  # a sandbox imports this module, and cannot import psutil

    deadline = time.monotonic() + _KILL_SECONDS
    killed: list[psutil.Process] = []
    with suppress(psutil.Error):
        while family := psutil.Process(ancestor).children(recursive=True):
            running = False
            for member in reversed(family):
                with suppress(psutil.Error):
                    running |= member.status() != psutil.STATUS_ZOMBIE
                    member.kill()
                    member.wait(0)  # reaps it, if it is our own child
            if (family == killed and not running) or time.monotonic() > deadline:
                return
            killed = family
            time.sleep(0.002)


def kill_group(leader: int) -> None:
    """It reaches those whose parent has died, which are nobody's descendants."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
