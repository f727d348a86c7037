"""Tasks in words, from Python. docs/language.md has examples."""

from llmrl.agents.curiosity import StateMemory
from llmrl.agents.library import SkillLibrary
from llmrl.app.instructing import IntegratedLLMAgent, LLMGuidedConfig
from llmrl.core.language import Comparison, Skill
from llmrl.rewards.language.comparisons import load_preferences
from llmrl.rewards.language.model import LanguageRewardModel, RobustLanguageRewardModel

__all__ = [
    "Comparison",
    "IntegratedLLMAgent",
    "LLMGuidedConfig",
    "LanguageRewardModel",
    "RobustLanguageRewardModel",
    "Skill",
    "SkillLibrary",
    "StateMemory",
    "load_preferences",
]
