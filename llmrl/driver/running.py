"""Running the study in a folder, with its terminal, its MLflow view and its final files."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from llmrl.core import events
from llmrl.core.errors import BadInput, BrokenBaseline, Halt, LlmrlError, SeedIgnored
from llmrl.core.record import Record
from llmrl.driver.ab import run_sides
from llmrl.driver.changes import NO_CHANGES, Changes
from llmrl.driver.opening import OpenStudies, make_study, reachable_store
from llmrl.driver.planning.plan import plan_rows, snapshot_rows
from llmrl.driver.preset_driver import driver_of
from llmrl.execution.executors import Executor, LocalExecutor
from llmrl.report.commands import (
    resume_command,
)
from llmrl.report.console.race import RaceTerminal
from llmrl.report.console.terminal import Terminal
from llmrl.report.mlflow.tracking import Tracker
from llmrl.report.next_steps import next_steps
from llmrl.report.plots import save_plots
from llmrl.report.views import Views, handed_on_files
from llmrl.runtime.components import build
from llmrl.search.contest import has_small_cycles
from llmrl.search.exports import export
from llmrl.search.folder import read_spec
from llmrl.search.study import Study


def run_folder(
    folder: Path, executor: Executor | None = None, label: str = "", changes: Changes = NO_CHANGES
) -> Record:
    """Take the study to its end. The caller holds the folder's lock.

    `label` marks one of several studies that share a terminal.
    """
    spec = read_spec(folder)
    if driver := driver_of(spec):
        return driver.run(folder, [folder], changes)[0]
    if spec.sides:
        return run_sides(folder, spec, changes)
    opened = OpenStudies(folder, [folder], changes)
    (journal,), budget, snapshot, uri = opened.journals, opened.budget, opened.snapshot, opened.uri
    record, spec = journal.record, journal.record.spec
    own = (views.terminal(label) for views in Views.all(spec.setup))
    screen = next(filter(None, own), None) or (RaceTerminal if spec.is_race else Terminal)(label)
    with screen as terminal, contextlib.ExitStack() as stack:
        workspace = stack.enter_context(opened.own_code())
        if executor is None or has_small_cycles(build(spec.gate)):
            executor = LocalExecutor()
        stack.enter_context(executor)
        study = make_study(
            folder, journal, budget, executor, terminal, snapshot, workspace, interactive=not label
        )
        rows = [*plan_rows(spec, budget, asks_model=opened.goes_on), *snapshot_rows(snapshot)]
        terminal.plan(rows, opened.place_rows)
        stack.enter_context(terminal.following(folder, [journal], study.workers))
        tracker = None
        if store := reachable_store(uri, folder, terminal):
            tracker = stack.enter_context(Tracker(folder, store, terminal))
            if not record.finished:  # the store opens while the first worker starts
                tracker.show(record)
            # A study that was killed after its last event has none left to pass on.
            stack.callback(tracker.show, record)
        if opened.is_resumed:
            done = f"run {len(record.race.runs)}" if spec.is_race else f"cycle {len(record.cycles)}"
            terminal.notice(f"resuming after {done}")
        opened.begin(terminal, tracker)
        live = _run_watched(study)
        files = [*export(folder, record), *save_plots(record, folder), *live]
        files = list(dict.fromkeys([*files, *handed_on_files(spec, folder)]))
        terminal.result(record, next_steps(folder, record, files, uri))
    return record


def _run_watched(study: Study) -> list[Path]:
    """Returns the files that were kept current as it ran."""
    with contextlib.ExitStack() as stack:
        kept = [
            stack.enter_context(views.live_files(study.folder, study.journal))
            for views in Views.all(study.record.spec.setup)
        ]
        _run(study)
    return [path for paths in kept for path in paths]


def _run(study: Study) -> None:
    try:
        study.run()
    except BaseException as error:
        with contextlib.suppress(OSError):  # the disk may be what failed
            study.journal.add(events.Paused(type(error).__name__))
        if isinstance(error, BadInput) and not isinstance(error, SeedIgnored):
            again = resume_command(study.folder)
            raise BadInput(f"{error}\nThe study is saved. To go on with it: {again}") from None
        if isinstance(error, OSError):
            raise Halt(f"The study's files cannot be written: {error}") from None
        raise


@contextlib.contextmanager
def resumable(folder: Path) -> Iterator[None]:
    """Add the command that resumes `folder` to whatever interrupts the work on it."""
    advice = f"Nothing is lost. Continue with: {resume_command(folder)}"
    try:
        yield
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(advice)
        raise
    except BrokenBaseline as error:
        again = f"If the machine is, as with a missing package, mend that: {resume_command(folder)}"
        raise Halt(f"{error}\n{again}") from None
    except (Halt, OSError) as error:
        raise Halt(f"{error}\n{advice}") from None
    except LlmrlError:
        raise
    except Exception as error:
        error.add_note(advice)
        raise
