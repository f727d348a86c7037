"""The comparison report, which is printed, written or shown in HTML, and that of arms."""

import textwrap
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from llmrl.core.errors import BadInput
from llmrl.core.record import Record
from llmrl.core.verdicts import Interval
from llmrl.report.console.printing import say, table_lines, writing_to
from llmrl.report.formatting import csv_text, figure, safe
from llmrl.report.plots import drawing
from llmrl.report.ranking import Arm, Comparison, rank
from llmrl.storage.files import write_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CSV_FORMAT = 1


class Table(NamedTuple):
    """`rows` begins with the heads. Columns are set to the right, but for those in `left`."""

    rows: Sequence[Sequence[str]]
    left: Collection[int] = (0,)
    footnotes: Sequence[str] = ()


class Section(NamedTuple):
    title: str
    tables: Sequence[Table]
    conclusion: str = ""


@dataclass(frozen=True)
class Report:
    """Whatever is compared: the arms of studies, trained agents, or models that play.

    `write` saves its data in a folder, and `draw` its figures. Each returns what it saved, and
    `draw` gives a caption with each.
    """

    sections: Sequence[Section] = ()
    notes: Sequence[str] = ()
    write: Callable[[Path], Sequence[Path]] = lambda _: ()
    draw: Callable[[Path], Mapping[Path, str]] = lambda _: {}

    def text(self) -> str:
        blocks = []
        for title, tables, conclusion in self.sections:
            for place, table in enumerate(tables):
                lines = table_lines(table.rows[0], table.rows[1:], table.left)
                blocks.append([title] * bool(title and not place) + [*lines, *table.footnotes])
            blocks += [[conclusion]] * bool(conclusion)
        return "\n\n".join("\n".join(lines) for lines in (*blocks, self.notes) if lines)

    def save(self, out: Path) -> list[Path]:
        with writing_to(out):
            return [*self.write(out), *self.draw(out)]

    def publish(self, out: Path) -> None:
        """Print it, and save its files in `out`."""
        say(f"\n{self.text()}\n")
        say("\n".join(map(str, self.save(out))))


def csv_files(tables: Mapping[str, Sequence[Sequence[object]]], out: Path) -> list[Path]:
    """Each table begins with its heads, and gains a column for the format."""
    for name, (heads, *rows) in tables.items():
        write_text(out / name, csv_text([[*heads, "format"], *([*r, CSV_FORMAT] for r in rows)]))
    return [out / name for name in tables]


def label_rows(axes: "Axes", labels: Sequence[Sequence[str]]) -> None:
    """Name a chart's rows from the top, each in a few lines."""
    texts = ["\n".join(textwrap.fill(safe(line), 38) for line in lines) for lines in labels]
    axes.set_yticks(range(len(texts)), texts, fontsize=9)
    axes.set_ylim(len(texts) - 0.5, -0.5)


def compare(studies: Sequence[tuple[Path, Record]], out: Path) -> None:
    """Print which arm did best, and write comparison.csv, differences.csv and comparison.png."""
    comparisons, left_out = rank(studies)
    if not comparisons:
        for line in left_out:
            say(line)
        raise BadInput(
            "There is no finished study to compare.\nFinish one with `llmrl resume DIR`."
        )
    arms_report(comparisons, left_out).publish(out)


def arms_report(comparisons: Sequence[Comparison], left_out: Sequence[str]) -> Report:
    if not comparisons:
        return Report(notes=left_out)
    tables = {
        "comparison.csv": _arms_csv(comparisons),
        "differences.csv": _differences_csv(comparisons),
    }
    sections = [_section(comparison) for comparison in comparisons]
    return Report(sections, left_out, partial(csv_files, tables), partial(_plot, comparisons))


def _section(comparison: Comparison) -> Section:
    objective = comparison.objective
    better = "higher" if objective.goal == "maximize" else "lower"
    title = (
        f"{comparison.problem}: held-out {objective.metric}, {better} is better; costs per study"
    )
    pairs = [_differences_table(comparison)] if comparison.differences else []
    return Section(title, [_arms_table(comparison), *pairs], comparison.sentence)


def _arms_table(comparison: Comparison) -> Table:
    rows = [["proposer", "studies", "mean", "95% interval", "IQM", "env steps", "tokens", "usd"]]
    by_model: dict[str, list[str]] = {}
    for arm in comparison.arms:
        scores = figure(arm.mean), _ends(arm.interval), figure(arm.interquartile_mean)
        costs = _rounded(arm.env_steps), _rounded(arm.tokens), f"{arm.usd:.3g}"
        rows.append([arm.name, str(len(arm.scores)), *scores, *costs])
        by_model.setdefault(arm.model or "no model", []).append(arm.name)
    return Table(rows, footnotes=[f"{', '.join(arms)}: {who}" for who, arms in by_model.items()])


def _differences_table(comparison: Comparison) -> Table:
    rows = [["pair", "lead", "joint 95% interval", "P(improvement)", ""]]
    for pair in comparison.differences:
        lead = figure(pair.mean, "+"), _ends(pair.interval)
        chance = f"{pair.probability:.0%}" if pair.interval else "-"
        rows.append([f"{pair.first} over {pair.second}", *lead, chance, "clear" * pair.clear])
    return Table(rows)


def _ends(interval: Interval | None) -> str:
    return f"{figure(interval.low)} to {figure(interval.high)}" if interval else "-"


def _rounded(number: float) -> str:
    return f"{number / 1e6:,.1f}M" if number >= 1e6 else f"{number:,.0f}"


def _probability(comparison: Comparison, arm: Arm) -> float | None:
    """The chance that a study of this arm beats one of another arm."""
    chances = [
        pair.probability if pair.first == arm.name else 1 - pair.probability
        for pair in comparison.differences
        if arm.name in (pair.first, pair.second)
    ]
    return fmean(chances) if chances else None


def _arms_csv(comparisons: Sequence[Comparison]) -> list[Sequence[object]]:
    rows = [
        {
            "problem": comparison.problem,
            "metric": comparison.objective.metric,
            "goal": comparison.objective.goal,
            "arm": arm.name,
            "model": arm.model,
            "studies": len(arm.scores),
            "mean": arm.mean,
            "low": arm.interval and arm.interval.low,
            "high": arm.interval and arm.interval.high,
            "interquartile_mean": arm.interquartile_mean,
            "probability_of_improvement": _probability(comparison, arm),
            "env_steps": arm.env_steps,
            "tokens": arm.tokens,
            "usd": arm.usd,
        }
        for comparison in comparisons
        for arm in comparison.arms
    ]
    return [list(rows[0]), *(list(row.values()) for row in rows)]


def _differences_csv(comparisons: Sequence[Comparison]) -> list[Sequence[object]]:
    heads = "problem first second lead low high probability_of_improvement paired clear"
    rows: list[Sequence[object]] = [heads.split()]
    for comparison in comparisons:
        for pair in comparison.differences:
            ends = (pair.interval.low, pair.interval.high) if pair.interval else (None, None)
            numbers = (pair.mean, *ends, pair.probability, pair.paired, pair.clear)
            rows.append([comparison.problem, pair.first, pair.second, *numbers])
    return rows


def _plot(comparisons: Sequence[Comparison], out: Path) -> dict[Path, str]:
    path = out / "comparison.png"
    heights = [max(4.2, 1.5 + 0.4 * len(comparison.arms)) for comparison in comparisons]
    with drawing(path, 12, sum(heights)) as picture:
        rows = picture.subfigures(len(comparisons), squeeze=False, height_ratios=heights)[:, 0]
        for row, comparison in zip(rows, comparisons, strict=True):
            row.suptitle(textwrap.fill(safe(comparison.sentence), 130), fontsize=11)
            left, right = row.subplots(1, 2)
            _draw_scores(left, comparison)
            _draw_budget(right, comparison)
    return {path: "The proposers compared."}


def _draw_scores(axes: "Axes", comparison: Comparison) -> None:
    for place, arm in enumerate(comparison.arms):
        scores, colour = list(arm.scores.values()), f"C{place}"
        axes.plot(scores, [place + 0.18] * len(scores), "o", color=colour, alpha=0.45, ms=5)
        if arm.interval:
            axes.hlines(place, arm.interval.low, arm.interval.high, color=colour, lw=3)
        axes.plot([arm.mean], [place], "D", color=colour)
    label_rows(axes, [(arm.name, f"({arm.model or 'no model'})") for arm in comparison.arms])
    metric = safe(comparison.objective.metric)
    axes.set(title="Mean, 95% interval and each study", xlabel=f"{metric} on held-out seeds")


def _draw_budget(axes: "Axes", comparison: Comparison) -> None:
    from matplotlib.ticker import EngFormatter

    end = max(curve[-1][0] for arm in comparison.arms for curve in arm.curves)
    grid = np.linspace(0, max(1.05 * end, 10), 200)
    for place, arm in enumerate(comparison.arms):
        held = []
        for curve in arm.curves:
            steps, scores = np.array(curve).T
            held.append(scores[np.searchsorted(steps, grid, side="right") - 1])
        label = textwrap.fill(arm.name, 38)
        axes.step(grid, np.mean(held, axis=0), where="post", color=f"C{place}", label=label)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set(title="Against budget, mean over studies", xlabel="environment steps of the search")
    axes.set_ylabel(safe(f"current best's {comparison.objective.metric}"))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=9)
