"""Opening studies to work on them: their journals, their caps, their code and their prompts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from llmrl.core import events
from llmrl.core.budget import Budget
from llmrl.core.record import Record
from llmrl.core.watcher import Watcher
from llmrl.driver.building import make_llm, space_of
from llmrl.driver.changes import Changes
from llmrl.driver.planning.caps import current_budget
from llmrl.driver.user_code import running_from, snapshot_for
from llmrl.execution.executors import Executor
from llmrl.execution.snapshot import Snapshot
from llmrl.execution.workspace import Workspace
from llmrl.llm.conversation import Conversation
from llmrl.llm.replay import Replay
from llmrl.prompts import replaced_by
from llmrl.report.commands import command, resume_command, short
from llmrl.report.console.terminal import Row
from llmrl.report.mlflow.uri import unmasked
from llmrl.runtime.components import build
from llmrl.search.budget import BudgetTracker
from llmrl.search.callback import Callback
from llmrl.search.contest import SearchGate
from llmrl.search.folder import read_spec, sweep_of
from llmrl.search.inbox import Inbox
from llmrl.search.journal import Journal
from llmrl.search.runner import Runner
from llmrl.search.study import Study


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
        return place_rows(self.home)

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


def place_rows(folder: Path) -> list[Row]:
    """The end of a plan."""
    status = command("status", short(folder))
    return [("folder", short(folder)), ("status", status), ("resume", resume_command(folder))]


def make_study(
    folder: Path,
    journal: Journal,
    budget: Budget,
    executor: Executor,
    watcher: Watcher,
    snapshot: Snapshot | None = None,
    workspace: Workspace | None = None,
    interactive: bool = False,
) -> Study:
    """The study in a folder, ready to run. This reads the tape and writes nothing."""
    spec = journal.record.spec
    gate = build(spec.gate)
    budget_tracker = BudgetTracker(journal, gate)
    conversation = replayed = None
    if spec.llm is not None:
        llm = make_llm(spec.llm, folder)
        conversation = Conversation(llm, folder, budget, watcher, budget_tracker.search_seconds)
        replayed = llm.folder if isinstance(llm, Replay) else None
    kind = gate.study_class() if isinstance(gate, SearchGate) else Study
    return kind(
        folder=folder,
        journal=journal,
        space=space_of(spec),
        proposer=build(spec.proposer, llm=conversation),
        gate=gate,
        runner=Runner(folder, journal, executor, budget_tracker, watcher, snapshot, workspace),
        budget_tracker=budget_tracker,
        watcher=watcher,
        inbox=Inbox(folder, replayed),
        conversation=conversation,
        callbacks=Callback.all(spec.setup),
        interactive=interactive,
    )


def reachable_store(uri: str | None, folder: Path, watcher: Watcher) -> str | None:
    """MLflow's URI with its password. If that is missing, the user is told how to catch up."""
    if not uri:
        return None
    if not (store := unmasked(uri)):
        again = command("sync", short(folder), "tracking.uri=...")
        watcher.notice(f"MLflow's password is not stored. To catch up later: {again}")
    return store
