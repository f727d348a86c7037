import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from hypothesis import given
from hypothesis import strategies as st

from llmrl.agents.policy import FixedPolicy
from llmrl.core.errors import BadInput
from llmrl.core.knobs import Knob
from tests.support.studies import run
from tests.support.tasks import play, policy_spec, spec_of

PLANE = Box(-9, 9, (2,))


def act(params, actions, observation, bias=True):
    policy = FixedPolicy(params, bias, -6, 6, 1).make(PLANE, actions, seed=0)
    return policy.act(np.array(observation, np.float32))


def test_the_vector_is_read_row_by_row_with_the_bias_last_and_is_not_clipped():
    actions = Box(-1, 1, (3,))
    assert act([1, 2, 3, 4, 5, 6, 7, 8, 9], actions, [1, 10]).tolist() == [48, 60, 72]
    assert act([1, 2, 3, 4, 5, 6], actions, [1, 10], bias=False).tolist() == [41, 52, 63]


def test_the_first_largest_output_is_the_action():
    assert act([0, 1, 1, 0, 0, 0, 0, 0, 0], Discrete(3), [1, 0]) == 1
    assert act([0, 1, 1, 0, 0, 0, 0, 0, 0], Discrete(3, start=5), [-1, 0]) == 5


@pytest.mark.parametrize("real", [False, True])
def test_the_cost_of_an_action_is_charged_before_it_is_clamped(real):
    outcome = play(policy_spec("mountaincar_continuous"), [0, 0, -3], real=real)
    assert outcome.metrics["score"] == pytest.approx(-0.9 * 999)


def test_no_bias_plays_as_a_bias_of_zero():
    weights = [0.3, -1, 2, 0.5, -4, 6, 0, 1]
    unbiased = play(policy_spec("cartpole", "agent.bias=false"), weights, 3)
    assert unbiased == play(policy_spec("cartpole"), [*weights, 0, 0], 3)


@pytest.mark.parametrize(
    ("overrides", "shape", "blank"),
    [
        ("env=cartpole", (10, -6, 6, 1), 0),
        ("env=cartpole agent.bias=false agent.param_min=1 agent.decimals=null", (8, 1, 6, None), 1),
        ("env=frozenlake", (16, 0, 3, 0), 0),
        ("env=nim", (11, 1, 3, 0), 1),
        ("env=blackjack", (704, 0, 1, 0), 0),
        ("env=gym env.id=Pendulum-v1", (4, -6, 6, 1), 0),
    ],
)
def test_the_knob_is_fitted_to_the_environment(overrides, shape, blank):
    spec = spec_of("experiment=policy_search", "proposer=random", *overrides.split())
    (knob,) = spec.knobs
    assert (knob.size, knob.low, knob.high, knob.decimals) == shape
    assert spec.baseline.values == {"agent.params": (blank,) * knob.size}
    assert play(spec, spec.baseline.values["agent.params"]).env_steps > 0


def test_a_given_vector_is_scored_as_written_whatever_the_range(tmp_path):
    given = ["experiment=policy_search", "proposer=none", "env=mountaincar_continuous"]
    first = run(tmp_path / "first", *given, "agent.params=[0,60.125,0]")["baseline"]
    assert first["values"] == {"agent.params": [0, 60.125, 0]}
    assert first["test"]["success_rate"] == 1
    again = run(tmp_path / "again", *given, f"start='{tmp_path / 'first'}'")["baseline"]
    assert again["values"] == first["values"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("agent.params=[1,2]", "has 2 numbers, and this environment needs 10"),
        ("agent.params=3", "list"),
        ("env=mountaincar_continuous agent.params=[0,nan,0]", "finite"),
        ("env=mountaincar_continuous agent.params=[0,7,0]", r"(?s)params\[1\]=7 .*param_min"),
        ("env=maze agent.params=[0,0,0,0,4,0,0,0,0]", "environment's actions"),
        ("env=maze agent.params=[0,0,0,0,1.5,0,0,0,0]", "whole number"),
        ("agent.param_min=7", "not a range"),
        ("agent.param_max=0.25", "finer than"),
        ("agent.decimals=0", "1 to 12"),
        ("training.episodes=5", "does not train"),
        ("agent=q_learning", "leaves this agent untrained"),
        ("objective.metric=curve_area", "not a metric"),
        ("env.id=Taxi-v4", "env=gym"),
        ("env=gridworld env.size=40", "limit is 5,000"),
        ("env=gym env.id=Pendulum-v1 engine=compiled", "not compiled"),
    ],
)
def test_a_policy_that_cannot_work_is_refused(overrides, message):
    with pytest.raises(BadInput, match=message):
        spec_of("experiment=policy_search", "proposer=random", *overrides.split())


@given(st.lists(st.floats(-1e9, 1e9), min_size=3, max_size=3), st.sampled_from([None, 0, 1, 3]))
def test_the_nearest_vector_is_allowed_and_stays_put(entries, decimals):
    knob = Knob("agent.params", "", "vector", -6, 6, size=3, decimals=decimals)
    nearest = knob.nearest(entries)
    assert knob.check(nearest) == nearest == knob.nearest(nearest)
    slack = 0 if decimals is None else 0.5001 * 10**-decimals
    assert nearest == pytest.approx(np.clip(entries, -6, 6), abs=slack)
