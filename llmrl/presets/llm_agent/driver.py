"""Running, reporting on and syncing studies in which the model is the agent."""

import re
from collections.abc import Sequence
from contextlib import ExitStack, chdir
from dataclasses import replace
from itertools import chain
from pathlib import Path

from llmrl.core import events
from llmrl.core.budget import Budget, Spent
from llmrl.core.errors import BadInput, Halt, LlmrlError
from llmrl.core.record import Record
from llmrl.core.spec import Spec
from llmrl.core.text import count, digest, duration
from llmrl.driver.budget_check import amount_words, default_words, model_needs, refuse_caps
from llmrl.driver.building import make_llm
from llmrl.driver.changes import Changes, reachable_store
from llmrl.driver.default_cap import current_budget, default_caps
from llmrl.driver.model_cost import cap_override
from llmrl.driver.preset_driver import Driver
from llmrl.driver.user_code import running_from, snapshot_for
from llmrl.execution.snapshot import Snapshot
from llmrl.llm.conversation import Conversation
from llmrl.llm.interface import LLM, Question
from llmrl.presets.llm_agent.plan import Row, caps_for, play_rows, run_costs, sample_questions
from llmrl.presets.llm_agent.preset import (
    Play,
    Standing,
)
from llmrl.presets.llm_agent.report.cells import Study, places, sort_runs
from llmrl.presets.llm_agent.report.files import RESULTS, TRAJECTORIES, write_files
from llmrl.presets.llm_agent.report.grid import save_grids
from llmrl.presets.llm_agent.report.table import RunCounter, findings_text
from llmrl.presets.llm_agent.report.tracking import RunTracker
from llmrl.presets.llm_agent.report.views import report_view, study_views
from llmrl.presets.llm_agent.scheduler import Entrant, Schedule
from llmrl.presets.llm_agent.standings import standings, summary
from llmrl.prompts import replaced_by
from llmrl.report.commands import command, repeat_command, resume_command, short, ui_command
from llmrl.report.comparison import Report
from llmrl.report.console.printing import say, writing_to
from llmrl.report.console.terminal import Terminal
from llmrl.report.formatting import spending
from llmrl.report.html.page import Overview, Picture
from llmrl.report.mlflow import tracking
from llmrl.search.folder import SPEC_FILE, SWEEP_FILE, read_spec, read_study, read_sweep
from llmrl.search.journal import Journal
from llmrl.storage.files import write_json


class PlayDriver(Driver):
    subject, viewer = "a model is the agent", "analyze"

    def check(self, specs: Sequence[Spec], terminal: Terminal, asks_model: bool) -> None:
        """Runs begin with the first study's, so the caps must pay for one of those."""
        first = specs[0]
        with replaced_by(first.prompts):
            terminal.plan(
                play_rows(specs, first.budget, Play.of(first.setup).in_flight, asks_model)
            )
            (likely,), enough = run_costs([first]), caps_for([first], runs=1)
        refuse_caps(first.budget, list(model_needs(likely, enough)), "one run")

    def check_default_cap(self, specs: Sequence[Spec]) -> None:
        for name in default_caps(specs):
            with replaced_by(specs[0].prompts):
                costs = zip(specs, run_costs(specs), strict=True)
                needed = sum(getattr(cost, name) * spec.test_seeds for spec, cost in costs)
                if needed > getattr(specs[0].budget, name):
                    raise BadInput(
                        f"These runs need about {amount_words(name, needed)}, and "
                        f"{default_words(name)}.\n"
                        f"Add {cap_override(name, getattr(caps_for(specs), name))} to pay for "
                        "them all, a lower value for some, or budget.usd=null for no cap."
                    )

    def first_question(self, spec: Spec, conversation: Conversation) -> Question[int]:
        return sample_questions(spec, conversation)[0]

    def run(self, home: Path, folders: Sequence[Path], changes: Changes) -> list[Record]:
        return _play(home, folders, changes)

    def compare(self, studies: Sequence[Study], out: Path) -> None:
        with writing_to(out):
            found, files, notes = _write_report(studies, out)
        say("\n".join([findings_text(found), *notes, "", *map(str, files)]))

    def overview(self, studies: Sequence[Study], scratch: Path) -> Overview:
        cells, notes = sort_runs(studies)
        grids = [path for path in save_grids(cells, scratch) if path.suffix == ".png"]
        names = ("Cumulative reward.", "The return of each episode.")
        spent = spending(sum((record.spent for _, record in studies), Spent()), "run")
        again = "\n".join(repeat_command(record.spec) for _, record in studies)
        return Overview(
            Report(notes=[*notes, f"Spent: {spent}."]),
            pictures=[Picture.of(path, name) for path, name in zip(grids, names, strict=False)],
            findings=findings_text(standings(cells)),
            commands={f"To repeat its {count(len(studies), 'cell')}:": again},
        )

    def sync(self, home: Path, uri: str) -> None:
        folders = list(read_sweep(home).specs) if (home / SWEEP_FILE).exists() else [home]
        studies = [
            (folder, read_study(folder)) for folder in folders if (folder / SPEC_FILE).exists()
        ]
        views = [study_views(record, folder) for folder, record in studies]
        names = (RESULTS, TRAJECTORIES, "results.png", "results.pdf", "returns.png", "returns.pdf")
        if files := [home / name for name in names if (home / name).is_file()]:
            found, records = standings(sort_runs(studies)[0]), [record for _, record in studies]
            views.append(iter([report_view(records, home, found, files)]))
        tracking.send(chain.from_iterable(views), uri)


def _play(home: Path, folders: Sequence[Path], changes: Changes) -> list[Record]:
    journals = [Journal(folder, read_spec(folder)) for folder in folders]
    records = [journal.record for journal in journals]
    first = records[0].spec
    working = any(not record.finished for record in records) or changes.budget
    snapshot = snapshot_for(home, first, None, changes.ignore) if working else Snapshot.read(home)
    # A kill may have left a raised budget in only the first journals.
    budget = current_budget(home, records, changes)
    in_flight = changes.in_flight or Play.of(first.setup).in_flight
    for journal in journals:
        if reconnection := changes.reconnection(journal.record.spec):
            journal.add(events.Reconnected(reconnection))
    uri = changes.tracking.get("uri", first.tracking.uri)
    asks = any(r.stopped is None or (r.budget != budget and not r.stopped.final) for r in records)
    with Terminal() as terminal, ExitStack() as stack:
        stack.enter_context(replaced_by(first.prompts))
        workspace = stack.enter_context(running_from(snapshot, first))
        rows = play_rows([record.spec for record in records], budget, in_flight, asks)
        terminal.plan(rows, [("folder", short(home)), ("resume", resume_command(home))])
        entrants = _entrants(folders, journals, budget)
        labels = {each.journal.record.spec.study_id: each.label for each in entrants}
        counter = RunCounter(records, labels, terminal)
        if any(record.seconds for record in records):
            terminal.notice(f"resuming with {counter.done} of {counter.total} runs done")
        tracker = _tracker(home, entrants, uri, terminal, stack)
        for journal in journals:
            journal.watchers += [counter, *([tracker] if tracker else [])]
            if journal.record.budget != budget:
                journal.add(events.BudgetRaised(budget))
        with chdir(workspace.project if workspace else "."):
            errors = Schedule(entrants, budget, in_flight, terminal).play()
        if snapshot:
            snapshot.verify()
        studies = list(zip(folders, records, strict=True))
        for folder, record in studies:
            if record.finished:
                write_json(folder / "summary.json", summary(record))
        if errors and not counter.done:
            raise _combined(errors, home)
        terminal.progress("writing the report")
        found, files, notes = _write_report(studies, home)
        terminal.progress("")
        say("\n".join(["", findings_text(found), *notes, ""]))
        terminal.rows(_closing_rows(records, counter, home, files, uri))
        if tracker:
            tracker.report(report_view(records, home, found, files))
        if errors:
            raise _combined(errors, home)
    return records


def _entrants(
    folders: Sequence[Path], journals: Sequence[Journal], budget: Budget
) -> list[Entrant]:
    models: dict[str, LLM] = {}
    entrants, records = [], [journal.record for journal in journals]
    seeded = len({record.spec.seed for record in records}) > 1
    capped = any(cap is not None for cap in (budget.llm_calls, budget.tokens, budget.usd))
    costs = run_costs([r.spec for r in records]) if capped else [Spent()] * len(records)
    for folder, journal, (row, column), cost in zip(
        folders, journals, places(records), costs, strict=True
    ):
        spec = journal.record.spec
        assert spec.llm is not None
        llm = make_llm(spec.llm, folder)
        if not hasattr(llm, "folder"):  # what one study learns of a server holds for the next
            llm = models.setdefault(digest(spec.llm), llm)
        label = f"{row} on {column}" + (f" seed={spec.seed}" if seeded else "")
        entrants.append(Entrant(label, folder, journal, llm, cost))
    return entrants


def _tracker(
    home: Path, entrants: Sequence[Entrant], uri: str | None, terminal: Terminal, stack: ExitStack
) -> RunTracker | None:
    if not (store := reachable_store(uri, home, terminal)):
        return None
    folders = {each.journal.record.spec.study_id: each.folder for each in entrants}
    tracker = stack.enter_context(RunTracker(home, folders, store, terminal))
    for entrant in entrants:
        tracker.show(entrant.journal.record)
    return tracker


def _write_report(
    studies: Sequence[Study], out: Path
) -> tuple[list[Standing], list[Path], list[str]]:
    cells, notes = sort_runs(studies)
    found = standings(cells)
    return found, [*write_files(cells, found, out), *save_grids(cells, out)], notes


def _closing_rows(
    records: Sequence[Record], counter: RunCounter, home: Path, files: list[Path], uri: str | None
) -> list[Row]:
    total = sum((record.spent for record in records), Spent())
    spent = spending(replace(total, trials=counter.done), "whole run")
    rows = [("spent", f"{spent}, {duration(max(r.seconds for r in records))}")]
    models = {str(r.spec.model): make_llm(r.spec.llm) for r in records if r.spec.llm}
    if unpriced := [name for name, llm in models.items() if llm.price(1, 1) is None]:
        rows.append(("not priced", ", ".join(unpriced)))
    if reasons := [r.stopped.reason for r in records if r.stopped and not r.stopped.final]:
        rows.append(("stopped", f"after {counter.done} of {counter.total} runs. {reasons[0]}"))
        if cap := re.search(r"budget\.\w+", reasons[0]):
            rows.append(("go on", f"{resume_command(home)} {cap[0]}=MORE"))
    rows.append(("files", f"{short(home)}: {', '.join(path.name for path in files)}"))
    rows.append(("heatmaps", command("analyze", short(home / TRAJECTORIES))))
    return [*rows, ("see it in MLflow", ui_command(uri))] if uri else rows


def _combined(errors: Sequence[LlmrlError], home: Path) -> LlmrlError:
    reasons = "\n".join(dict.fromkeys(map(str, errors)))
    if all(isinstance(error, BadInput) for error in errors):
        return BadInput(f"{reasons}\nThe runs are saved. To go on: {resume_command(home)}")
    return Halt(reasons)
