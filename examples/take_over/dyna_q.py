"""Dyna-Q, which can take over from the shipped Q-learning in segments."""

import random

KNOBS = {
    "learning_rate": {"value": 0.1, "low": 0.001, "high": 1, "meaning": "The size of an update."},
    "discount": {"value": 0.9, "low": 0, "high": 1, "meaning": "Higher values distant rewards."},
    "planning": {"value": 5, "low": 0, "high": 50, "kind": "integer", "meaning": "Updates a step."},
}


class Agent:
    def __init__(self, observation_space, action_space, seed):
        self.q = [[0.0] * action_space.n for _ in range(observation_space.n)]
        self.steps = []
        self.epsilon = 0.9
        self.rng = random.Random(seed)

    def act(self, observation):
        values = self.q[observation]
        if self.rng.random() < self.epsilon:
            return self.rng.randrange(len(values))
        top = max(values)
        return self.rng.choice([action for action, value in enumerate(values) if value == top])

    def observe(self, observation, action, reward, next_observation, terminated, truncated):
        self.steps.append((observation, action, reward, next_observation, terminated))
        for step in [self.steps[-1], *self.rng.choices(self.steps, k=KNOBS["planning"]["value"])]:
            self.update(*step)
        if terminated or truncated:
            self.epsilon = max(0.97 * self.epsilon, 0.05)

    def update(self, state, action, reward, reached, terminated):
        future = 0.0 if terminated else KNOBS["discount"]["value"] * max(self.q[reached])
        error = reward + future - self.q[state][action]
        self.q[state][action] += KNOBS["learning_rate"]["value"] * error

    def state_dict(self):
        return {"table": self.q, "steps": self.steps[-50_000:], "epsilon": self.epsilon}

    def load_state_dict(self, state):
        self.epsilon = state["epsilon"]
        if "table" in state:  # its own
            self.q, self.steps = state["table"], state["steps"]
        else:  # Q-learning's, which has a dict and no past steps
            for observation, values in state["q"].items():
                self.q[observation] = values

    def learned(self):
        return self.q


def best_action(learned, observation):
    values = learned[observation]
    return values.index(max(values))
