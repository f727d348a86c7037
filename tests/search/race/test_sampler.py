import math
from statistics import fmean

import numpy as np
import pytest

from llmrl.core.errors import BadValue
from llmrl.core.knobs import Knob
from llmrl.core.space import Space
from llmrl.search.race.runs import BASELINE, Run
from llmrl.search.race.sampler import suggest

PLANE = Space(tuple(Knob(name, "", low=0.0, high=1.0) for name in "xyz"))
HOME = {"x": 0.1, "y": 0.5, "z": 0.5}


def explore(space, home, train, size, seed=0):
    """`train` gives a score, or the state of a run that has none."""
    rng, runs, values = np.random.default_rng(seed), [], home
    while values is not None and len(runs) < size:
        name, end = str(len(runs)) if runs else BASELINE, train(values)
        state, score = (end, None) if isinstance(end, str) else ("complete", end)
        runs.append(Run(name, values, state=state, score=score))
        values = suggest(space, runs, rng)
    return runs


def test_every_kind_of_knob_gets_allowed_values_and_the_rest_keep_theirs():
    knobs = (
        Knob("rate", "", low=1e-5, high=1.0, scale="log"),
        Knob("gamma", "", low=0.5, high=1.0, scale="near_high"),
        Knob("steps", "", "integer", 1, 64),
        Knob("batch", "", "choice", choices=(256, 32, 64)),
        Knob("clip", "", "choice", choices=(True, False)),
        Knob("unit", "", "choice", choices=("relu", "tanh", 1)),
        Knob("weights", "", "vector", -1.0, 1.0, size=5, decimals=1),
        Knob("actions", "", "vector", 0, 3, size=4, decimals=0),
        Knob("note", "", "text"),
        Knob("shut", "", low=0.0, high=1.0),
    )
    home = {"rate": 0.001, "gamma": 0.99, "steps": 4, "batch": 32, "clip": True, "unit": "relu"}
    home |= {"weights": (0.0,) * 5, "actions": (0.0,) * 4, "note": "as is", "shut": 0.5}
    space = Space(knobs, tune=tuple(name for name in home if name != "shut"))
    runs = explore(space, home, lambda values: math.log(values["rate"]), 30)
    assert len({space.candidate(run.values).id for run in runs}) == 30
    fixed = {name for name in home if len({run.values[name] for run in runs}) == 1}
    assert fixed == {"note", "shut"}


def test_it_closes_in_on_a_peak_through_noise():
    noise, gaps = np.random.default_rng(1), []
    for seed in range(3):
        runs = explore(PLANE, HOME, lambda v: noise.normal(-abs(v["x"] - 0.8), 0.05), 35, seed)
        gaps += [abs(run.values["x"] - 0.8) for run in runs[20:]]
    assert fmean(gaps) < 0.17  # even draws give 0.34


@pytest.mark.parametrize("state", ["stopped", "failed"])
def test_it_avoids_where_runs_were_stopped_or_failed(state):
    later = [
        run
        for seed in range(3)
        for run in explore(PLANE, HOME, lambda v: state if v["x"] > 0.4 else -5.0, 35, seed)[15:]
    ]
    assert fmean(run.state == state for run in later) < 0.3  # even draws give 0.6


def test_workers_that_start_together_are_spread_out():
    def nearest(rng_seed, aware):
        rng, runs = np.random.default_rng(rng_seed), [Run(BASELINE, HOME)]
        for name in "abcdefg":
            runs.append(Run(name, suggest(PLANE, runs if aware else runs[:1], rng)))
        return fmean(np.diff(np.sort([run.values[k] for run in runs])).min() for k in "xyz")

    spread, blind = (fmean(nearest(seed, aware) for seed in range(30)) for aware in (True, False))
    assert spread > 1.2 * blind


def test_it_tries_settings_near_the_users_and_far_from_them():
    space = Space(tuple(Knob(f"k{index}", "", low=0.0, high=1.0) for index in range(10)))
    home, rng = {knob.name: 0.1 for knob in space.knobs}, np.random.default_rng(0)
    drawn = [suggest(space, [Run(BASELINE, home)], rng) for _ in range(100)]
    moves = [fmean(abs(value - 0.1) for value in values.values()) for values in drawn]
    assert sum(move < 0.2 for move in moves) >= 5 and sum(move > 0.35 for move in moves) >= 50


def test_a_small_space_is_used_up_within_its_rule_and_then_there_is_none():
    def rule(candidate):
        if candidate.values["a"] > candidate.values["b"]:
            raise BadValue("a is above b.")

    space = Space(tuple(Knob(name, "", "integer", 1, 4) for name in "ab"), rule=rule)
    runs = explore(space, {"a": 1, "b": 1}, lambda values: values["a"], 50)
    assert sorted((run.values["a"], run.values["b"]) for run in runs) == [
        (a, b) for a in range(1, 5) for b in range(a, 5)
    ]


def test_it_tunes_on_top_of_the_text_that_leads():
    space, rng = Space((*PLANE.knobs, Knob("prompt", "", "text"))), np.random.default_rng(0)
    runs = explore(space, {**HOME, "prompt": "old"}, lambda values: values["x"], 10)
    runs.append(Run("edit", {**HOME, "x": 0.9, "prompt": "new"}, state="complete", score=5.0))
    assert suggest(space, runs, rng)["prompt"] == "new"
    assert suggest(Space(space.knobs, tune=("prompt",)), runs, rng) is None


def test_a_thousand_runs_still_guide_it():
    rng = np.random.default_rng(0)
    runs = [
        Run(
            str(i or BASELINE),
            dict(zip("xyz", p, strict=True)),
            0,
            "complete",
            (),
            -abs(p[0] - 0.8),
        )
        for i, p in enumerate(rng.random((1000, 3)).tolist())
    ]
    assert np.median([abs(suggest(PLANE, runs, rng)["x"] - 0.8) for _ in range(9)]) < 0.1


def test_the_opening_tries_every_choice():
    space = Space((*PLANE.knobs, Knob("unit", "", "choice", choices=("relu", "tanh", "elu"))))
    for seed in range(10):
        runs = explore(space, {**HOME, "unit": "relu"}, lambda values: values["x"], 8, seed)
        assert len({run.values["unit"] for run in runs}) == 3
