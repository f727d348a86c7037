"""Tasks in words, from Python. docs/language.md has examples."""

from llmrl.presets.language.comparisons import load_preferences
from llmrl.presets.language.curiosity import StateMemory
from llmrl.presets.language.instructing import IntegratedLLMAgent, LLMGuidedConfig
from llmrl.presets.language.preset import Comparison, Skill
from llmrl.presets.language.reward_model import LanguageRewardModel, RobustLanguageRewardModel
from llmrl.presets.language.skill_library import SkillLibrary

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
