"""The numbers of a comparison, and the sentence that they allow.

Studies that differ only in `seed` are one group. Those of different environments or objectives are
never pooled, and one that is unfinished or repeats a seed is left out. `comparison.csv` has a row
for each group, with its mean, its interquartile mean and its cost. `differences.csv` has a row for
each pair, with the lead, its joint interval (Bonferroni), and how often a study of the first beats
one of the second. To hold groups to one budget, set `budget.env_steps` and a high `budget.cycles`.
The conclusion counts the studies that you steered with a note or a queued variant.

Intervals come from a seeded bootstrap. With a handful of studies that is too narrow, so each end
moves out to Student's where that is further. Groups with the same seeds are compared seed by seed.
From Python, `rank` takes pairs of a folder and its `llmrl.search.folder.read_study`.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from statistics import fmean

import numpy as np

from llmrl.core.bounds import Bounds
from llmrl.core.record import Record
from llmrl.core.verdicts import Interval, Objective
from llmrl.report.arms import sort_studies
from llmrl.report.views import Views
from llmrl.search.statistics import student

# Studies often end on one of two plateaus, and with fewer, luck alone lines them all up too often.
STUDIES_FOR_A_CLAIM = 5
STUDIES_FOR_AN_INTERVAL = 3
ALPHA = 0.05
_RESAMPLES = 4000

Curve = tuple[tuple[int, float], ...]


@dataclass(frozen=True)
class Arm:
    """Studies that differ only in their seed. `scores` maps a seed to its sealed objective.

    `curves` holds each study's incumbent against environment steps. Costs are means per study.
    """

    name: str
    model: str | None
    scores: Mapping[int, float]
    mean: float
    interval: Interval | None
    interquartile_mean: float
    curves: tuple[Curve, ...]
    env_steps: float
    tokens: float
    usd: float


@dataclass(frozen=True)
class Difference:
    """How far `first` is ahead of `second`, with better positive.

    The intervals of a comparison's differences hold all together 95% of the time. `probability`
    is the chance that a study of `first` beats one of `second`.
    """

    first: str
    second: str
    mean: float
    interval: Interval | None
    probability: float
    paired: bool
    clear: bool


@dataclass(frozen=True)
class Comparison:
    """The arms of one environment and objective, the best mean first."""

    problem: str
    objective: Objective
    arms: tuple[Arm, ...]
    differences: tuple[Difference, ...]
    sentence: str


def rank(studies: Sequence[tuple[Path, Record]]) -> tuple[list[Comparison], list[str]]:
    """One comparison for each problem, and a sentence for each study that is left out."""
    problems, left_out = sort_studies(studies)
    return [_compare(problem, arms) for problem, arms in problems.items()], left_out


def differences(scores: Mapping[str, Mapping[int, float]]) -> tuple[Difference, ...]:
    """Every pair of arms, from each arm's scores by seed, where higher is better."""
    order = sorted(scores, key=lambda name: -fmean(scores[name].values()))
    pairs = list(combinations(order, 2))
    return tuple(_difference(a, b, scores[a], scores[b], ALPHA / len(pairs)) for a, b in pairs)


def _difference(
    first: str, second: str, ours: Mapping[int, float], theirs: Mapping[int, float], alpha: float
) -> Difference:
    paired, fewest = ours.keys() == theirs.keys(), min(len(ours), len(theirs))
    a, b = list(ours.values()), list(theirs.values())
    interval = None
    if fewest >= STUDIES_FOR_AN_INTERVAL:
        samples = ([ours[seed] - theirs[seed] for seed in ours], []) if paired else (a, b)
        interval = mean_interval(*samples, alpha)
    mean = fmean(a) - fmean(b)
    clear = interval is not None and interval.low > 0 and fewest >= STUDIES_FOR_A_CLAIM
    probability = probability_of_improvement(a, b)
    return Difference(first, second, mean, interval, probability, paired, clear)


def _compare(problem: str, groups: Mapping[str, Sequence[Record]]) -> Comparison:
    every = [record for records in groups.values() for record in records]
    bounds = Bounds.of(every[0].spec, *(record.test.tested for record in every if record.test))
    arms = [_arm(name, records, bounds) for name, records in groups.items()]
    objective = every[0].spec.objective
    arms.sort(key=lambda arm: -objective.sign * arm.mean)
    pairs = differences(
        {arm.name: {seed: objective.sign * v for seed, v in arm.scores.items()} for arm in arms}
    )
    pairs = tuple(replace(p, interval=p.interval and bounds.clip_gain(p.interval)) for p in pairs)
    sentence = _sentence(problem, arms, pairs) + _steering_caveat(groups)
    return Comparison(problem, objective, tuple(arms), pairs, sentence)


def _arm(name: str, records: Sequence[Record], bounds: Bounds) -> Arm:
    curves = tuple(map(_curve, records))
    values = [curve[-1][1] for curve in curves]
    enough = len(values) >= STUDIES_FOR_AN_INTERVAL
    return Arm(
        name=name,
        model=records[0].spec.model,
        scores={record.spec.seed: value for record, value in zip(records, values, strict=True)},
        mean=fmean(values),
        interval=bounds.clip(mean_interval(values)) if enough else None,
        interquartile_mean=interquartile_mean(values),
        curves=curves,
        env_steps=fmean(record.spent.env_steps for record in records),
        tokens=fmean(record.spent.tokens for record in records),
        usd=fmean(record.spent.usd for record in records),
    )


def _curve(record: Record) -> Curve:
    """Each incumbent is scored on the next cycle's screen, which had no part in choosing it."""
    assert record.test
    metric = record.spec.objective.metric
    points = [(0, record.test.baseline.metrics[metric])]
    for done, following in zip(record.cycles, record.cycles[1:], strict=False):
        if following.verdict.incumbent:
            points.append((done.spent.env_steps, following.verdict.incumbent.metrics[metric]))
    for views in Views.all(record.spec.setup):
        points += views.incumbent_scores(record)
    steps = record.cycles[-1].spent.env_steps if record.cycles else 0
    return (*points, (steps, record.test.tested.metrics[metric]))


def _sentence(problem: str, arms: Sequence[Arm], pairs: Sequence[Difference]) -> str:
    if len(arms) == 1:
        return f"On {problem} every study has {arms[0].name}, so there is nothing to compare."
    beaten: dict[str, list[str]] = {}
    for pair in pairs:
        if pair.clear:
            beaten.setdefault(pair.first, []).append(pair.second)
    for name, losers in beaten.items():
        if len(losers) == len(arms) - 1:
            return f"On {problem}, {name} is clearly ahead of {_listed(losers)}."
    if beaten:
        leads = "; ".join(f"{name} is clearly ahead of {_listed(b)}" for name, b in beaten.items())
        return f"On {problem}, {leads}; there are too few studies to tell the rest apart."
    if min(len(arm.scores) for arm in arms) < STUDIES_FOR_A_CLAIM:
        return (
            f"Too few studies to tell on {problem}: run at least {STUDIES_FOR_A_CLAIM} of each "
            "proposer, as in -m seed=0,1,2,3,4."
        )
    return f"Too few studies to tell on {problem}: none is clearly ahead of another."


def _steering_caveat(groups: Mapping[str, Sequence[Record]]) -> str:
    steered = [
        f"{number} of {len(records)} with {name}"
        for name, records in groups.items()
        if (number := sum(record.was_steered for record in records))
    ]
    return (
        f" The user steered some studies with notes or queued variants ({_listed(steered)}), "
        "which may flatter their proposer."
        if steered
        else ""
    )


def _listed(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"


def mean_interval(
    values: Sequence[float], minus: Sequence[float] = (), alpha: float = 0.05
) -> Interval:
    """The mean of `values`, less that of the independent sample `minus`. Each needs two values.

    A bootstrap of five values is far too narrow, so each end is the further of the bootstrap's
    and Student's (Welch's, for two samples).
    """
    rng = np.random.default_rng(0)
    mean, resampled, variances, freedoms = 0.0, np.zeros(_RESAMPLES), [], []
    for sign, sample in ((1, values), (-1, minus)):
        if len(sample):
            data = np.sort(sample)  # so that the order of the studies does not matter
            mean += sign * float(data.mean())
            resampled += sign * rng.choice(data, (_RESAMPLES, len(data))).mean(axis=1)
            variances.append(float(data.var(ddof=1)) / len(data))
            freedoms.append(len(data) - 1)
    total = sum(variances)
    if total == 0:
        return Interval(mean, mean, mean)
    freedom = 1 / sum((v / total) ** 2 / f for v, f in zip(variances, freedoms, strict=True))
    half = student(1 - alpha / 2, freedom) * math.sqrt(total)
    low, high = np.quantile(resampled, [alpha / 2, 1 - alpha / 2])
    return Interval(mean, min(float(low), mean - half), max(float(high), mean + half))


def interquartile_mean(values: Sequence[float]) -> float:
    """The mean without the lowest and highest quarters, which are rounded down."""
    cut = len(values) // 4
    return float(np.mean(sorted(values)[cut : len(values) - cut]))


def probability_of_improvement(ours: Sequence[float], theirs: Sequence[float]) -> float:
    """How often one of ours is above one of theirs. A tie counts as half."""
    return float((np.sign(np.subtract.outer(ours, theirs)).mean() + 1) / 2)
