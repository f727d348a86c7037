"""Model-based learning: optimistic value iteration over grid cells."""

import random

import numpy as np

KNOBS = {
    "discount": {"value": 0.97, "low": 0.5, "high": 0.999, "meaning": "Higher values distant rewards more."},
    "optimism": {"value": 4.0, "low": 0, "high": 10, "meaning": "Higher seeks out untried moves more."},
    "epsilon": {"value": 0.02, "low": 0, "high": 0.5, "meaning": "Higher takes more random moves."},
}

CELLS = 36
MOVES = 4


class Agent:
    def __init__(self, observation_space, action_space, seed):
        self.rng = random.Random(seed)
        self.discount = KNOBS["discount"]["value"]
        self.optimism = float(KNOBS["optimism"]["value"])
        self.visits = np.zeros((CELLS, MOVES))
        self.rewards = np.zeros((CELLS, MOVES))
        self.successors = np.zeros((CELLS, MOVES, CELLS))
        self.q = np.full((CELLS, MOVES), self.optimism)

    def plan(self, q, untried_value, sweeps):
        count = np.maximum(self.visits, 1.0)
        reward = self.rewards / count
        transition = self.successors / count[:, :, None]
        tried = self.visits > 0
        for _ in range(sweeps):
            backup = reward + self.discount * (transition @ q.max(axis=1))
            new = np.where(tried, backup, untried_value)
            change = np.abs(new - q).max()
            q = new
            if change < 1e-5:
                break
        return q

    def act(self, observation):
        if self.rng.random() < KNOBS["epsilon"]["value"]:
            return self.rng.randrange(MOVES)
        values = self.q[int(observation) % CELLS]
        top = values.max()
        return self.rng.choice([a for a in range(MOVES) if values[a] >= top - 1e-9])

    def observe(self, observation, action, reward, next_observation, terminated, truncated):
        if action >= MOVES:
            return
        cell = int(observation) % CELLS
        self.visits[cell, action] += 1
        self.rewards[cell, action] += reward
        if not terminated:
            self.successors[cell, action, int(next_observation) % CELLS] += 1
        if self.visits[cell, action] == 1 or terminated or truncated:
            self.q = self.plan(self.q, self.optimism, 40)

    def learned(self):
        q = self.plan(np.zeros((CELLS, MOVES)), -5.0, 500)
        return [int(a) for a in q.argmax(axis=1)]


def best_action(learned, observation):
    return int(learned[int(observation) % CELLS])
