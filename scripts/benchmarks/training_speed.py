"""Compiled training against a plain Gymnasium Q-learning loop, on FrozenLake.

Both train with the shipped settings and then play the evaluation episodes. The compiled side is
the whole of `run_trial`, metrics included, in a process that has already loaded numba. The two
take turns and are timed in CPU seconds, so a busy machine slows them alike.

Usage: python scripts/benchmarks/training_speed.py
"""

from collections.abc import Iterator
from statistics import median

import gymnasium
from peers.optuna_grid import EVAL_EPISODES, NAMES, shipped, train
from timing import Row, at_least, steps_a_second

from llmrl.core.candidates import Candidate
from llmrl.core.trials import Limits, Setup, Training, Trial
from llmrl.trainers.trial import run_trial

ROUNDS = 7
COMPILED_TRIALS = 200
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
    settings = {name: BASELINE.values[f"agent.{name}"] for name in NAMES}
    env = gymnasium.make(LAKE["env"]["id"], **LAKE["env"]["kwargs"])
    return train(env, settings, SETUP.training.episodes, seed)[1]


def rows() -> Iterator[Row]:
    compiled(0)
    ratios = []
    for first in range(0, ROUNDS * COMPILED_TRIALS, COMPILED_TRIALS):
        slow = steps_a_second(plain, [first])
        ratios.append(steps_a_second(compiled, range(first, first + COMPILED_TRIALS)) / slow)
    yield at_least("Q-learning on FrozenLake, against a Gymnasium loop", median(ratios), 300)


if __name__ == "__main__":
    print(*rows(), sep="\n")
