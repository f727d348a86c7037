"""One run of a model as the agent, and of its controls on the same seed. Every step is scored."""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, cast

from gymnasium.spaces import Discrete

from llmrl.core.budget import Spent
from llmrl.core.errors import TrialError
from llmrl.core.seeds import stream_seed
from llmrl.core.spec import Spec
from llmrl.envs.interface import PER_EPISODE, World, final_signals, has_fired, measures_of
from llmrl.envs.registered import Registered
from llmrl.llm.conversation import Conversation
from llmrl.llm.tape import run_folder
from llmrl.presets.llm_agent.agent import LlmAgent, numbers
from llmrl.presets.llm_agent.preset import (
    MODEL,
    Play,
    PlayedRun,
    Playthrough,
    Source,
    Step,
    episode_returns,
    run_length,
    write_playthrough,
)
from llmrl.runtime.components import build
from llmrl.trainers.gym import legal, play
from llmrl.trainers.metrics import outcome
from llmrl.trainers.plan import Parts, closed, followed, total
from llmrl.trainers.problem import spaces_of
from llmrl.trainers.results import NO_TRAINING, EngineResult, EvalResult

# Takes the observation space, the action space and a seed.
Make = Callable[[Any, Any, int], Any]


@dataclass
class Rollout:
    """One player's steps so far, with the signals of each."""

    steps: list[Step] = field(default_factory=list)
    signals: list[dict[str, float]] = field(default_factory=list)


def roll_out(
    parts: Parts, make: Make, seed: int, length: int, rollout: Rollout
) -> Generator[None, None, None]:
    """Add `length` steps to `rollout`, yielding after each.

    Each episode has a seed of its own, so every player's nth episode starts alike.
    """
    world = parts.scoring
    with closed(world.make()) as bare, closed(parts.rewards.make()) as reward:
        env = followed(bare, reward, world)
        spaces = env.observation_space, env.action_space
        with closed(make(*spaces, stream_seed("agent", seed))) as agent:
            act, episode = legal(agent.act, env.action_space), 0
            while len(rollout.steps) < length:
                episode += 1
                for step, truncated in play(env, act, stream_seed("episode", seed, episode)):
                    before, action, after, earned, signals, terminated = step
                    paid = total(reward(step), step)
                    seen = numbers(before), action, earned, numbers(after)
                    source: Source = getattr(agent, "source", "agent")
                    rollout.steps.append(Step(episode, *seen, terminated, truncated, source))
                    rollout.signals.append(dict(signals))
                    agent.observe(before, action, paid, after, terminated, truncated)
                    yield
                    if len(rollout.steps) == length:
                        break


def metrics_of(rollout: Rollout, world: World) -> dict[str, float]:
    """Means over the episodes that ended, or of the one begun if none did.

    `improvement` is the later half of them less the earlier half.
    """
    if not rollout.steps:
        return {}
    returns = episode_returns(rollout.steps)
    evaluation = EvalResult.blank(max(len(returns), 1), world.signals, world.gauges)
    final = final_signals(world)
    episodes: list[list[dict[str, float]]] = [[] for _ in evaluation.score]
    for step, signals in zip(rollout.steps, rollout.signals, strict=True):
        if (place := step.episode - 1) < len(evaluation.score):
            episodes[place].append(signals)
            evaluation.score[place] += step.reward
            evaluation.length[place] += 1
            evaluation.timed_out[place] = step.truncated and not step.terminated
            for name, fired in evaluation.fired.items():
                fired[place] = has_fired(name, signals, fired[place], final)
            for name, totals in evaluation.gauged.items():
                totals[place] += signals[name]
    measured = {
        name: [PER_EPISODE[how]([each[name] for each in episode]) for episode in episodes]
        for name, how in measures_of(world).items()
    }
    unknown = frozenset(
        n for each in rollout.signals for n in evaluation.fired if math.isnan(each.get(n, 0))
    )
    evaluation = evaluation._replace(measured=measured, unknown=unknown)
    found = dict(outcome(EngineResult(NO_TRAINING, evaluation, ""), world, None).metrics)
    found["episodes"] = len(returns)
    found["cumulative_reward"] = sum(step.reward for step in rollout.steps)
    if half := len(returns) // 2:
        found["improvement"] = fmean(returns[-half:]) - fmean(returns[:half])
    if not all(map(math.isfinite, found.values())):
        raise TrialError("not_finite", "The sum of the rewards overflowed. They are too large.")
    return found


def grid_width(world: World, states: int) -> int | None:
    """The columns of the map, where states are its cells numbered row by row."""
    if isinstance(world, Registered) and (floor := world.floor):
        return floor.columns  # a maze is drawn wider, for its walls
    rows = world.draw(lambda _: 0).splitlines()
    width = (len(rows[0]) + 1) // 2 if rows else 0
    return width if width * len(rows) == states else None


class SeedRun:
    """Every player's run on one seed. Without a conversation, the controls play alone.

    Recorded replies are all that a run needs to go on: their steps are played again at no cost.
    """

    def __init__(
        self, folder: Path, spec: Spec, number: int, conversation: Conversation | None = None
    ) -> None:
        self._folder, self._spec, self._number = run_folder(folder, number), spec, number
        self._conversation = conversation
        self._parts = Parts.of(spec.setup, spec.baseline)
        self._seed = spec.seeds.draw("test", 0, number)[-1]
        self._rollout = Rollout()

    def steps(self) -> Generator[None, None, None]:
        """The model's steps, one at a time. Raises what its conversation does."""
        make = make_player(self._spec, self._conversation)
        return roll_out(self._parts, make, self._seed, run_length(self._spec), self._rollout)

    def close(self) -> PlayedRun:
        """Let the controls play as far as the model got, and save every step."""
        spec, world, taken = self._spec, self._parts.scoring, self._rollout.steps
        length, rollouts, spent = run_length(spec), {}, Spent()
        if self._conversation:
            length, rollouts[MODEL] = len(taken), self._rollout
            spent = replace(self._conversation.spent, trials=1)
        for name, section in Play.of(spec.setup).controls.items():
            rollouts[name] = Rollout()
            for _ in roll_out(self._parts, build(section).make, self._seed, length, rollouts[name]):
                pass
        states, choices = spaces_of(spec.setup.env)
        actions = list(range(int(choices.start), int(choices.start + choices.n)))
        width = grid_width(world, int(states.n)) if isinstance(states, Discrete) else None
        players = {name: rollout.steps for name, rollout in rollouts.items()}
        write_playthrough(self._folder, Playthrough(actions, width, players))
        sources = [step.source for step in taken]
        return PlayedRun(
            number=self._number,
            seed=self._seed,
            steps=length,
            whole=length == run_length(spec),
            metrics={name: metrics_of(rollout, world) for name, rollout in rollouts.items()},
            repaired=sources.count("repaired"),
            fallbacks=sources.count("fallback"),
            spent=replace(spent, env_steps=length * len(rollouts)),
        )


def make_player(spec: Spec, conversation: Conversation | None = None) -> Make:
    """The description is offered here, and `agent.describe` decides whether it is shown."""
    parts = Parts.of(spec.setup, spec.baseline)
    explained = zip(("A state is", "An action is"), parts.scoring.explain_spaces(), strict=True)
    lines = [spec.task, *(f"{lead}: {words}." for lead, words in explained if words), *spec.notes]
    agent = cast(LlmAgent, parts.agent)
    return partial(agent.make, conversation=conversation, description="\n".join(lines))
