"""A Gaussian process over the runs so far, which both the sampler and the race consult.

Optuna's takes a third of a second a suggestion, and can neither use stopped runs nor say how much
of a candidate's score is its seed's luck.
"""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist

from llmrl.core.candidates import Candidate
from llmrl.core.knobs import Knob, Value
from llmrl.core.space import Space
from llmrl.search.race.curves import CHECKPOINTS, last_checkpoint
from llmrl.search.race.runs import Run

Values = Mapping[str, Value]

_MOST_RUNS = 200  # the process keeps the best half and the latest half of this many
_SMOOTHING = 0.6  # the weight of where a run's curve ended, beside its score
_POOR = 0.35  # the quantile of scores below which it hardly matters how poor one is
_UNTRIED = 0.4  # untried settings are expected so many deviations below the tried ones' mean
_STOPPED_NOISE = 2.0  # a stopped run's variance, as a multiple of a finished one's

# Log-normal priors. That of a knob's relevance is wide, since a few knobs decide most results.
_RELEVANCE, _RELEVANCE_SPREAD = 9.0, 3.0  # summed over the knobs
_ROUGHNESS, _NOISE, _VARIANCE_SPREAD = 0.15, 0.2, 0.5
_FITTING_STEPS = 8
_REFIT = 1.25  # the priors are fitted again when the runs have grown by this factor


class Surrogate:
    """A run's merit is a smooth function of its values, plus its candidate's own part, plus noise.

    Merit has no unit. A running run adds no news, but lowers the uncertainty around it, which
    spreads parallel workers out. `runs` must hold one that has ended.
    """

    def __init__(self, space: Space, runs: Sequence[Run]) -> None:
        first = Candidate(runs[0].values)
        known = space.tunable(first) or space.knobs_of(first)
        for run in runs:  # new code may declare knobs of its own
            if not run.values.keys() <= known.keys() | first.values.keys():
                known |= space.tunable(Candidate(run.values))
        knobs = tuple(known.values())
        ended = [run for run in runs if run.state != "running"]
        fitted = int(_REFIT ** math.floor(math.log(len(ended), _REFIT)))
        self._relevance, self._roughness, noise = _fit(knobs, tuple(ended[:fitted]))
        ended, merit = _observations(ended)
        self._knobs, self._ended = knobs, len(ended)
        self.runs = [*ended, *(run for run in runs if run.state == "running")]
        self._features = _features(knobs, [run.values for run in self.runs])
        self._covariance = self._smooth(self._features) + self._roughness * _same(self.runs)
        observed = self._covariance + np.diag(noise * _noise_factors(self.runs))
        self._factor = cho_factor(observed, check_finite=False)
        self._weights = np.linalg.solve(observed[: len(ended), : len(ended)], merit)

    def predict(self, untried: Sequence[Values]) -> tuple[np.ndarray, np.ndarray]:
        """The mean and deviation of the merit of each."""
        return self._posterior(self._smooth(_features(self._knobs, untried)), 1.0)

    def estimate(self) -> dict[str, tuple[float, float]]:
        """The mean and deviation of the merit of each candidate in `runs`."""
        means, deviations = self._posterior(self._covariance, 1.0 + self._roughness)
        found = zip(self.runs, means.tolist(), deviations.tolist(), strict=True)
        return {run.candidate: (mean, deviation) for run, mean, deviation in found}

    def _smooth(self, features: Sequence[np.ndarray]) -> np.ndarray:
        reach = _reach(self._relevance, _distances(features, self._features))
        return np.asarray((1 + reach) * np.exp(-reach))

    def _posterior(self, covariance: np.ndarray, prior: float) -> tuple[np.ndarray, np.ndarray]:
        solved = cho_solve(self._factor, covariance.T, check_finite=False)
        variance = prior - (covariance * solved.T).sum(axis=1)
        return covariance[:, : self._ended] @ self._weights, np.sqrt(np.maximum(variance, 0))


def merits(ended: Sequence[Run]) -> np.ndarray:
    """How good each run was, standardised. One that has no score to choose is among the poor."""
    scored = np.array([run.is_scored for run in ended])
    scores, merit = _smoothed_scores([run for run in ended if run.is_scored]), np.zeros(len(ended))
    poor = ~scored
    if len(scores):
        first = np.array([not run.seed for run in ended])[scored]
        floor = np.quantile(scores[first] if first.any() else scores, _POOR)
        floor = floor if floor < scores.max() else scores.min()
        poor[scored] = (scores <= floor) & (floor < scores.max())
        merit[scored] = np.maximum(scores - floor, 0) / (scores.max() - floor or 1.0)
    # Ranks tell close leaders apart, and sizes keep a rare success well ahead of the rest.
    merit = _standardised(merit + _rank(merit, merit))
    merit[poor] -= 0.5 * _shortfalls(ended, poor)
    return np.asarray(_standardised(merit) + _UNTRIED)


def _smoothed_scores(scored: Sequence[Run]) -> np.ndarray:
    """Each score, drawn towards what the end of its curve foretells as far as curves foretell."""
    scores = np.array([run.score for run in scored], dtype=float)
    late = np.array([run.late_level for run in scored])
    known = np.isfinite(late)
    if known.sum() >= 5 and np.ptp(late[known]) and np.ptp(scores[known]):
        x, y = late[known] - late[known].mean(), scores[known] - scores[known].mean()
        slope = max(x @ y / (x @ x), 0.0)
        explained = slope * (x @ y) / (y @ y)
        scores[known] += _SMOOTHING * explained * (slope * x - y)
    return scores


def _shortfalls(ended: Sequence[Run], poor: np.ndarray) -> np.ndarray:
    """For each poor run, the share of the runs that were ahead of it where it ended."""
    levels, found = np.array([run.levels for run in ended]), np.ones(len(ended))
    scored = np.array([run.is_scored for run in ended])
    scores = np.array([run.score for run in ended if run.is_scored])
    found[scored] = 1 - _rank(scores, scores) if len(scores) else 1.0
    last = len(CHECKPOINTS) - 1
    ends = np.array([min(last_checkpoint(run.curve), last) for run in ended])
    stopped = np.array([run.state == "stopped" and run.feasible for run in ended]) & (ends >= 0)
    for at in set(ends[stopped].tolist()):
        known = np.isfinite(levels[:, at]) & np.array([not run.code for run in ended])
        here = stopped & known & (ends == at)
        found[here] = 1 - _rank(levels[here, at], levels[known, at])
    return np.asarray(found[poor])


def _rank(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    """The share of `among` that is below each value, with ties as half."""
    among = np.sort(among)
    below = among.searchsorted(values) + among.searchsorted(values, "right")
    return np.asarray(below / (2 * max(len(among), 1)))


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / values.std() if np.ptp(values) else np.zeros(len(values))


def _observations(ended: Sequence[Run]) -> tuple[list[Run], np.ndarray]:
    """The runs that the process is given, and their merits."""
    merit, kept = merits(ended), np.arange(len(ended))
    if len(ended) > _MOST_RUNS:
        _, candidate = np.unique([run.candidate for run in ended], return_inverse=True)
        # A candidate's runs are kept together, or its unlucky ones would be forgotten.
        shrunk = np.bincount(candidate, merit) / (np.bincount(candidate) + 1)
        best = np.argsort(-shrunk[candidate], kind="stable")[: _MOST_RUNS // 2]
        latest = np.isin(candidate, candidate[-_MOST_RUNS // 2 :])
        kept = kept[np.isin(candidate, candidate[best]) | latest]
    return [ended[index] for index in kept.tolist()], merit[kept]


@lru_cache(maxsize=4)
def _fit(knobs: tuple[Knob, ...], ended: tuple[Run, ...]) -> tuple[np.ndarray, float, float]:
    """Each knob's relevance, the roughness and the noise, by a few steps of Rprop."""
    runs, merit = _observations(ended)
    features = _features(knobs, [run.values for run in runs])
    distances, same, factors = _distances(features, features), _same(runs), _noise_factors(runs)
    prior = np.log([*(_RELEVANCE / len(knobs) for _ in knobs), _ROUGHNESS, _NOISE])
    spread = np.array([*(_RELEVANCE_SPREAD for _ in knobs), _VARIANCE_SPREAD, _VARIANCE_SPREAD])
    logs, steps, before = prior.copy(), np.minimum(spread, 1.0), np.zeros(len(prior))
    for _ in range(_FITTING_STEPS):
        sizes = np.exp(logs)
        reach = _reach(sizes[:-2], distances)
        decay = np.exp(-reach)
        inverse = np.linalg.inv(
            (1 + reach) * decay + sizes[-2] * same + np.diag(sizes[-1] * factors)
        )
        weights = inverse @ merit
        excess = np.outer(weights, weights) - inverse
        by_knob = -1.5 * np.einsum("kij,ij->k", distances, excess * decay)
        slopes = np.array([*by_knob, (excess * same).sum(), excess.diagonal() @ factors])
        gradient = slopes * sizes / 2 - (logs - prior) / spread**2
        steps[gradient * before < 0] /= 2
        logs, before = logs + steps * np.sign(gradient), gradient
    sizes = np.exp(logs)
    return sizes[:-2], float(sizes[-2]), float(sizes[-1])


def _reach(relevance: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """The argument of the Matérn 3/2 kernel."""
    return np.asarray(np.sqrt(3 * np.einsum("k,kij->ij", relevance, distances)))


def _same(runs: Sequence[Run]) -> np.ndarray:
    numbers: dict[str, int] = {}
    candidates = np.array([numbers.setdefault(run.candidate, len(numbers)) for run in runs])
    return np.asarray(candidates[:, None] == candidates)


def _noise_factors(runs: Sequence[Run]) -> np.ndarray:
    return np.array([_STOPPED_NOISE if run.state == "stopped" else 1.0 for run in runs])


def _features(knobs: Sequence[Knob], settings: Sequence[Values]) -> list[np.ndarray]:
    return [_feature(knob, [values.get(knob.name) for values in settings]) for knob in knobs]


def _feature(knob: Knob, values: Sequence[Value]) -> np.ndarray:
    """Places from 0 to 1 where the values have an order, and otherwise the values as objects."""
    if knob.kind == "vector":
        return np.asarray(np.divide(np.array(values), (knob.high - knob.low) * knob.size**0.5))
    if knob.kind in ("real", "integer"):
        return np.array([place(knob, value) for value in values])
    if len(knob.choices) > 2 and all(type(choice) in (int, float) for choice in knob.choices):
        ordered = np.sort(np.array(knob.choices))
        return np.asarray(ordered.searchsorted(np.array(values, dtype=float)) / (len(ordered) - 1))
    return np.array([repr(value) for value in values], dtype=object)


def place(knob: Knob, value: Value) -> float:
    """A knob that code declares is missing from other code, or has another range there."""
    inside = isinstance(value, int | float) and knob.low <= value <= knob.high
    return knob.to_unit(value) if inside else 0.5


def _distances(these: Sequence[np.ndarray], those: Sequence[np.ndarray]) -> np.ndarray:
    """Squared, and indexed by knob, this and that."""
    return np.array([_distance(a, b) for a, b in zip(these, those, strict=True)])


def _distance(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    if these.dtype == object:
        return np.asarray(these[:, None] != those, dtype=float)
    if these.ndim == 2:
        return np.asarray(cdist(these, those, "sqeuclidean"))
    return np.asarray((these[:, None] - those) ** 2)
