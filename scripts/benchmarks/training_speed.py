"""Compiled training against a plain Gymnasium Q-learning loop, on FrozenLake.

Both train with the shipped settings and then play the evaluation episodes. The compiled side is
the whole of `run_trial`, metrics included, in a process that has already loaded numba. The two
take turns and are timed in CPU seconds, so a busy machine slows them alike.

Usage: python scripts/benchmarks/training_speed.py
"""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import yaml

from llmrl.core.candidates import Candidate
from llmrl.core.trials import Limits, Setup, Training, Trial
from llmrl.training.trial import run_trial

TARGET = 300
ROUNDS = 7
COMPILED_TRIALS = 200
EVAL_EPISODES = 100
CONF = Path(__file__).parents[2] / "conf"


def shipped(name: str) -> Any:
    return yaml.safe_load((CONF / f"{name}.yaml").read_text(encoding="utf-8"))


LAKE, AGENT = shipped("env/frozenlake"), shipped("agent/q_learning")
BASELINE = Candidate({f"agent.{name}": AGENT.pop(name) for name in AGENT.pop("knobs")})
SETUP = Setup(
    env=LAKE["env"],
    rewards=shipped("rewards/native"),
    agent=AGENT,
    training=Training(eval_episodes=EVAL_EPISODES, **LAKE["training"]),
    limits=Limits(seconds=600, memory_mb=4096),
    engine="compiled",
)


def compiled(seed: int) -> int:
    return run_trial(SETUP, Trial(BASELINE, seed)).env_steps


def plain(seed: int) -> int:
    """Q-learning as a tutorial writes it. Returns the steps taken."""
    names = ("learning_rate", "discount", "epsilon_start", "epsilon_end", "epsilon_decay")
    rate, discount, epsilon, floor, decay = (BASELINE.values[f"agent.{name}"] for name in names)
    env = gymnasium.make(LAKE["env"]["id"], **LAKE["env"]["kwargs"])
    rng = np.random.default_rng(seed)
    q = np.zeros((env.observation_space.n, env.action_space.n))
    env.reset(seed=seed + 1)
    steps = 0
    for episode in range(SETUP.training.episodes + EVAL_EPISODES):
        learning = episode < SETUP.training.episodes
        state, _ = env.reset()
        done = False
        while not done:
            if not learning:
                action = np.argmax(q[state])
            elif rng.random() < epsilon:
                action = rng.integers(q.shape[1])
            else:
                best = np.flatnonzero(q[state] == q[state].max())
                action = best[0] if len(best) == 1 else best[rng.integers(len(best))]
            result, reward, terminated, truncated, _ = env.step(int(action))
            if learning:
                target = reward if terminated else reward + discount * q[result].max()
                q[state, action] += rate * (target - q[state, action])
            state, done = result, terminated or truncated
            steps += 1
        epsilon = max(epsilon * decay, floor)
    return steps


def speed(train: Callable[[int], int], seeds: range) -> float:
    start = time.process_time()
    steps = sum(map(train, seeds))
    return steps / (time.process_time() - start)


def main() -> int:
    compiled(0)
    ratios = []
    print("round  plain steps/s  compiled steps/s  ratio")
    for number in range(1, ROUNDS + 1):
        first = number * COMPILED_TRIALS
        slow = speed(plain, range(first, first + 1))
        fast = speed(compiled, range(first, first + COMPILED_TRIALS))
        ratios.append(fast / slow)
        print(f"{number:5}  {slow:13,.0f}  {fast:16,.0f}  {fast / slow:5.0f}")
    ratio = statistics.median(ratios)
    print(f"Compiled training is {ratio:.0f} times as fast. The target is {TARGET}.")
    return 0 if ratio >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
