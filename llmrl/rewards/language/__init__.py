"""A reward learned from a sentence and compared clips."""

from llmrl.rewards.language.option import LanguageRewards

__all__ = ["LanguageRewards"]
