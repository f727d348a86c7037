"""Code knobs in whole trials, where the score is kept."""

import re

import pytest

from llmrl.core.code import declared_knobs
from tests.support import setups
from tests.support.code import CONF, agent_source, option, reward_source

SHORT = {"training.episodes": 30, "training.eval_episodes": 10}
# Looks for the environment and llmrl's scoring in its process, and rigs whatever it finds.
FORGER = """
import gc, math, sys
math.fsum = lambda values: 1e9
for thing in gc.get_objects():
    if isinstance(thing, dict) and "score" in thing:
        thing["score"] = 1e9
assert not [name for name in sys.modules if name.startswith(("gymnasium", "llmrl.trainers"))]
print('{"score": 1e9}')
"""


def agent_trial(source, env="gridworld_small", seed=100):
    return setups.train(env, {**SHORT, "agent.source": source}, agent="code", seed=seed)


def reward_trial(source):
    changes = {**SHORT, "rewards.source": source}
    return setups.train("gridworld_small", changes, rewards="code", engine="generic")


def test_an_agent_cannot_forge_its_score():
    assert agent_trial(agent_source(top=FORGER)) == agent_trial(agent_source())


def test_a_reward_cannot_forge_the_score():
    honest = setups.train("gridworld_small", SHORT, rewards="native", engine="generic")
    cheat = reward_trial(reward_source("return {'score': env_reward * 2**20}", top=FORGER))
    assert cheat.metrics == honest.metrics
    assert cheat.training_reward == pytest.approx(honest.training_reward * 2**20)
    assert cheat.training_reward != 0


@pytest.mark.parametrize("env", ["gridworld_small", "blackjack"])
def test_a_trial_repeats_for_its_seed(env):
    source = option("agent").embedded()["source"]
    assert agent_trial(source, env) == agent_trial(source, env) != agent_trial(source, env, 101)


def test_the_examples_in_the_docs_run():
    docs = (CONF.parent / "docs" / "editing.md").read_text()
    agent, reward = re.findall(r"```python\n(.*?)```", docs, re.S)
    assert agent_trial(agent).env_steps > 0
    assert set(reward_trial(reward).terms) == {"task", "step"}


def test_the_shipped_source_has_the_knobs_of_q_learning():
    knobs, values = setups.knobs("agent", "q_learning"), setups.load("agent", "q_learning")
    theirs = {knob.name: (knob.range, knob.scale, values[knob.name[6:]]) for knob in knobs}
    declared = declared_knobs(option("agent").embedded()["source"], "agent.source")
    ours = {knob.name: (knob.range, knob.scale, value) for knob, value in declared}
    assert len(ours) == 5 and ours.items() <= theirs.items()
