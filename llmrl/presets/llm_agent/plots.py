"""The grids of curves: a row for each model, and a column for each environment."""

import textwrap
from collections.abc import Callable, Sequence
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from llmrl.presets.llm_agent.preset import (
    MODEL,
    RANDOM,
    Cell,
    Step,
    episode_returns,
    read_playthrough,
)
from llmrl.report.plots import BLUE, GREEN, GREY, RED, drawing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Curve = Callable[[Sequence[Step]], list[float]]


class _Band(NamedTuple):
    mean: Any
    reach: Any


def save_grids(cells: Sequence[Cell], out: Path) -> dict[Path, str]:
    """Where every step pays alike, cumulative reward is a straight line. So returns get a grid."""
    cells = [cell for cell in cells if any(entry.run.whole for entry in cell.entries)]
    if not any(cell.role == MODEL for cell in cells):
        return {}
    return {
        path: f"{title}."
        for name, curve, unit, title in (
            ("results.png", _cumulative, "step", "Cumulative reward"),
            ("returns.png", episode_returns, "episode", "Return of each episode"),
        )
        for path in _save(cells, out / name, curve, unit, title)
    }


def label(name: str, width: int = 22) -> str:
    """A long name on several lines, with a model's maker on one of its own."""
    parts = name.replace("/", "/\n", 1).splitlines() if len(name) > width else [name]
    return "\n".join(line for part in parts for line in textwrap.wrap(part, width))


def _cumulative(steps: Sequence[Step]) -> list[float]:
    return list(accumulate(step.reward for step in steps))


def _save(cells: Sequence[Cell], path: Path, curve: Curve, unit: str, title: str) -> list[Path]:
    from matplotlib.lines import Line2D
    from matplotlib.ticker import MaxNLocator

    models = list(dict.fromkeys(cell.player for cell in cells if cell.role == MODEL))
    envs = list(dict.fromkeys(cell.env for cell in cells))
    controls = {cell.role: cell.player for cell in cells if cell.role != MODEL}
    styles = {MODEL: (BLUE, "-"), RANDOM: (GREY, "--")}
    for place, role in enumerate(role for role in controls if role != RANDOM):
        styles[role] = ((RED, GREEN)[place % 2], (":", "-.")[place // 2 % 2])
    size = max(2.7 * len(envs) + 1, 7.5), max(2.3 * len(models) + 1.2, 4.5)
    with drawing(path, *size, pdf=True) as figure:
        grid = figure.subplots(len(models), len(envs), sharex="col", sharey="col", squeeze=False)
        bands = [(cell, _band(cell, curve)) for cell in cells]
        for cell, band in bands:
            column = grid[:, envs.index(cell.env)]
            for axes in [column[models.index(cell.player)]] if cell.role == MODEL else column:
                _draw(axes, band, *styles[cell.role])
                if not len(band.mean):
                    _note(
                        axes,
                        f"{'model' if cell.role == MODEL else cell.role}: a run ended no episode",
                    )
        for axes, env in zip(grid[0], envs, strict=True):
            _keep_means_legible(axes, [band for cell, band in bands if cell.env == env])
        for top, bottom, env in zip(grid[0], grid[-1], envs, strict=True):
            top.set_title(label(env, 28))
            bottom.set_xlabel(unit)
            bottom.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
        for axes, model in zip(grid[:, 0], models, strict=True):
            axes.set_ylabel(label(model))
        names = {MODEL: "the row's model", **controls}
        lines = [Line2D([], [], color=styles[role][0], ls=styles[role][1]) for role in names]
        figure.legend(lines, names.values(), loc="outside lower center", ncols=len(names))
        figure.suptitle(f"{title}: the mean of the runs, with its 95% confidence band")
    return [path, path.with_suffix(".pdf")]


def _band(cell: Cell, curve: Curve) -> _Band:
    """Only as far as every run got: the runs with most episodes are not a fair sample."""
    from scipy.special import stdtrit

    whole = [folder for folder, run in cell.entries if run.whole]
    curves = [curve(read_playthrough(folder).players[cell.role]) for folder in whole]
    shortest, runs = min(map(len, curves)), len(curves)
    values = np.array([each[:shortest] for each in curves])
    if runs < 2 or not shortest:
        return _Band(values.mean(0), 0.0)
    return _Band(values.mean(0), stdtrit(runs - 1, 0.975) * values.std(0, ddof=1) / runs**0.5)


def _note(axes: "Axes", text: str) -> None:
    height = 0.03 + 0.09 * len(axes.texts)
    axes.text(0.03, height, text, transform=axes.transAxes, size=7, color=GREY)


def _keep_means_legible(axes: "Axes", bands: Sequence[_Band]) -> None:
    """With two runs a band is 13 standard errors wide. It may then run off the plot."""
    means = np.concatenate([band.mean for band in bands])
    if len(means) and (span := np.ptp(means)):
        low, high = axes.get_ylim()
        axes.set_ylim(max(low, means.min() - span), min(high, means.max() + span))


def _draw(axes: "Axes", band: _Band, colour: str, dashes: str) -> None:
    places, solid = np.arange(1, len(band.mean) + 1), dashes == "-"
    marker = "o" if len(places) <= 10 else ""
    # The model's line is wider and lies beneath, so that it shows where a control plays alike.
    style: dict[str, Any] = (
        {"lw": 3.0, "ms": 5, "zorder": 2} if solid else {"lw": 1.3, "ms": 2.5, "zorder": 3}
    )
    axes.plot(places, band.mean, color=colour, ls=dashes, marker=marker, **style)
    low, high = band.mean - band.reach, band.mean + band.reach
    axes.fill_between(places, low, high, color=colour, alpha=0.22 if solid else 0.11, lw=0)
