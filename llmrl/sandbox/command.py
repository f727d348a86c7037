"""Confining a whole command, with its threads and child processes. Its reaper does this.

Landlock and seccomp are required. Namespaces are not, since Docker and Ubuntu 24.04 deny them to
users.
"""

import os
import resource
import select
import socket
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from llmrl.sandbox import broker, kernel, namespaces, syscalls
from llmrl.sandbox.namespaces import SHARED_MEMORY

_RUN = kernel.READ | kernel.EXECUTE
_MAKE_FILES = kernel.READ_FILE | kernel.WRITE_FILE | kernel.MAKE_FILE | kernel.REMOVE_FILE
# No links or pipes, which could lead astray whoever reads the folder.
_WRITE = _RUN | _MAKE_FILES | kernel.MAKE_DIR | kernel.REMOVE_DIR | kernel.MAKE_SOCKET | kernel.MOVE
_DEVICES = "null zero full random urandom nvidia* kfd dri/renderD* dxg accel*"
_OF_PROC = "cpuinfo meminfo stat loadavg uptime version devices modules filesystems sys driver"


@dataclass(frozen=True)
class Confinement:
    """What a command may use, by absolute paths with no links. Nothing else can be opened.

    Of a `listable` folder it sees only the names. Unless it can have a /dev/shm of its own, it
    gets the machine's if it `shares_memory`. Tests switch `namespaces` off.
    """

    readable: Sequence[str]
    listable: Sequence[str]
    writable: Sequence[str]
    file_bytes: int
    shares_memory: bool = True
    namespaces: bool = True


class Confiner:
    """Make it, pass `enter` as the command's `preexec_fn`, then call `serve` until it ends."""

    def __init__(self, confinement: Confinement) -> None:
        if sys.platform != "linux":
            raise OSError(f"{sys.platform} has no Landlock")
        try:
            os.close(kernel.landlock_ruleset({}))
        except OSError as error:
            raise OSError(f"the kernel has no Landlock ({error.strerror})") from None
        self._rules = confinement
        self._writable = [*map(Path, confinement.writable)]
        self._private = confinement.namespaces and namespaces.are_allowed()
        self._calls, self._arguments = syscalls.filters(self._private)
        self._ours, self._theirs = socket.socketpair()
        self._listener = -1
        if self._private:
            namespaces.begin()

    def enter(self) -> None:
        """Confine this process. Nothing undoes it, not even for root."""
        if self._private:
            readable = [*map(Path, self._rules.readable)]
            namespaces.mount(readable, self._writable, self._rules.file_bytes)
        ruleset = kernel.landlock_ruleset(self._rights())
        kernel.lower_limit(resource.RLIMIT_FSIZE, self._rules.file_bytes)
        kernel.lower_limit(resource.RLIMIT_CORE, 0)
        kernel.forbid_new_privileges()
        kernel.enter_landlock(ruleset)
        kernel.enter_seccomp(self._arguments)
        listener = kernel.enter_seccomp(self._calls, listened_to=True)
        socket.send_fds(self._theirs, [b"."], [listener])
        os.close(listener)

    def serve(self, process: int, wake: int, seconds: float) -> bool:
        """Wait for a call to answer, or until `wake` can be read. Returns whether it can."""
        if self._listener < 0:
            self._listener = socket.recv_fds(self._ours, 1, 1)[1][0]
            os.open(f"/proc/{process}", os.O_PATH)  # Landlock's rule lasts while this is cached
        files = select.poll()
        for each in (wake, self._listener):
            files.register(each, select.POLLIN)
        ready = dict(files.poll(1000 * seconds))
        if ready.get(self._listener, 0) & select.POLLIN:
            broker.answer(self._listener, self._writable)
        return wake in ready

    def _rights(self) -> dict[Path, int]:
        rules, proc = self._rules, Path("/proc")
        rights = dict.fromkeys(map(Path, rules.listable), kernel.READ_DIR)
        rights |= dict.fromkeys(map(Path, rules.readable), _RUN)
        devices = (path for pattern in _DEVICES.split() for path in Path("/dev").glob(pattern))
        rights |= dict.fromkeys(devices, kernel.READ | kernel.WRITE_FILE)
        rights |= {proc / name: kernel.READ for name in _OF_PROC.split()}
        rights[proc / "self"] = kernel.READ | kernel.WRITE_FILE  # CUDA names its threads there
        if self._private:  # root could write the kernel's settings
            rights[proc] = kernel.READ | kernel.WRITE_FILE * (os.getuid() != 0)
        if self._private or rules.shares_memory:
            rights[SHARED_MEMORY] = _MAKE_FILES
        rights |= dict.fromkeys(self._writable, _WRITE)
        return {path: allowed for path, allowed in rights.items() if path.exists()}
