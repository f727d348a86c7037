"""Training a deep agent, which steps the environment itself."""

import math
from collections import defaultdict
from typing import Any, SupportsFloat

import gymnasium
import numpy as np

from llmrl.agents.deep import Deep, Greedy
from llmrl.core.errors import TrialError
from llmrl.core.learning import Reward, Transition
from llmrl.envs.interface import Env
from llmrl.training.plan import Lessons, Plan, total


def train(plan: Plan, agent: Deep, env: Env, reward: Reward) -> tuple[Lessons, Greedy]:
    paid = _Paid(env, reward)
    model = agent.model(paid, plan.steps, plan.agent_seed)
    agent.learn(model, plan.steps)
    return paid.lessons(), Greedy(model)


class _Paid(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Pays the training reward in place of the environment's, and keeps the true score."""

    def __init__(self, env: Env, reward: Reward) -> None:
        super().__init__(env)
        self._reward = reward
        self._discrete = isinstance(env.action_space, gymnasium.spaces.Discrete)
        self._scores: list[float] = []
        self._lengths: list[int] = []
        self._terms: list[dict[str, float]] = []

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self._observation, info = self.env.reset(**options)
        self._scores.append(0.0)
        self._lengths.append(0)
        self._terms.append(defaultdict(float))
        return self._observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        action = int(action) if self._discrete else action
        reached, earned, terminated, truncated, info = self.env.step(action)
        if not math.isfinite(earned):
            raise TrialError("not_finite", f"The environment's reward is {earned}.")
        signals = info.get("signals", {})
        step = Transition(self._observation, action, reached, float(earned), signals, terminated)
        terms = self._reward(step)
        for name, value in terms.items():
            self._terms[-1][name] += value
        self._scores[-1] += step.reward
        self._lengths[-1] += 1
        self._observation = reached
        return reached, total(terms, step), terminated, truncated, info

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
