"""The compiled engine for fixed policies: a table on a table, or weights on ported physics.

It makes the same random draws as the generic engine, and adds in the same order.
"""

import pkgutil
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
from numpy.random import Generator

from llmrl.agents.policy import FixedPolicy
from llmrl.core.arrays import Flags, Floats, Ints
from llmrl.core.trials import MAX_TRAJECTORY
from llmrl.envs import physics as ports
from llmrl.envs import table as tables
from llmrl.envs.interface import Port
from llmrl.envs.robots import Robot
from llmrl.envs.table import Dynamics, Table
from llmrl.runtime.jit import compile_cached, functions_of, share
from llmrl.trainers.compiled import mujoco, pcg, q_learning
from llmrl.trainers.compiled.q_learning import draw_start, draw_step, firing_of, reward_table
from llmrl.trainers.plan import Plan
from llmrl.trainers.results import NO_TRAINING, EngineResult, EvalResult

PHYSICS = [
    import_module(f"{ports.__name__}.{m.name}") for m in pkgutil.iter_modules(ports.__path__)
]
share(*(function for module in PHYSICS for function in functions_of(module)))


def run(plan: Plan) -> EngineResult:
    """Play the evaluation episodes."""
    policy, world = plan.parts.agent, plan.parts.scoring
    assert isinstance(policy, FixedPolicy)
    if world.table is None:
        assert world.port is not None
        play = mujoco.play if isinstance(world.port.physics, Robot) else _play_physics
        return EngineResult(NO_TRAINING, play(plan, policy, world.port), "")
    actions = np.array(policy.params, np.int64)
    drawing = world.draw(lambda state: int(actions[state])) if plan.draw else ""
    return EngineResult(NO_TRAINING, _play_table(plan, actions, world.table), drawing)


def _play_table(plan: Plan, actions: Ints, table: Table) -> EvalResult:
    choices = actions - table.first_action
    states, count = table.dynamics.first.shape
    if len(choices) != states or choices.min() < 0 or choices.max() >= count:
        raise ValueError("the table of actions does not fit the environment")  # numba would not see
    result = EvalResult.blank(plan.eval_episodes, ())
    fired = np.zeros((plan.eval_episodes, len(table.signals)), np.bool_)
    path = np.zeros(MAX_TRAJECTORY, np.int64)
    _compiled_table_loop()(
        choices, table.dynamics, plan.parts.scoring.horizon,
        reward_table(plan.parts.rewards_key, table).paid, firing_of(table),
        pcg.stream(plan.eval_seed),
        result.score, result.length, result.training_reward, result.timed_out, fired, path,
    )  # fmt: skip
    steps = [table.transitions[number] for number in path[: result.length[0]].tolist()]
    return result._replace(
        fired=dict(zip(table.signals, fired.T, strict=True)),
        trajectory=tuple((step.observation, step.action, step.reward) for step in steps),
    )


def _table_loop(
    choices: Ints,
    dynamics: Dynamics,
    horizon: int,
    paid: Floats,
    firing: Flags,
    rng: Generator,
    scores: Floats,
    lengths: Ints,
    training_rewards: Floats,
    timed_out: Flags,
    fired: Flags,
    path: Ints,
) -> None:
    for episode in range(len(scores)):
        state, terminated = draw_start(dynamics, rng), False
        while lengths[episode] < horizon and not terminated:
            step = draw_step(dynamics, state, choices[state], rng)
            state, terminated = dynamics.next_state[step], dynamics.terminated[step]
            if episode == 0 and lengths[0] < len(path):
                path[lengths[0]] = step
            scores[episode] += dynamics.reward[step]
            training_rewards[episode] += paid[step]
            lengths[episode] += 1
            for signal in range(firing.shape[1]):
                fired[episode, signal] |= firing[step, signal]
        timed_out[episode] = not terminated


@cache
def _compiled_table_loop() -> Any:
    return compile_cached(_table_loop, [q_learning, tables, pcg], "table")


def _play_physics(plan: Plan, policy: FixedPolicy, port: Port) -> EvalResult:
    assert isinstance(port.physics, ModuleType)
    loop, inputs = _physics_loop(port.physics)
    matrix, episodes = policy.matrix(port.physics.OUTPUTS), plan.eval_episodes
    if len(matrix) != inputs + 1:
        raise ValueError("the weights do not fit the environment")  # numba would not see
    result = EvalResult.blank(episodes, ())
    sums, last = np.zeros((episodes, 3, inputs)), np.zeros((episodes, inputs))
    loop(
        matrix, plan.parts.scoring.horizon, pcg.stream(plan.eval_seed),
        result.score, result.length, result.timed_out, sums, last,
    )  # fmt: skip
    endings = zip(last.tolist(), (~result.timed_out).tolist(), strict=True)
    return result._replace(
        training_reward=result.score,
        fired={"goal": np.array([port.succeeded(*ending) for ending in endings])},
        gauged={name: sums[:, 2, place] for name, place in port.gauges.items()},
        seen=sums[:, :2],
    )


def _the_output(choice: int, output: float) -> float:
    return output


def _the_choice(choice: int, output: float) -> float:
    return choice


share(_the_output, _the_choice)


@cache
def _physics_loop(physics: ModuleType) -> tuple[Any, int]:
    """The loop for one environment, and the length of its observations."""
    start, observe, step, outputs = physics.start, physics.observe, physics.step, physics.OUTPUTS
    act = _the_output if outputs == 1 else _the_choice
    inputs = len(observe(start(np.random.default_rng(0))))

    def loop(
        matrix: Floats,
        horizon: int,
        rng: Generator,
        scores: Floats,
        lengths: Ints,
        timed_out: Flags,
        sums: Floats,  # of the observations acted on, their squares, and those that followed
        last: Floats,
    ) -> None:
        for episode in range(len(scores)):
            state, score, length, terminated = start(rng), 0.0, 0, False
            seen = observe(state)
            while length < horizon and not terminated:
                choice, largest = 0, 0.0
                for column in range(outputs):
                    output = 0.0
                    for row in range(inputs):
                        output += np.float32(seen[row]) * matrix[row, column]
                    output += matrix[inputs, column]
                    if column == 0 or output > largest:
                        choice, largest = column, output
                state, reward, terminated = step(state, act(choice, largest), rng)
                before, seen = seen, observe(state)
                for row in range(inputs):
                    number = np.float64(np.float32(before[row]))
                    sums[episode, 0, row] += number
                    sums[episode, 1, row] += number * number
                    sums[episode, 2, row] += np.float32(seen[row])
                score += reward
                length += 1
            scores[episode], lengths[episode], timed_out[episode] = score, length, not terminated
            for row in range(inputs):
                last[episode, row] = np.float32(seen[row])

    name = physics.__name__.rpartition(".")[2]
    return compile_cached(loop, [*PHYSICS, pcg], name), inputs
