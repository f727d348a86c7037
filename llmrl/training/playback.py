"""Episodes of a candidate's policy, recorded so that they can be shown."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from llmrl.agents.deep import Deep, Greedy
from llmrl.core.candidates import Candidate
from llmrl.core.trials import Setup, Trial
from llmrl.envs.interface import Env, World
from llmrl.training.generic import actor, play, trained
from llmrl.training.plan import Key, Plan, closed, option
from llmrl.training.trial import plan_trial, stream_seed


@dataclass(frozen=True)
class Episode:
    """Its seed and actions play it again. `success` is None where the task has no idea of it."""

    seed: int
    actions: tuple[Any, ...]
    rewards: tuple[float, ...]
    success: bool | None


def world_of(setup: Setup, steps: int | None = None) -> World:
    """The user's own environment, with another step limit if one is given."""
    section = setup.env if steps is None else {**setup.env, "step_limit": steps}
    world: World = option(Key.of(section)).world()
    return world


@contextmanager
def player(
    setup: Setup, candidate: Candidate, seed: int, world: World, saved: Path | None = None
) -> Iterator[Callable[[int], Episode]]:
    """Train the candidate if it learns, and give a function that plays the episode of a number.

    No trial plays these episodes. Code knobs run in their sandbox, as in a trial. A deep
    agent's `saved` model takes the place of its training.
    """
    plan = plan_trial(setup, Trial(candidate, seed))
    with (
        closed(world.make()) as env,
        closed(plan.parts.rewards.make()) as reward,
        _loaded(plan, env, saved) if saved else trained(plan, env, reward) as (_, policy),
    ):
        act, threshold = actor(policy, env), env.spec.reward_threshold if env.spec else None

        def episode(number: int) -> Episode:
            own_seed = stream_seed("watch", seed, number)
            policy.reset()
            actions, rewards, reached = [], [], False
            for step, _ in play(env, act, own_seed):
                actions.append(step.action)
                rewards.append(step.reward)
                reached |= step.signals.get("goal", 0) > 0
            success = None if threshold is None else sum(rewards) >= threshold
            judged = "goal" in world.signals
            return Episode(own_seed, tuple(actions), tuple(rewards), reached if judged else success)

        yield episode


@contextmanager
def _loaded(plan: Plan, env: Env, file: Path) -> Iterator[tuple[None, Greedy]]:
    """Only the weights are read: the rest of the file is pickled, and a folder may be anyone's."""
    assert isinstance(plan.parts.agent, Deep)
    model = plan.parts.agent.model(env, plan.steps, plan.agent_seed)
    model.set_parameters(str(file), device=model.device)
    yield None, Greedy(model)
