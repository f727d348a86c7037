"""What earlier runs suggest to a sampler, for as long as this study's own results bear them out.

Only the order of their scores is used, so those may be on any scale.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

import numpy as np

from llmrl.core.candidates import Candidate
from llmrl.core.earlier import EarlierRuns
from llmrl.core.errors import BadValue
from llmrl.core.knobs import Knob, Value
from llmrl.core.space import Space

T = TypeVar("T")
Values = Mapping[str, Value]

GUESSED = "Among the best settings of the earlier runs."

_GUESSES = 3  # of a source's best settings are trained again
_APART = 0.1  # settings closer than this on every knob's scale count as the same
_TRUST, _TRUST_RUNS = 0.5, 2  # the rank correlation assumed at first, and the results it is worth
_DRAWS = 8  # a sampler's further draws to choose from, under full trust
_CENTRES, _WIDTH = np.linspace(-0.5, 1.5, 13), 0.22
_JOINT, _OWN, _NOISE = 0.3, 0.6, 0.2  # variances: all knobs together, a setting's own, a seed's


class Prior:
    """`seen` has this study's settings, each with its merit, or None where it ended with none."""

    def __init__(
        self,
        space: Space,
        earlier: Sequence[EarlierRuns],
        seen: Sequence[tuple[Values, float | None]],
    ) -> None:
        self._space = space
        knobs = [knob for knob in space.knobs if knob.is_scalar]
        models = [_Model(knobs, source) for source in earlier]
        trusts = sorted(((model.trust(seen), model) for model in models), key=lambda t: -t[0])
        self._trusted = [(trust, model) for trust, model in trusts if trust > 0]

    def guesses(self, parent: Candidate, tried: Sequence[Values]) -> Iterator[Values]:
        """The parent with the best earlier settings, unless much the same were tried."""
        space, tunable = self._space, self._space.tunable(parent)
        lists = [model.best(tunable) for _, model in self._trusted]
        best = [each[place] for place in range(_GUESSES) for each in lists if place < len(each)]
        for guess in best[: _GUESSES + len(lists) - 1]:
            with suppress(BadValue):
                allowed = space.candidate(space.nudged({**parent.values, **guess}, reach=1)).values
                moved = {name: allowed[name] for name in guess}
                if not any(_is_near(moved, values, tunable) for values in tried):
                    yield allowed

    def best_of(self, sample: Callable[[], T], values: Callable[[T], Values]) -> T:
        """The most promising of a few draws, or the only one if no source is trusted."""
        more = round(_DRAWS * self._trusted[0][0]) if self._trusted else 0
        if not more:
            return sample()
        draws = [sample() for _ in range(1 + more)]
        settings = [values(draw) for draw in draws]
        promise = sum(trust * model.predict(settings) for trust, model in self._trusted)
        return draws[int(np.argmax(promise))]


class _Model:
    """A Gaussian process over a source's ranks: a term for each knob, and one for all together."""

    def __init__(self, knobs: Sequence[Knob], source: EarlierRuns) -> None:
        self._runs = runs = source.runs
        self._knobs = [knob for knob in knobs if any(knob.name in run.values for run in runs)]
        settings, sign = [run.values for run in runs], 1 if source.goal == "maximize" else -1
        ranks = _ranks([None if run.score is None else sign * run.score for run in runs])
        self._means = [np.nanmean(_features(knob, settings), axis=0) for knob in self._knobs]
        self._known = self._centred(settings)
        noise = np.diag([_OWN + _NOISE / run.seeds for run in runs])
        # A few knobs decide most results, so each is weighed by how much it explains alone.
        self._relevance = np.ones(len(self._knobs)) / len(self._knobs)
        weights = np.linalg.solve(self._kernel(self._known) + noise, ranks)
        effects = np.array([np.var(each @ (each.T @ weights)) for each in self._known]) + 1e-12
        self._relevance = 0.3 * self._relevance + 0.7 * effects / effects.sum()
        kernel = self._kernel(self._known)
        self._weights = np.linalg.solve(kernel + noise, ranks)
        self._estimates = kernel @ self._weights + _OWN * self._weights

    def predict(self, settings: Sequence[Values]) -> np.ndarray:
        return np.asarray(self._kernel(self._centred(settings)) @ self._weights)

    def trust(self, seen: Sequence[tuple[Values, float | None]]) -> float:
        """The rank correlation of its predictions with this study's results."""
        if len(seen) < 2:
            return _TRUST
        found = _ranks([merit for _, merit in seen])
        foretold = _ranks(self.predict([values for values, _ in seen]).tolist())
        results = len(seen) - 1 if found.any() and foretold.any() else 0
        agreement = float(np.mean(found * foretold))
        return (results * agreement + _TRUST_RUNS * _TRUST) / (results + _TRUST_RUNS)

    def best(self, tunable: Mapping[str, Knob]) -> list[Values]:
        """A few of the better half that differ from each other, with their luck allowed for."""
        best: list[Values] = []
        for index in np.argsort(-self._estimates, kind="stable")[: math.ceil(len(self._runs) / 2)]:
            run = self._runs[index]
            guess = {n: _allowed(tunable[n], v) for n, v in run.values.items() if n in tunable}
            if run.score is not None and not any(_is_near(guess, b, tunable) for b in best):
                best.append(guess)
            if len(best) == _GUESSES:
                break
        return best

    def _centred(self, settings: Sequence[Values]) -> list[np.ndarray]:
        """A knob that a run lacks counts as the source's average."""
        pairs = zip(self._knobs, self._means, strict=True)
        return [np.nan_to_num(_features(knob, settings) - mean) for knob, mean in pairs]

    def _kernel(self, these: Sequence[np.ndarray]) -> np.ndarray:
        alone, distance = 0.0, 0.0
        for relevance, a, b in zip(self._relevance, these, self._known, strict=True):
            alike = a @ b.T
            alone += relevance * alike
            distance += relevance * ((a**2).sum(1)[:, None] + (b**2).sum(1) - 2 * alike)
        return np.asarray(alone + _JOINT * np.exp(-2 * distance))


def _ranks(merits: Sequence[float | None]) -> np.ndarray:
    """Standardised, with None last and ties shared."""
    values = np.array([-math.inf if merit is None else merit for merit in merits])
    ordered = np.sort(values)
    ranks = ordered.searchsorted(values) + ordered.searchsorted(values, "right")
    return np.asarray((ranks - ranks.mean()) / (ranks.std() or 1.0))


def _features(knob: Knob, settings: Sequence[Values]) -> np.ndarray:
    """A unit vector for each, whose products say how alike two values are. NaN if it has none."""
    rows = np.full((len(settings), len(knob.choices) or len(_CENTRES)), np.nan)
    for row, values in zip(rows, settings, strict=True):
        if knob.name in values and knob.choices:
            row[:] = [choice == values[knob.name] for choice in knob.choices]
        elif knob.name in values:
            row[:] = np.exp(-(((_place(knob, values[knob.name]) - _CENTRES) / _WIDTH) ** 2) / 2)
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))


def _place(knob: Knob, value: Value) -> float:
    """From 0 to 1 inside the range. An earlier run may lie beyond either end."""
    assert isinstance(value, int | float)
    if knob.low <= value <= knob.high:
        return knob.to_unit(value)
    if knob.scale in ("log", "pow2"):
        beyond = math.log(value / knob.low, knob.high / knob.low) if value > 0 else -1
    else:
        beyond = (value - knob.low) / (knob.high - knob.low)
    return min(max(beyond, -0.5), 1.5)


def _allowed(knob: Knob, value: Value) -> Value:
    if knob.choices:
        return value
    assert isinstance(value, int | float)
    inside = min(max(value, knob.low), knob.high)
    return knob.from_unit(knob.to_unit(inside)) if knob.levels else float(inside)


def _is_near(guess: Values, values: Values, knobs: Mapping[str, Knob]) -> bool:
    return all(
        name in values
        and (
            value == values[name]
            if knobs[name].choices
            else abs(_place(knobs[name], value) - _place(knobs[name], values[name])) < _APART
        )
        for name, value in guess.items()
    )
