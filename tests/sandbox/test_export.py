import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llmrl.core.code import declared_knobs, standalone
from tests.support.code import option

AWKWARD = """\
# "value": 1 \f
KNOBS: dict = {"a": {"meaning": "é 'value': 1", "value": 1, "low": -9, "high": 9}, "b": {
    'value': (-
        2.5),  # stays
    "low": -9, "high": 9}}
OTHER = {"a": {"value": 1}}
"""
WITHOUT_LLMRL = "import sys; sys.modules['llmrl'] = None\n"


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.floats(-9, 9), st.floats(-9, 9))
def test_values_are_written_exactly_and_nothing_else_moves(a, b):
    text = standalone(AWKWARD, {"a": a, "b": b, "undeclared": "x"})
    assert [value for _, value in declared_knobs(text, "agent.source")] == [a, b]
    old, new = AWKWARD.split("\n"), text.split("\n")
    assert (len(new), new[0], new[4:]) == (len(old), old[0], old[4:])
    assert "é 'value': 1" in text and "# stays" in text


LOOP = """
import gymnasium as gym
from best_agent import Agent, best_action

env = gym.make("CliffWalking-v1", max_episode_steps=100)
agent = Agent(env.observation_space, env.action_space, 0)
for episode in range(500):
    observation, done = env.reset(seed=episode)[0], False
    while not done:
        action = agent.act(observation)
        reached, reward, terminated, truncated, _ = env.step(action)
        agent.observe(observation, action, reward, reached, terminated, truncated)
        observation, done = reached, terminated or truncated
print(best_action(agent.learned(), env.reset()[0]))
"""


def test_an_exported_agent_trains_without_llmrl(tmp_path):
    source = option("agent").embedded()["source"]
    (tmp_path / "best_agent.py").write_text(standalone(source, {"learning_rate": 0.5}))
    script = f"{WITHOUT_LLMRL}{LOOP}print(agent.learning_rate, max(agent.q[36]))"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    action, rate, value = map(float, printed.split())
    assert (action, rate) == (0, 0.5)
    assert value == pytest.approx(-sum(0.9**step for step in range(13)))  # the shortest way
