"""The environment as an agent that trains for a number of steps sees it."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, SupportsFloat

import gymnasium
import numpy as np

from llmrl.core.arrays import copied
from llmrl.core.errors import TrialError
from llmrl.core.learning import Reward, Transition
from llmrl.core.monitor import Episode
from llmrl.envs.interface import Env, has_fired
from llmrl.trainers.plan import total
from llmrl.trainers.report import NO_REPORT, Report
from llmrl.trainers.results import TrainResult


@dataclass
class TrainingLog:
    """What the copies of one training environment share: episodes, in the order of their ending."""

    episodes: list[Episode] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    terms: list[dict[str, float]] = field(default_factory=list)
    steps: int = 0
    began: float = field(default_factory=time.monotonic)


class TrainingRewardWrapper(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Pays the training reward in place of the environment's, and keeps the true score.

    `episodes` has those that have ended, also in its copies. `on_step` is told of each step once
    it is paid. `final` are the world's `final_signals`.
    """

    _success: bool
    _collision: bool

    def __init__(
        self, env: Env, reward: Reward, final: Collection[str] = (), report: Report = NO_REPORT
    ) -> None:
        super().__init__(env)
        self.on_step: Callable[[Transition], None] | None = None
        self._reward, self._final, self._report, self._log = reward, final, report, TrainingLog()
        self._discrete = isinstance(env.action_space, gymnasium.spaces.Discrete)
        self._begin_episode()

    @property
    def episodes(self) -> list[Episode]:
        return self._log.episodes

    def copy_with(self, env: Env, reward: Reward) -> "TrainingRewardWrapper":
        """Another environment of the same training."""
        copy = TrainingRewardWrapper(env, reward, self._final, self._report)
        copy._log = self._log
        return copy

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        self._observation = copied(observation)
        self._begin_episode()
        return self._observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        action = int(action) if self._discrete else copied(action)
        reached, earned, terminated, truncated, info = self.env.step(copied(action))
        reached = copied(reached)
        if not math.isfinite(earned):
            raise TrialError("not_finite", f"The environment's reward is {earned}.")
        signals = info.get("signals", {})
        step = Transition(self._observation, action, reached, float(earned), signals, terminated)
        terms = self._reward(step)
        paid = total(terms, step)
        for name, value in terms.items():
            self._terms[name] += value
        self._score += step.reward
        self._length += 1
        self._log.steps += 1
        self._success = has_fired("goal", signals, self._success, self._final)
        self._collision = has_fired("collision", signals, self._collision, self._final)
        self._observation = reached
        if self.on_step:
            self.on_step(step)
        if terminated or truncated:
            self._end_episode(timeout=not terminated)
        return reached, paid, terminated, truncated, {}  # Stable-Baselines3 would copy it deeply

    def result(self) -> TrainResult:
        """An episode that training cut short counts only if none has ended."""
        log = self._log
        episodes = log.terms or [self._terms]
        names = dict.fromkeys(name for terms in episodes for name in terms)
        return TrainResult(
            score=np.array(log.scores or [self._score]),
            length=np.array([episode.length for episode in log.episodes] or [self._length]),
            terms={name: np.array([terms[name] for terms in episodes]) for name in names},
            steps=log.steps,
        )

    def _begin_episode(self) -> None:
        self._score, self._length = 0.0, 0
        self._terms: dict[str, float] = defaultdict(float)
        self._success = self._collision = False

    def _end_episode(self, timeout: bool) -> None:
        log = self._log
        paid = round(float(sum(self._terms.values())), 6)
        seconds = round(time.monotonic() - log.began, 3)
        flags = self._success, self._collision, timeout
        log.episodes.append(Episode(paid, self._length, seconds, *flags))
        log.scores.append(self._score)
        log.terms.append(self._terms)
        self._report(log.steps, {"score": self._score})
