"""The compiled engine for linear policies in MuJoCo: a loop that calls `mj_step` without Python."""

import ctypes
import inspect
from functools import cache
from typing import Any

import numpy as np
from llvmlite import binding
from numba import types

from llmrl.agents.policy import FixedPolicy
from llmrl.core.arrays import Floats
from llmrl.envs import robots
from llmrl.envs.interface import Port
from llmrl.envs.robots import Robot, State
from llmrl.runtime.jit import compile_cached, functions_of, share
from llmrl.trainers.plan import Plan, kept_env
from llmrl.trainers.results import EvalResult

share(*functions_of(robots))

# Called by name, as numba cannot cache code that holds an address.
_SYMBOL = "llmrl_mj_step"
_mj_step = types.ExternalFunction(_SYMBOL, types.void(types.uintp, types.uintp))


def play(plan: Plan, policy: FixedPolicy, port: Port) -> EvalResult:
    """The evaluation episodes, from the starts that the generic engine would get."""
    env: Any = kept_env(plan.parts.env_key).unwrapped
    state, episodes = State.of(env.data), plan.eval_episodes
    matrix, inputs = policy.matrix(len(state.ctrl)), env.observation_space.shape[0]
    if len(matrix) != inputs + 1:
        raise ValueError("the weights do not fit the environment")  # numba would not see
    loop, horizon = _episode_loop(port.physics), plan.parts.scoring.horizon
    result = EvalResult.blank(episodes, plan.parts.scoring.signals)
    sums = np.zeros((episodes, 2, inputs))
    for episode in range(episodes):
        seen, _ = env.reset(seed=None if episode else plan.eval_seed)
        result.score[episode], result.length[episode], terminated = loop(
            env.model._address, env.data._address, state, env.frame_skip, env.dt,
            matrix, horizon, seen, sums[episode],
        )  # fmt: skip
        result.timed_out[episode] = not terminated
        if "goal" in result.fired:
            result.fired["goal"][episode] = port.succeeded(seen, terminated)
    return result._replace(training_reward=result.score, seen=sums)


@cache
def _episode_loop(robot: Robot) -> Any:
    import mujoco

    # The module that wraps the C function links the library, so the symbol is found through it.
    wrapper = inspect.getmodule(mujoco.mj_step)
    assert wrapper is not None
    address = ctypes.cast(ctypes.CDLL(wrapper.__file__).mj_step, ctypes.c_void_p).value
    binding.add_symbol(_SYMBOL, address)
    observe, judge = robot.observe, robot.judge

    def loop(
        model: int,
        data: int,
        state: State,
        frames: int,
        seconds: float,
        matrix: Floats,
        horizon: int,
        seen: Floats,
        sums: Floats,  # of the observations acted on, and of their squares
    ) -> tuple[float, int, bool]:
        score, length, terminated, inputs = 0.0, 0, False, len(seen)
        while length < horizon and not terminated:
            effort = 0.0
            for column in range(len(state.ctrl)):
                torque = 0.0
                for row in range(inputs):
                    torque += seen[row] * matrix[row, column]
                torque += matrix[inputs, column]
                state.ctrl[column] = torque
                effort += torque * torque
            for row in range(inputs):
                sums[0, row] += seen[row]
                sums[1, row] += seen[row] * seen[row]
            before = state.qpos[0]
            for _ in range(frames):
                _mj_step(model, data)
            observe(state, seen)
            reward, terminated = judge(state, (state.qpos[0] - before) / seconds, effort)
            score += reward
            length += 1
        return score, length, terminated

    return compile_cached(loop, [robots], robot.name)
