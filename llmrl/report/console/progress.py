"""The one line that says what is under way."""

import time

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from llmrl.report.formatting import duration

_BAR = 16
_PIPED_SECONDS = 30.0


class ProgressLine:
    """Live on a terminal. In a pipe or a log, a plain line now and then shows signs of life."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._state = ("", 0, 0)
        self._since = self._printed = time.monotonic()
        self._unicode = console.encoding.startswith("utf")
        self._spinner = Spinner("dots" if self._unicode else "line")
        self._live: Live | None = None

    def show(self, activity: str, done: int, total: int) -> None:
        """An empty activity hides the line."""
        now = time.monotonic()
        if activity != self._state[0]:
            self._since = now
        self._state = (activity, done, total)
        if not activity:
            self.hide()
        elif not self._console.is_interactive:
            if now - self._printed >= _PIPED_SECONDS:
                self._printed = now
                self._console.print(f"... {activity} {self._counted()}".rstrip(), soft_wrap=True)
        elif self._live is None:
            self._live = Live(
                console=self._console,
                get_renderable=self._render,
                transient=True,
                refresh_per_second=5,
            )
            self._live.start(refresh=True)

    def hide(self) -> None:
        self._state = ("", 0, 0)
        if self._live:
            self._live.stop()
            self._live = None

    def _counted(self) -> str:
        _, done, total = self._state
        return f"{done:,}/{total:,}" if total else f"{done:,}" if done else ""

    def _render(self) -> Text:
        activity, done, total = self._state
        now = time.monotonic()
        tail = Text(" ")
        if total:
            filled = min(_BAR * done // total, _BAR)
            full, empty = "━─" if self._unicode else "#-"
            tail.append(full * filled, "cyan").append(empty * (_BAR - filled) + " ", "dim")
        tail.append(f"{self._counted()}  {duration(now - self._since)}", "dim")
        frame = self._spinner.frames[int(now * 5) % len(self._spinner.frames)]
        line = Text.assemble((frame, "cyan"), " ", activity)
        line.truncate(max(self._console.width - len(tail) - 1, 1), overflow="crop")
        return line + tail
