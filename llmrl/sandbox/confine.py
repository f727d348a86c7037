"""The operating system's restrictions: resource limits, a seccomp allow-list and Landlock.

The rules are built once, in the zygote, and each of its children puts them on for good.
"""

import errno
import os
import resource
import signal
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from llmrl.runtime.process_tree import prctl
from llmrl.sandbox import kernel

_PR_SET_DUMPABLE = 4
_MAX_OPEN_FILES = 64

# None of these reaches beyond the process, but for stat, which importing needs.
_ALLOWED = """
    read write readv writev pread64 lseek close getdents64 fstat stat lstat newfstatat statx
    mmap munmap mremap mprotect brk futex getrandom exit exit_group restart_syscall
    rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack sched_yield sched_getaffinity getcpu
    clock_gettime clock_getres gettimeofday time times clock_nanosleep nanosleep getrusage
    getpid gettid getuid geteuid getgid getegid getcwd sysinfo poll ppoll
"""
# Libraries try these in passing, and carry on without them.
_DECLINED = """
    ioctl fcntl madvise mbind access faccessat faccessat2 readlink readlinkat uname prlimit64 tgkill
"""


def limit_resources(limits: Mapping[str, int]) -> None:
    """Apply the limits. Output goes to a nameless file, so the limit on file size bounds it."""
    if hasattr(os, "memfd_create"):
        sink = os.memfd_create("output")
    else:
        with tempfile.TemporaryFile() as file:
            sink = os.dup(file.fileno())
    os.dup2(sink, 1)
    os.dup2(sink, 2)
    os.close(sink)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    kernel.lower_limit(resource.RLIMIT_FSIZE, limits["output_kb"] * 1024)
    kernel.lower_limit(resource.RLIMIT_CPU, limits["cpu_seconds"], grace=1)
    kernel.lower_limit(resource.RLIMIT_CORE, 0)
    prctl(_PR_SET_DUMPABLE, 0)
    kernel.lower_limit(resource.RLIMIT_NOFILE, _MAX_OPEN_FILES)
    if sys.platform == "linux":
        in_use = int(Path("/proc/self/statm").read_bytes().split()[0]) * resource.getpagesize()
        kernel.lower_limit(resource.RLIMIT_AS, in_use + limits["memory_mb"] * 2**20)


class Restrictions:
    """With `readable`, Landlock opens those paths alone. With None, no file can be opened."""

    def __init__(self, readable: Sequence[Path] | None) -> None:
        if sys.platform != "linux":
            raise OSError(f"{sys.platform} has no seccomp")
        self._program = _seccomp_program(readable is not None)
        self._ruleset = None
        if readable is not None:
            self._ruleset = kernel.landlock_ruleset(dict.fromkeys(readable, kernel.READ))

    def enter(self) -> None:
        """Confine this process. Nothing undoes it, not even for root."""
        kernel.forbid_new_privileges()
        if self._ruleset is not None:
            kernel.enter_landlock(self._ruleset)
        kernel.enter_seccomp(self._program)


def _seccomp_program(may_read: bool) -> bytes:
    import pyseccomp as seccomp

    rules = seccomp.SyscallFilter(seccomp.KILL_PROCESS)
    rules.set_attr(seccomp.Attr.ACT_BADARCH, seccomp.KILL_PROCESS)
    decline = seccomp.ERRNO(errno.EACCES)

    def add(action: int, name: str, *conditions: object) -> None:
        with suppress(OSError):  # a call that this libseccomp does not know stays fatal
            rules.add_rule(action, name, *conditions)

    for name in _ALLOWED.split():
        add(seccomp.ALLOW, name)
    for name in _DECLINED.split():
        add(decline, name)
    # O_TRUNC empties a file even with O_RDONLY, and Landlock does not see O_PATH.
    not_reading = os.O_ACCMODE | os.O_CREAT | os.O_TRUNC | os.O_PATH
    for name, flags in (("open", 1), ("openat", 2)):
        only_reading = seccomp.Arg(flags, seccomp.MASKED_EQ, not_reading, 0)
        add(seccomp.ALLOW if may_read else decline, name, only_reading)
    return kernel.compiled(rules)
