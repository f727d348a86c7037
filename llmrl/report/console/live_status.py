"""Keeping a running study's status current: on its own terminal, and for `llmrl status`."""

import contextlib
import json
import threading
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Self

from llmrl.core.budget import Spent
from llmrl.core.record import Record
from llmrl.report.console.progress import ProgressLine
from llmrl.report.status import Progress, status_of
from llmrl.report.status_text import fact_rows, status_line
from llmrl.search.folder import PROGRESS_FILE
from llmrl.search.journal import Journal

_SECONDS = 1.0


class LiveStatus:
    """A thread, as the study's own may wait minutes for a model.

    The file is removed only after a clean end, so it also marks a study whose last files may be
    missing.
    """

    def __init__(
        self, folder: Path, journals: Sequence[Journal], workers: int, line: ProgressLine
    ) -> None:
        self._folder, self._journals, self._line = folder, journals, line
        self._progress = Progress(workers=workers)
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self) -> Self:
        self._save()
        self._thread.start()
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self._ended.set()
        self._thread.join()
        if error is None:
            (self._folder / PROGRESS_FILE).unlink(missing_ok=True)

    def _run(self) -> None:
        while not self._ended.wait(_SECONDS):
            progress = self._save()
            if self._line.wants_status:
                status = status_of(self._folder, self._record(), progress)
                self._line.set_status(
                    [] if status.result else fact_rows(status), status_line(status)
                )

    def _record(self) -> Record:
        """Several studies under one set of caps count as one."""
        first, *_ = records = [journal.snapshot() for journal in self._journals]
        spec = replace(first.spec, test_seeds=sum(each.spec.test_seeds for each in records))
        return replace(first, spec=spec, spent=sum((each.spent for each in records), Spent()))

    def _save(self) -> Progress:
        activity, done, total = self._line.latest
        seconds = round(self._journals[0].seconds, 1)
        progress = replace(
            self._progress, activity=activity, done=done, total=total, seconds=seconds
        )
        with contextlib.suppress(OSError):  # a full disk is for the journal to report
            draft = self._folder / f".{PROGRESS_FILE}.draft"
            draft.write_text(json.dumps(asdict(progress)))
            draft.replace(self._folder / PROGRESS_FILE)
        return progress
