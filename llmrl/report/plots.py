"""A study's pictures: learning curves, the search and the learned policies."""

import math
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from llmrl.core.record import Record
from llmrl.core.text import count
from llmrl.core.trials import Measurement
from llmrl.core.verdicts import SealedTest
from llmrl.report import study_text
from llmrl.report.formatting import safe
from llmrl.report.views import has_many_cycles

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

GREY, BLUE, GREEN, RED = "#6b7280", "#0072b2", "#009e73", "#d55e00"

_STYLE = {
    "text.parse_math": False,
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 11,
    "legend.frameon": False,
    "legend.fontsize": 9,
}
_CELL_COLOURS = {"G": GREEN, "X": RED, "#": "#374151"}
_ARROWS = str.maketrans("^v<>", "↑↓←→")


@contextmanager
def drawing(path: Path, width: float, height: float, pdf: bool = False) -> Iterator["Figure"]:
    """A figure that is saved whole on leaving. It needs no display, and reads no text as maths."""
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(width, height), layout="constrained")
        yield figure
        save_figure(figure, path, pdf)


def save_figure(figure: "Figure", path: Path, pdf: bool) -> None:
    draft = path.with_name(f".{path.name}.draft")
    figure.savefig(draft, format="png", dpi=110)
    draft.replace(path)
    if pdf:
        figure.set_layout_engine("none")  # it is laid out, which is most of the work
        figure.savefig(draft, format="pdf", metadata={"CreationDate": None})
        draft.replace(path.with_suffix(".pdf"))


def save_plots(record: Record, folder: Path) -> list[Path]:
    """Write curves.png, and policy.png where the environment draws policies."""
    test, saved = record.test, []
    if test is None:
        return []
    if (test.baseline.curve or record.cycles) and not has_many_cycles(record.spec):
        saved.append(folder / "curves.png")
        _save_curves(record, test, saved[-1])
    names = [name for name in _sides(record, test) if test.drawings.get(name, "").strip()]
    if names:
        saved.append(folder / "policy.png")
        with drawing(saved[-1], 4.6 * len(names), 5.1) as figure:
            for axes, name in zip(
                figure.subplots(1, len(names), squeeze=False)[0], names, strict=True
            ):
                _draw_policy(axes, test.drawings[name])
                axes.set_title(f"{name} policy")
            key = study_text.grid_key(record.spec, [test.drawings[name] for name in names])
            figure.supxlabel(key, fontsize=10)
    return saved


def _sides(record: Record, test: SealedTest) -> dict[str, Measurement]:
    old, new = ("A", "B") if record.spec.sides else ("baseline", "best")
    if test.best_id == record.spec.baseline.id:
        return {old: test.baseline}
    return {old: test.baseline, new: test.best}


def _save_curves(record: Record, test: SealedTest, path: Path) -> None:
    searched = bool(record.cycles) and not (record.spec.sides and test.baseline.curve)
    panels = bool(test.baseline.curve) + searched
    with drawing(path, 2 + 4.8 * panels, 4.8) as figure:
        row = figure.subplots(1, panels, squeeze=False)[0]
        figure.suptitle(_heading(record, 15 + 60 * panels), fontsize=10)
        if test.baseline.curve:
            _draw_learning(row[0], record, test)
        if searched:
            (_draw_race if record.spec.is_race else _draw_search)(row[-1], record, test)


def _heading(record: Record, width: int) -> str:
    parts = study_text.claim(record).split(": ", 1)
    return ":\n".join(textwrap.fill(part, width) for part in parts)


def _draw_learning(axes: "Axes", record: Record, test: SealedTest) -> None:
    length, unit = record.spec.setup.training.length
    length *= test.segments
    for (name, side), colour in zip(_sides(record, test).items(), (GREY, BLUE), strict=False):
        curve = np.array(side.curve)
        times = (np.arange(len(curve)) + 0.5) * length / len(curve)
        axes.plot(times, curve, color=colour, label=name)
        if side.curve_spread:
            spread = np.array(side.curve_spread)
            axes.fill_between(times, curve - spread, curve + spread, color=colour, alpha=0.18, lw=0)
    _draw_optimum(axes, record)
    axes.set_title(f"Learning: mean and standard deviation of {count(test.baseline.seeds, 'seed')}")
    axes.set_xlabel(f"training {unit}" if record.spec.counts_steps else "percent of training")
    axes.set(
        ylabel="score while training" + ", exploration included" * (not record.spec.setup.is_script)
    )
    axes.legend()


def _draw_search(axes: "Axes", record: Record, test: SealedTest) -> None:
    from matplotlib.ticker import MaxNLocator

    metric = record.spec.objective.metric
    tried: list[tuple[int, float]] = []
    kept: list[tuple[int, float]] = []
    held: list[tuple[int, float]] = []
    for cycle in record.cycles:
        if cycle.verdict.incumbent:
            held.append((cycle.number, cycle.verdict.incumbent.metrics[metric]))
        for index, variant in enumerate(cycle.verdict.variants):
            if variant.measurement:
                won = cycle.verdict.kind == "accepted" and index == cycle.verdict.nominee
                (kept if won else tried).append((cycle.number, variant.measurement.metrics[metric]))
    for points, style in (
        (
            tried,
            {"label": "variant", "color": GREY, "marker": "o", "ms": 4, "ls": "", "alpha": 0.5},
        ),
        (held, {"label": "incumbent", "color": BLUE, "marker": "."}),
        (kept, {"label": "accepted", "color": GREEN, "marker": "^", "ms": 8, "ls": ""}),
    ):
        if points:
            axes.plot(*zip(*points, strict=True), **style)  # type: ignore[arg-type]
    end = len(record.cycles) + math.ceil(len(record.cycles) / 10)
    axes.plot([end], [test.best.metrics[metric]], "*", color=BLUE, ms=12, label="sealed test")
    axes.axhline(test.baseline.metrics[metric], color=GREY, lw=1, label="baseline")
    if test.warm_start:
        axes.axhline(test.warm_start.metrics[metric], color=GREY, lw=1, ls=":", label="warm start")
    if metric == "score":
        _draw_optimum(axes, record)
    last = len(record.cycles)
    ticks = [int(t) for t in MaxNLocator(6, integer=True).tick_values(0, last) if 1 <= t <= last]
    axes.set_xticks([*ticks, end], [*map(str, ticks), "test"])
    axes.set(title="Search: each cycle's screen", xlabel="cycle", ylabel=safe(metric))
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))


def _draw_race(axes: "Axes", record: Record, test: SealedTest) -> None:
    metric, runs = record.spec.objective.metric, record.race.runs
    named = {record.race.tests[-1].finalist.id: "finalist", record.spec.baseline.id: "baseline"}
    for name, colour, marker in (
        ("variant", GREY, "."),
        ("baseline", "black", "s"),
        ("finalist", BLUE, "^"),
    ):
        own = (run for run in runs if named.get(run.candidate.id, "variant") == name)
        if points := [(run.number, run.outcome.metrics[metric]) for run in own if run.outcome]:
            axes.plot(*zip(*points, strict=True), marker, color=colour, ms=6, label=name)
    axes.margins(y=0.12)
    for state, colour, marker in (("stopped", GREY, "|"), ("failed", RED, "x")):
        if numbers := [run.number for run in runs if run.state == state]:
            floor, place = [0.03] * len(numbers), axes.get_xaxis_transform()
            axes.plot(
                numbers, floor, marker, color=colour, transform=place, label=f"{state}: no score"
            )
    for index, number in enumerate(run.number for run in runs if run.sealed):
        label = None if index else "sealed test"
        axes.axvspan(number - 0.5, number + 0.5, color=GREEN, alpha=0.12, lw=0, label=label)
    axes.set(title="Search: each run's result", xlabel="run", ylabel=safe(metric))
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))


def _draw_optimum(axes: "Axes", record: Record) -> None:
    if record.spec.problem.optimum is not None:
        axes.axhline(record.spec.problem.optimum, color="black", ls="--", lw=1, label="optimum")


def _draw_policy(axes: "Axes", text: str) -> None:
    from matplotlib.colors import to_rgb

    rows = [line.translate(_ARROWS)[::2] for line in safe(text).splitlines()]
    width = max(map(len, rows))
    rows = [row.ljust(width) for row in rows]
    colours = [[to_rgb(_CELL_COLOURS.get(cell, "#f3f4f6")) for cell in row] for row in rows]
    axes.pcolormesh(colours, edgecolors="white", linewidth=0.5)
    size = min(190 / max(width, len(rows)), 22)
    for y, row in enumerate(rows):
        for x, cell in enumerate(row):
            if cell not in " #":
                colour = "white" if cell in _CELL_COLOURS else "black"
                axes.text(x + 0.5, y + 0.5, cell, ha="center", va="center", size=size, color=colour)
    axes.set(xlim=(-width / 40, width * 41 / 40), ylim=(len(rows), 0))
    axes.set_aspect("equal")
    axes.set_axis_off()
