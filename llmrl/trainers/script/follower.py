"""Reporting a script's curve from its logs while it runs."""

import time
from contextlib import suppress
from pathlib import Path

from llmrl.core.errors import Cancelled
from llmrl.execution.workspace import Workspace
from llmrl.trainers.report import Report
from llmrl.trainers.script.curve import curve_source, not_the_trainings
from llmrl.trainers.script.logs import STREAMS
from llmrl.trainers.script.option import Script
from llmrl.trainers.script.results import curve_so_far

_SHORTEST_WAIT, _LONGEST_WAIT = 0.01, 0.5  # seconds


class Follower:
    """Unless it `reads`, it only listens for the word to stop."""

    def __init__(self, script: Script, workspace: Workspace, report: Report, reads: bool) -> None:
        self._script, self._workspace, self._report, self._reads = script, workspace, report, reads
        self._began = self._due = time.monotonic()
        self._reported = 0
        self._source: Script | None = None  # it stays, once it is found

    def poll(self) -> float:
        """Returns the seconds until it should be called again. Raises `Cancelled`."""
        now = time.monotonic()
        wait = min(max((now - self._began) / 200, _SHORTEST_WAIT), _LONGEST_WAIT)
        if self._reads and now >= self._due:
            cpu = time.process_time()
            self._read()
            # Logs are read whole, so this keeps a large one to a twentieth of a core.
            self._due = now + max(wait, 20 * (time.process_time() - cpu))
        self._report.check()
        return wait

    def close(self) -> None:
        """Report the last lines, also of a script that was stopped."""
        if self._reads:
            self._read()

    def _read(self) -> None:
        """While it runs, what the script writes by a relative path is in its working copy."""
        workspace, own = self._workspace, self._workspace.root.parent
        foreign = not_the_trainings(self._script, own)

        def is_old(path: Path) -> bool:
            return foreign(path) or workspace.is_input(path)

        self._source = self._source or curve_source(self._script, is_old, workspace.project, own)
        if not self._source:
            return
        for folder in (own,) if self._source.results in STREAMS else (workspace.project, own):
            if points := curve_so_far(self._source, folder, is_old):
                break
        for step, score in points[self._reported :]:
            with suppress(Cancelled):  # `poll` raises it, once every line is counted
                self._report(None if step is None else int(step), {"score": score})
        self._reported = max(self._reported, len(points))
