"""The generic engine: any agent on any Gymnasium environment, one Python call at a time."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from llmrl.core.errors import TrialError
from llmrl.core.learning import Agent, Policy, Reward, Transition
from llmrl.core.text import shorten
from llmrl.envs.interface import Env
from llmrl.training.plan import Exam, Lessons, Plan, Run, closed, total

Act = Callable[[Any], Any]

_WHOLE = (int, np.integer)
# Makes a named tuple in half the time of its constructor, which tells in a step of 5 microseconds.
_new: Any = tuple.__new__


def run(plan: Plan) -> Run:
    """Train in the training environment, then evaluate in the user's own."""
    parts = plan.parts
    with (
        closed(parts.training.make()) as practice,
        closed(parts.scoring.make()) as real,
        closed(parts.rewards.make()) as reward,
        closed(
            parts.agent.make(real.observation_space, real.action_space, plan.agent_seed)
        ) as agent,
        np.errstate(over="ignore", invalid="ignore"),  # an overflow ends as `not_finite`
    ):
        lessons = _train(plan, practice, agent, reward)
        policy = agent.policy()
        exam = _evaluate(plan, real, policy, reward)
        drawing = parts.scoring.draw(_legal(policy.act, real.action_space)) if plan.draw else ""
    return Run(lessons, exam, drawing)


def _train(plan: Plan, env: Env, agent: Agent, reward: Reward) -> Lessons:
    episodes, slices = len(plan.term_slice), int(plan.term_slice[-1]) + 1
    scores, lengths = np.zeros(episodes), np.zeros(episodes, np.int64)
    totals: dict[str, list[float]] = defaultdict(lambda: [0.0] * slices)
    act, observe = _legal(agent.act, env.action_space), agent.observe
    for episode, part in enumerate(plan.term_slice.tolist()):
        score, length = 0.0, 0
        for step, truncated in _play(env, act, None if episode else plan.env_seed):
            observation, action, result, earned, _, terminated = step
            terms = reward(step)
            paid = 0.0
            for name, value in terms.items():
                totals[name][part] += value
                paid += value
            if not math.isfinite(paid):
                total(terms, step)  # says which term is at fault
            observe(observation, action, paid, result, terminated, truncated)
            score += earned
            length += 1
        scores[episode], lengths[episode] = score, length
    return Lessons(scores, lengths, {name: np.array(sums) for name, sums in totals.items()})


def _evaluate(plan: Plan, env: Env, policy: Policy, reward: Reward) -> Exam:
    exam = Exam.blank(plan.eval_episodes, plan.parts.scoring.signals)
    act = _legal(policy.act, env.action_space)
    for episode in range(plan.eval_episodes):
        policy.reset()
        score, paid, length = 0.0, 0.0, 0
        for step, _ in _play(env, act, None if episode else plan.eval_seed):
            score += step.reward
            paid += total(reward(step), step)
            length += 1
            for name, fired in exam.fired.items():
                if step.signals[name] > 0:
                    fired[episode] = True
        exam.score[episode], exam.length[episode] = score, length
        exam.training_reward[episode], exam.timed_out[episode] = paid, not step.terminated
    return exam


def _play(env: Env, act: Act, seed: int | None) -> Iterator[tuple[Transition, bool]]:
    """One episode's steps, each with whether the time limit cut the episode there."""
    observation, _ = env.reset(seed=seed)
    terminated = truncated = False
    while not (terminated or truncated):
        action = act(observation)
        result, reward, terminated, truncated, info = env.step(action)
        if not math.isfinite(reward):
            raise TrialError("not_finite", f"The environment's reward is {reward}.")
        signals = info.get("signals", {})
        fields = observation, action, result, float(reward), signals, bool(terminated)
        yield _new(Transition, fields), bool(truncated)
        observation = result


def _legal(act: Act, space: Any) -> Act:
    """`act`, but an action outside the space fails the trial."""
    discrete = isinstance(space, Discrete)
    whole = range(int(space.start), int(space.start + space.n)) if discrete else range(0)

    def checked(observation: Any) -> Any:
        action = act(observation)
        if type(action) is int and action in whole:
            return action
        if discrete:
            if isinstance(action, _WHOLE) and int(action) in whole:
                return int(action)
        elif space.contains(action):
            return action
        raise TrialError(
            "illegal_action",
            f"The agent chose {shorten(repr(action), 80)}, which is not in {shorten(str(space))}.",
        )

    return checked
