"""Series that a training logs besides its score, such as entropy, KL and losses, need no setting.

They are found in what a script prints and in the logs in its folder, or taken from
Stable-Baselines3's logger. A training keeps at most 20, each as ten means, and those with usual
names come first. Timings are left out, and so are constants with other names.
"""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import fmean

from llmrl.core.text import shorten

# Each series by its name, as its mean in equal parts of training.
Series = Mapping[str, tuple[float, ...]]
Points = Sequence[tuple[float | None, float]]

PARTS = 10
MOST_SERIES = 20
_LARGEST = 1e30

# By the end of a name in snake case. The first kind that fits is the series', and the most telling.
_KINDS = {
    "success": r"success(es|_rate)?(_mean)?",
    "entropy": r"entropy(_loss|_mean)?",
    "kl": r"kl(_div|_divergence|_mean)?",
    "clip_fraction": r"clip_?frac(tion)?s?",
    "explained_variance": r"explained_var(iance)?",
    "value_loss": r"(value|critic|vf?|td|qf?\d?)_(loss|error)|loss_(value|critic|vf?|q)",
    "std": r"(train|policy|action|noise)_std",
    "length": r"(ep|episode|episodic)_len(gths?)?(_mean)?|^l",
    "return": r"(ep|episode|episodic|mean|avg|average|total)_(rew|reward|return)s?(_mean)?|^r"
    r"|^((train|eval|test)_)?(reward|return)s?(_(mean|std|min|max))?",
    "reward_term": r"(rew|rewards?)_\w+|\w+_(reward|rew|penalty|bonus)",
}
_OF_THE_MACHINE = re.compile(r"(^|_)(time|fps|sps|seconds|eta|memory|cpu|gpu|pid|n_updates)(_|$)")
_COUNTER = re.compile(
    r"((train|training|charts|rollout|global)_)?((n|num|total)_)?"
    r"(episodes|episode_count|updates|frames)(_total|_done|_so_far)?"
)


def kind_of(name: str) -> str | None:
    """`entropy` for `train/entropy_loss`. None for a name that is not a usual one."""
    words = _snake(name)
    return next((kind for kind, end in _KINDS.items() if re.search(f"(^|_)({end})$", words)), None)


def summarized(logs: Mapping[str, Points]) -> dict[str, tuple[float, ...]]:
    """The most telling series, in three digits. Timings, counters and constants tell nothing."""
    kinds = [*_KINDS, None]
    found: dict[str, tuple[float, ...]] = {}
    for name in sorted(logs, key=lambda name: kinds.index(kind_of(name))):
        idle = _OF_THE_MACHINE.search(_snake(name)) or _COUNTER.fullmatch(_snake(name))
        if len(found) < MOST_SERIES and not idle:
            values = _in_parts(logs[name])
            if len(set(values)) > 1 or (values and kind_of(name)):
                found[shorten(name, 60)] = values
    return found


def averaged(runs: Sequence[Series]) -> dict[str, tuple[float, ...]]:
    """Over seeds. Only the seeds that have the most parts of a series line up."""
    found = {}
    for name in runs[0]:
        own = [run[name] for run in runs if name in run]
        longest = max(map(len, own))
        whole = (values for values in own if len(values) == longest)
        found[name] = tuple(map(_rounded_mean, zip(*whole, strict=True)))
    return found


def means(values: Sequence[float], parts: int) -> tuple[float, ...]:
    """The mean of each of at most so many equal parts."""
    parts = min(parts, len(values))
    ends = [len(values) * part // parts for part in range(parts + 1)] if parts else []
    return tuple(fmean(values[start:end]) for start, end in pairwise(ends))


def _in_parts(points: Points) -> tuple[float, ...]:
    """By step where every point has one, since short episodes log more often than long ones."""
    steps = [step for step, _ in points if step is not None and math.isfinite(step)]
    if len(steps) < len(points) or len(points) <= PARTS or max(steps) <= 0:
        steps = list(range(1, len(points) + 1))
    parts, end = defaultdict[int, list[float]](list), max(steps, default=1)
    for step, (_, value) in zip(steps, points, strict=True):
        if abs(value) < _LARGEST:  # nor is it NaN
            parts[max(math.ceil(PARTS * step / end), 1)].append(value)
    found = {part: _rounded_mean(parts[part]) for part in sorted(parts)}
    if len(points) > PARTS:  # a part in which no episode ended must not shift the others
        for part in range(min(found, default=0) + 1, max(found, default=0)):
            found.setdefault(part, found[part - 1])
    return tuple(found[part] for part in sorted(found))


def _rounded_mean(values: Sequence[float]) -> float:
    return float(f"{fmean(values):.3g}") + 0.0


def _snake(name: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name[-200:])
    return re.sub(r"[\W_]+", "_", words).strip("_").lower()
