"""Keep a greenhouse mild through a day of changing weather, on little fuel. Plain Gymnasium."""

import gymnasium
import numpy as np
from gymnasium import spaces

HOURS = 24
MILD = range(4, 7)  # of the 11 levels of temperature


class Greenhouse(gymnasium.Env):
    """The actions are to vent, to wait and to heat."""

    def __init__(self, fuel_price=0.3):
        self.fuel_price = fuel_price
        self.observation_space = spaces.Dict(
            {"hour": spaces.Discrete(HOURS + 1), "temperature": spaces.Discrete(11)}
        )
        self.action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hour, self.temperature = 0, int(self.np_random.integers(3, 8))
        return self._observation(), {}

    def step(self, action):
        sun = -np.cos(2 * np.pi * self.hour / HOURS)
        change = round(sun + 2 * (action - 1) + self.np_random.normal(0, 0.6))
        self.temperature = min(max(self.temperature + change, 0), 10)
        self.hour += 1
        fuel, mild, frozen = int(action == 2), self.temperature in MILD, self.temperature == 0
        info = {"fuel": fuel, "mild": float(mild), "frozen": frozen}
        reward = mild - self.fuel_price * fuel
        return self._observation(), reward, frozen or self.hour == HOURS, False, info

    def _observation(self):
        return {"hour": self.hour, "temperature": self.temperature}
