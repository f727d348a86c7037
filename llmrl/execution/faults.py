"""Telling a fault of the machine from a failure of the candidate."""

import errno
import re
import signal

from llmrl.core.trials import Failure

# Signals that come from outside: an operator, a scheduler, the kernel short of memory.
OUTSIDE_SIGNALS = {signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT}
# A diverged run, an illegal action or forbidden code is the candidate's own doing.
_MAY_PASS = ("exception", "exit", "crash", "memory", "timeout", "output")
_OF_THE_MACHINE = re.compile(
    r"No space left on device|Disk quota exceeded|Stale file handle|Input/output error"
    r"|Read-only file system|busy or unavailable|No CUDA GPUs are available|uncorrectable ECC"
    r"|could not start: "  # no candidate chooses the program
)
_OF_A_RESOURCE = re.compile(
    r"No such file|FileNotFoundError|Permission denied|out of memory"
    r"|Connection\w* ?(refused|Error)",
    re.IGNORECASE,
)


class MachineFault(Exception):
    """Something failed that is not the candidate's doing, so the trial deserves another try."""


def check_signal(command: str, status: int | str, edited: bool) -> None:
    """Raise what a worker reports as a fault of the machine, if the command was ended from outside.

    Edited code is not believed: it could signal itself, and so pause the study at every resume.
    """
    if isinstance(status, int) and -status in OUTSIDE_SIGNALS and not edited:
        raise OSError(errno.EINTR, f"{command} was ended by {signal.Signals(-status).name}")


def may_pass(failure: Failure) -> bool:
    """Whether the same seed could well succeed on another try."""
    return failure.kind in _MAY_PASS


def machine_error(failure: Failure) -> str | None:
    """The last words of the failure, if they blame the machine."""
    if failure.kind == "forbidden":
        return None
    last_lines = reversed(failure.message.splitlines()[-4:])
    return next((line.strip() for line in last_lines if _OF_THE_MACHINE.search(line)), None)


def lacks_a_resource(failure: Failure) -> bool:
    """Whether it missed something that perhaps only this candidate needs."""
    return bool(_OF_A_RESOURCE.search(failure.message))
