"""Code options built from their YAML, and sources that run a few given lines."""

import textwrap
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import yaml
from gymnasium.spaces import Discrete

from llmrl.core.errors import TrialError
from llmrl.core.learning import Transition
from llmrl.runtime.components import build
from llmrl.sandbox import launcher

CONF = Path(__file__).parents[2] / "conf"
STEP = Transition(0, 1, 2, 0.5, {"goal": 1.0}, False)

_AGENT = """\
{top}
class Agent:
    def __init__(self, observation_space, action_space, seed):
        self.spaces, self.seed, self.seen = (observation_space, action_space), seed, []

    def act(self, observation):
{act}

    def observe(self, *step):
        self.seen.append(step)

    def learned(self):
        return {learned}


def best_action(learned, observation):
{best}
"""
_REWARD = """\
{top}
def reward(observation, action, next_observation, env_reward, signals, terminated):
{body}
"""


def _indented(lines, depth):
    return textwrap.indent(textwrap.dedent(lines).strip("\n"), " " * depth)


def agent_source(act="return 0", best="return 0", learned="None", top=""):
    return _AGENT.format(top=top, act=_indented(act, 8), best=_indented(best, 4), learned=learned)


def reward_source(body="return env_reward", top=""):
    return _REWARD.format(top=top, body=_indented(body, 4))


def section(group, name="code", **changes):
    values = yaml.safe_load((CONF / group / f"{name}.yaml").read_text())
    values.pop("knobs", None)
    return {**values, **changes}


def option(group, source=None, **changes):
    return build(section(group, source=source, **changes))


def made_agent(source, observations=None, actions=None, seed=100, **changes):
    spaces = [Discrete(4) if space is None else space for space in (observations, actions)]
    return closing(option("agent", source, **changes).make(*spaces, seed))


def run_lines(group, lines, top="", **changes):
    """Run lines as an agent's `act` or as a reward, twice, and return the second result."""
    if group == "rewards":
        with closing(option(group, reward_source(lines, top), **changes).make()) as reward:
            reward(STEP._replace(observation=3))
            return reward(STEP)
    with made_agent(agent_source(lines, top=top), **changes) as agent:
        agent.observe(0, 1, 0.5, 2, False, False)
        agent.act(2)
        return agent.act(2)


def failure_of(group, lines, top="", **changes):
    with pytest.raises(TrialError) as caught:
        run_lines(group, lines, top, **changes)
    return caught.value


@contextmanager
def machine_with(*mechanisms):
    """Stand in for a machine that offers only these mechanisms."""
    with closing(launcher.Launcher(mechanisms)) as limited, pytest.MonkeyPatch.context() as patch:
        patch.setattr(launcher, "shared", lambda: limited)
        yield limited
