"""`rewards=hprs`: hierarchical potential-based reward shaping, from a file of requirements."""

from llmrl.rewards.hprs.option import HPRS

__all__ = ["HPRS"]
