"""With skills, the table agent is several Q-learners: one for each skill, and one for the task.

A skill is paid 1 when its subgoal becomes true. The task's learner learns from every step, whoever
took it, and acts after the last skill. There may be eight skills.
"""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Discrete

from llmrl.agents import tabular
from llmrl.agents.q_learning import QAgent, QLearning, check_values
from llmrl.agents.states import choices, numbering
from llmrl.presets.language.curiosity import Curiosity, StateMemory
from llmrl.presets.language.phrasebook import Caption, Phrasebook
from llmrl.presets.language.preset import Skill

STORED_STEPS = 200_000
_RELEARNING_UPDATES = 400_000
_MOST_PASSES = 30


class Guidance(NamedTuple):
    """`goals` are clauses, of states or of actions. `scale` is the largest reward for novelty."""

    phrasebook: Phrasebook
    skills: tuple[Skill, ...] = ()
    goals: frozenset[int] = frozenset()
    scale: float = 0.0
    exploration_fraction: float = 0.0


@dataclass
class Practice:
    """A skill in training. `given` is the library's policy, which it follows where that reaches."""

    subgoal: int
    learner: QAgent
    given: Mapping[int, int]
    uses: int = 0
    successes: int = 0

    def best_action(self, state: int) -> int:
        return self.given[state] if state in self.given else self.learner.best_action(state)


def next_skill(subgoals: Sequence[int], place: int, caption: Caption) -> int:
    """The high-level policy: stay with a skill until its subgoal holds."""
    while place < len(subgoals) and subgoals[place] in caption:
        place += 1
    return place


class GuidedAgent:
    """The task's learner learns from every step, whoever acts. A skill is paid 1 at its subgoal.

    `intrinsic` has each episode's intrinsic reward, which steers but is never learned as a value.
    """

    capacity = STORED_STEPS

    def __init__(
        self, option: QLearning, guidance: Guidance, observations: Any, actions: Any, seed: int
    ) -> None:
        self.book, self._option, self._guidance = guidance.phrasebook, option, guidance
        states, self.number = numbering(observations, option.bins, self.book.cuts)
        self.choices = choices(actions)
        spaces: Any = Discrete(states), Discrete(len(self.choices))
        self._rng = np.random.default_rng([seed, 1])
        self.task = QAgent(option, spaces[0], spaces[1], seed)
        self.skills = [
            Practice(
                self.book.clauses.index(skill.subgoal),
                QAgent(option, spaces[0], spaces[1], seed + place),
                {s: a for s, a in skill.policy.items() if 0 <= a < len(self.choices)},
            )
            for place, skill in enumerate(guidance.skills, start=1)
        ]
        self.subgoals = [skill.subgoal for skill in self.skills]
        self._curiosity = self._curious(states) if guidance.scale else None
        self.intrinsic: list[float] = []
        self._past: deque[tuple[int, int, int, bool, float]] = deque(maxlen=STORED_STEPS)
        self._state, self._action, self._place = -1, 0, 0

    def act(self, observation: Any) -> Any:
        if self._state < 0:
            self._state, self._place = self.number(observation), -1
            self._move_on(next_skill(self.subgoals, 0, self.book.of_state(observation)))
            self.intrinsic.append(0.0)
        self._action = self._choose(self._state)
        return self.choices[self._action]

    def observe(
        self,
        observation: Any,
        action: Any,
        reward: float,
        next_observation: Any,
        terminated: bool,
        truncated: bool,
    ) -> None:
        state, taken, reached = self._state, self._action, self.number(next_observation)
        self.task.observe(state, taken, reward, reached, terminated, truncated)
        self._past.append((state, taken, reached, terminated, reward))
        practising, goals = self._place < len(self.skills), self._guidance.goals
        needs_words = practising or goals
        caption = self.book.caption(action, next_observation, terminated) if needs_words else ()
        if self._curiosity:
            at_goal = not goals.isdisjoint(caption[:-1] or caption)
            self.intrinsic[-1] += self._curiosity.learn(state, taken, reached, terminated, at_goal)
        if practising:
            skill = self.skills[self._place]
            done = skill.subgoal in caption
            skill.learner.observe(state, taken, float(done), reached, done or terminated, truncated)
            skill.successes += done
            if done and not (terminated or truncated):
                self._move_on(next_skill(self.subgoals, self._place, caption))
        self._state = -1 if terminated or truncated else reached

    def policy(self) -> "HierarchicalPolicy":
        check_values(self.task.memory)
        return HierarchicalPolicy(self)

    def snapshot(self) -> dict[str, Any]:
        arrays: dict[str, Any] = {"values": self.task.memory.values.copy()}
        arrays["past"] = np.array(self._past, np.float64).reshape(-1, 5)
        for skill in self.skills:
            values = skill.learner.memory.values
            known = np.flatnonzero((values > self._option.initial_value).any(axis=(0, 2))).tolist()
            policy = [(state, skill.best_action(state)) for state in sorted({*known, *skill.given})]
            arrays[f"skill.{skill.subgoal}.values"] = values.copy()
            arrays[f"skill.{skill.subgoal}.policy"] = np.array(policy, np.int64).reshape(-1, 2)
            arrays[f"skill.{skill.subgoal}.counts"] = np.array([skill.uses, skill.successes])
        return arrays

    def restore(self, arrays: Mapping[str, Any]) -> None:
        """A skill keeps what was learned for the same subgoal."""
        if "values" not in arrays:
            raise ValueError("it holds no table")
        if arrays["values"].shape[1:] != self.task.memory.values.shape[1:]:
            raise ValueError("its table has other states or actions")
        tables = {f"skill.{skill.subgoal}.values": skill.learner for skill in self.skills}
        for name, learner in {"values": self.task, **tables}.items():
            if name in arrays:
                same = arrays[name].shape == learner.memory.values.shape
                learner.memory.values[:] = arrays[name] if same else arrays[name].mean(axis=0)
        for state, action, reached, ended, reward in arrays["past"].tolist():
            self._past.append((int(state), int(action), int(reached), bool(ended), reward))

    def repay(self, rewards: Any) -> None:
        """Under a new instruction, the task is learned again from the steps that are stored."""
        if np.allclose(rewards, [step[-1] for step in self._past]):
            return
        steps = [
            (*step[:-1], paid) for step, paid in zip(self._past, rewards.tolist(), strict=True)
        ]
        self._past = deque(steps, maxlen=STORED_STEPS)
        rule, memory = self.task.rule, self.task.memory
        memory.values[:] = self._option.initial_value
        for _ in range(min(_RELEARNING_UPDATES // len(steps), _MOST_PASSES)):
            for state, action, reached, ended, paid in reversed(steps):
                tabular.update(rule, memory, state, action, paid, reached, ended, self._rng)

    def _choose(self, state: int) -> int:
        learner = self.task
        if self._place < len(self.skills):
            skill = self.skills[self._place]
            if state in skill.given:
                return skill.given[state]
            learner = skill.learner
        if self._curiosity is None:
            return learner.act(state)
        if self._rng.random() < self._guidance.exploration_fraction:
            return self._curiosity.explore(state, self._rng)
        return learner.act_drawn_to(state, self._curiosity.ahead)

    def _move_on(self, place: int) -> None:
        self._place = place
        if place < len(self.skills):
            self.skills[place].uses += 1

    def _curious(self, states: int) -> Curiosity:
        guidance, spoken = self._guidance, self.book.spans[-2]
        suggested = [
            number
            for number, action in enumerate(self.choices)
            if spoken[self.book.action.pick(np.ravel(action).tolist())] in guidance.goals
        ]
        plain = replace(self._option, count_bonus=guidance.scale, curiosity=0.0, replay=0)
        memory = plain.memory(states, len(self.choices))
        return Curiosity(memory, StateMemory(Discrete(states)), guidance.scale, suggested)


class HierarchicalPolicy:
    """Runs the trained skills in order, and then the task's own policy."""

    def __init__(self, agent: GuidedAgent) -> None:
        self._agent, self._place = agent, 0
        self.remembers = bool(agent.skills)

    def reset(self) -> None:
        self._place = 0

    def act(self, observation: Any) -> Any:
        agent, skills = self._agent, self._agent.skills
        if self._place < len(skills):
            self._place = next_skill(agent.subgoals, self._place, agent.book.of_state(observation))
        actor = skills[self._place] if self._place < len(skills) else agent.task
        return agent.choices[actor.best_action(agent.number(observation))]
