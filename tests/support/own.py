"""A user's own files, written where a test asks for them."""

import textwrap

from llmrl.core.overrides import quote

FEW = ["gate.screen_seeds=2", "gate.looks=[4]", "test_seeds=3", "variants=1", "budget.cycles=1"]

CORRIDOR = """
    import gymnasium
    import numpy as np
    from gymnasium import spaces


    class Corridor(gymnasium.Env):
        def __init__(self, length=4):
            self.length = length
            self.observation_space, self.action_space = spaces.Discrete(9), spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.place = self.steps = 0
            return 0, {}

        def step(self, action):
            self.steps += 1
            self.place = max(self.place + (1 if action else -1), 0)
            done = self.place == self.length
            info = {"place": self.place, "toll": 2.0, "label": "x"}
            if done:
                info["is_success"] = True
            reward = done - 0.01 + 0.001 * self.np_random.random()
            return self.place, reward, done, self.steps == 30, info


    class Doubled(gymnasium.RewardWrapper):
        def __init__(self, env, by=2):
            super().__init__(env)
            self.by = by

        def reward(self, reward):
            return self.by * reward
"""

# Its score is x, give or take a little.
NOISY = """
    import json, random, sys

    x, seed = float(sys.argv[1]), int(sys.argv[2])
    print(json.dumps({"score": x + random.Random(repr((x, seed))).gauss(0, 0.01)}))
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text))
    return path


def corridor(folder, text=CORRIDOR):
    return ["env=custom", f"env.entry_point='{write(folder / 'corridor.py', text)}:Corridor'"]


def script(folder, text=NOISY, arguments="{x} {seed}"):
    """The overrides of a script with one knob, x."""
    command = f"{{python}} -S {write(folder / 'train.py', text)} {arguments}"
    knob = "agent.knobs.x={value:0.1,low:-1,high:1,meaning:Higher is better}"
    return ["agent=script", f"agent.command={quote(command)}", knob]
