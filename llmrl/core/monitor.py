"""The figures of a run of training episodes.

`llmrl summarize` prints `episodes`, `mean_reward`, `reward_std`, `mean_length`, `length_std`,
`success_rate`, `collision_rate`, `timeout_rate`, `mean_success_reward` and `monitor_csv`. The rates
come from the columns `success` or `is_success`, `collision`, and `timeout` or
`TimeLimit.truncated`. Deviations are those of the population. A figure with nothing to average is
0, as is the rate of a missing column.

A copy that a spreadsheet saved as UTF-8 reads like the original. A file may have 50 MB, with its
header in the first 50 lines.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, pstdev
from typing import NamedTuple

from llmrl.core.candidates import Candidate

FLAGS = ("success", "collision", "timeout")


class Episode(NamedTuple):
    """A training episode. `reward` is what it was paid, and `seconds` is when it ended."""

    reward: float
    length: int
    seconds: float
    success: bool
    collision: bool
    timeout: bool


@dataclass(frozen=True)
class Segment:
    """A stretch of one long training. `metrics` are its final policy's."""

    candidate: Candidate
    episodes: tuple[Episode, ...]
    metrics: Mapping[str, float]


@dataclass(frozen=True)
class Monitor:
    """One entry for each episode. `flags` has only those that are known."""

    rewards: list[float]
    lengths: list[float]
    flags: dict[str, list[bool]]

    @classmethod
    def of(cls, episodes: Sequence[Episode], metrics: Collection[str]) -> "Monitor":
        """A flag is known where the environment has its rate among its `metrics`."""
        known = [name for name in FLAGS if f"{name}_rate" in metrics]
        return cls(
            [episode.reward for episode in episodes],
            [episode.length for episode in episodes],
            {name: [getattr(episode, name) for episode in episodes] for name in known},
        )


def summary(monitor: Monitor, last: int | None = None) -> dict[str, float]:
    """The figures of all episodes, or of the `last` few. With nothing to average, one is 0."""
    window = slice(-last if last else None, None)
    rewards, lengths = monitor.rewards[window], monitor.lengths[window]
    flags = {name: monitor.flags.get(name, [])[window] for name in FLAGS}
    successful = [reward for reward, won in zip(rewards, flags["success"], strict=False) if won]
    return {
        "episodes": len(rewards),
        **{f"{name}_rate": _mean(values) for name, values in flags.items()},
        "mean_reward": _mean(rewards),
        "mean_length": _mean(lengths),
        "reward_std": pstdev(rewards or [0.0]),
        "length_std": pstdev(lengths or [0.0]),
        "mean_success_reward": _mean(successful),
    }


def _mean(values: Sequence[float]) -> float:
    return fmean(values) if values else 0.0
