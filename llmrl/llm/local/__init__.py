"""`llm=local`: a Hugging Face model in this process."""

from llmrl.llm.local.model import LocalModel

__all__ = ["LocalModel"]
