import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import pytest

from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadInput, BadValue
from llmrl.core.trials import Trial
from llmrl.trainers.problem import check_candidate, describe, world_of_section
from llmrl.trainers.trial import run_trial
from tests.support.setups import knobs, load, make


@pytest.mark.parametrize(
    ("env", "changes", "engine", "best"),
    [
        ("gridworld_small", {"env.layout": "S.G"}, "compiled", 2.95),
        ("gridworld_small", {"env.redraw_traps": True}, "generic", None),
        ("frozenlake", {}, "compiled", 0.7442),
        ("cliffwalking", {}, "compiled", -13),
        ("blackjack", {}, "generic", None),
        ("gym", {"env.id": "FrozenLake8x8-v1"}, "compiled", 0.9132),
        ("gym", {"env.id": "Taxi-v4"}, "compiled", 7.93),
        ("gym", {"env.id": "Taxi-v4", "env.kwargs": {"fickle_passenger": True}}, "generic", None),
        ("gym", {"env.id": "CartPole-v1"}, "generic", None),
    ],
)
def test_a_description_matches_what_a_trial_does(env, changes, engine, best):
    setup, baseline = make(env, changes)
    problem = describe(setup, baseline)
    assert (problem.engine, problem.optimum) == (engine, pytest.approx(best, abs=1e-4))
    outcome = run_trial(setup, Trial(baseline, 100, episodes=2, eval_episodes=1))
    assert list(outcome.metrics) == list(problem.metrics)
    assert outcome.env_steps <= 3 * problem.step_limit
    assert world_of_section(setup.env).signals == problem.signals


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {}, "env.id is not set"),
        ({"env.id": "frozenlak-v1"}, {}, r"Did you mean FrozenLake-v1\?"),
        ({"env.id": "Taxi-v3"}, {}, r"Did you mean Taxi-v4\?"),
        ({"env.id": "HalfCheetah-v3"}, {}, r"moved.*\nDid you mean HalfCheetah-v5\?"),
        ({"env.id": "ALE/Pong-v5"}, {}, "write env.id=ale_py:ALE/Pong-v5"),
        ({"env.id": "MiniGrid-Empty-5x5-v0"}, {}, "env.id=minigrid:MiniGrid-Empty-5x5-v0"),
        ({"env.id": "Mine-v0"}, {}, "env.id=MODULE:ID"),
        ({"env.id": "no such thing!"}, {}, "is not a Gymnasium environment"),
        ({"env.id": "no_such_module:Maze-v0"}, {}, "cannot be loaded"),
        ({"env.id": "CliffWalking-v1"}, {}, "env.step_limit=200"),
        ({"env.id": "Taxi-v4", "env.step_limit": 0}, {}, "outside its range"),
        ({"env.id": "Taxi-v4", "env.kwargs": {"colour": 1}}, {}, "env.kwargs.*colour"),
        ({"env.id": "FrozenLake-v1", "env.kwargs": {"map_name": None}}, {}, "a new map each time"),
        ({"env.id": "Pendulum-v1"}, {}, "needs discrete actions"),
        ({"env.id": "Acrobot-v1", "agent.bins": 20}, {}, "Lower agent.bins"),
        ({"env.id": "CartPole-v1"}, {"engine": "compiled"}, "not a fixed, finite table"),
        ({"env.id": "Taxi-v4"}, {"engine": "compiled", "agent": "random"}, "only Q-learning"),
        ({"env.id": "CartPole-v1"}, {"rewards": "weighted"}, "rewards=native"),
    ],
)
def test_meaningless_combinations_are_refused(changes, options, message):
    with pytest.raises(BadInput, match=message):
        describe(*make("gym", changes, **options))


@pytest.mark.skipif(bool(find_spec("Box2D")), reason="needs Box2D to be missing")
def test_a_missing_extra_is_named():
    with pytest.raises(BadInput, match=r"pip install 'gymnasium\[box2d\]'"):
        describe(*make("gym", {"env.id": "LunarLander-v3"}))


def test_a_setting_of_the_scoring_environment_cannot_be_a_knob():
    setup, baseline = make()
    env = {key: value for key, value in setup.env.items() if key != "slip"}
    with pytest.raises(BadInput, match=r"env\.slip cannot be tuned"):
        describe(replace(setup, env=env), Candidate({**baseline.values, "env.slip": 0.0}))


def test_a_candidate_with_an_unsolvable_training_grid_is_refused():
    setup, baseline = make("gridworld", {"env.layout": "S.G"})
    check_candidate(setup, baseline)
    with pytest.raises(BadValue, match="cannot be solved"):
        check_candidate(setup, Candidate({**baseline.values, "env.train_layout": "SXG"}))


@pytest.mark.parametrize(
    ("group", "name"), [("agent", "q_learning"), ("rewards", "weighted"), ("env", "gridworld")]
)
def test_both_ends_of_every_knob_can_be_trained(group, name):
    setup, baseline = make("gridworld_small")
    for knob in knobs(group, name):
        knob.check(baseline.values[knob.name])
        for unit in (0, 1) if knob.is_scalar else ():
            candidate = Candidate({**baseline.values, knob.name: knob.from_unit(unit)})
            assert -7 <= run_trial(setup, Trial(candidate, 100)).metrics["score"] <= 3


def test_every_preset_changes_only_its_own_knob():
    plain = load("agent", "q_learning")
    for name in ("double_q", "replay", "curiosity", "count_bonus", "ucb"):
        assert [key for key, value in load("agent", name).items() if value != plain[key]] == [name]


def test_describing_does_not_import_numba():
    code = (
        "import sys; from tests.support.setups import make; "
        "from llmrl.trainers.problem import describe; "
        "print(describe(*make()).engine, 'numba' in sys.modules)"
    )
    root = Path(__file__).parents[2]
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True)
    assert printed == "compiled False\n"
