"""Keeping MLflow current for all the studies that play together, through one connection."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from llmrl.core import events
from llmrl.core.record import Record
from llmrl.core.watcher import Watcher
from llmrl.presets.llm_agent.preset import (
    whole_runs,
)
from llmrl.presets.llm_agent.report.views import study_views
from llmrl.report.mlflow.tracking import BackgroundTracker
from llmrl.report.mlflow.view import View


class RunTracker(BackgroundTracker):
    """`folders` has each study's, by its id."""

    def __init__(self, home: Path, folders: Mapping[str, Path], uri: str, notify: Watcher) -> None:
        super().__init__(home, uri, notify)
        self._folders = folders
        self._latest: dict[str, Record] = {}
        self._sent: dict[str, Record] = {}
        self._report: View | None = None

    def event(self, event: events.Event, record: Record) -> None:
        self.show(record)
        self._warn()

    def show(self, record: Record) -> None:
        self._latest[record.spec.study_id] = record.snapshot()
        self._wake()

    def report(self, view: View) -> None:
        self._report = view

    def _views(self, running: bool) -> Iterator[View]:
        for study, record in list(self._latest.items()):
            sent = self._sent.get(study)
            if sent is not record or not running:
                skip = [run.number for run in whole_runs(sent)] if sent else []
                yield from study_views(record, self._folders[study], running, skip)
                self._sent[study] = record
        if self._report and not running:
            yield self._report

    def _forget(self) -> None:
        self._sent = {}
