"""Running `llmrl ab`'s study. Each side has a folder with its own snapshot and trials."""

import contextlib
from dataclasses import replace
from pathlib import Path

from llmrl.core import events
from llmrl.core.record import Record
from llmrl.core.spec import SIDE_FOLDERS, Spec
from llmrl.core.trials import Evaluator
from llmrl.driver.changes import Changes
from llmrl.driver.opening import place_rows, reachable_store
from llmrl.driver.planning.caps import current_budget
from llmrl.driver.planning.plan import ab_rows
from llmrl.driver.user_code import workspace_of
from llmrl.execution.executors import LocalExecutor
from llmrl.execution.snapshot import Snapshot
from llmrl.report.commands import command, short
from llmrl.report.console.race import RaceTerminal
from llmrl.report.mlflow.tracking import Tracker
from llmrl.report.plots import save_plots
from llmrl.runtime.components import build, with_values
from llmrl.search.budget import BudgetTracker
from llmrl.search.exports import summary
from llmrl.search.journal import Journal
from llmrl.search.race.ab import ABTest
from llmrl.search.runner import Runner
from llmrl.storage.files import write_json


def run_sides(folder: Path, spec: Spec, changes: Changes) -> Record:
    """This process loads neither side's code, as each worker would inherit its path."""
    assert spec.sides is not None
    journal = Journal(folder, spec)
    record = journal.record
    budget = current_budget(folder, [record], changes)
    sides = spec, replace(spec, setup=spec.sides.setup, baseline=spec.sides.candidate)
    with RaceTerminal() as terminal, contextlib.ExitStack() as stack:
        executor, runners = LocalExecutor(spec.gate["workers"] or 1), {}
        for name, side in zip(SIDE_FOLDERS, sides, strict=True):
            (home := folder / name).mkdir(parents=True, exist_ok=True)
            snapshot = _snapshot(home, changes, goes_on=record.test is None or bool(changes.budget))
            workspace = stack.enter_context(workspace_of(snapshot, side))
            parts = (
                executor,
                BudgetTracker(journal, build(spec.gate)),
                terminal,
                snapshot,
                workspace,
            )
            evaluator = _evaluator_for_b(folder, spec) if side is not spec else None
            runners[side.baseline.id] = Runner(home, Journal(home, side), *parts, evaluator)
        stack.enter_context(executor)
        terminal.plan(ab_rows(spec, budget), place_rows(folder))
        stack.enter_context(terminal.following(folder, [journal], executor.workers))
        journal.watchers.append(terminal)
        uri = changes.tracking.get("uri", spec.tracking.uri)
        if store := reachable_store(uri, folder, terminal):
            journal.watchers.append(
                tracker := stack.enter_context(Tracker(folder, store, terminal))
            )
            stack.callback(tracker.show, record)
        if record.budget != budget:
            journal.add(events.BudgetRaised(budget))
        ABTest(journal, lambda side: runners[side.id], terminal).run()
        write_json(folder / "summary.json", summary(record))
        save_plots(record, folder)
        rows = [
            ("files", short(folder / "summary.json")),
            ("report", command("report", short(folder))),
        ]
        terminal.result(record, rows)
    return record


def _evaluator_for_b(folder: Path, spec: Spec) -> Evaluator | None:
    if not (spec.sides and spec.sides.scored_by == "a"):
        return None
    agent = with_values(spec.setup.agent, "agent", spec.baseline)
    return Evaluator(agent, folder.absolute() / SIDE_FOLDERS[0])


def _snapshot(home: Path, changes: Changes, goes_on: bool) -> Snapshot | None:
    if (snapshot := Snapshot.read(home)) and goes_on:
        snapshot = snapshot.ignoring(changes.ignore)
        snapshot.verify()
    return snapshot
