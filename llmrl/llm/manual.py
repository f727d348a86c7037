"""A model in a chat window, with a person carrying the prompts and replies."""

import os
import re
import select
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from llmrl.core.errors import BadInput, OutOfBudget
from llmrl.core.watcher import Watcher
from llmrl.keys.redaction import redact
from llmrl.llm.interface import LLM, Reply, Request, as_one_text
from llmrl.llm.parsing import ends_unfinished
from llmrl.llm.tape import run_folder
from llmrl.storage.files import read_text, write_text

_POLL = 0.1
# How long a file must stay unchanged to count as saved: if it looks whole, and if it does not.
_SETTLE, _SETTLE_UNFINISHED = 0.5, 5.0
_PASTE_END = re.compile(rb"^END[ \t]*\r?\n|\x04", re.MULTILINE | re.IGNORECASE)  # \x04 is Ctrl-D


@dataclass
class _Console:
    watcher: Watcher = field(default_factory=Watcher)
    typed: bytes = b""
    input_closed: bool = False


@dataclass(frozen=True)
class Manual(LLM):
    """The files are numbered by call, so a resumed study finds a reply saved while it was down."""

    model: str
    folder: Path = Path()

    @property
    def name(self) -> str:
        return f"manual: {self.model}"

    def check(self) -> list[str]:
        return ["Each prompt is written to a file, and the study waits for you to bring the reply."]

    def attach(self, watcher: Watcher) -> None:
        self._console.watcher = watcher

    def for_run(self, number: int) -> "Manual":
        return Manual(self.model, run_folder(Path(self.folder), number))

    def complete(self, request: Request) -> Reply:
        folder, number = Path(self.folder).absolute() / "manual", f"{request.number + 1:03d}"
        prompt, reply = folder / f"prompt-{number}.txt", folder / f"reply-{number}.txt"
        write_text(prompt, as_one_text(request.messages))
        deadline = None if request.seconds is None else time.monotonic() + request.seconds
        watcher, saved = self._console.watcher, _SavedFile(reply)
        with _keyboard() as keyboard:
            watcher.progress("")
            watcher.notice(f"Give your model the text of {prompt}")
            watcher.notice(f"Save its reply as {reply}")
            if keyboard is not None and os.isatty(keyboard):
                watcher.notice(
                    "Or paste the reply here, then type END on a line of its own, or press Ctrl-D."
                )
            while deadline is None or time.monotonic() < deadline:
                if text := saved.poll(watcher):
                    return Reply(text)
                if text := self._pasted(keyboard):
                    write_text(reply, redact(text))
                    return Reply(text)
        raise OutOfBudget("budget.minutes ran out while waiting for a reply.", "minutes")

    @cached_property
    def _console(self) -> _Console:
        return _Console()

    def _pasted(self, keyboard: int | None) -> str:
        """A whole paste, if one arrives within one poll."""
        console = self._console
        if not _PASTE_END.search(console.typed):
            if keyboard is None or console.input_closed:
                time.sleep(_POLL)
            elif select.select([keyboard], [], [], _POLL)[0]:
                try:
                    chunk = os.read(keyboard, 65536)
                except OSError:  # the terminal has gone, or nohup left no input to read
                    chunk = b""
                console.input_closed = not chunk
                first, *after_backspace = (chunk or b"\n\x04").split(b"\x7f")
                console.typed += first
                for part in after_backspace:
                    console.typed = console.typed[:-1] + part
        end = _PASTE_END.search(console.typed)
        if end is None:
            return ""
        text, console.typed = console.typed[: end.start()], console.typed[end.end() :]
        return text.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").strip()


class _SavedFile:
    """Watches for a file that has stopped changing."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._state: tuple[int, int] | None = None
        self._since = 0.0
        self._reported = False

    def poll(self, watcher: Watcher) -> str:
        try:
            status = self._path.stat()
        except OSError:
            return ""
        if (state := (status.st_size, status.st_mtime_ns)) != self._state:
            self._state, self._since, self._reported = state, time.monotonic(), False
        quiet = time.monotonic() - self._since
        if quiet < _SETTLE or self._reported:
            return ""
        try:
            text = read_text(self._path, "The reply").strip()
        except BadInput as error:
            watcher.notice(f"{' '.join(str(error).splitlines())} Still waiting.")
            self._reported = True
            return ""
        whole = not ends_unfinished(text) and text.count("{") <= text.count("}")
        return text if whole or quiet >= _SETTLE_UNFINISHED else ""


@contextmanager
def _keyboard() -> Iterator[int | None]:
    """Standard input, if it can be read. A terminal leaves line mode, which cuts long lines."""
    try:
        import termios

        descriptor: int | None = sys.stdin.fileno()
    except (ImportError, AttributeError, OSError, ValueError):
        descriptor = None
    if descriptor is None or not os.isatty(descriptor):
        yield descriptor
        return
    try:
        in_background = os.tcgetpgrp(descriptor) != os.getpgrp()
    except OSError:  # not this process's controlling terminal, so reading cannot stop it
        in_background = False
    if in_background:
        yield None
        return
    before, mode = termios.tcgetattr(descriptor), termios.tcgetattr(descriptor)
    mode[3] &= ~termios.ICANON
    mode[6][termios.VMIN], mode[6][termios.VTIME] = 1, 0
    termios.tcsetattr(descriptor, termios.TCSANOW, mode)
    try:
        yield descriptor
    finally:
        with suppress(termios.error):  # the terminal may have been closed
            termios.tcsetattr(descriptor, termios.TCSANOW, before)
