"""Placing two processes that take turns, so that a turn costs little.

Waking an idle core can cost more than a step, and so can switching processes on one. So while a
core is spare, each process has its own and waits busily. Otherwise they share one and sleep.
"""

import ctypes
import os
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

_SETTLE_SECONDS = 0.0003  # long enough for the child to stop waiting busily


class Placement:
    """Pins this thread and the child to one core, until it is closed.

    A lock on the core's folder keeps parallel trials apart. With no core free, nothing is pinned.
    """

    def __init__(self, child: int) -> None:
        self._child = child
        self._undo = ExitStack()
        self._own: set[int] = set()
        self._others: set[int] = set()
        if sys.platform == "linux":
            self._claim_a_core()

    def spread_if_idle(self) -> bool:
        """Give the child a core of its own if one is spare now, and say whether it has one."""
        if not self._others:
            return False
        time.sleep(_SETTLE_SECONDS)
        try:
            spare = _running_threads() <= len(self._others)
            os.sched_setaffinity(self._child, self._others if spare else self._own)
        except OSError:
            return False
        return spare

    def close(self) -> None:
        """Let this thread run anywhere again."""
        self._others = set()
        self._undo.close()

    def _claim_a_core(self) -> None:
        import fcntl

        allowed = os.sched_getaffinity(0)
        current = ctypes.CDLL(None).sched_getcpu()
        for core in sorted(allowed, key=lambda core: core != current):
            with suppress(OSError), ExitStack() as attempt:
                lock = os.open(f"/sys/devices/system/cpu/cpu{core}", os.O_RDONLY)
                attempt.callback(os.close, lock)
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                os.sched_setaffinity(self._child, {core})
                os.sched_setaffinity(0, {core})
                attempt.callback(os.sched_setaffinity, 0, allowed)
                self._undo, self._own, self._others = attempt.pop_all(), {core}, allowed - {core}
                return


def _running_threads() -> int:
    """On the whole machine, at this instant, the caller included."""
    return int(Path("/proc/loadavg").read_bytes().split()[3].partition(b"/")[0])
