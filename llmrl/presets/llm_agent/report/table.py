"""Runs in the terminal: a line as each one ends, and the table of findings."""

from collections.abc import Mapping, Sequence

from llmrl.core import events
from llmrl.core.record import Record
from llmrl.core.text import count
from llmrl.core.watcher import Watcher
from llmrl.presets.llm_agent.preset import (
    MODEL,
    RANDOM,
    Finding,
    Played,
    Standing,
    whole_runs,
)
from llmrl.report.console.printing import table_lines
from llmrl.report.formatting import figure, interval

_MANY_FALLBACKS = 0.05
_KEY = """\
Score is the mean return of an episode. Improved is a run's later episodes less its earlier ones.
Each has its own 95% interval over runs. "yes" and "worse" allow for every question in this table;
"perhaps" holds only when asked alone, so try it again with another seed. "no" means not shown.
"-": too few to tell."""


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
        if not isinstance(event, Played):
            return
        run, said = event.run, f"cut short after {count(event.run.steps, 'step')}"
        if run.whole:
            scores = [figure(run.metrics[role]["score"]) for role in (MODEL, RANDOM)]
            said = f"score {scores[0]}, random {scores[1]}"
        if run.repaired or run.fallbacks:
            said += f"; {run.repaired:,} repaired, {count(run.fallbacks, 'fallback')}"
        label = self._labels[record.spec.study_id]
        self._out.notice(f"[{self.done}/{self.total}] {label}, run {run.number}: {said}")


def findings_text(standings: Sequence[Standing]) -> str:
    if not standings:
        return "No run was played to its end, so there is no finding."
    rows: list[list[str]] = []
    for env in dict.fromkeys(standing.env for standing in standings):
        rows += [[""] * 5, [env, "runs", "score", "beat random?", "improved?"]]
        rows += [
            [
                f"  {each.player}",
                str(each.runs),
                figure(each.score),
                _said(each.over_random, each.runs),
                _said(each.improvement, each.runs),
            ]
            for each in standings
            if each.env == env
        ]
    lines = table_lines(rows[1], rows[2:], left=(0, 3, 4))
    return "\n".join([*lines, "", _KEY, *_illegal_replies(standings)])


def _said(finding: Finding | None, runs: int) -> str:
    if finding is None:
        return "-"
    fewer = f", {count(finding.runs, 'run')}" if finding.runs < runs else ""
    ends = finding.interval
    said = interval(ends) if ends.low < ends.high else f"{figure(ends.mean, '+')} in every run"
    return f"{finding.answer:<7} {said}{fewer}"


def _illegal_replies(standings: Sequence[Standing]) -> list[str]:
    lines = []
    for model in dict.fromkeys(each.player for each in standings if each.is_model):
        own = [each for each in standings if each.is_model and each.player == model]
        repaired, fallbacks = sum(s.repaired for s in own), sum(s.fallbacks for s in own)
        lines.append(
            f"{model}: {count(sum(each.steps for each in own), 'step')}, {repaired:,} repaired, "
            f"{fallbacks:,} taken by the fallback."
        )
        if doubtful := [s.env for s in own if s.fallbacks > _MANY_FALLBACKS * s.steps]:
            lines[-1] += f" In {', '.join(doubtful)}, its figures are partly the fallback's."
    return lines
