"""The compiled engine: Q-learning over a finite environment's table, in numba.

It makes the same random draws and the same sums, in the same order, as the generic engine.
"""

import math
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from llmrl.agents import tabular
from llmrl.agents.q_learning import QLearning, check_values
from llmrl.agents.tabular import Memory, Rule, choose, end_episode, greedy, learn
from llmrl.core.arrays import Flags, Floats, Ints
from llmrl.core.learning import Transition
from llmrl.core.trials import CURVE_SLICES
from llmrl.envs import table as tables
from llmrl.envs.table import Dynamics, Table
from llmrl.runtime.jit import compile_cached, functions_of, share
from llmrl.trainers.compiled import pcg
from llmrl.trainers.plan import Key, Plan, closed, option, total
from llmrl.trainers.results import EngineResult, EvalResult, TrainResult


class RewardTable(NamedTuple):
    """A reward worked out for every transition of a table."""

    names: tuple[str, ...]
    terms: Floats  # [transition, term]
    paid: Floats  # [transition]


def run(plan: Plan) -> EngineResult:
    """Train in the training environment, then evaluate in the user's own."""
    parts = plan.parts
    agent, practice, real = parts.agent, parts.training.table, parts.scoring.table
    assert isinstance(agent, QLearning) and practice and real
    rule, memory = agent.rule(), agent.memory(*real.dynamics.first.shape)
    train, evaluate = _loops(len(memory.actions))

    names, terms, paid = reward_table(parts.rewards_key, practice)
    episodes = len(plan.term_slice)
    scores, lengths = np.zeros(episodes), np.zeros(episodes, np.int64)
    totals = np.zeros((plan.term_slice[-1] + 1, len(names)))
    streams = pcg.stream(plan.env_seed), pcg.stream(plan.agent_seed)
    # Compiled code cannot report, so a followed trial comes back after each slice of its curve.
    size = math.ceil(episodes / CURVE_SLICES) if plan.report.live else episodes
    for start in range(0, episodes, size):
        part = slice(start, start + size)
        train(
            rule, memory, practice.dynamics, parts.training.horizon, paid, terms,
            plan.term_slice[part], *streams, scores[part], lengths[part], totals,
        )  # fmt: skip
        if plan.report.live:
            plan.report(int(lengths.sum()), {"score": float(scores[part].mean())})
    check_values(memory)

    result = EvalResult.blank(plan.eval_episodes, ())
    fired = np.zeros((plan.eval_episodes, len(real.signals)), np.bool_)
    evaluate(
        rule, memory, real.dynamics, parts.scoring.horizon,
        reward_table(parts.rewards_key, real).paid, firing_of(real), pcg.stream(plan.eval_seed),
        result.score, result.length, result.training_reward, result.timed_out, fired,
    )  # fmt: skip
    return EngineResult(
        TrainResult(scores, lengths, dict(zip(names, totals.T, strict=True))),
        result._replace(fired=dict(zip(real.signals, fired.T, strict=True))),
        parts.scoring.draw(lambda state: greedy(rule, memory, state)) if plan.draw else "",
    )


@lru_cache(maxsize=32)
def reward_table(rewards: Key, table: Table) -> RewardTable:
    with closed(option(rewards).make()) as reward:
        if getattr(reward, "vectorized", False):
            found = _all_at_once(reward, table)
            if np.isfinite(found.paid).all():
                return found
        rows = [reward(transition) for transition in table.transitions]
    paid = [total(*pair) for pair in zip(rows, table.transitions, strict=True)]
    names = tuple(dict.fromkeys(name for row in rows for name in row))
    terms = [[row.get(name, 0.0) for name in names] for row in rows]
    return RewardTable(names, np.array(terms, np.float64), np.array(paid, np.float64))


def _all_at_once(reward: Any, table: Table) -> RewardTable:
    dynamics = table.dynamics
    arrays: Any = (dynamics.next_state, dynamics.reward, table.signals, dynamics.terminated)
    with np.errstate(over="ignore", invalid="ignore"):
        columns = reward(Transition(table.state, table.action, *arrays))
        terms, paid = np.zeros((len(table.state), len(columns))), np.zeros(len(table.state))
        for index, column in enumerate(columns.values()):
            terms[:, index] = column
            paid += column
    return RewardTable(tuple(columns), terms, paid)


@lru_cache(maxsize=16)
def firing_of(table: Table) -> Flags:
    """[transition, signal]"""
    return np.array(
        [[step.signals[name] > 0 for name in table.signals] for step in table.transitions], np.bool_
    )


def draw_start(dynamics: Dynamics, rng: Generator) -> int:
    draw, index = rng.random(), 0
    while dynamics.start_cumulative[index] <= draw:
        index += 1
    return int(dynamics.starts[index])


def draw_step(dynamics: Dynamics, state: int, action: int, rng: Generator) -> int:
    """The number of the transition that happens."""
    draw, index = rng.random(), int(dynamics.first[state, action])
    while dynamics.cumulative[index] <= draw:
        index += 1
    return index


def _training_loop(
    rule: Rule,
    memory: Memory,
    dynamics: Dynamics,
    horizon: int,
    paid: Floats,
    terms: Floats,
    term_slice: Ints,
    env_rng: Generator,
    agent_rng: Generator,
    scores: Floats,
    lengths: Ints,
    totals: Floats,
) -> None:
    for episode in range(len(scores)):
        state, part = draw_start(dynamics, env_rng), term_slice[episode]
        score, length, terminated = 0.0, 0, False
        while length < horizon and not terminated:
            action = choose(rule, memory, state, agent_rng)
            step = draw_step(dynamics, state, action, env_rng)
            next_state, terminated = dynamics.next_state[step], dynamics.terminated[step]
            learn(rule, memory, state, action, paid[step], next_state, terminated, agent_rng)
            for term in range(terms.shape[1]):
                totals[part, term] += terms[step, term]
            score += dynamics.reward[step]
            length += 1
            state = next_state
        end_episode(rule, memory)
        scores[episode], lengths[episode] = score, length


def _evaluation_loop(
    rule: Rule,
    memory: Memory,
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
) -> None:
    for episode in range(len(scores)):
        state, terminated = draw_start(dynamics, rng), False
        while lengths[episode] < horizon and not terminated:
            step = draw_step(dynamics, state, greedy(rule, memory, state), rng)
            state, terminated = dynamics.next_state[step], dynamics.terminated[step]
            scores[episode] += dynamics.reward[step]
            training_rewards[episode] += paid[step]
            lengths[episode] += 1
            for signal in range(firing.shape[1]):
                fired[episode, signal] |= firing[step, signal]
        timed_out[episode] = not terminated


share(draw_start, draw_step, *functions_of(tabular))


@cache
def _loops(actions: int) -> tuple[Any, Any]:
    """The training and evaluation loops, which are compiled for each number of actions."""
    sources, variant = [tabular, tables, pcg], f"{actions}-actions"
    return (
        compile_cached(_training_loop, sources, variant),
        compile_cached(_evaluation_loop, sources, variant),
    )
