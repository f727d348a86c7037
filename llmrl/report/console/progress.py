"""The one line that says what is under way."""

import time

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

_BAR, _SPINNER_AND_CLOCK = 16, 12  # columns
_PIPED_SECONDS = 30.0


class ProgressLine:
    """Live on a terminal. In a pipe or a log, a plain line now and then shows signs of life.

    It gives no time left: parallel trials end in bursts, which would mislead rich's estimate.
    """

    def __init__(self, console: Console) -> None:
        self._console, self._printed = console, time.monotonic()
        self._display = Progress(
            SpinnerColumn("dots" if console.encoding.startswith("utf") else "line"),
            TextColumn("{task.fields[shown]}", markup=False),
            BarColumn(bar_width=_BAR),
            TextColumn("{task.fields[counted]}", style="dim"),
            TimeElapsedColumn(),
            console=console,
            transient=True,
            refresh_per_second=5,
        )
        self._display.add_task("")
        (self._task,) = self._display.tasks

    def show(self, activity: str, done: int, total: int) -> None:
        """An empty activity hides the line."""
        counted = f"{done:,}/{total:,}" if total else f"{done:,}" if done else ""
        if not activity:
            self.hide()
        elif self._console.is_interactive:
            # The task is changed in place, as adding one draws at once, and some last 1 ms.
            task, room = self._task, self._console.width - _BAR - _SPINNER_AND_CLOCK - len(counted)
            if activity != task.description:
                task.start_time = self._display.get_time()
            task.description, task.completed, task.total = activity, done, total or None
            task.fields.update(shown=activity[: max(room, 1)], counted=counted)
            self._display.start()
        elif (now := time.monotonic()) - self._printed >= _PIPED_SECONDS:
            self._printed = now
            self._console.print(f"... {activity} {counted}".rstrip(), soft_wrap=True)

    def hide(self) -> None:
        if self._display.live.is_started:
            self._display.stop()
            self._task.description = ""
