"""Opening studies to work on them: their journals, their caps, their code and their prompts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from llmrl.core import events
from llmrl.core.record import Record
from llmrl.core.watcher import Watcher
from llmrl.driver.changes import Changes
from llmrl.driver.default_cap import current_budget
from llmrl.driver.user_code import running_from, snapshot_for
from llmrl.execution.snapshot import Snapshot
from llmrl.execution.workspace import Workspace
from llmrl.prompts import replaced_by
from llmrl.report.commands import resume_command, short
from llmrl.report.console.terminal import Row
from llmrl.search.folder import read_spec, sweep_of
from llmrl.search.journal import Journal


class OpenStudies:
    """One study, or several under one set of caps. The caller holds the lock of their `home`.

    `goes_on` is false if all have stopped and `changes` reopen none.
    """

    def __init__(self, home: Path, folders: Sequence[Path], changes: Changes) -> None:
        self.home = home
        self.journals = [Journal(folder, read_spec(folder)) for folder in folders]
        self.records = [journal.record for journal in self.journals]
        first = self.records[0].spec
        # A kill may have left a raised budget in only the first journals.
        self.budget = current_budget(home, self.records, changes)
        self.goes_on = any(map(self._goes_on, self.records))
        self.uri = changes.tracking.get("uri", first.tracking.uri)
        if self.goes_on or not all(record.finished for record in self.records):
            self.snapshot = snapshot_for(home, first, sweep_of(home), changes.ignore)
        else:
            self.snapshot = Snapshot.read(home)
        for journal in self.journals:
            if reconnection := changes.reconnection(journal.record.spec):
                journal.add(events.Reconnected(reconnection))

    @property
    def is_resumed(self) -> bool:
        return any(record.seconds for record in self.records)

    @property
    def place_rows(self) -> list[Row]:
        return [("folder", short(self.home)), ("resume", resume_command(self.home))]

    @contextmanager
    def own_code(self) -> Iterator[Workspace | None]:
        """Use the user's prompts, and the snapshot of their code."""
        spec = self.records[0].spec
        with replaced_by(spec.prompts), running_from(self.snapshot, spec) as workspace:
            yield workspace

    def begin(self, *watchers: Watcher | None) -> None:
        """From here on the watchers hear every event, of which a raised budget is the first."""
        for journal in self.journals:
            journal.watchers += filter(None, watchers)
            if journal.record.budget != self.budget:
                journal.add(events.BudgetRaised(self.budget))

    def _goes_on(self, record: Record) -> bool:
        return record.stopped is None or (record.budget != self.budget and not record.stopped.final)
