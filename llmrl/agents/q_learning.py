"""The Q-learning agent: its settings, and the rule in `tabular` behind the `Agent` interface."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from llmrl.agents import tabular
from llmrl.agents.states import numbering
from llmrl.agents.tabular import REPLAY_CAPACITY, Memory, Rule
from llmrl.core.errors import BadInput, TrialError
from llmrl.core.text import shorten


@dataclass(frozen=True)
class QLearning:
    """conf/agent/q_learning.yaml says what each setting means."""

    learning_rate: float
    discount: float
    epsilon_start: float
    epsilon_end: float
    epsilon_decay: float
    initial_value: float
    double_q: bool
    replay: int
    curiosity: float
    count_bonus: float
    ucb: float
    bins: int

    def __post_init__(self) -> None:
        if self.bins < 2:
            raise BadInput(f"agent.bins={self.bins} tells no values apart.\nUse 2 or more.")

    def check_spaces(self, observation_space: Any, action_space: Any) -> None:
        if not isinstance(action_space, Discrete):
            raise BadInput(
                "Q-learning needs discrete actions, and this environment's are "
                f"{shorten(str(action_space), 80)}.\nChoose another agent, such as agent=ppo, "
                "or add experiment=policy_search."
            )
        numbering(observation_space, self.bins)

    def make(self, observation_space: Any, action_space: Any, seed: int) -> "QAgent":
        return QAgent(self, observation_space, action_space, seed)

    def rule(self) -> Rule:
        """The types are fixed here, so that numba compiles once."""
        return Rule(
            learning_rate=float(self.learning_rate),
            discount=float(self.discount),
            epsilon_end=float(self.epsilon_end),
            epsilon_decay=float(self.epsilon_decay),
            double_q=bool(self.double_q),
            replay=int(self.replay),
            curiosity=float(self.curiosity),
            count_bonus=float(self.count_bonus),
            ucb=float(self.ucb),
        )

    def memory(self, states: int, actions: int) -> Memory:
        """The memory of an agent that has seen nothing."""

        def shape(needed: float) -> tuple[int, int]:
            return (states if needed else 0, actions)

        largest_bonus = float(self.curiosity + self.count_bonus)
        slots = REPLAY_CAPACITY if self.replay else 0
        return Memory(
            actions=tuple(range(actions)),
            values=np.full((2 if self.double_q else 1, states, actions), float(self.initial_value)),
            epsilon=np.array([max(self.epsilon_start, self.epsilon_end)], np.float64),
            appeal=np.zeros(actions),
            visits=np.zeros(shape(self.ucb or self.count_bonus), np.int64),
            bonus_values=np.full(shape(self.curiosity or self.count_bonus), largest_bonus),
            forecast=np.zeros(shape(self.curiosity), np.int64),
            confidence=np.zeros(shape(self.curiosity)),
            stored=np.zeros(1, np.int64),
            past_steps=np.zeros((slots, 4), np.int64),
            past_rewards=np.zeros(slots),
        )


class QAgent:
    """Q-learning on any Gymnasium environment whose observations can be numbered."""

    def __init__(
        self, option: QLearning, observation_space: Any, action_space: Any, seed: int
    ) -> None:
        states, self._number = numbering(observation_space, option.bins)
        self._first_action = int(action_space.start)
        self._rng = np.random.default_rng(seed)
        self.rule = option.rule()
        self.memory = option.memory(states, int(action_space.n))
        self.capacity = len(self.memory.past_rewards)

    def act(self, observation: Any) -> int:
        state = self._number(observation)
        return self._first_action + tabular.choose(self.rule, self.memory, state, self._rng)

    def act_drawn_to(self, state: int, bonuses: Any) -> int:
        """An action that also heeds another table of bonuses."""
        own = self.memory.bonus_values
        row = bonuses[state] + own[state] if len(own) else bonuses[state]
        rule, memory = self._drawn
        memory.bonus_values[state] = row
        return self._first_action + tabular.choose(rule, memory, state, self._rng)

    @cached_property
    def _drawn(self) -> tuple[Rule, Memory]:
        """The same agent, with a scratch table of bonuses."""
        scratch = np.zeros(self.memory.values.shape[1:])
        return self.rule._replace(count_bonus=1.0), self.memory._replace(bonus_values=scratch)

    def observe(
        self,
        observation: Any,
        action: Any,
        reward: float,
        next_observation: Any,
        terminated: bool,
        truncated: bool,
    ) -> None:
        state, next_state = self._number(observation), self._number(next_observation)
        taken = action - self._first_action
        tabular.learn(
            self.rule, self.memory, state, taken, reward, next_state, terminated, self._rng
        )
        if terminated or truncated:
            tabular.end_episode(self.rule, self.memory)

    def policy(self) -> "Greedy":
        check_values(self.memory)
        return Greedy(self)

    def snapshot(self) -> dict[str, Any]:
        return {name: np.array(part) for name, part in self.memory._asdict().items()}

    def restore(self, arrays: Mapping[str, Any]) -> None:
        """A technique that was off in the snapshot starts afresh."""
        memory = self.memory
        if arrays["values"].shape[1:] != memory.values.shape[1:]:
            raise ValueError("its table has other states or actions")
        memory.values[:] = arrays["values"].mean(axis=0)  # in case Double Q was switched
        for name, part in memory._asdict().items():
            if isinstance(part, np.ndarray) and part.shape == arrays[name].shape:
                part[:] = arrays[name]
        if len(arrays["past_rewards"]) != self.capacity:
            memory.stored[0] = 0

    def repay(self, rewards: Any) -> None:
        slots = np.arange(-len(rewards), 0) + self.memory.stored[0]
        self.memory.past_rewards[slots % self.capacity] = rewards

    def best_action(self, observation: Any) -> int:
        state = self._number(observation)
        return self._first_action + tabular.greedy(self.rule, self.memory, state)


@dataclass(frozen=True)
class Greedy:
    """A trained agent that no longer explores."""

    agent: QAgent

    def reset(self) -> None:
        """It remembers nothing of an episode."""

    def act(self, observation: Any) -> int:
        return self.agent.best_action(observation)


def check_values(memory: Memory) -> None:
    """Fail the trial if training has diverged."""
    if not np.isfinite(memory.values).all():
        raise TrialError("not_finite", "The Q-values overflowed. The rewards are too large.")
