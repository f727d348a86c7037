"""Running, reporting on and syncing studies in which the model is the agent."""

from collections.abc import Mapping, Sequence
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
from llmrl.core.watcher import Watcher
from llmrl.driver.building import make_llm
from llmrl.driver.changes import Changes
from llmrl.driver.opening import OpenStudies, reachable_store
from llmrl.driver.planning.caps import (
    amount_words,
    default_caps,
    default_words,
    model_needs,
    refuse_caps,
)
from llmrl.driver.planning.model_cost import cap_override
from llmrl.driver.preset_driver import Driver
from llmrl.llm.conversation import Conversation
from llmrl.llm.interface import LLM, Question
from llmrl.presets.llm_agent.comparison import RESULTS, TRAJECTORIES, players_report
from llmrl.presets.llm_agent.plan import Row, caps_for, play_rows, run_costs, sample_questions
from llmrl.presets.llm_agent.preset import MODEL, RANDOM, Play, Played, whole_runs
from llmrl.presets.llm_agent.scheduler import Schedule, ScheduledStudy
from llmrl.presets.llm_agent.standings import Study, places, summary
from llmrl.presets.llm_agent.tracking import RunTracker, report_view, study_views
from llmrl.prompts import replaced_by
from llmrl.report.commands import command, resume_command, short, ui_command
from llmrl.report.comparison import Report
from llmrl.report.console.printing import say
from llmrl.report.console.terminal import Terminal
from llmrl.report.formatting import figure, spending
from llmrl.report.mlflow import tracking
from llmrl.report.mlflow.sweep_view import final_view, group_of
from llmrl.runtime.components import has_field
from llmrl.search.folder import SPEC_FILE, SWEEP_FILE, read_study, read_sweep
from llmrl.search.journal import Journal
from llmrl.storage.files import write_json


class PlayDriver(Driver):
    title, subject, viewer = "The model as the agent", "a model is the agent", "analyze"
    about = (
        "This is a report by llmrl, a tool for reinforcement-learning experiments. Here nothing is "
        "trained: a language model is shown its history so far, and picks each action itself. Does "
        "it beat random play on the same seeds, and does it improve within a run? A reply with no "
        "legal action is sent back to be repaired, and failing that, a fallback picks the action."
    )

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

    def report(self, studies: Sequence[Study]) -> Report:
        return players_report(studies)

    def sync(self, home: Path, uri: str) -> None:
        folders = list(read_sweep(home).specs) if (home / SWEEP_FILE).exists() else [home]
        studies = [
            (folder, read_study(folder)) for folder in folders if (folder / SPEC_FILE).exists()
        ]
        group = group_of(folders[0])
        views = [study_views(record, folder, group) for folder, record in studies]
        names = (RESULTS, TRAJECTORIES, "results.png", "results.pdf", "returns.png", "returns.pdf")
        if files := [home / name for name in names if (home / name).is_file()]:
            views.append(iter([report_view(studies, home, files)]))
        if group:
            views.append(iter([final_view(home, players_report)]))
        tracking.send(chain.from_iterable(views), uri)


class RunCounter(Watcher):
    """Says `[current/total]` as each run ends. `labels` names the studies, by id."""

    def __init__(self, records: Sequence[Record], labels: Mapping[str, str], out: Watcher) -> None:
        self._records, self._labels, self._out = records, labels, out

    @property
    def done(self) -> int:
        return sum(len(whole_runs(record)) for record in self._records)

    @property
    def total(self) -> int:
        return sum(record.spec.test_seeds for record in self._records)

    def event(self, event: events.Event, record: Record) -> None:
        if not isinstance(event, Played) or MODEL not in event.run.metrics:
            return
        run, said = event.run, f"cut short after {count(event.run.steps, 'step')}"
        if run.whole:
            scores = [figure(run.metrics[role]["score"]) for role in (MODEL, RANDOM)]
            said = f"score {scores[0]}, random {scores[1]}"
        if run.repaired or run.fallbacks:
            said += f"; {run.repaired:,} repaired, {count(run.fallbacks, 'fallback')}"
        label = self._labels[record.spec.study_id]
        self._out.notice(f"[{self.done}/{self.total}] {label}, run {run.number}: {said}")


def _play(home: Path, folders: Sequence[Path], changes: Changes) -> list[Record]:
    opened = OpenStudies(home, folders, changes)
    journals, records, budget, uri = opened.journals, opened.records, opened.budget, opened.uri
    in_flight = changes.in_flight or Play.of(records[0].spec.setup).in_flight
    with Terminal() as terminal, opened.own_code() as workspace, ExitStack() as stack:
        rows = play_rows([record.spec for record in records], budget, in_flight, opened.goes_on)
        terminal.plan(rows, opened.place_rows)
        playing = _scheduled(folders, journals, budget)
        labels = {each.journal.record.spec.study_id: each.label for each in playing}
        counter = RunCounter(records, labels, terminal)
        if opened.is_resumed:
            terminal.notice(f"resuming with {counter.done} of {counter.total} runs done")
        stack.enter_context(terminal.following(home, journals))
        tracker = _tracker(home, playing, uri, terminal, stack)
        opened.begin(counter, tracker)
        with chdir(workspace.project if workspace else "."):
            errors = Schedule(playing, budget, in_flight, terminal).play()
        if opened.snapshot:
            opened.snapshot.verify()
        studies = list(zip(folders, records, strict=True))
        for folder, record in studies:
            if record.finished:
                write_json(folder / "summary.json", summary(record))
        if errors and not counter.done:
            raise _combined(errors, home)
        terminal.progress("writing the report")
        report = players_report(studies)
        files = report.save(home)
        terminal.progress("")
        say(f"\n{report.text()}\n")
        terminal.rows(_closing_rows(records, counter, home, files, uri))
        if tracker:
            tracker.report(report_view(studies, home, files))
        if errors:
            raise _combined(errors, home)
    return records


def _scheduled(
    folders: Sequence[Path], journals: Sequence[Journal], budget: Budget
) -> list[ScheduledStudy]:
    models: dict[str, LLM] = {}
    playing, records = [], [journal.record for journal in journals]
    seeded = len({record.spec.seed for record in records}) > 1
    capped = any(cap is not None for cap in (budget.llm_calls, budget.tokens, budget.usd))
    costs = run_costs([r.spec for r in records]) if capped else [Spent()] * len(records)
    for folder, journal, (row, column), cost in zip(
        folders, journals, places(records), costs, strict=True
    ):
        spec = journal.record.spec
        assert spec.llm is not None
        llm = make_llm(spec.llm, folder)
        if not has_field(spec.llm, "folder"):  # what one study learns of a server holds for all
            llm = models.setdefault(digest(spec.llm), llm)
        label = f"{row} on {column}" + (f" seed={spec.seed}" if seeded else "")
        playing.append(ScheduledStudy(label, folder, journal, llm, cost))
    return playing


def _tracker(
    home: Path,
    playing: Sequence[ScheduledStudy],
    uri: str | None,
    terminal: Terminal,
    stack: ExitStack,
) -> RunTracker | None:
    if not (store := reachable_store(uri, home, terminal)):
        return None
    folders = {each.journal.record.spec.study_id: each.folder for each in playing}
    tracker = stack.enter_context(RunTracker(home, folders, store, terminal))
    for study in playing:
        tracker.show(study.journal.record)
    return tracker


def _closing_rows(
    records: Sequence[Record], counter: RunCounter, home: Path, files: list[Path], uri: str | None
) -> list[Row]:
    total = sum((record.spent for record in records), Spent())
    spent = spending(replace(total, trials=counter.done), "whole run")
    rows = [("spent", f"{spent}, {duration(max(r.seconds for r in records))}")]
    models = {str(r.spec.model): make_llm(r.spec.llm) for r in records if r.spec.llm}
    if unpriced := [name for name, llm in models.items() if llm.price(1, 1) is None]:
        rows.append(("not priced", ", ".join(unpriced)))
    if stop := next((r.stopped for r in records if r.stopped and not r.stopped.final), None):
        rows.append(("stopped", f"after {counter.done} of {counter.total} runs. {stop.reason}"))
        if stop.cap:
            rows.append(("go on", f"{resume_command(home)} budget.{stop.cap}=MORE"))
    rows.append(("files", f"{short(home)}: {', '.join(path.name for path in files)}"))
    rows.append(("heatmaps", command("analyze", short(home / TRAJECTORIES))))
    return [*rows, ("see it in MLflow", ui_command(uri))] if uri else rows


def _combined(errors: Sequence[LlmrlError], home: Path) -> LlmrlError:
    reasons = "\n".join(dict.fromkeys(map(str, errors)))
    if all(isinstance(error, BadInput) for error in errors):
        return BadInput(f"{reasons}\nThe runs are saved. To go on: {resume_command(home)}")
    return Halt(reasons)
