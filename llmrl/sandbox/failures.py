"""Inside a sandbox: wording a failure so that the code's author can mend it.

Nothing here protects anything. The kernel does that, but cannot say on which line.
"""

import os
import re
import traceback
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import FrameType
from typing import Any

from llmrl.core.text import shorten

_MAX_FRAMES = 8
_ADDRESS = re.compile(r"(?: at )?0x[0-9a-fA-F]{6,}")
_PATH = re.compile(r"(?<![\w.)\]])(?:/[\w.+@-]+){2,}")

# Python's audit events, by what they attempt.
_ATTEMPTS = {
    "use the network": "socket.__new__ socket.getaddrinfo socket.gethostbyname",
    "start a process": "os.fork os.forkpty os.exec os.posix_spawn os.system subprocess.Popen",
    "start a thread": "_thread.start_new_thread _thread.start_joinable_thread",
    "signal a process": "os.kill os.killpg signal.pthread_kill",
    "change a limit": "resource.setrlimit resource.prlimit",
    "change a file": "os.chmod os.chown os.link os.mkdir os.remove os.rename os.rmdir os.symlink "
    "os.truncate os.utime os.setxattr os.removexattr",
}
_FORBIDDEN = {event: what for what, events in _ATTEMPTS.items() for event in events.split()}


def attempt(event: str, arguments: tuple[Any, ...], readable: Sequence[Path]) -> str | None:
    """What an audit event tries to do, if that is forbidden."""
    if event not in ("open", "os.listdir", "os.scandir"):
        return _FORBIDDEN.get(event)
    if isinstance(arguments[0], int):
        return None
    if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC):
        return "write a file"
    path = os.path.normpath(os.fsdecode(arguments[0] or "."))
    # The second test lets by the search for a module, and a warning's search for a source line.
    if any(f"{path}/".startswith(f"{root}/") for root in readable) or _by_library():
        return None
    return "read a file"


def _by_library() -> bool:
    callers = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    for module in callers:
        if module == "__code__":
            break
        if module == "linecache" or module.startswith("importlib._bootstrap"):
            return True
    return False


def tidy(text: str, limit: int = 400) -> str:
    """One line with no address or path, so that it reads the same on every machine."""
    return shorten(_PATH.sub("<path>", _ADDRESS.sub("", text[: 4 * limit])), limit)


def trace(frames: Iterable[tuple[FrameType, int]], name: str, source: str) -> str:
    """A traceback of the frames that are in the code's own file, or nothing if none is."""
    lines = source.splitlines()
    shown: list[str] = []
    for frame, number in frames:
        if frame.f_code.co_filename == name and 0 < (number or 0) <= len(lines):
            line = shorten(lines[number - 1], 160)
            entry = f'  File "{name}", line {number}, in {frame.f_code.co_name}\n    {line}\n'
            if entry not in shown[-_MAX_FRAMES:]:
                shown.append(entry)
    return "Traceback (most recent call last):\n" + "".join(shown[-_MAX_FRAMES:]) if shown else ""
