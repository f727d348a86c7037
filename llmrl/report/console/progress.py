"""The line that says what is under way, with the study's status above it."""

import time
from collections.abc import Iterable, Sequence

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.text import Text

from llmrl.report.formatting import safe_line

MARGIN = 12  # columns, for a row's heading
_BAR, _SPINNER_AND_CLOCK = 16, 12
_PIPED_SECONDS = 30.0


class _Display(Progress):
    above: Sequence[Text] = ()

    def get_renderables(self) -> Iterable[RenderableType]:
        # When it starts again, rich erases as many lines as it drew last, which is as it stops.
        is_shown = hasattr(self, "live") and self.live.is_started
        return [*(self.above if is_shown else ()), *super().get_renderables()]


class ProgressLine:
    """Live on a terminal. In a pipe or a log, a plain line now and then shows signs of life.

    One that is not `visible` only keeps the `latest` activity, with how much is done of how much.
    """

    def __init__(self, console: Console, visible: bool = True) -> None:
        self._console, self._printed = console, time.monotonic()
        self._visible, self._status = visible, ""
        self.latest = ("starting", 0, 0)
        self._display = _Display(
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

    @property
    def wants_status(self) -> bool:
        """Whether a status would be shown within a moment."""
        soon = time.monotonic() - self._printed >= _PIPED_SECONDS - 2
        return self._visible and (self._console.is_interactive or soon)

    def set_status(self, rows: Sequence[tuple[str, str]], line: str) -> None:
        """The rows are for a terminal, where each is cut to one line, and `line` is for a log."""
        room = max(self._console.width - MARGIN - 1, 20)
        self._status = self._encodable(safe_line(line, 400))
        self._display.above = [Text("")] * bool(rows) + [
            Text.assemble((head.ljust(MARGIN), "bold"), self._encodable(safe_line(body, room)))
            for head, body in rows
        ]

    def show(self, activity: str, done: int, total: int) -> None:
        """An empty activity hides the line."""
        counted = f"{done:,}/{total:,}" if total else f"{done:,}" if done else ""
        if not activity:
            return self.hide()
        self.latest = (activity, done, total)
        if not self._visible:
            return None
        if self._console.is_interactive:
            # The task is changed in place, as adding one draws at once, and some last 1 ms.
            task, room = self._task, self._console.width - _BAR - _SPINNER_AND_CLOCK - len(counted)
            if activity != task.description:
                task.start_time = self._display.get_time()
            task.description, task.completed, task.total = activity, done, total or None
            task.fields.update(shown=activity[: max(room, 1)], counted=counted)
            self._display.start()
        elif (now := time.monotonic()) - self._printed >= _PIPED_SECONDS:
            line, self._printed, self._status = self._status or f"{activity} {counted}", now, ""
            self._console.print(f"... {line}".rstrip(), soft_wrap=True)
        return None

    def hide(self) -> None:
        self._status = ""  # it would be out of date when it was next printed
        if self._display.live.is_started:
            self._display.stop()
            self._task.description = ""

    def _encodable(self, text: str) -> str:
        encoding = self._console.encoding
        return text.encode(encoding, "replace").decode(encoding)
