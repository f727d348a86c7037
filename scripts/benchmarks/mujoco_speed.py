"""The time of a linear policy's trials in MuJoCo, as a multiple of the bare physics.

Each trial is one episode, and the whole of `run_trial` is timed. The bare side replays the same
torques from the same start, in one call to MuJoCo's own `rollout`. The sides take turns and are
timed in CPU seconds. A trial has a fixed cost, which shows where episodes are short.

Usage: python scripts/benchmarks/mujoco_speed.py
"""

import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import mujoco
import mujoco.rollout
import numpy as np
from timing import Row, at_most, spec_of

from llmrl.core.candidates import Candidate
from llmrl.core.trials import Trial
from llmrl.trainers.trial import plan_trial, run_trial

ROUNDS = 15
POLICIES = {  # None is all zeros
    "inverted_pendulum": (1.5, 6.0, 1.0, 0.8, -0.4),
    "inverted_double_pendulum": (-0.3, -1.8, -5.8, 0.0, 0.0, -0.1, -0.4, -0.5, 0.0, 0.0),
    "reacher": None,
    "swimmer": None,
    "hopper": None,
    "walker": None,
}


def bare_physics(setup: Any, trial: Trial) -> tuple[Callable[[], Any], int]:
    """A function that steps through the trial's episode, and that episode's length."""
    plan = plan_trial(setup, trial)
    env = plan.parts.scoring.make()
    robot: Any = env.unwrapped
    agent: Any = plan.parts.agent
    policy = agent.make(env.observation_space, env.action_space, 0)
    seen, _ = env.reset(seed=plan.eval_seed)
    everything = mujoco.mjtState.mjSTATE_FULLPHYSICS
    start = np.zeros(mujoco.mj_stateSize(robot.model, everything))
    mujoco.mj_getState(robot.model, robot.data, start, everything)
    torques, over = [], False
    while not over:
        torques.append(policy.act(seen))
        seen, _, terminated, truncated, _ = env.step(torques[-1])
        over = terminated or truncated
    controls = np.repeat(torques, robot.frame_skip, axis=0)
    return partial(mujoco.rollout.rollout, robot.model, robot.data, start, controls), len(torques)


def seconds(work: Callable[[], Any]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def rows() -> Iterator[Row]:
    for task, params in POLICIES.items():
        spec = spec_of("experiment=policy_search", "proposer=none", f"env={task}")
        policy = Candidate({"agent.params": params}) if params else spec.baseline
        bare, steps = bare_physics(spec.setup, Trial(policy, 0))
        sides = [partial(run_trial, spec.setup, Trial(policy, 0, real=r)) for r in (False, True)]
        fast, real = (
            statistics.median(seconds(side) / seconds(bare) for _ in range(ROUNDS))
            for side in sides
        )
        detail = f"{steps:,} steps; through Gymnasium, {real:.2f}x"
        yield at_most(f"A policy on `{task}`, against bare physics", fast, 1.15, detail)


if __name__ == "__main__":
    print(*rows(), sep="\n")
