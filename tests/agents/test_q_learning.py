from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces

from llmrl.agents.states import numbering
from llmrl.core.errors import BadInput
from llmrl.runtime.components import build, with_values
from tests.support.setups import make


def agent_for(states, actions, seed=100, preset="q_learning", **changes):
    setup, baseline = make(agent=preset)
    option = replace(build(with_values(setup.agent, "agent", baseline)), **changes)
    return option.make(spaces.Discrete(states), spaces.Discrete(actions), seed)


@pytest.mark.parametrize(("terminated", "expected"), [(True, 3.0), (False, 3.9)])
def test_a_time_limit_is_not_a_terminal_state(terminated, expected):
    agent = agent_for(2, 2, learning_rate=0.5, initial_value=2.0)
    agent.observe(0, 1, 4.0, 1, terminated, not terminated)
    assert agent.memory.values[0].tolist() == [[2.0, expected], [2.0, 2.0]]


def test_epsilon_decays_once_an_episode_down_to_its_floor():
    agent, seen = agent_for(1, 2, epsilon_start=0.8, epsilon_end=0.3, epsilon_decay=0.5), []
    for terminated, truncated in [(False, False), (False, True), (True, False)]:
        agent.observe(0, 0, 0.0, 0, terminated, truncated)
        seen.append(agent.memory.epsilon[0])
    assert seen == [0.8, 0.4, 0.3]


def test_ties_are_broken_evenly_among_the_best_actions():
    agent = agent_for(1, 4, epsilon_start=0.0, epsilon_end=0.0)
    agent.memory.values[0, 0] = [0.0, 1.0, -1.0, 1.0]
    shares = np.bincount([agent.act(0) for _ in range(2000)]) / 2000
    assert shares == pytest.approx([0, 0.5, 0, 0.5], abs=0.04)


def gambles(preset, seed):
    """Sutton and Barto's example 6.7: stop for 0, or go on to noisy arms that each lose 0.1."""
    agent = agent_for(2, 8, seed, preset, discount=1.0, epsilon_start=0.1, epsilon_end=0.1)
    noise, count = np.random.default_rng(seed + 1000), 0
    for _ in range(150):
        action = agent.act(0)
        stops = action % 2 == 0
        agent.observe(0, action, 0.0, 1, stops, False)
        if not stops:
            agent.observe(1, agent.act(1), noise.normal(-0.1), 1, True, False)
            count += 1
    return count / 150


def test_double_q_resists_maximisation_bias():
    plain, double = (
        np.mean([gambles(preset, seed) for seed in range(100, 130)])
        for preset in ("q_learning", "double_q")
    )
    assert plain > 0.5 and double < plain / 2


def chain_runs(preset, seed, length, episodes):
    """Each state has one action that goes on and one that goes back to the start.

    Only the far end pays. Returns the agent, the right actions and the number of arrivals.
    """
    agent = agent_for(length + 1, 2, seed, preset, epsilon_start=0.05)
    onward, arrivals = np.random.default_rng(seed + 1000).integers(2, size=length), 0
    for _ in range(episodes):
        state = 0
        for step in range(1, 2 * length + 1):
            action = agent.act(state)
            result = state + 1 if action == onward[state] else 0
            arrived = result == length
            agent.observe(state, action, float(arrived), result, arrived, step == 2 * length)
            state = result
            if arrived:
                arrivals += 1
                break
    return agent, onward, arrivals


def solved(preset, length, episodes):
    runs = [chain_runs(preset, seed, length, episodes) for seed in range(100, 105)]
    return sum(
        [agent.policy().act(state) for state in range(length)] == list(onward)
        for agent, onward, _ in runs
    )


@pytest.mark.parametrize("preset", ["curiosity", "count_bonus"])
def test_bonuses_solve_a_long_sparse_chain(preset):
    assert solved("q_learning", 18, 100) == 0
    assert solved(preset, 18, 100) == 5


def test_ucb_solves_a_chain_whose_first_steps_offer_a_small_prize():
    """Stopping pays at once. Going on pays ten times as much, but only after five more steps."""

    def learns(preset, seed):
        agent = agent_for(7, 2, seed, preset, epsilon_start=0.05, learning_rate=0.5)
        for _ in range(300):
            state, ended = 0, False
            while not ended:
                action = agent.act(state)
                ended = action == 0 or state == 5
                reward = 0.1 if action == 0 else float(state == 5)
                agent.observe(state, action, reward, state + 1, ended, False)
                state += 1
        return all(agent.policy().act(state) == 1 for state in range(6))

    assert sum(learns("q_learning", seed) for seed in range(100, 110)) <= 1
    assert sum(learns("ucb", seed) for seed in range(100, 110)) >= 9


def test_replay_carries_one_reward_back_along_a_corridor():
    def first_value(preset):
        agent = agent_for(7, 2, preset=preset, learning_rate=1.0)
        for state in range(6):
            agent.observe(state, 1, float(state == 5), state + 1, state == 5, False)
        for _ in range(100):
            agent.observe(0, 0, 0.0, 0, False, False)
        return agent.memory.values[0, 0, 1]

    assert first_value("q_learning") == 0
    assert first_value("replay") == pytest.approx(0.9**5)


def test_bonuses_stay_out_of_the_final_policy():
    agent = agent_for(2, 2, curiosity=2.0, count_bonus=2.0, ucb=2.0)
    agent.observe(0, 1, 0.1, 1, True, False)
    assert agent.memory.values[0, 0].tolist() == pytest.approx([0, 0.01])
    assert agent.policy().act(0) == 1


@pytest.mark.parametrize(
    ("space", "states"),
    [
        (spaces.Discrete(3, start=-1), 3),
        (spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3, start=5)]), 6),
        (spaces.Dict(door=spaces.MultiBinary(2), room=spaces.Discrete(2)), 8),
        (spaces.MultiDiscrete([[2, 3]], start=[[1, -1]]), 6),
        (spaces.Box(np.float32([-1, -np.inf]), np.float32([5, np.inf])), 9),
    ],
)
def test_observations_fill_the_table_exactly(space, states):
    space.seed(100)
    found = numbering(space, bins=3)
    assert found.states == states
    assert {found.number(space.sample()) for _ in range(300)} == set(range(states))


@pytest.mark.parametrize(
    "space", [spaces.Box(0, 255, (96, 96, 3)), spaces.Box(0, 1, (17,)), spaces.Text(5)]
)
def test_observations_that_no_table_holds_are_refused(space):
    with pytest.raises(BadInput, match="another agent"):
        numbering(space, bins=8)
