import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple

from llmrl.core.errors import BadInput, TrialError
from tests.support.code import agent_source, made_agent, option

PLANE = Box(-1, 1, (2,))


def train(agent, env, episodes):
    actions = []
    for episode in range(episodes):
        observation, done = env.reset(seed=100 + episode)[0], False
        while not done:
            actions.append(agent.act(observation))
            reached, reward, terminated, truncated, _ = env.step(actions[-1])
            agent.observe(observation, actions[-1], reward, reached, terminated, truncated)
            observation, done = reached, terminated or truncated
    return actions


@pytest.mark.parametrize("name", ["CliffWalking-v1", "Blackjack-v1"])
def test_the_sandbox_computes_what_the_plain_file_does(name):
    env = gym.make(name, max_episode_steps=50)
    spaces = env.observation_space, env.action_space
    source = option("agent").embedded()["source"].replace("Random(seed)", "Random(7)")
    plain = {}
    exec(source, plain)
    outside = plain["Agent"](*spaces, 0)
    with made_agent(source, *spaces) as inside:
        assert train(inside, env, 60) == train(outside, env, 60)
        policy, table = inside.policy(), outside.learned()
        assert len(table) > 20
        assert all(policy.act(seen) == plain["best_action"](table, seen) for seen in table)


def test_the_shipped_agent_learns_to_walk_round_the_cliff():
    env = gym.make("CliffWalking-v1", max_episode_steps=100)
    with made_agent(None, env.observation_space, env.action_space, learning_rate=0.5) as agent:
        train(agent, env, 200)
        policy, observation = agent.policy(), env.reset(seed=100)[0]
        for _ in range(13):
            observation, _, terminated, _, _ = env.step(policy.act(observation))
    assert terminated


def test_every_step_is_observed_once_and_in_order_even_the_last():
    source = agent_source(best="return int(learned[observation][2])", learned="self.seen")
    with made_agent(source) as agent:
        for reward in (3, 1, 0, 2):
            agent.observe(np.int64(0), 0, np.float32(reward), 1, np.False_, False)
            if reward != 1:
                agent.act(1)
            if reward == 0:
                agent.act(1)
        assert [agent.policy().act(state) for state in range(4)] == [3, 1, 0, 2]


def test_arrays_reach_evaluation_as_they_were_when_observed():
    source = agent_source(
        act="return self.spaces[1].high",
        learned="{'first': self.seen[0][0]}",
        best="return learned['first'] * observation",
    )
    with made_agent(source, PLANE, PLANE) as agent:
        observation = np.array([0.5, -0.25], dtype=np.float32)
        action = agent.act(observation)
        assert action.dtype == np.float32 and action.tolist() == [1, 1]
        agent.observe(observation, action, 0.0, observation, False, False)
        observation[:] = 0
        assert agent.policy().act(np.array([1, 2])).tolist() == [0.5, -0.5]


def test_what_is_handed_over_must_be_plain_data():
    with (
        made_agent(agent_source(learned="self"), PLANE) as agent,
        pytest.raises(TrialError, match="Agent is not plain data"),
    ):
        agent.policy()


@pytest.mark.parametrize(
    ("space", "action", "kind"),
    [
        (PLANE, "[0, 1.5]", "illegal_action"),
        (PLANE, "[0]", "illegal_action"),
        (PLANE, "[0, [0]]", "illegal_action"),
        (PLANE, "[0, 10**400]", "illegal_action"),
        (PLANE, "[0, float('nan')]", "not_finite"),
        (Box(-np.inf, np.inf, (1,)), "[1e300]", "illegal_action"),
        (MultiDiscrete([2, 2]), "[0, 0.5]", "illegal_action"),
        (Discrete(2, start=5), "0", "illegal_action"),
    ],
)
def test_an_action_must_lie_in_its_space(space, action, kind):
    with made_agent(agent_source(f"return {action}"), PLANE, space) as agent:
        with pytest.raises(TrialError) as caught:
            agent.act(np.zeros(2))
        assert caught.value.kind == kind


def test_a_seed_repeats_every_source_of_chance_and_stays_hidden():
    lines = """
        import os, random, numpy as np
        draws = [random.random(), np.random.rand(), np.random.default_rng().random()]
        draws += [random.Random().random(), os.urandom(8)[0] + 0.5, self.seed]
        return [*draws, hash('text') % 10**6]
    """

    def draws(seed):
        space = Box(0, np.inf, (7,), np.float64)
        with made_agent(agent_source(lines), actions=space, seed=seed) as agent:
            return agent.act(0)

    first, other = draws(100), draws(101)
    assert np.array_equal(first, draws(100))
    assert (first != other).tolist() == [True] * 6 + [False]
    assert first[5] != 100 and abs(first[5] - other[5]) > 1


def test_spaces_are_checked_before_anything_runs():
    option("agent").check_spaces(Tuple([Discrete(2), Discrete(3)]), Discrete(2))
    option("agent", agent_source()).check_spaces(PLANE, PLANE)
    with pytest.raises(BadInput, match=r"agent\.file=FILE"):
        option("agent").check_spaces(PLANE, Discrete(2))
    with pytest.raises(BadInput, match="cannot take observations"):
        option("agent", agent_source()).check_spaces(Dict(a=PLANE), Discrete(2))


def test_where_the_child_runs_changes_no_result(monkeypatch):
    env = gym.make("FrozenLake-v1")

    def actions(running_threads):
        monkeypatch.setattr("llmrl.sandbox.affinity._running_threads", lambda: running_threads)
        with made_agent(None, env.observation_space, env.action_space) as agent:
            return train(agent, env, 20)

    assert actions(1) == actions(10_000)
