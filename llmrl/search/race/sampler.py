"""The next settings to explore: the most promising of a pool of draws."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator

from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadValue
from llmrl.core.knobs import Knob, Value
from llmrl.core.space import Space
from llmrl.search.race.edits import edit_to_tune
from llmrl.search.race.runs import BASELINE, Run, advice_leads
from llmrl.search.race.surrogate import Surrogate, Values, place

_OPENING = 8  # the runs that are spread out before the surrogate has a say
_FEWEST_ENDED = 4
_UNGUIDED = 0.1  # the share that is spread out later too, in case the surrogate is wrong
_OPTIMISM = 1.5  # deviations
_NEAR = 0.15  # the share of draws that stay near the user's settings
_STEP = 0.25  # their deviation, as a share of a knob's scale
_CENTRAL = 0.5  # how often a far draw avoids a range's ends, which are seldom best
_KEPT_CHOICE = 0.3  # how often a far draw leaves a choice as the user had it
_REFINE_FROM = 150  # runs; any sooner, draws near the leader cost more than they find
_EDIT_POOL = 12
_LAST_TRIES = 500


def suggest(
    space: Space, runs: Sequence[Run], rng: Generator, progress: float = 0.0
) -> dict[str, Value] | None:
    """A value for every knob, allowed by `space` and not yet in `runs`; None if none is found.

    `runs` must hold a run of the baseline, in any state. Code and text are the leader's, or those
    of an edit that is worth tuning. `progress` is the share of the search's budget that is spent.
    """
    if (edit := edit_to_tune(space, runs, rng)) and (found := _around(space, runs, *edit, rng)):
        return found
    baseline = next(run.values for run in runs if run.candidate == BASELINE)
    ended = sum(run.state != "running" for run in runs)
    # Poor advice shows where not to look, and nothing of where to.
    spread = len(runs) if advice_leads(runs) else sum(not run.advised for run in runs)
    guided = spread >= _OPENING and ended >= _FEWEST_ENDED
    model = Surrogate(space, runs) if guided else None
    leader = _leader(model) if model else baseline
    tunable = space.tunable(Candidate(leader)).values()
    knobs = [knob for knob in tunable if knob.is_scalar or knob.kind == "vector"]
    if not knobs:
        return None
    # A knob that the leader's code declares has no value of the user's.
    home = {**leader, **{knob.name: baseline[knob.name] for knob in space.knobs if knob.is_scalar}}
    if model and rng.random() >= _UNGUIDED:
        # A larger pool leans harder on the surrogate, which pays once little is left to explore.
        size = min(int((8 + len(runs) / 2) * (1 + 4 * progress**2)), 200)
        refined = int(size * np.clip((len(runs) - _REFINE_FROM) / (4 * _REFINE_FROM), 0, 0.5))
        pool = _draws(knobs, home, size - refined, _NEAR, _STEP, rng)
        pool += _draws(knobs, leader, refined, 1.0, _STEP / 3, rng)
        means, deviations = model.predict(pool)
        appeal = means + _OPTIMISM * deviations
    else:
        pool = _draws(knobs, home, 4, float(rng.random() < _NEAR), _STEP, rng)
        appeal = _gaps(knobs, pool, runs)
    return _first_new(space, runs, _in_order(pool, appeal, knobs, home, rng))


def _around(
    space: Space, runs: Sequence[Run], edit: Run, knobs: Sequence[Knob], rng: Generator
) -> dict[str, Value] | None:
    """An edit with other values of these knobs. They stay near its own unless they are very few."""
    if not knobs:
        return None
    pool = _draws(knobs, edit.values, _EDIT_POOL, 0.3 if len(knobs) <= 3 else 0.9, _STEP, rng)
    means, deviations = Surrogate(space, runs).predict(pool)
    appeal = means + _OPTIMISM * deviations
    return _first_new(space, runs, _in_order(pool, appeal, knobs, edit.values, rng))


def _first_new(
    space: Space, runs: Sequence[Run], draws: Iterator[Values]
) -> dict[str, Value] | None:
    for values in draws:
        try:
            allowed = dict(space.candidate(space.nudged(values)).values)
        except BadValue:
            continue
        if all(run.values != allowed for run in runs):
            return allowed
    return None


def _leader(model: Surrogate) -> Values:
    estimates = model.estimate()
    best = max(model.runs, key=lambda run: (run.is_scored, estimates[run.candidate][0]))
    return best.values


def _in_order(
    pool: Sequence[Values], appeal: np.ndarray, knobs: Sequence[Knob], home: Values, rng: Generator
) -> Iterator[Values]:
    """The pool, then many more draws, for a space that is nearly used up or has a strict rule."""
    yield from (pool[index] for index in np.argsort(-appeal, kind="stable"))
    yield from _draws(knobs, home, _LAST_TRIES, 0.3, _STEP, rng)


def _draws(
    knobs: Sequence[Knob], home: Values, size: int, near_share: float, step: float, rng: Generator
) -> list[Values]:
    """A near draw moves some of the knobs a little, and a far one draws them all afresh."""
    shape = len(knobs), size
    near = rng.random(size) < near_share
    still = near & (rng.random(shape) > rng.uniform(0.3, 1.0, size))
    even, steps, chance = rng.random(shape), rng.normal(0, step, shape), rng.random(shape)
    far = np.where(chance < _CENTRAL, (even + rng.random(shape)) / 2, even)
    columns: dict[str, list[Value]] = {}
    for row, knob in enumerate(knobs):
        value = home[knob.name]
        if knob.kind == "vector" and isinstance(value, tuple):
            columns[knob.name] = [_moved(knob, value, rng) for _ in range(size)]
            continue
        if knob.kind == "choice" or (knob.kind == "integer" and knob.high - knob.low < 2):
            units, kept = even[row], chance[row] < np.where(near, 2 * _KEPT_CHOICE, _KEPT_CHOICE)
        else:
            reflected = 1 - abs(1 - abs(knob.to_unit(value) + steps[row]))
            units, kept = np.where(near, reflected, far[row]), False
        drawn = zip(units.tolist(), (still[row] | kept).tolist(), strict=True)
        columns[knob.name] = [value if stays else knob.from_unit(unit) for unit, stays in drawn]
    rows = zip(*columns.values(), strict=True)
    return [{**home, **dict(zip(columns, row, strict=True))} for row in rows]


def _moved(knob: Knob, vector: Sequence[float], rng: Generator) -> tuple[float, ...]:
    """The leader's vector after a step of any size, as a fresh draw has too many ways to fail."""
    size = np.exp(rng.uniform(np.log(0.02), np.log(0.5)))
    if knob.decimals == 0:  # a table of actions, which have no order
        fresh = rng.integers(round(knob.low), round(knob.high) + 1, knob.size)
        return knob.nearest(
            np.where(rng.random(knob.size) < max(size, 1 / knob.size), fresh, vector)
        )
    return knob.nearest(vector + rng.normal(0, size * (knob.high - knob.low), knob.size))


def _gaps(knobs: Sequence[Knob], pool: Sequence[Values], runs: Sequence[Run]) -> np.ndarray:
    """How far each draw is from all that was tried, knob by knob, as any one may be what counts."""
    gaps = np.zeros(len(pool))
    for knob in knobs:
        if knob.kind in ("real", "integer"):
            drawn, tried = (
                np.array([place(knob, values.get(knob.name)) for values in each])
                for each in (pool, [run.values for run in runs])
            )
            gaps += abs(drawn[:, None] - tried).min(axis=1)
        elif knob.kind == "choice":
            seen = [run.values.get(knob.name) for run in runs]
            gaps += [values[knob.name] not in seen for values in pool]
    return gaps
