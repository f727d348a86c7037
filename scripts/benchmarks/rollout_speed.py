"""Compiled rollouts against a plain Gymnasium loop, for a linear policy that balances CartPole.

The compiled side is the whole of `run_trial`, metrics included, in a process that has already
loaded numba. The target is for trials of 100 episodes. A trial of one episode is shown too: there
the fixed cost of a trial outweighs its steps. The sides take turns and are timed in CPU seconds, so
a busy machine slows them alike.

Usage: python scripts/benchmarks/rollout_speed.py
"""

import statistics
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
from llmrl.training.trial import run_trial

TARGET = 200
ROUNDS = 7
PARAMS = (0.0, 0.1, 0.0, 0.5, 0.0, 6.0, 0.0, 1.0, 0.0, 0.0)
CONF = Path(__file__).parents[2] / "conf"


def shipped(name: str) -> Any:
    return yaml.safe_load((CONF / f"{name}.yaml").read_text(encoding="utf-8"))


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


def speed(play: Callable[[int], int], times: int) -> float:
    start = time.process_time()
    steps = sum(map(play, range(times)))
    return steps / (time.process_time() - start)


def main() -> int:
    compiled(1, 0)
    env = gymnasium.make(SETUP.env["id"])
    ratios = []
    print("round  plain steps/s  compiled steps/s  ratio  ratio at one episode a trial")
    for number in range(1, ROUNDS + 1):
        slow = speed(partial(plain, env), 40)
        fast, single = speed(partial(compiled, 100), 100), speed(partial(compiled, 1), 1000)
        ratios.append(fast / slow)
        print(f"{number:5}  {slow:13,.0f}  {fast:16,.0f}  {fast / slow:5.0f}  {single / slow:5.0f}")
    ratio = statistics.median(ratios)
    print(f"Compiled rollouts are {ratio:.0f} times as fast. The target is {TARGET}.")
    return 0 if ratio >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
