"""Trained agents side by side: a table, CSV files and a bar chart.

`llmrl compare --models` takes up to 50 studies of one environment, and plays each one's baseline
and best on the same new episodes. `compare_models.csv` has `name`, `settings`, `success_rate`,
`collision_rate`, `trap_rate`, `timeout_rate`, `mean_score` (the environment's return),
`mean_reward` (the agent's own rewards), `rewards` (a number shared by agents with the same ones),
`mean_steps`, `mean_reward_success`, `mean_steps_success`, `model`, `episodes` and `format`.
`compare_models_episodes.csv` has a row for each agent and episode. Success is reaching the goal, or
else Gymnasium's `reward_threshold`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from llmrl.core.text import count
from llmrl.report.comparison import Report, Section, Table, csv_files, label_rows
from llmrl.report.formatting import figure
from llmrl.report.plots import BLUE, GREY, drawing
from llmrl.trainers.playback import EpisodeStats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLUMNS = ("score", "reward", "steps", "success", "collision", "trap", "timeout")
_HEADS = {
    "success_rate": "success",
    "collision_rate": "collision",
    "trap_rate": "trap",
    "timeout_rate": "timeout",
    "mean_score": "score",
    "mean_steps": "steps",
    "mean_reward_success": "own reward on success",
}
_TITLES = {
    "success_rate": "Success rate",
    "collision_rate": "Collision rate",
    "trap_rate": "Trap rate",
    "mean_score": "Mean score",
    "mean_steps": "Mean steps",
    "mean_reward_success": "Own reward on success",
}
_LUCK = "Each is a single agent. Where it was trained, a lead may be the luck of its training."
_UNLIKE = "Their rewards differ: compare own rewards only where they have the same number."


@dataclass(frozen=True)
class Entry:
    """One agent's episodes. `model` is the language model of the study that found it.

    `settings` begin with that study's proposer, and are empty for a bare model file.
    Agents with the same rewards have the same number in `rewards`, counted from 1.
    """

    name: str
    settings: str
    model: str | None
    rewards: int
    episodes: Sequence[EpisodeStats]

    @cached_property
    def figures(self) -> dict[str, float | None]:
        """None where there is nothing to average."""
        played = self.episodes
        won = [episode for episode in played if episode.success]
        return {
            "success_rate": _mean(episode.success for episode in played),
            "collision_rate": _mean(episode.collision for episode in played),
            "timeout_rate": _mean(episode.timeout for episode in played),
            "mean_reward": _mean(episode.reward for episode in played),
            "mean_reward_success": _mean(episode.reward for episode in won),
            "mean_steps": _mean(episode.steps for episode in played),
            "mean_steps_success": _mean(episode.steps for episode in won),
            "mean_score": _mean(episode.score for episode in played),
            "trap_rate": _mean(episode.trap for episode in played),
        }


def agents_report(entries: Sequence[Entry]) -> Report:
    keys = _known(_HEADS, entries)
    rows = [["agent", *(_HEADS[key] for key in keys)]]
    rows += [[entry.name, *(_cell(entries, entry, key) for key in keys)] for entry in entries]
    table = Table(rows, footnotes=[f"{entry.name}: {_origin(entry)}" for entry in entries])
    write, draw = partial(_write, entries), partial(_plot, entries)
    return Report([Section("", [table])], _caveats(entries), write, draw)


def _write(entries: Sequence[Entry], out: Path) -> list[Path]:
    agents: list[list[object]] = [
        ["name", *entries[0].figures, "episodes", "rewards", "settings", "model"]
    ]
    episodes: list[list[object]] = [["name", "episode", *_COLUMNS]]
    for e in entries:
        agents.append(
            [e.name, *e.figures.values(), len(e.episodes), e.rewards, e.settings, e.model]
        )
        for number, episode in enumerate(e.episodes, 1):
            values = (getattr(episode, column) for column in _COLUMNS)
            episodes.append(
                [e.name, number, *(int(v) if isinstance(v, bool) else v for v in values)]
            )
    return csv_files({"compare_models.csv": agents, "compare_models_episodes.csv": episodes}, out)


def rate_interval(rate: float, episodes: int) -> tuple[float, float]:
    """Wilson's 95% interval, which keeps a width at rates of 0 and 1."""
    from scipy.stats import binomtest

    low, high = binomtest(round(rate * episodes), episodes).proportion_ci(method="wilson")
    return float(low), float(high)


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _known(keys: Iterable[str], entries: Sequence[Entry]) -> list[str]:
    return [key for key in keys if any(entry.figures[key] is not None for entry in entries)]


def _unlike(entries: Sequence[Entry], key: str = "mean_reward_success") -> bool:
    """Whether this figure is in different units for different agents."""
    return key == "mean_reward_success" and any(entry.rewards > 1 for entry in entries)


def _caveats(entries: Sequence[Entry]) -> list[str]:
    return [_LUCK, _UNLIKE] if _unlike(entries) else [_LUCK]


def _origin(entry: Entry) -> str:
    if not entry.settings:
        return "a model file"
    return f"proposer={entry.settings}" + (f", {entry.model}" if entry.model else "")


def _cell(entries: Sequence[Entry], entry: Entry, key: str) -> str:
    if (value := entry.figures[key]) is None:
        return "no success"
    text = f"{value:.3f}" if key.endswith("_rate") else figure(value)
    return f"{text} (#{entry.rewards})" if _unlike(entries, key) else text


def _plot(entries: Sequence[Entry], out: Path) -> dict[Path, str]:
    keys, path = _known(_TITLES, entries), out / "compare_models_bars.png"
    with drawing(path, 3 + 2.6 * len(keys), 1.8 + 0.65 * len(entries)) as picture:
        panels = picture.subplots(1, len(keys), sharey=True, squeeze=False)[0]
        for axes, key in zip(panels, keys, strict=True):
            _draw_bars(axes, entries, key)
        label_rows(panels[0], [(entry.name, _origin(entry)) for entry in entries])
        whiskers = ", with 95% intervals for the rates" if keys[0].endswith("_rate") else ""
        picture.suptitle(f"The same {count(len(entries[0].episodes), 'episode')} each{whiskers}")
        picture.supxlabel("\n".join(_caveats(entries)), fontsize=9)
    return {path: "The agents compared."}


def _draw_bars(axes: "Axes", entries: Sequence[Entry], key: str) -> None:
    is_rate = key.endswith("_rate")
    for place, entry in enumerate(entries):
        value = entry.figures[key]
        end = max(value or 0, 0)
        axes.barh(place, value or 0, height=0.6, color=GREY if _unlike(entries, key) else BLUE)
        if is_rate and value is not None:
            low, end = rate_interval(value, len(entry.episodes))
            axes.hlines(place, low, end, color="black")
        label = _cell(entries, entry, key)
        axes.annotate(label, (end, place), (4, 0), textcoords="offset points", va="center")
    axes.set_title(_TITLES[key])
    axes.margins(x=0.45)
    if is_rate:
        axes.set(xlim=(0, 1.35), xticks=[0, 0.5, 1])
