"""Reporting a script's curve from its logs while it runs."""

import time
from contextlib import suppress

from llmrl.core.errors import Cancelled
from llmrl.execution.workspace import Workspace
from llmrl.trainers.report import Report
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
        for folder in (own,) if self._script.results in STREAMS else (workspace.project, own):
            if points := curve_so_far(self._script, folder, workspace.is_input):
                break
        for step, score in points[self._reported :]:
            with suppress(Cancelled):  # `poll` raises it, once every line is counted
                self._report(None if step is None else int(step), {"score": score})
        self._reported = max(self._reported, len(points))
