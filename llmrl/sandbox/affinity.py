"""Keeping two processes that take turns on one core.

Otherwise each turn wakes an idle core, which can cost more than the step itself.
"""

import ctypes
import os
import sys
from contextlib import ExitStack, suppress


def share_a_core(child: int) -> ExitStack:
    """Pin this thread and the child together, until the result is closed.

    A lock on the core's folder keeps parallel trials apart. With no core free, nothing is pinned.
    """
    if sys.platform == "linux":
        import fcntl

        allowed = os.sched_getaffinity(0)
        for core in _current_first(allowed):
            with suppress(OSError), ExitStack() as attempt:
                lock = os.open(f"/sys/devices/system/cpu/cpu{core}", os.O_RDONLY)
                attempt.callback(os.close, lock)
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                os.sched_setaffinity(child, {core})
                os.sched_setaffinity(0, {core})
                attempt.callback(os.sched_setaffinity, 0, allowed)
                return attempt.pop_all()
    return ExitStack()


def _current_first(cores: set[int]) -> list[int]:
    current = ctypes.CDLL(None).sched_getcpu()
    return sorted(cores, key=lambda core: core != current)
