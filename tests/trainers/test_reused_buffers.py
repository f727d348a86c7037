"""An environment that changes its arrays in place gives the trial of one that copies them."""

import copy

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from llmrl.core.trials import Trial
from llmrl.trainers.gym import play
from llmrl.trainers.reward_wrapper import TrainingRewardWrapper
from llmrl.trainers.trial import run_trial
from tests.support.own import write
from tests.support.studies import spec_of

LAMPS = spaces.Box(0, 1, (2,))
SHAPES = {
    "box": (LAMPS, lambda seen: seen),
    "dict": (spaces.Dict(lamps=LAMPS), lambda seen: {"lamps": seen}),
    "tuple": (spaces.Tuple([LAMPS]), lambda seen: (seen,)),
}
CHANGE = """
    def reward(observation, action, next_observation, env_reward, signals, terminated):
        return {"task": env_reward, "change": float(abs(next_observation - observation).sum())}
"""


class Cue(gymnasium.Env):
    """Pays for naming the lamp that is lit."""

    action_space = spaces.Discrete(2)

    def __init__(self, shape="box", reuse=True):
        self.lamps, self.reuse = np.zeros(2, np.float32), reuse
        self.observation_space, self.seen = SHAPES[shape][0], SHAPES[shape][1](self.lamps)

    def look(self):
        self.lit = int(self.np_random.integers(2))
        self.lamps[:] = np.eye(2)[self.lit]
        return self.seen if self.reuse else copy.deepcopy(self.seen)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.look(), {}

    def step(self, action):
        reward, self.t = float(action == self.lit), self.t + 1
        return self.look(), reward, False, self.t == 10, {}


class Scaling(Cue):
    action_space = spaces.Box(-1, 1, (1,))

    def step(self, action):
        action *= 100
        return super().step(int(action[0] > 0))


def both(*overrides):
    cue = ["proposer=none", "env=custom", f"env.entry_point={__name__}:Cue"]
    specs = [
        spec_of(*cue, "training.eval_episodes=5", f"env.kwargs.reuse={reuse}", *overrides)
        for reuse in (True, False)
    ]
    return [run_trial(spec.setup, Trial(spec.baseline, 0)) for spec in specs]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_table_learns_as_well(shape):
    reused, copied = both(f"env.kwargs.shape={shape}", "training.episodes=60", "agent.discount=0")
    assert reused == copied and reused.metrics["score"] == 10


def test_a_policy_is_told_of_the_observations_that_it_acted_on():
    reused, copied = both("agent=policy")
    assert reused == copied


def test_a_frame_stack_holds_different_frames():
    stack = "{entry_point:gymnasium.wrappers:FrameStackObservation,kwargs:{stack_size:2}}"
    reused, copied = both(f"env.wrappers=[{stack}]", "training.episodes=20", "agent.bins=2")
    assert reused == copied


@pytest.mark.parametrize("agent", ["q_learning", "dqn"])
def test_a_reward_sees_both_observations(tmp_path, agent):
    if agent == "dqn":
        pytest.importorskip("stable_baselines3")
    length = "training.steps=120" if agent == "dqn" else "training.episodes=12"
    file = write(tmp_path / "change.py", CHANGE)
    reused, copied = both(f"agent={agent}", length, "rewards=code", f"rewards.file={file}")
    assert reused == copied and min(reused.terms["change"]) > 0


def test_an_action_is_kept_as_it_was_chosen():
    chosen, paid = np.float32([0.5]), []

    def act(observation):
        chosen[0] = -chosen[0]
        return chosen

    steps = [step for step, _ in play(Scaling(), act, 0)]
    assert [step.action[0] for step in steps] == [-0.5, 0.5] * 5
    env = TrainingRewardWrapper(Scaling(), lambda step: paid.append(step.action[0]) or {})
    env.reset(seed=0)
    env.step(chosen)
    assert paid == [0.5] and chosen[0] == 0.5
