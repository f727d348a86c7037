"""Linux's calls for confining a process, for which Python has no functions."""

import ctypes
import os
import resource
import stat
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from llmrl.runtime.process_tree import prctl

# Landlock's rights.
EXECUTE, WRITE_FILE, READ_FILE, READ_DIR, REMOVE_DIR, REMOVE_FILE = (1 << bit for bit in range(6))
MAKE_DIR, MAKE_FILE, MAKE_SOCKET, MOVE = 1 << 7, 1 << 8, 1 << 9, 1 << 13
READ = READ_FILE | READ_DIR

_OF_A_FILE = EXECUTE | WRITE_FILE | READ_FILE
_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS = 22, 38
_SECCOMP_MODE_FILTER, _SECCOMP_SET_MODE_FILTER, _SECCOMP_NEW_LISTENER = 2, 1, 8
_LANDLOCK_CREATE_RULESET, _LANDLOCK_ADD_RULE, _LANDLOCK_RESTRICT_SELF = 444, 445, 446
_CAPABILITY_VERSION = 0x20080522

_libc = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: int | bytes | None) -> int:
    """A function of the C library. Raises `OSError`."""
    wide = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    if (result := int(getattr(_libc, function)(*wide))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def lower_limit(which: int, value: int, grace: int = 0) -> None:
    ceiling = resource.getrlimit(which)[1]
    hard = value + grace if ceiling == resource.RLIM_INFINITY else min(value + grace, ceiling)
    resource.setrlimit(which, (min(value, hard), hard))


def forbid_new_privileges() -> None:
    """Give up root's capabilities too. No program that this process runs gets any back."""
    prctl(_PR_SET_NO_NEW_PRIVS, 1)
    call("capset", struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24))


def landlock_ruleset(rights: Mapping[Path, int]) -> int:
    """What may be done beneath each path. Seccomp must refuse what later versions added."""
    version = call("syscall", _LANDLOCK_CREATE_RULESET, None, 0, 1)
    known = MOVE - 1 | MOVE * (version > 1)
    ruleset = call("syscall", _LANDLOCK_CREATE_RULESET, struct.pack("Q", known), 8, 0)
    for path, allowed in rights.items():
        handle = os.open(path, os.O_PATH)
        try:
            allowed &= known if stat.S_ISDIR(os.fstat(handle).st_mode) else _OF_A_FILE
            call("syscall", _LANDLOCK_ADD_RULE, ruleset, 1, struct.pack("=Qi", allowed, handle), 0)
        finally:
            os.close(handle)
    return ruleset


def enter_landlock(ruleset: int) -> None:
    call("syscall", _LANDLOCK_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)  # or the code could add rules for the children after it


def compiled(rules: Any) -> bytes:
    """A filter of libseccomp's as the kernel's program."""
    with os.fdopen(os.memfd_create("filter"), "w+b") as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read()


def enter_seccomp(program: bytes, listened_to: bool = False) -> int:
    """If it is `listened_to`, returns the file on which the calls that it holds back arrive."""
    code = ctypes.create_string_buffer(program)
    header = ctypes.create_string_buffer(
        struct.pack("HP", len(program) // 8, ctypes.addressof(code))
    )
    if not listened_to:
        prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, ctypes.addressof(header))
        return -1
    flags = _SECCOMP_SET_MODE_FILTER, _SECCOMP_NEW_LISTENER
    return call("syscall", syscall_number("seccomp"), *flags, ctypes.addressof(header))


def syscall_number(name: str) -> int:
    import pyseccomp as seccomp

    return int(seccomp.resolve_syscall(seccomp.Arch.NATIVE, name))
