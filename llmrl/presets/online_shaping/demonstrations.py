"""A warm start: the actor learns a planner's actions, and the critics learn what they earn."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from llmrl.core.learning import Policy
from llmrl.envs.interface import Env

_ROUNDS = 5
_NOISE = 0.3  # the deviation added to actions from -1 to 1, to show how to recover from mistakes


class _Step(NamedTuple):
    """`action` is scaled from -1 to 1, as the replay buffer holds it."""

    observation: Any
    action: Any
    reached: Any
    reward: float
    terminated: bool
    truncated: bool


def demonstrate(
    model: Any,
    planner: Policy,
    plain_env: Env,
    training_env: Env,
    seed: int,
    *,
    steps: int,
    updates: int,
    kept: int,
    critic_updates: int,
) -> None:
    """Warm-start a new `TD3BC` model.

    The planner labels `steps` states of `plain_env`, and the actor fits them in `updates` updates.
    The actor then takes `kept` steps in `training_env`, each of which adds one row to the replay
    buffer, and the critics learn from those in `critic_updates` updates.
    """
    rng = np.random.default_rng(seed)
    model.set_random_seed(int(rng.integers(2**31)))
    _clone(model, planner, plain_env, rng, steps, updates)
    for step in islice(_drive(model, training_env, _greedy(model), rng, lambda: None), kept):
        ended = step.terminated or step.truncated
        info = {"TimeLimit.truncated": step.truncated and not step.terminated}
        model.replay_buffer.add(
            step.observation, step.reached, step.action, step.reward, ended, [info]
        )
    if kept:
        model.train_critics(critic_updates)
    model.num_timesteps += kept  # or `learn` would begin with random actions


def _clone(model: Any, planner: Policy, env: Env, rng: Generator, steps: int, updates: int) -> None:
    """DAgger: after the first round the actor drives, so the labels cover where it goes wrong."""
    observations = np.zeros((steps, *(env.observation_space.shape or ())), np.float32)
    labels = np.zeros((steps, int(np.prod(env.action_space.shape or ()))), np.float32)
    greedy, filled = _greedy(model), 0

    def label(observation: Any) -> Any:
        action = planner.act(observation)
        observations[filled] = observation
        labels[filled] = model.policy.scale_action(action).ravel()
        return greedy(observation) if done else action

    for done in range(_ROUNDS):
        wanted = steps * (done + 1) // _ROUNDS
        for _ in islice(_drive(model, env, label, rng, planner.reset), wanted - filled):
            filled += 1
        # The last fit gets half of the updates: the others only have to find the mistakes.
        share = 1 / 2 if done == _ROUNDS - 1 else 1 / (2 * (_ROUNDS - 1))
        if filled:
            model.clone(observations[:filled], labels[:filled], round(updates * share), rng)


def _greedy(model: Any) -> Callable[[Any], Any]:
    return lambda observation: model.predict(observation, deterministic=True)[0]


def _drive(
    model: Any, env: Env, act: Callable[[Any], Any], rng: Generator, begin: Callable[[], None]
) -> Iterator[_Step]:
    """Noisy steps without end. `begin` is called before each episode."""
    space: Any = env.action_space
    while True:
        observation, _ = env.reset(seed=int(rng.integers(2**31)))
        begin()
        terminated = truncated = False
        while not (terminated or truncated):
            scaled = model.policy.scale_action(act(observation))
            scaled = (scaled + rng.normal(0, _NOISE, space.shape)).clip(-1, 1)
            action = model.policy.unscale_action(scaled).clip(space.low, space.high)
            reached, reward, terminated, truncated, _ = env.step(action.astype(space.dtype))
            yield _Step(observation, scaled, reached, float(reward), terminated, truncated)
            observation = reached
