"""Episodes of a candidate's policy outside any trial, to be shown or compared."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadInput
from llmrl.core.learning import Policy, Reward
from llmrl.core.preset import Preset
from llmrl.core.seeds import stream_seed
from llmrl.core.spec import Spec
from llmrl.core.trials import Outcome, Setup, Trial
from llmrl.envs.interface import Env, World, final_signals, has_fired
from llmrl.trainers.gym import actor, evaluate, play, trained
from llmrl.trainers.learners import learner_for
from llmrl.trainers.metrics import outcome
from llmrl.trainers.plan import Key, Plan, closed, followed, option
from llmrl.trainers.results import NO_TRAINING, EngineResult
from llmrl.trainers.trial import plan_trial


@dataclass(frozen=True)
class Episode:
    """Its seed and actions play it again. `success` is None where the task has no idea of it."""

    seed: int
    actions: tuple[Any, ...]
    rewards: tuple[float, ...]
    success: bool | None


@dataclass(frozen=True)
class EpisodeStats:
    """An episode's totals. `score` is the environment's own reward, and `reward` the candidate's.

    The last three are None where the task has no idea of them.
    """

    score: float
    reward: float
    steps: int
    timeout: bool
    success: bool | None
    collision: bool | None
    trap: bool | None


def playback_seed(spec: Spec) -> int:
    """One seed for training again, so that every command plays the same agent."""
    return spec.seeds.draw("smoke", 0, 1)[0]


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

    No trial plays these episodes. Code knobs run in their sandbox, as in a trial. A
    `saved` model takes the place of its training.
    """
    plan = plan_trial(setup, Trial(candidate, seed))
    with _ready(plan, world, saved) as (env, _, policy):
        act, final = actor(policy, env), final_signals(world)

        def episode(number: int) -> Episode:
            own_seed = stream_seed("watch", seed, number)
            policy.reset()
            actions, rewards, reached = [], [], False
            for step, _ in play(env, act, own_seed):
                actions.append(step.action)
                rewards.append(step.reward)
                reached = has_fired("goal", step.signals, reached, final)
            success = reached if "goal" in world.signals else _solved(env, sum(rewards))
            return Episode(own_seed, tuple(actions), tuple(rewards), success)

        yield episode


def episode_stats(
    setup: Setup, candidate: Candidate, seed: int, episodes: int, saved: Path | None = None
) -> Iterator[EpisodeStats]:
    """Episodes whose seeds are the same for every candidate of every study.

    `seed` is for its training, which a `saved` model takes the place of.
    """
    plan = plan_trial(setup, Trial(candidate, seed, eval_episodes=1))
    world = plan.parts.scoring
    with _ready(plan, world, saved) as (env, reward, policy):
        shaped = followed(env, reward, world)
        for number in range(episodes):
            seeded = replace(plan, eval_seed=stream_seed("compare", number))
            evaluation = evaluate(seeded, shaped, policy, reward)
            fired = {name: bool(flags[0]) for name, flags in evaluation.fired.items()}
            score = float(evaluation.score[0])
            yield EpisodeStats(
                score=score,
                reward=float(evaluation.training_reward[0]),
                steps=int(evaluation.length[0]),
                timeout=bool(evaluation.timed_out[0]),
                success=fired.get("goal", _solved(env, score)),
                collision=fired.get("collision"),
                trap=fired.get("trap"),
            )


def evaluate_candidate(
    setup: Setup,
    candidate: Candidate,
    seed: int,
    episodes: int,
    saved: Path | None,
    presets: Sequence[Preset],
) -> Outcome:
    """The outcome of new episodes, watched by these presets in place of the setup's."""
    plan = plan_trial(setup, Trial(candidate, seed, eval_episodes=episodes))
    world = plan.parts.scoring
    judged = replace(plan, parts=replace(plan.parts, presets=presets))
    with _ready(plan, world, saved) as (env, reward, policy):
        evaluation = evaluate(judged, followed(env, reward, world), policy, reward)
    return outcome(EngineResult(NO_TRAINING, evaluation, ""), world, None)


def _solved(env: Env, score: float) -> bool | None:
    threshold = env.spec.reward_threshold if env.spec else None
    return None if threshold is None else score >= threshold


@contextmanager
def _ready(plan: Plan, world: World, saved: Path | None) -> Iterator[tuple[Env, Reward, Policy]]:
    with (
        closed(world.make()) as env,
        closed(plan.parts.rewards.make()) as reward,
        _loaded(plan, saved) if saved else trained(plan, env, reward) as (_, policy),
    ):
        yield env, reward, policy


@contextmanager
def _loaded(plan: Plan, file: Path) -> Iterator[tuple[None, Policy]]:
    """Of a model file only the weights are read: the rest is pickled, and may be anyone's."""
    with learner_for(plan) as learner:
        try:
            learner.load(file)
        except BadInput as error:
            cause = str(error).partition("\n")[0].removeprefix(str(file))
            raise BadInput(
                f"{file} is damaged, or is not this study's model: it{cause}\n"
                "Restore it from a copy."
            ) from None
        yield None, learner.policy()
