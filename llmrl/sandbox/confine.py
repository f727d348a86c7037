"""The operating system's walls: resource limits, a seccomp allow-list and Landlock.

The rules are built once, in the zygote, and each of its children puts them on for good.
"""

import ctypes
import errno
import os
import resource
import signal
import struct
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from llmrl.runtime.process_tree import prctl

_libc = ctypes.CDLL(None, use_errno=True)

_PR_SET_DUMPABLE, _PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS = 4, 22, 38
_SECCOMP_MODE_FILTER = 2
_LANDLOCK_CREATE_RULESET, _LANDLOCK_ADD_RULE, _LANDLOCK_RESTRICT_SELF = 444, 445, 446
_READ_FILE, _READ_DIR = 1 << 2, 1 << 3
# The rights of Landlock's first version. Seccomp refuses the calls that later ones added.
_EVERY_RIGHT = (1 << 13) - 1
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


def _syscall(*arguments: int | bytes) -> int:
    wide = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    if (result := int(_libc.syscall(*wide))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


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
    _lower(resource.RLIMIT_FSIZE, limits["output_kb"] * 1024)
    _lower(resource.RLIMIT_CPU, limits["cpu_seconds"], grace=1)
    _lower(resource.RLIMIT_CORE, 0)
    prctl(_PR_SET_DUMPABLE, 0)
    _lower(resource.RLIMIT_NOFILE, _MAX_OPEN_FILES)
    if sys.platform == "linux":
        in_use = int(Path("/proc/self/statm").read_bytes().split()[0]) * resource.getpagesize()
        _lower(resource.RLIMIT_AS, in_use + limits["memory_mb"] * 2**20)


def _lower(which: int, value: int, grace: int = 0) -> None:
    ceiling = resource.getrlimit(which)[1]
    hard = value + grace if ceiling == resource.RLIM_INFINITY else min(value + grace, ceiling)
    resource.setrlimit(which, (min(value, hard), hard))


class Walls:
    """With `readable`, Landlock opens those paths alone. With None, no file can be opened."""

    def __init__(self, readable: Sequence[Path] | None) -> None:
        if sys.platform != "linux":
            raise OSError(f"{sys.platform} has no seccomp")
        self._program = ctypes.create_string_buffer(_seccomp_program(readable is not None))
        self._ruleset = None if readable is None else _landlock_ruleset(readable)

    def enter(self) -> None:
        """Confine this process. Nothing undoes it, not even for root."""
        prctl(_PR_SET_NO_NEW_PRIVS, 1)
        if self._ruleset is not None:
            _syscall(_LANDLOCK_RESTRICT_SELF, self._ruleset, 0)
            os.close(self._ruleset)  # or the code could add rules for the children after it
        instructions = len(self._program) // 8
        header = ctypes.create_string_buffer(
            struct.pack("HP", instructions, ctypes.addressof(self._program))
        )
        prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, ctypes.addressof(header))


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
    with os.fdopen(os.memfd_create("filter"), "w+b") as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read()


def _landlock_ruleset(readable: Sequence[Path]) -> int:
    ruleset = _syscall(_LANDLOCK_CREATE_RULESET, struct.pack("Q", _EVERY_RIGHT), 8, 0)
    for path in readable:
        rights = _READ_FILE | _READ_DIR if path.is_dir() else _READ_FILE
        handle = os.open(path, os.O_PATH)
        try:
            _syscall(_LANDLOCK_ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, handle), 0)
        finally:
            os.close(handle)
    return ruleset
