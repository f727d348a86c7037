"""A sandboxed tabular agent against the same code in a plain Gymnasium loop.

The sandboxed side is the whole of `run_trial`, from starting the child to the metrics. Both sides
train and then play the evaluation episodes. They take turns, and each keeps its best round. They
are timed by the clock, so run this on an idle machine. The target is for one trial at a time, which
has a second core for its child. The last column is for one core, as when every core runs a trial.

Two agents are timed. The quicker the code, the more the sandbox's fixed cost for a step shows.

Usage: python scripts/benchmarks/sandbox_speed.py
"""

import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import yaml

from llmrl.core.candidates import Candidate
from llmrl.core.trials import Limits, Setup, Training, Trial
from llmrl.runtime.components import build
from llmrl.trainers.trial import run_trial

TARGET = 1 / 3
SEEDS = range(100, 103)
EVAL_EPISODES = 100
CONF = Path(__file__).parents[2] / "conf"

NUMPY_AGENT = """
import numpy as np

class Agent:
    def __init__(self, observation_space, action_space, seed):
        self.q = np.zeros((observation_space.n, action_space.n))
        self.rng = np.random.default_rng(seed)
        self.epsilon = 0.9

    def act(self, observation):
        if self.rng.random() < self.epsilon:
            return int(self.rng.integers(self.q.shape[1]))
        values = self.q[observation]
        return int(self.rng.choice(np.flatnonzero(values == values.max())))

    def observe(self, observation, action, reward, next_observation, terminated, truncated):
        future = 0.0 if terminated else self.q[next_observation].max()
        self.q[observation, action] += 0.1 * (reward + 0.9 * future - self.q[observation, action])
        if terminated or truncated:
            self.epsilon = max(self.epsilon * 0.97, 0.05)

    def learned(self):
        return self.q

def best_action(learned, observation):
    return int(learned[observation].argmax())
"""


def shipped(name: str) -> Any:
    data = yaml.safe_load((CONF / f"{name}.yaml").read_text(encoding="utf-8"))
    data.get("env", data).pop("knobs", None)
    return data


def setup_for(env: str) -> Setup:
    config = shipped(f"env/{env}")
    return Setup(
        env=config["env"],
        rewards=shipped("rewards/native"),
        agent=shipped("agent/code"),
        training=Training(eval_episodes=EVAL_EPISODES, **config["training"]),
        limits=Limits(seconds=600, memory_mb=4096),
    )


def sandboxed(setup: Setup, source: str, seed: int) -> int:
    return run_trial(setup, Trial(Candidate({"agent.source": source}), seed)).env_steps


def plain(env: Any, episodes: int, source: str, seed: int) -> int:
    """Returns the steps taken."""
    code: dict[str, Any] = {}
    exec(source, code)
    agent = code["Agent"](env.observation_space, env.action_space, seed)
    env.reset(seed=seed)
    steps = 0
    for _ in range(episodes):
        observation, done = env.reset()[0], False
        while not done:
            action = agent.act(observation)
            reached, reward, terminated, truncated, _ = env.step(action)
            agent.observe(observation, action, reward, reached, terminated, truncated)
            observation, done = reached, terminated or truncated
            steps += 1
    learned, best_action = agent.learned(), code["best_action"]
    for _ in range(EVAL_EPISODES):
        observation, done = env.reset()[0], False
        while not done:
            observation, _, terminated, truncated, _ = env.step(best_action(learned, observation))
            done = terminated or truncated
            steps += 1
    return steps


def on_one_core(run: Callable[[int], int], seed: int) -> int:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        return run(seed)
    finally:
        os.sched_setaffinity(0, cores)


def speed(run: Callable[[int], int], seed: int) -> float:
    start = time.perf_counter()
    return run(seed) / (time.perf_counter() - start)


def main() -> int:
    option = build(shipped("agent/code"))
    print(f"isolation: {option.isolation()}; steps a second; the target is {TARGET:.2f}")
    agents = {"shipped (lists)": option.embedded()["source"], "numpy table": NUMPY_AGENT}
    missed = False
    for name in ("frozenlake", "gridworld"):
        setup = setup_for(name)
        if "id" in setup.env:
            env = gymnasium.make(setup.env["id"], **setup.env["kwargs"])
        else:
            env = build(setup.env).world().make()
        for style, source in agents.items():
            sides = (
                partial(plain, env, setup.training.episodes, source),
                partial(sandboxed, setup, source),
                partial(on_one_core, partial(sandboxed, setup, source)),
            )
            rounds = [[speed(side, seed) for side in sides] for seed in SEEDS]
            outside, inside, crowded = np.max(rounds, axis=0)
            ratio = inside / outside
            missed |= ratio < TARGET
            print(
                f"{name:<11}{style:<16} plain {outside:>8,.0f}  sandboxed {inside:>7,.0f}  "
                f"ratio {ratio:.2f} {'met   ' if ratio >= TARGET else 'MISSED'}  "
                f"on one core {crowded / outside:.2f}"
            )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
