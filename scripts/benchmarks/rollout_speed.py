"""Compiled rollouts against a plain Gymnasium loop, for a linear policy that balances CartPole.

The compiled side is the whole of `run_trial`, metrics included, in a process that has already
loaded numba. The target is for trials of 100 episodes. A trial of one episode is shown too: there
the fixed cost of a trial outweighs its steps. The sides take turns and are timed in CPU seconds, so
a busy machine slows them alike.

Usage: python scripts/benchmarks/rollout_speed.py
"""

from collections.abc import Iterator
from functools import partial
from statistics import median
from typing import Any

import gymnasium
import numpy as np
from peers.optuna_grid import shipped
from timing import Row, at_least, steps_a_second

from llmrl.core.candidates import Candidate
from llmrl.core.trials import Limits, Setup, Training, Trial
from llmrl.trainers.trial import run_trial

ROUNDS = 7
PARAMS = (0.0, 0.1, 0.0, 0.5, 0.0, 6.0, 0.0, 1.0, 0.0, 0.0)
SETUP = Setup(
    env=shipped("env/cartpole")["env"],
    rewards=shipped("rewards/native"),
    agent=shipped("agent/policy")["agent"],
    training=Training(episodes=0, eval_episodes=1),
    limits=Limits(seconds=600, memory_mb=4096),
    engine="compiled",
)
POLICY = Candidate({"agent.params": PARAMS})


def compiled(episodes: int, seed: int) -> int:
    return run_trial(SETUP, Trial(POLICY, seed, eval_episodes=episodes)).env_steps


def plain(env: Any, seed: int) -> int:
    """One episode as a tutorial writes it. Returns the steps taken."""
    matrix = np.reshape(PARAMS, (5, 2))
    weights, bias = matrix[:4], matrix[4]
    observation, _ = env.reset(seed=seed)
    steps, done = 0, False
    while not done:
        action = int((observation @ weights + bias).argmax())
        observation, _, terminated, truncated, _ = env.step(action)
        steps, done = steps + 1, terminated or truncated
    return steps


def rows() -> Iterator[Row]:
    compiled(1, 0)
    env = gymnasium.make(SETUP.env["id"])
    ratios = []
    for _ in range(ROUNDS):
        slow = steps_a_second(partial(plain, env), range(40))
        long = steps_a_second(partial(compiled, 100), range(100))
        ratios.append((long / slow, steps_a_second(partial(compiled, 1), range(1000)) / slow))
    long, single = map(median, zip(*ratios, strict=True))
    yield at_least("A CartPole policy, 100 episodes a trial, against a Gymnasium loop", long, 200)
    yield at_least("The same at one episode a trial, as policy search plays them", single, 200)


if __name__ == "__main__":
    print(*rows(), sep="\n")
