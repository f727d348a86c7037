"""The settings of the agent that takes guidance in words: skills, goals and a curriculum."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from llmrl.agents.q_learning import QLearning
from llmrl.agents.states import choices, numbering
from llmrl.core.errors import BadInput, BadValue, check_range, suggest
from llmrl.core.learning import Policy, Reward
from llmrl.core.text import shorten
from llmrl.presets.language.hierarchy import Guidance, GuidedAgent
from llmrl.presets.language.linear import LinearAgent
from llmrl.presets.language.preset import Language, Skill, split_list
from llmrl.trainers.plan import Loop, Plan, TrainsItself
from llmrl.trainers.results import TrainResult

MAX_SKILLS = 8


@dataclass(frozen=True)
class Guided(QLearning, TrainsItself):
    """conf/agent/guided.yaml says what each setting means."""

    skills: str
    goals: str
    curriculum: str
    intrinsic_reward_scale: float
    exploration_fraction: float
    advance_at: float
    experience: Path | None
    learner: Literal["table", "cmaes"] = "table"
    population: int = 12
    rollouts: int = 3
    sigma: float = 1.0
    task_language: Language | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.advance_at <= 1:
            raise BadInput(f"agent.advance_at={self.advance_at} is not a rate.\nUse 0 to 1.")
        check_range("agent.population", self.population, 4, 1000)
        check_range("agent.rollouts", self.rollouts, 1, 1000)
        check_range("agent.sigma", self.sigma, 0.001, 100)
        if self.task_language:
            _ = self.guidance, self.stages

    def check_spaces(self, observation_space: Any, action_space: Any) -> None:
        choices(action_space)
        numbering(observation_space, self.bins, self.language.phrasebook.cuts)

    def make(self, observation_space: Any, action_space: Any, seed: int) -> Any:
        if self.learner == "cmaes":
            return LinearAgent(self.guidance, observation_space, action_space)
        return GuidedAgent(self, self.guidance, observation_space, action_space, seed)

    def train(self, plan: Plan, reward: Reward, loop: Loop) -> tuple[TrainResult, Policy]:
        from llmrl.presets.language.trainer import train

        return train(plan, self, reward, loop)

    @cached_property
    def guidance(self) -> Guidance:
        book = self.language.phrasebook
        goals = [_one_of(book.clauses, goal, "goals") for goal in split_list(self.goals)]
        if (goals or self.exploration_fraction) and not self.intrinsic_reward_scale:
            raise BadValue(
                "agent.goals and agent.exploration_fraction need curiosity.",
                "Set agent.intrinsic_reward_scale above 0.",
            )
        return Guidance(
            book,
            read_skills(self.skills, self.language),
            frozenset(map(book.clauses.index, goals)),
            self.intrinsic_reward_scale,
            self.exploration_fraction,
        )

    @cached_property
    def stages(self) -> list[str]:
        """The names of the curriculum's versions, in order."""
        known = list(self.language.versions)
        return [_one_of(known, name, "curriculum") for name in split_list(self.curriculum)]

    @property
    def language(self) -> Language:
        assert self.task_language is not None
        return self.task_language


def read_skills(text: str, language: Language) -> tuple[Skill, ...]:
    """Each is `name: subgoal`, or the subgoal alone. A library's policy comes with its subgoal."""
    skills = []
    for entry in split_list(text):
        name, _, subgoal = (part.strip() for part in entry.rpartition(":"))
        subgoal = _one_of(language.phrasebook.situations, subgoal, "skills")
        known = [skill for skill in language.skills if skill.subgoal == subgoal]
        skill = max(known, key=lambda each: bool(each.policy), default=Skill(subgoal, subgoal))
        skills.append(replace(skill, name=name or skill.name))
    if len(skills) > MAX_SKILLS:
        raise BadValue(f"agent.skills has over {MAX_SKILLS} skills.", "Use fewer.")
    return tuple(skills)


def _one_of(known: Sequence[str], given: str, knob: str) -> str:
    for option in known:
        if option.lower() == given.lower().rstrip("."):
            return option
    raise BadValue(
        f"agent.{knob}: `{shorten(given, 80)}` is not known in this environment. "
        f"{suggest(given.replace('.', ''), known)}",
        f"Divide entries with `;`. It knows: {shorten('; '.join(known), 600)}.",
    )
