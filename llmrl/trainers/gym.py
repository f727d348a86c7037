"""The generic engine: any agent on any Gymnasium environment, one Python call at a time."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from llmrl.agents.policy import Linear, Lookup
from llmrl.core.arrays import copied
from llmrl.core.errors import TrialError
from llmrl.core.learning import Agent, Policy, Reward, Transition
from llmrl.core.text import shorten
from llmrl.core.trials import MAX_TRAJECTORY
from llmrl.envs.interface import PER_EPISODE, Env, final_signals, measures_of
from llmrl.trainers.plan import Parts, Plan, TrainsItself, closed, followed, kept_env, total
from llmrl.trainers.results import NO_TRAINING, EngineResult, EvalResult, TrainResult

Act = Callable[[Any], Any]

_WHOLE = (int, np.integer)
# Makes a named tuple in half the time of its constructor, which tells in a step of 5 microseconds.
_new: Any = tuple.__new__


def run(plan: Plan) -> EngineResult:
    """Train in the training environment, then evaluate in the user's own."""
    parts = plan.parts
    with (
        _scoring_env(parts) as real,
        closed(parts.rewards.make()) as reward,
        trained(plan, real, reward) as (training, policy),
    ):
        return EngineResult(training, *_evaluate_and_draw(plan, policy, real, reward))


def evaluate_policy(plan: Plan, policy: Policy) -> tuple[EvalResult, str]:
    """The evaluation and the drawing of a policy that was trained elsewhere."""
    with _scoring_env(plan.parts) as real, closed(plan.parts.rewards.make()) as reward:
        return _evaluate_and_draw(plan, policy, real, reward)


def _evaluate_and_draw(
    plan: Plan, policy: Policy, real: Env, reward: Reward
) -> tuple[EvalResult, str]:
    world = plan.parts.scoring
    evaluation = evaluate(plan, followed(real, reward, world), policy, reward)
    drawn = plan.draw and not getattr(policy, "remembers", False)
    return evaluation, world.draw(actor(policy, real)) if drawn else ""


@contextmanager
def trained(plan: Plan, real: Env, reward: Reward) -> Iterator[tuple[TrainResult, Policy]]:
    """The plan's agent after its training, if it has any. `real` only supplies the spaces."""
    parts = plan.parts
    if isinstance(parts.agent, TrainsItself):
        with np.errstate(over="ignore", invalid="ignore"):
            yield parts.agent.train(plan, reward, _train)
        return
    with (
        closed(parts.make_agent(real, plan.agent_seed)) as agent,
        np.errstate(over="ignore", invalid="ignore"),  # an overflow ends as `not_finite`
    ):
        training = NO_TRAINING
        if len(plan.term_slice):
            with closed(parts.training.make()) as practice:
                training = _train(plan, followed(practice, reward, parts.training), agent, reward)
        yield training, agent.policy()


def actor(policy: Policy, env: Env) -> Act:
    """The policy's `act`. Only a linear policy may leave the action space: it is never clipped."""
    return policy.act if isinstance(policy, Linear) else legal(policy.act, env.action_space)


def _scoring_env(parts: Parts) -> AbstractContextManager[Env]:
    if parts.scoring.reusable:
        return nullcontext(kept_env(parts.env_key))
    return closed(parts.scoring.make())


def _train(plan: Plan, env: Env, agent: Agent, reward: Reward) -> TrainResult:
    episodes, slices = len(plan.term_slice), int(plan.term_slice[-1]) + 1
    scores, lengths = np.zeros(episodes), np.zeros(episodes, np.int64)
    totals: dict[str, list[float]] = defaultdict(lambda: [0.0] * slices)
    act, observe = legal(agent.act, env.action_space), agent.observe
    steps = 0
    for episode, part in enumerate(plan.term_slice.tolist()):
        score, length = 0.0, 0
        for step, truncated in play(env, act, None if episode else plan.env_seed):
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
        steps += length
        plan.report(steps, {"score": score})
    return TrainResult(scores, lengths, {name: np.array(sums) for name, sums in totals.items()})


def evaluate(plan: Plan, env: Env, policy: Policy, reward: Reward) -> EvalResult:
    """The plan's evaluation episodes. Only the first is seeded: the others follow from it."""
    world = plan.parts.scoring
    evaluation = EvalResult.blank(plan.eval_episodes, world.signals, world.gauges)
    act, linear = actor(policy, env), isinstance(policy, Linear)
    seen, trajectory = [], list[tuple[int, int, float]]()
    observers = [each for p in plan.parts.presets if (each := p.observer(world.horizon))]
    measures = measures_of(world)
    measured: dict[str, list[float]] = {name: [] for name in measures}
    final, unknown = final_signals(world), set()
    for episode in range(plan.eval_episodes):
        policy.reset()
        for observer in observers:
            observer.begin()
        score, paid, length = 0.0, 0.0, 0
        observations, signals = [], []
        for step, _ in play(env, act, None if episode else plan.eval_seed):
            score += step.reward
            paid += total(reward(step), step)
            length += 1
            for observer in observers:
                observer.see(step)
            for name, fired in evaluation.fired.items():
                if (signal := step.signals[name]) > 0:
                    fired[episode] = True
                elif signal != signal:
                    unknown.add(name)
            for name, totals in evaluation.gauged.items():
                totals[episode] += step.signals[name]
            if measures:
                signals.append(dict(step.signals))
            if linear:
                observations.append(step.observation)
            elif isinstance(policy, Lookup) and not episode and length <= MAX_TRAJECTORY:
                trajectory.append((policy.number(step.observation), step.action, step.reward))
        evaluation.score[episode], evaluation.length[episode] = score, length
        evaluation.training_reward[episode], evaluation.timed_out[episode] = (
            paid,
            not step.terminated,
        )
        for name in final:
            evaluation.fired[name][episode] = step.signals[name] > 0
        for name, how in measures.items():
            measured[name].append(PER_EPISODE[how]([each[name] for each in signals]))
        if linear:
            rows = np.array(observations, np.float64).reshape(length, -1)
            seen.append([rows.sum(axis=0), (rows * rows).sum(axis=0)])
    sums = np.array(seen) if linear else None
    return evaluation._replace(
        seen=sums,
        trajectory=tuple(trajectory),
        observers=observers,
        measured=measured,
        unknown=frozenset(unknown),
    )


def play(env: Env, act: Act, seed: int | None) -> Iterator[tuple[Transition, bool]]:
    """One episode's steps, each with whether the time limit cut the episode there.

    Observations and actions are copies, as an environment or an agent may change an array in place.
    """
    observation = copied(env.reset(seed=seed)[0])
    terminated = truncated = False
    while not (terminated or truncated):
        action = given = act(observation)
        if type(action) is not int:
            action, given = copied(action), copied(action)
        result, reward, terminated, truncated, info = env.step(given)
        if type(result) is not int:
            result = copied(result)
        if not math.isfinite(reward):
            raise TrialError("not_finite", f"The environment's reward is {reward}.")
        signals = info.get("signals", {})
        fields = observation, action, result, float(reward), signals, bool(terminated)
        yield _new(Transition, fields), bool(truncated)
        observation = result


def legal(act: Act, space: Any) -> Act:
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
