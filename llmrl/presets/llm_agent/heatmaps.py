"""Heatmaps of the actions that players chose, and of the states that they visited."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from llmrl.presets.llm_agent.plots import label
from llmrl.presets.llm_agent.trajectories import Trajectory
from llmrl.report.plots import drawing

Groups = Mapping[str, Mapping[str, Sequence[Trajectory]]]  # by environment, then by player

_BINS, _MOST_WHOLE_BINS, _MOST_WRITTEN = 20, 64, 8


class _Plane(NamedTuple):
    """How one environment's states are laid flat."""

    width: int | None
    dims: tuple[int, ...]

    def points(self, runs: Sequence[Trajectory]) -> tuple[Any, Any]:
        states = np.concatenate([run.states for run in runs])
        if self.width:
            return states[:, 0] % self.width, states[:, 0] // self.width
        flat = len(self.dims) == 1
        return states[:, self.dims[0]], np.zeros(len(states)) if flat else states[:, self.dims[1]]

    @property
    def names(self) -> tuple[str, str]:
        if self.width:
            return "column", "row"
        return ("state", "") if len(self.dims) == 1 else tuple(f"state[{d}]" for d in self.dims)  # type: ignore[return-value]


def action_shares(runs: Sequence[Trajectory], actions: Sequence[int]) -> Any:
    chosen = np.concatenate([run.actions for run in runs])
    return np.array([np.mean(chosen == action) for action in actions])


def save_actions(groups: Groups, actions: Mapping[str, Sequence[int]], path: Path) -> None:
    from matplotlib.ticker import PercentFormatter

    players = _players(groups)
    widths = [min(len(actions[env]), _MOST_WRITTEN) + 0.5 for env in groups]
    with drawing(path, max(0.62 * sum(widths) + 3.2, 6.5), 0.55 * len(players) + 1.7) as figure:
        row = figure.subplots(1, len(groups), sharey=True, squeeze=False, width_ratios=widths)[0]
        for axes, (env, found) in zip(row, groups.items(), strict=True):
            absent = np.full(len(actions[env]), np.nan)
            shares = [
                action_shares(found[p], actions[env]) if p in found else absent for p in players
            ]
            image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
            few = len(actions[env]) <= _MOST_WRITTEN
            for (y, x), share in np.ndenumerate(shares) if few else ():
                said, colour = (
                    "-" if np.isnan(share) else f"{share:.0%}",
                    "w" if share > 0.6 else "k",
                )
                axes.text(x, y, said, ha="center", va="center", color=colour, size=9)
            ticks = range(0, len(actions[env]), -(-len(actions[env]) // _MOST_WRITTEN))
            axes.set_xticks(ticks, [actions[env][tick] for tick in ticks])
            axes.set(title=label(env, 16), xlabel="action")
        row[0].set_yticks(range(len(players)), [label(player, 28) for player in players], size=9)
        figure.colorbar(image, ax=row, format=PercentFormatter(1), pad=0.015, aspect=15)
        figure.suptitle("The share of steps that took each action")


def save_visits(groups: Groups, dims: tuple[int, int], path: Path) -> None:
    from matplotlib.colors import LogNorm
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    players, scale = _players(groups), LogNorm(1e-3, 1, clip=True)
    with drawing(path, max(2.6 * len(groups) + 2, 6.5), 1.9 * len(players) + 1.1) as figure:
        grid = figure.subplots(len(players), len(groups), sharex="col", sharey="col", squeeze=False)
        for column, (env, found) in zip(grid.T, groups.items(), strict=True):
            everyone = [run for runs in found.values() for run in runs]
            plane = _plane(everyone, dims)
            across, down = plane.points(everyone)
            edges = [_edges(np.append(across, [0, plane.width - 1]) if plane.width else across)]
            edges.append(_edges(down))
            for axes, player in zip(column, players, strict=True):
                if player in found:
                    visits = np.histogram2d(*plane.points(found[player]), edges)[0].T
                    shares = np.ma.masked_equal(visits / visits.sum(), 0)
                    image = axes.pcolormesh(*edges, shares, norm=scale, cmap="viridis_r")
                axes.set_ylabel(plane.names[1], size=9)
                axes.tick_params(labelsize=8)
            for axis, bounds in zip((column[0].xaxis, column[0].yaxis), edges, strict=True):
                axis.set_major_locator(MaxNLocator(4, integer=bounds[1] - bounds[0] == 1))
            if plane.width:
                column[0].invert_yaxis()
            elif len(plane.dims) == 1:
                column[0].set_yticks([])
            column[0].set_title(label(env, 28))
            column[-1].set_xlabel(plane.names[0], size=9)
        for axes, player in zip(grid[:, 0], players, strict=True):
            axes.set_ylabel(f"{label(player)}\n\n{axes.get_ylabel()}", size=9)
        percent = PercentFormatter(1, decimals=1)
        figure.colorbar(image, ax=grid, format=percent, pad=0.015, aspect=12 * len(players))
        figure.suptitle("The share of steps taken from each state; white is never")


def _players(groups: Groups) -> list[str]:
    return list(dict.fromkeys(player for found in groups.values() for player in found))


def _plane(runs: Sequence[Trajectory], dims: tuple[int, int]) -> _Plane:
    size = runs[0].states.shape[1]
    if size == 1:
        return _Plane(next((run.width for run in runs if run.width), None), (0,))
    return _Plane(None, dims if max(dims) < size else (0, 1))


def _edges(values: Any) -> Any:
    """A bin for each whole number, where those are few. Otherwise equal bins."""
    low, high = values.min(), values.max()
    if high - low < _MOST_WHOLE_BINS and abs(high) < 2**31 and not (values % 1).any():
        return np.arange(low - 0.5, high + 1)
    margin = max(abs(high), 1.0) * 1e-6
    return np.linspace(low - margin, high + margin, _BINS + 1)
