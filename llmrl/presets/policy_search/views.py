"""Showing a study of many cheap cycles: a line for what matters, and none for the rest."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from rich.text import Text

from llmrl.core import events
from llmrl.core.candidates import describe_changes
from llmrl.core.evidence import searches
from llmrl.core.record import Cycle, Record
from llmrl.core.text import count, show
from llmrl.core.verdicts import SealedTest
from llmrl.presets.policy_search.live_files import LOG, PLOT, LiveFiles, save_progress
from llmrl.presets.policy_search.state import (
    Commented,
    Confirmation,
    Confirmed,
    ScreensState,
    WarmedUp,
)
from llmrl.report import verdict_text
from llmrl.report.console.terminal import COLOURS, Terminal
from llmrl.report.formatting import figure, safe_line
from llmrl.report.mlflow.runs import Point, Run, identity, measured_points, safe_run
from llmrl.report.study_text import key_metrics
from llmrl.report.views import Rows, Views
from llmrl.runtime.components import component_class
from llmrl.search.journal import Journal

# Past this many cycles, a periodic study logs metrics for one in twenty, and for each new best.
_THINNED_FROM, _THINNING = 500, 20
_READING_SECONDS = 1.0  # the steps of a cycle that is quicker than this cannot be read


class ScreensViews(Views):
    files = (LOG, PLOT)
    many_cycles = True

    def terminal(self, label: str) -> Terminal:
        return ScreeningTerminal(label)

    def result_rows(self, record: Record) -> Rows:
        if not (record.test and record.cycles):
            return []
        rows = [("best seen", best_seen(record, record.test)), ("found by", found_by(record))]
        return [row for row in rows if row[1]]

    @contextmanager
    def live_files(self, folder: Path, journal: Journal) -> Iterator[list[Path]]:
        if not searches(component_class(journal.record.spec.proposer)):
            yield []
            return
        with LiveFiles(folder, journal.record) as live:
            journal.watchers.append(live)
            yield live.paths

    def save_curves(self, record: Record, path: Path) -> bool:
        if record.cycles:
            save_progress(record, path)
        return bool(record.cycles)

    def replayed_events(self, record: Record) -> list[events.Event]:
        return [*ScreensState.of(record).comments]

    def facts(self, record: Record) -> Rows:
        comments = [each for each in ScreensState.of(record).comments if each.text]
        return [("user comment", f"{c.text} (after cycle {c.after_cycle})") for c in comments]

    def incumbent_scores(self, record: Record) -> list[tuple[int, float]]:
        metric = record.spec.objective.metric
        return [
            (record.cycles[found.after_cycle - 1].spent.env_steps, found.confirmed.metrics[metric])
            for found in ScreensState.of(record).confirmations
            if found.kind == "accepted" and found.confirmed
        ]

    def points(self, record: Record) -> dict[Point, float]:
        points = {
            (f"search.{name}", cycle.number): value
            for cycle in record.cycles
            for name, value in _screen_points(record, cycle).items()
        }
        accepted = 0
        for found in ScreensState.of(record).confirmations:
            accepted += found.kind == "accepted"
            points["search.accepted", found.after_cycle] = accepted
            if found.kind == "accepted" and found.confirmed:
                for name in key_metrics(record.spec, found.confirmed):
                    points[f"incumbent.{name}", found.after_cycle] = found.confirmed.metrics[name]
        return points

    def runs(
        self, record: Record, skip: int, files_of: Callable[[Cycle], Mapping[str, str]]
    ) -> list[Run]:
        return [
            _confirmation_run(record, number, found, files_of(record.cycles[found.cycle - 1]))
            for number, found in enumerate(ScreensState.of(record).confirmations, start=1)
            if found.after_cycle >= skip
        ]


class ScreeningTerminal(Terminal):
    """It shows the model's cycles, each new best, failures, and every confirmation."""

    _standing, _judged = "", 0.0

    def progress(self, activity: str, done: int = 0, total: int = 0) -> None:
        if activity and self._standing and time.monotonic() - self._judged < _READING_SECONDS:
            activity, done, total = self._standing, 0, 0
        super().progress(activity, done, total)

    def event(self, event: events.Event, record: Record) -> None:
        metric = record.spec.objective.metric
        match event:
            case events.Proposed():
                pass
            case events.Judged():
                best = figure(ScreensState.of(record).best_screen(record)[1].metrics[metric])
                episodes = count(record.episodes, "episode")
                self._standing = f"cycle {event.cycle:,}, {episodes}, best seen {best}"
                self._judged = time.monotonic()
                self._screened(record.cycles[-1], record)
            case WarmedUp(scores) if scores and not self._label:
                sign = record.spec.objective.sign
                best = figure(sign * max(sign * score for _, score in scores))
                drawn = count(len(scores), "random vector")
                self._row("warm-up", f"{drawn}, one seed each; the best {metric} was {best}")
            case Confirmed(found):
                verdict = Text(found.kind, f"bold {COLOURS[found.kind]}")
                reason = verdict_text.plain(found.reason)
                self._line("confirm", verdict + f"  cycle {found.cycle}: {reason}")
            case Commented(_, _, text) if text:
                self._line("comment", Text(text, "italic"))
            case _:
                super().event(event, record)

    def _screened(self, cycle: Cycle, record: Record) -> None:
        verdict, patches = cycle.verdict, cycle.proposal.patches
        head, patch = f"cycle {cycle.number}", patches[verdict.leader or 0] if patches else None
        if patch is None:
            return self._line(head, Text(f"invalid  {verdict.reason}", COLOURS["invalid"]))
        calls_before = record.cycles[-2].spent.llm_calls if cycle.number > 1 else 0
        notable = verdict.leader is not None or verdict.kind == "invalid"
        written = patch.author == "llm" and cycle.spent.llm_calls > calls_before
        if self._label or not (notable or written):
            return None
        values = list(patch.candidate.values.values())
        shown = (
            show(*values) if len(values) == 1 else describe_changes(cycle.parent, patch.candidate)
        )
        reason = verdict_text.plain(verdict.reason).removesuffix(", not yet confirmed")
        self._line(head, Text(f"{reason}  {patch.author} {shown}", "bold" if notable else ""))
        if written and patch.explanation:
            self._line("", Text(safe_line(patch.explanation, 200), "italic"))
        return None

    def _line(self, head: str, text: Text) -> None:
        if self._label:
            self._single(f"{head} {text.plain}")
        else:
            text.plain = self._clean(text.plain)
            self._row(head, text)


def best_seen(record: Record, test: SealedTest) -> str:
    """The figure that papers print, beside the one that can be trusted."""
    state = ScreensState.of(record)
    metric, (candidate, found) = record.spec.objective.metric, state.best_screen(record)
    other = "" if candidate.id == test.best_id else ", which is another vector's"
    where = f"in cycle {state.leader[0]}" if state.leader else "by the baseline"
    return (
        f"{metric} {figure(found.metrics[metric])} on {count(found.seeds, 'screening seed')}, "
        f"{where}, against {figure(test.best.metrics[metric])} on held-out seeds{other}. The "
        f"first was picked for being high. The search took {count(record.episodes, 'episode')}."
    )


def found_by(record: Record) -> str:
    """Who chose a periodic study's winner, so that a model is not credited with a sampler's."""
    kept = [found for found in ScreensState.of(record).confirmations if found.kind == "accepted"]
    kept = [found for found in kept if record.variant(found.cycle, found.index) == record.incumbent]
    if not kept:
        return ""
    who = record.cycles[kept[-1].cycle - 1].proposal.patches[kept[-1].index].author
    if who == "llm":
        return f"{record.spec.model}"
    if who.startswith("llm+"):
        return f"{who.removeprefix('llm+')}, starting from a vector by {record.spec.model}"
    return f"{who}; no model had a part in it"


def _screen_points(record: Record, cycle: Cycle) -> dict[str, float]:
    leader, metric = cycle.verdict.leader, record.spec.objective.metric
    if leader is None and cycle.number > _THINNED_FROM and cycle.number % _THINNING:
        return {}
    points: dict[str, float] = {"episodes": cycle.episodes, "env_steps": cycle.spent.env_steps}
    if cycle.verdict.variants and (found := cycle.verdict.variants[leader or 0].measurement):
        points[metric] = found.metrics[metric]
        if leader is not None:
            points["best_seen"] = found.metrics[metric]
    return points


def _confirmation_run(
    record: Record, number: int, found: Confirmation, texts: Mapping[str, str]
) -> Run:
    patch = record.cycles[found.cycle - 1].proposal.patches[found.index]
    tags = {
        "kind": "confirmation",
        "verdict": found.kind,
        "reason": verdict_text.plain(found.reason),
    }
    points = measured_points(record, found.confirmed) if found.confirmed else {}
    if found.gain:
        points |= {(f"confirm.gain_{k}", 0): v for k, v in asdict(found.gain).items()}
    return safe_run(
        f"confirmation.{number}",
        f"cycle {found.cycle} on fresh seeds: {found.kind}",
        "FINISHED",
        {**identity(record), "cycle": found.cycle, **patch.candidate.values},
        {**tags, "author": patch.author, "candidate": patch.candidate.id},
        points,
        texts,
    )
