"""A /proc and a /dev/shm of its own for a confined command, where a user may make namespaces."""

import os
import signal
from collections.abc import Collection
from pathlib import Path

from llmrl.runtime.process_tree import prctl
from llmrl.sandbox import kernel

SHARED_MEMORY = Path("/dev/shm")

_MOUNTS, _IPC, _USERS, _PROCESSES = 0x20000, 0x8000000, 0x10000000, 0x20000000
_REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 1 << 5, 1 << 12, 1 << 14, 1 << 18
_NO_PRIVILEGES = os.ST_NOSUID | 4 | 8  # nor devices, nor programs
_PR_SET_PDEATHSIG = 1


def are_allowed() -> bool:
    """Tried in a child, as a failure halfway cannot be undone. Docker and Ubuntu 24.04 refuse."""
    if not (child := os.fork()):
        status = 1
        try:
            os.chdir("/")
            _unshare()
            if inner := os.fork():
                status = os.waitstatus_to_exitcode(os.waitpid(inner, 0)[1])
            else:
                mount((), (), 1)
                status = 0
        finally:
            os._exit(status)
    return os.waitpid(child, 0)[1] == 0


def begin() -> None:
    """From now on, this process's children see only each other, and they all end when it does."""
    _unshare()
    if not os.fork():  # the first is the namespace's init
        try:
            prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            os.closerange(0, os.sysconf("SC_OPEN_MAX"))
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            while True:
                signal.pause()
        finally:
            os._exit(1)


def mount(readable: Collection[Path], writable: Collection[Path], most_bytes: int) -> None:
    """In such a child. Those of the paths that lie in /dev/shm stay where they were."""
    kernel.call("unshare", _MOUNTS | _IPC)
    _mount("none", Path("/"), _RECURSIVE | _PRIVATE)
    inside = sorted(path for path in {*readable, *writable} if SHARED_MEMORY in path.parents)
    sources = {path: Path(f"/proc/self/fd/{os.open(path, os.O_PATH)}") for path in inside}
    folder = Path.cwd()
    _mount("proc", Path("/proc"), _NO_PRIVILEGES)
    _mount("tmpfs", SHARED_MEMORY, 0, f"size={most_bytes}")
    for path, source in sources.items():
        (path if source.is_dir() else path.parent).mkdir(parents=True, exist_ok=True)
        if not path.exists():
            path.touch()
        _mount(str(source), path, _BIND)
        kept = os.statvfs(path).f_flag & _NO_PRIVILEGES
        _mount("none", path, _REMOUNT | _BIND | kept | os.ST_RDONLY * (path not in writable))
    for parent in {parent for path in inside for parent in path.parents}:
        if SHARED_MEMORY in parent.parents and not any(map(parent.is_relative_to, inside)):
            parent.chmod(0o555)
    os.chdir(folder)


def _unshare() -> None:
    user, group = os.getuid(), os.getgid()
    kernel.call("unshare", _USERS | _PROCESSES)
    Path("/proc/self/setgroups").write_bytes(b"deny")
    Path("/proc/self/uid_map").write_bytes(b"%d %d 1" % (user, user))
    Path("/proc/self/gid_map").write_bytes(b"%d %d 1" % (group, group))


def _mount(source: str, target: Path, flags: int, options: str = "") -> None:
    kind = source.encode()
    kernel.call("mount", kind, os.fsencode(target), kind, flags, options.encode())
