"""The comparison of the players: a table of findings for each environment."""

from collections.abc import Sequence
from functools import partial

from llmrl.core.text import count
from llmrl.presets.llm_agent.preset import (
    Finding,
    Standing,
)
from llmrl.presets.llm_agent.report.cells import Study, sort_runs
from llmrl.presets.llm_agent.report.files import write_files
from llmrl.presets.llm_agent.report.grid import save_grids
from llmrl.presets.llm_agent.standings import standings
from llmrl.report.comparison import Report, Section, Table
from llmrl.report.formatting import figure, interval

_MANY_FALLBACKS = 0.05
_NO_FINDING = "No run was played to its end, so there is no finding."
_KEY = """\
Score is the mean return of an episode. Improved is a run's later episodes less its earlier ones.
Each has its own 95% interval over runs. "yes" and "worse" allow for every question in this table;
"perhaps" holds only when asked alone, so try it again with another seed. "no" means not shown.
"-": too few to tell."""


def players_report(studies: Sequence[Study]) -> Report:
    cells, notes = sort_runs(studies)
    found = standings(cells)
    sections = [_section(env, found) for env in dict.fromkeys(each.env for each in found)]
    said = [_KEY, *_illegal_replies(found)] if found else [_NO_FINDING]
    return Report(
        sections, [*said, *notes], partial(write_files, cells, found), partial(save_grids, cells)
    )


def _section(env: str, found: Sequence[Standing]) -> Section:
    rows = [
        [
            each.player,
            str(each.runs),
            figure(each.score),
            _said(each.over_random, each.runs),
            _said(each.improvement, each.runs),
        ]
        for each in found
        if each.env == env
    ]
    return Section(
        "", [Table([[env, "runs", "score", "beat random?", "improved?"], *rows], left=(0, 3, 4))]
    )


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
