"""Which arm did best: a table, CSV files and a plot."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from llmrl.core.errors import BadInput
from llmrl.core.record import Record
from llmrl.core.verdicts import Interval
from llmrl.report.console.printing import print_table, say, writing_to
from llmrl.report.formatting import csv_text, figure, safe
from llmrl.report.plots import drawing
from llmrl.report.ranking import Arm, Comparison, rank
from llmrl.storage.files import write_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CSV_FORMAT = 1


def compare(studies: Sequence[tuple[Path, Record]], out: Path) -> None:
    """Print the comparison, and write comparison.csv, differences.csv and comparison.png."""
    comparisons, left_out = rank(studies)
    for line in left_out:
        say(line)
    if not comparisons:
        raise BadInput(
            "There is no finished study to compare.\nFinish one with `llmrl resume DIR`."
        )
    for comparison in comparisons:
        _print(comparison)
    with writing_to(out):
        write_text(out / "comparison.csv", _arms_csv(comparisons))
        write_text(out / "differences.csv", _differences_csv(comparisons))
        plot(comparisons, out / "comparison.png")
    say()
    for name in ("comparison.csv", "differences.csv", "comparison.png"):
        say(str(out / name))


def heading(comparison: Comparison) -> str:
    objective = comparison.objective
    better = "higher" if objective.goal == "maximize" else "lower"
    return f"{comparison.problem}: sealed {objective.metric}, {better} is better; costs per study"


def arm_rows(comparison: Comparison) -> list[list[str]]:
    """The heads, and a row for each arm."""
    return [["arm", "studies", "mean", "95% interval", "IQM", "env steps", "tokens", "usd"]] + [
        [
            arm.name,
            str(len(arm.scores)),
            figure(arm.mean),
            _ends(arm.interval),
            figure(arm.interquartile_mean),
            _rounded(arm.env_steps),
            _rounded(arm.tokens),
            f"{arm.usd:.3g}",
        ]
        for arm in comparison.arms
    ]


def difference_rows(comparison: Comparison) -> list[list[str]]:
    """The heads, and a row for each pair of arms."""
    return [["pair", "lead", "joint 95% interval", "P(improvement)", ""]] + [
        [
            f"{pair.first} over {pair.second}",
            figure(pair.mean, "+"),
            _ends(pair.interval),
            f"{pair.probability:.0%}" if pair.interval else "-",
            "clear" if pair.clear else "",
        ]
        for pair in comparison.differences
    ]


def _print(comparison: Comparison) -> None:
    say(f"\n{heading(comparison)}")
    heads, *rows = arm_rows(comparison)
    print_table(heads, rows)
    for model in dict.fromkeys(arm.model for arm in comparison.arms):
        names = ", ".join(arm.name for arm in comparison.arms if arm.model == model)
        say(f"{names}: {model or 'no model'}")
    if comparison.differences:
        say()
        heads, *rows = difference_rows(comparison)
        print_table(heads, rows)
    say(f"\n{comparison.sentence}")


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


def _arms_csv(comparisons: Sequence[Comparison]) -> str:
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
            "format": CSV_FORMAT,
        }
        for comparison in comparisons
        for arm in comparison.arms
    ]
    return csv_text([list(rows[0]), *(list(row.values()) for row in rows)])


def _differences_csv(comparisons: Sequence[Comparison]) -> str:
    heads = "problem first second lead low high probability_of_improvement paired clear format"
    rows: list[Sequence[object]] = [heads.split()]
    for comparison in comparisons:
        for pair in comparison.differences:
            ends = (pair.interval.low, pair.interval.high) if pair.interval else (None, None)
            numbers = (pair.mean, *ends, pair.probability, pair.paired, pair.clear, CSV_FORMAT)
            rows.append([comparison.problem, pair.first, pair.second, *numbers])
    return csv_text(rows)


def plot(comparisons: Sequence[Comparison], path: Path) -> None:
    heights = [max(4.2, 1.5 + 0.4 * len(comparison.arms)) for comparison in comparisons]
    with drawing(path, 12, sum(heights)) as picture:
        rows = picture.subfigures(len(comparisons), squeeze=False, height_ratios=heights)[:, 0]
        for row, comparison in zip(rows, comparisons, strict=True):
            row.suptitle(textwrap.fill(safe(comparison.sentence), 130), fontsize=11)
            left, right = row.subplots(1, 2)
            _draw_scores(left, comparison)
            _draw_budget(right, comparison)


def _draw_scores(axes: "Axes", comparison: Comparison) -> None:
    names = []
    for place, arm in enumerate(comparison.arms):
        scores, colour = list(arm.scores.values()), f"C{place}"
        axes.plot(scores, [place + 0.18] * len(scores), "o", color=colour, alpha=0.45, ms=5)
        if arm.interval:
            axes.hlines(place, arm.interval.low, arm.interval.high, color=colour, lw=3)
        axes.plot([arm.mean], [place], "D", color=colour)
        lines = (arm.name, f"({arm.model or 'no model'})")
        names.append("\n".join(textwrap.fill(safe(line), 38) for line in lines))
    axes.set_yticks(range(len(names)), names, fontsize=9)
    axes.set_ylim(len(names) - 0.5, -0.5)
    metric = safe(comparison.objective.metric)
    axes.set(title="Mean, 95% interval and each study", xlabel=f"sealed {metric}")


def _draw_budget(axes: "Axes", comparison: Comparison) -> None:
    import numpy as np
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
    axes.set_ylabel(safe(f"incumbent's {comparison.objective.metric}"))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=9)
