"""The environment as an agent that trains for a number of steps sees it."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import Any, SupportsFloat

import gymnasium
import numpy as np

from llmrl.core.arrays import copied
from llmrl.core.errors import TrialError
from llmrl.core.learning import Reward, Transition
from llmrl.core.monitor import Episode
from llmrl.envs.interface import Env, has_fired
from llmrl.trainers.plan import Lessons, total
from llmrl.trainers.report import UNHEARD, Report


class Paid(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Pays the training reward in place of the environment's, and keeps the true score.

    `episodes` has those that have ended. `on_step` is told of each step once it is paid.
    `final` are the world's `final_signals`.
    """

    def __init__(
        self, env: Env, reward: Reward, final: Collection[str] = (), report: Report = UNHEARD
    ) -> None:
        super().__init__(env)
        self.episodes: list[Episode] = []
        self.on_step: Callable[[Transition], None] | None = None
        self._reward, self._began = reward, time.monotonic()
        self._final, self._report, self._steps = final, report, 0
        self._discrete = isinstance(env.action_space, gymnasium.spaces.Discrete)
        self._scores: list[float] = []
        self._lengths: list[int] = []
        self._terms: list[dict[str, float]] = []

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        self._observation = copied(observation)
        self._scores.append(0.0)
        self._lengths.append(0)
        self._terms.append(defaultdict(float))
        self._success = self._collision = False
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
            self._terms[-1][name] += value
        self._scores[-1] += step.reward
        self._lengths[-1] += 1
        self._success = has_fired("goal", signals, self._success, self._final)
        self._collision = has_fired("collision", signals, self._collision, self._final)
        self._observation = reached
        if self.on_step:
            self.on_step(step)
        if terminated or truncated:
            self._end_episode(timeout=not terminated)
        return reached, paid, terminated, truncated, {}  # Stable-Baselines3 would copy it deeply

    def lessons(self) -> Lessons:
        """The episode that training cut short counts only if it was the first."""
        ended = max(len(self._scores) - 1, 1)
        episodes = self._terms[:ended]
        names = dict.fromkeys(name for terms in episodes for name in terms)
        return Lessons(
            score=np.array(self._scores[:ended]),
            length=np.array(self._lengths[:ended]),
            terms={name: np.array([terms[name] for terms in episodes]) for name in names},
            steps=sum(self._lengths),
        )

    def _end_episode(self, timeout: bool) -> None:
        paid = round(float(sum(self._terms[-1].values())), 6)
        seconds = round(time.monotonic() - self._began, 3)
        flags = self._success, self._collision, timeout
        self.episodes.append(Episode(paid, self._lengths[-1], seconds, *flags))
        self._steps += self._lengths[-1]
        self._report(self._steps, {"score": self._scores[-1]})
