"""What an engine is given: a candidate's objects, and one trial's seeds and sizes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, TypeVar, cast

from llmrl.agents.policy import FixedPolicy
from llmrl.agents.q_learning import QLearning
from llmrl.core.arrays import Ints
from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadInput, TrialError
from llmrl.core.learning import (
    Agent,
    AgentOption,
    Policy,
    Reward,
    RewardOption,
    Transition,
)
from llmrl.core.options import FollowsEnv, FromDocument
from llmrl.core.preset import Preset
from llmrl.core.text import shorten
from llmrl.core.trials import Setup
from llmrl.core.type_names import Section
from llmrl.envs.interface import Env, World
from llmrl.rewards.basic import Native
from llmrl.runtime.components import build, has_field, with_values
from llmrl.trainers.report import NO_REPORT, Report
from llmrl.trainers.results import TrainResult

T = TypeVar("T")


@dataclass(frozen=True)
class Key:
    """A section that a cache can look up by its content."""

    text: str
    section: Section = field(compare=False)

    @classmethod
    def of(cls, section: Section) -> "Key":
        return cls(repr(section), section)


@lru_cache(maxsize=64)
def option(key: Key) -> Any:
    """A section's dataclass, built once."""
    return build(key.section)


@lru_cache(maxsize=4)
def kept_env(key: Key) -> Env:
    """Making a MuJoCo environment takes longer than most episodes, so one serves every trial."""
    env: Env = option(key).world().make()
    return env


@dataclass(frozen=True)
class Parts:
    """One candidate's objects. `scoring` comes from the setup alone, so no patch can touch it.

    `training_env` is the section that `training` was built from.
    """

    scoring: World
    training: World
    agent: "AgentOption | TrainsItself"
    rewards: RewardOption
    rewards_key: Key
    env_key: Key
    training_env: Section
    presets: Sequence[Preset] = ()

    @classmethod
    def of(cls, setup: Setup, candidate: Candidate) -> "Parts":
        agent = with_values(setup.agent, "agent", candidate)
        rewards = with_values(setup.rewards, "rewards", candidate)
        if rewards.get("discount", 1) is None:
            rewards = {**rewards, "discount": agent.get("discount")}
        env = with_values(setup.env, "env", candidate)
        rewards_key, env_key = Key.of(_supplied(rewards, setup)), Key.of(setup.env)
        return cls(
            scoring=option(env_key).world(),
            training=option(Key.of(env)).training_world(),
            agent=option(Key.of(_supplied(agent, setup))),
            rewards=option(rewards_key),
            rewards_key=rewards_key,
            env_key=env_key,
            training_env=env,
            presets=setup.presets,
        )

    @property
    def fixed(self) -> bool:
        """Whether the candidate is a policy already, with nothing to train."""
        return type(self.agent) is FixedPolicy

    def make_agent(self, env: Env, seed: int) -> Agent:
        """An untrained agent, of an option that can be stepped."""
        return cast(AgentOption, self.agent).make(env.observation_space, env.action_space, seed)

    def engine(self, asked: str) -> str:
        """`compiled` or `generic`."""
        if asked == "generic":
            return asked
        if type(self.agent) is not QLearning and not self.fixed:
            obstacle = "only Q-learning and fixed policies are compiled"
        elif any(preset.metrics for preset in self.presets):
            obstacle = "the judge reads every step"
        elif isinstance(self.rewards, FromDocument) and self.rewards.needs_env:
            obstacle = "these rewards read more than the observation"
        elif self.scoring.table:
            return "compiled"
        elif not self.fixed:
            obstacle = "this environment is not a fixed, finite table"
        elif self.scoring.port is None:
            obstacle = "this environment's physics are not compiled"
        elif type(self.rewards) is not Native:
            obstacle = "compiled physics pay only rewards=native"
        else:
            return "compiled"
        if asked == "compiled":
            raise BadInput(f"engine=compiled cannot be used: {obstacle}.\nUse engine=auto.")
        return "generic"


def _supplied(section: Section, setup: Setup) -> Section:
    """The section with what the presets have for its fields."""
    offers = [(name, preset) for preset in setup.presets for name in preset.supplied]
    return {**section, **{name: value for name, value in offers if has_field(section, name)}}


@dataclass(frozen=True)
class Plan:
    """One trial. `term_slice` gives the slice of training that each episode's terms count in.

    A deep agent trains for `steps`, and is saved in `model_file` if there is one.
    """

    parts: Parts
    term_slice: Ints
    eval_episodes: int
    env_seed: int
    agent_seed: int
    eval_seed: int
    draw: bool
    steps: int = 0
    model_file: Path | None = None
    report: Report = NO_REPORT


Loop = Callable[[Plan, Env, Agent, Reward], TrainResult]


class TrainsItself(ABC):
    """An agent option that runs its own training. Any other is an `AgentOption`, which is stepped.

    With `counts_steps`, training.steps sets its length in place of training.episodes.
    """

    counts_steps: ClassVar[bool] = False

    @abstractmethod
    def check_spaces(self, observation_space: Any, action_space: Any) -> None: ...

    def check_training(self, env: Env, length: int) -> None:  # noqa: B027
        """Raise `BadInput`, before anything is spent, if it could not train there."""

    @abstractmethod
    def train(self, plan: Plan, reward: Reward, loop: Loop) -> tuple[TrainResult, Policy]:
        """`loop` is the generic engine's, for one that only sets it up in its own way."""


def total(terms: Mapping[str, float], transition: Transition) -> float:
    """The reward that the agent trains on. Terms are added in order, alike in every engine."""
    paid = 0.0
    for value in terms.values():
        paid += value
    if not math.isfinite(paid):
        raise TrialError(
            "not_finite",
            f"The reward is not finite: its terms are {shorten(str(dict(terms)))} "
            f"for {shorten(str(transition), 300)}.",
        )
    return paid


def followed(env: Env, reward: Reward, world: World) -> Env:
    """The environment to play in, for a reward that may need to see into it."""
    played: Env = reward.follow(env, world.signals) if isinstance(reward, FollowsEnv) else env
    return played


@contextmanager
def closed(thing: T) -> Iterator[T]:
    """Like `contextlib.closing`, for things that may have nothing to close."""
    try:
        yield thing
    finally:
        if close := getattr(thing, "close", None):
            close()
