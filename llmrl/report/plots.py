"""A study's pictures: learning curves, the search and the learned policies."""

import math
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from llmrl.core.bounds import Bounds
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


class Panel(NamedTuple):
    draw: Callable[["Axes"], None]
    caption: str


def save_plots(record: Record, folder: Path) -> list[Path]:
    """Write curves.png, and policy.png where the environment draws policies."""
    saved = []
    if curves := curve_panels(record):
        saved.append(folder / "curves.png")
        with drawing(saved[-1], 0.6 + 5.4 * len(curves), 5.4) as figure:
            figure.suptitle(_heading(record, 8 + 62 * len(curves)), fontsize=10)
            _draw_row(figure, curves)
    if policies := policy_panels(record):
        saved.append(folder / "policy.png")
        with drawing(saved[-1], 4.6 * len(policies), 5.1) as figure:
            _draw_row(figure, policies)
            figure.supxlabel(policies[0].caption, fontsize=10)
    return saved


def save_panel(panel: Panel, path: Path) -> Path:
    """Alone, and narrow enough for a phone."""
    with drawing(path, 5.2, 4.4) as figure:
        _draw_row(figure, [panel])
    return path


def curve_panels(record: Record) -> list[Panel]:
    spec, test, panels = record.spec, record.test, []
    if test is None or has_many_cycles(spec):
        return []
    if test.baseline.curve:
        caption = "Training in the final test: the mean over seeds, and one standard deviation."
        if spec.setup.is_script and not spec.is_self_reported:
            caption += " This is what the training logged, which need not be in the score's units."
        if not spec.setup.same_files(record.incumbent, spec.baseline):
            caption += " If an edit changed the reward, the higher curve need not be the better."
        panels.append(Panel(partial(_draw_learning, record=record, test=test), caption))
    if record.cycles and not (spec.sides and test.baseline.curve):
        draw, caption = _draw_search, "Each variant's result in screening, cycle by cycle."
        if spec.is_race:
            draw, caption = _draw_race, "Each run's result, in the order that they began."
        panels.append(Panel(partial(draw, record=record, test=test), caption))
    return panels


def policy_panels(record: Record) -> list[Panel]:
    if (test := record.test) is None:
        return []
    drawn = {name: test.drawings.get(name, "") for name in _sides(record, test)}
    key = study_text.grid_key(record.spec, drawn.values())
    return [
        Panel(partial(_draw_policy, text=text, title=f"{name} policy"), key)
        for name, text in drawn.items()
        if text.strip()
    ]


def _draw_row(figure: "Figure", panels: Sequence[Panel]) -> None:
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        panel.draw(axes)


def _legend(axes: "Axes") -> None:
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=3, columnspacing=1)


def _sides(record: Record, test: SealedTest) -> dict[str, Measurement]:
    old, new = ("A", "B") if record.spec.sides else ("baseline", "best")
    if test.finalist:
        return {old: test.baseline, "best variant": test.finalist.measurement}
    if test.best_id == record.spec.baseline.id:
        return {old: test.baseline}
    return {old: test.baseline, new: test.best}


def _heading(record: Record, width: int) -> str:
    parts = study_text.claim(record).split(": ", 1)
    return ":\n".join(textwrap.fill(part, width) for part in parts)


def _draw_learning(axes: "Axes", record: Record, test: SealedTest) -> None:
    length, unit = record.spec.setup.training.length
    length *= test.segments
    is_score = record.spec.is_self_reported or not record.spec.setup.is_script
    bounded = is_score and record.spec.objective.metric == "score"
    bounds = Bounds.of_test(record.spec, test) if bounded else Bounds()
    for (name, side), colour in zip(_sides(record, test).items(), (GREY, BLUE), strict=False):
        curve = np.array(side.curve)
        times = (np.arange(len(curve)) + 0.5) * length / len(curve)
        axes.plot(times, curve, color=colour, label=name)
        if side.curve_spread:
            spread = np.array(side.curve_spread)
            band = np.clip([curve - spread, curve + spread], bounds.low, bounds.high)
            axes.fill_between(times, band[0], band[1], color=colour, alpha=0.18, lw=0)
    _draw_optimum(axes, record)
    axes.set_title(f"Learning curves on {count(test.baseline.seeds, 'held-out seed')}")
    axes.locator_params("x", nbins=5)
    axes.set_xlabel(f"training {unit}" if record.spec.counts_steps else "percent of training")
    ylabel = "score while training" + ", exploration included" * (not record.spec.setup.is_script)
    axes.set_ylabel(ylabel if is_score else "return, as the training logs it")
    _legend(axes)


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
        (held, {"label": "current best", "color": BLUE, "marker": "."}),
        (kept, {"label": "accepted", "color": GREEN, "marker": "^", "ms": 8, "ls": ""}),
    ):
        if points:
            axes.plot(*zip(*points, strict=True), **style)  # type: ignore[arg-type]
    end = len(record.cycles) + math.ceil(len(record.cycles) / 10)
    axes.plot([end], [test.best.metrics[metric]], "*", color=BLUE, ms=12, label="final test")
    axes.axhline(test.baseline.metrics[metric], color=GREY, lw=1, label="baseline")
    if test.warm_start:
        axes.axhline(test.warm_start.metrics[metric], color=GREY, lw=1, ls=":", label="warm start")
    if metric == "score":
        _draw_optimum(axes, record)
    last = len(record.cycles)
    ticks = [int(t) for t in MaxNLocator(6, integer=True).tick_values(0, last) if 1 <= t <= last]
    axes.set_xticks([*ticks, end], [*map(str, ticks), "test"])
    axes.set(title="The search, cycle by cycle", xlabel="cycle", ylabel=safe(metric))
    _legend(axes)


def _draw_race(axes: "Axes", record: Record, test: SealedTest) -> None:
    metric, runs = record.spec.objective.metric, record.race.runs
    old, new = ("A", "B") if record.spec.sides else ("baseline", "best variant")
    named = {record.race.tests[-1].finalist.id: new, record.spec.baseline.id: old}
    for name, colour, marker in (
        ("variant", GREY, "."),
        (old, "black", "s"),
        (new, BLUE, "^"),
    ):
        own = (run for run in runs if named.get(run.candidate.id, "variant") == name)
        if points := [(run.number, run.outcome.metrics[metric]) for run in own if run.outcome]:
            axes.plot(*zip(*points, strict=True), marker, color=colour, ms=6, label=name)
    axes.margins(y=0.12)
    axes.locator_params("x", integer=True)
    for state, colour, marker in (("stopped", GREY, "|"), ("failed", RED, "x")):
        if numbers := [run.number for run in runs if run.state == state]:
            floor, place = [0.03] * len(numbers), axes.get_xaxis_transform()
            axes.plot(
                numbers, floor, marker, color=colour, transform=place, label=f"{state}, no score"
            )
    for index, number in enumerate(run.number for run in runs if run.sealed):
        label = None if index else "final test"
        axes.axvspan(number - 0.5, number + 0.5, color=GREEN, alpha=0.12, lw=0, label=label)
    axes.set(title="Every run's result", xlabel="run", ylabel=safe(metric))
    _legend(axes)


def _draw_optimum(axes: "Axes", record: Record) -> None:
    if record.spec.problem.optimum is not None:
        axes.axhline(record.spec.problem.optimum, color="black", ls="--", lw=1, label="optimum")


def _draw_policy(axes: "Axes", text: str, title: str) -> None:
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
    axes.set(title=title, aspect="equal")
    axes.set_axis_off()
