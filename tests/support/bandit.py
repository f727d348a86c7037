"""A task that can be learned in a few steps: episodes of one step, and one action that pays."""

import gymnasium
from gymnasium.spaces import Discrete

BANDIT = ["env=gym", "env.id='tests.support.bandit:Bandit-v0'", "env.step_limit=1"]


class Bandit(gymnasium.Env):
    observation_space, action_space = Discrete(1), Discrete(4, start=1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, float(action == 4) + self.np_random.normal(0, 0.05), True, False, {}


gymnasium.register("Bandit-v0", entry_point=Bandit)
