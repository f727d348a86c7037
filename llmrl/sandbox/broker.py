"""Deciding the calls of a confined command that Landlock leaves open on most kernels.

`multiprocessing` connects to sockets of its own and signals its own children. The same calls could
reach Docker's socket or the user's shell, so seccomp holds each one back until it is answered here.
"""

import errno
import fcntl
import os
import socket
import struct
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from llmrl.sandbox import kernel

_RECEIVE, _SEND, _ADD_FILE = 0xC0502100, 0xC0182101, 0x40182103
_REQUEST = struct.Struct("QIIiIQ6Q")
_CONTINUE = _REPLACE_FILE = 1
_LONGEST_ADDRESS = 110


def answer(listener: int, folders: Sequence[Path]) -> None:
    """Answer one waiting call. A socket must lie in one of `folders`."""
    request = bytearray(_REQUEST.size)
    with suppress(OSError):  # the caller was interrupted or has ended
        fcntl.ioctl(listener, _RECEIVE, request)
        key, caller, _, number, _, _, *arguments = _REQUEST.unpack(request)
        error = flags = 0
        if number == kernel.syscall_number("connect"):
            try:
                with _connected(caller, arguments[1], arguments[2], folders) as connection:
                    files = connection.fileno(), arguments[0] & 0xFFFFFFFF
                    order = struct.pack("QIIII", key, _REPLACE_FILE, *files, os.O_CLOEXEC)
                    fcntl.ioctl(listener, _ADD_FILE, order)
            except (OSError, ValueError) as refusal:
                error = getattr(refusal, "errno", None) or errno.EACCES
        elif _is_descendant(abs(struct.unpack("i", struct.pack("I", arguments[0] % 2**32))[0])):
            flags = _CONTINUE
        else:
            error = errno.EPERM
        fcntl.ioctl(listener, _SEND, struct.pack("QqiI", key, 0, -error, flags))


def _connected(caller: int, address: int, size: int, folders: Sequence[Path]) -> socket.socket:
    """It is connected here, as the caller could change the address once that has been checked."""
    with Path(f"/proc/{caller}/mem").open("rb", buffering=0) as memory:
        memory.seek(address)
        name = os.fsdecode(memory.read(min(size, _LONGEST_ADDRESS))[2:].partition(b"\0")[0])
    handle = os.open(Path(f"/proc/{caller}/cwd", name), os.O_PATH)
    try:
        opened = Path(f"/proc/self/fd/{handle}")
        if not (name and any(map(opened.readlink().is_relative_to, folders))):
            raise PermissionError
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(1)
        if error := connection.connect_ex(str(opened)):
            connection.close()
            raise OSError(error, os.strerror(error))
        connection.setblocking(True)
        return connection
    finally:
        os.close(handle)


def _is_descendant(process: int) -> bool:
    """0 stands for the caller, or its group."""
    try:
        return not process or any(p.pid == os.getpid() for p in psutil.Process(process).parents())
    except psutil.Error:  # it has ended, as the kernel will say
        return not Path(f"/proc/{process}").exists()
