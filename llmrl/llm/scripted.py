"""Replies read from a file, for demonstrations and tests."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from llmrl.core.errors import BadInput, OutOfBudget
from llmrl.core.text import shorten
from llmrl.llm.interface import LLM, Reply, Request
from llmrl.storage.files import read_json


@dataclass(frozen=True)
class Scripted(LLM):
    """Gives the strings of a JSON list in order, whatever the prompt. It spends no tokens."""

    replies: Path | None = None

    @property
    def name(self) -> str:
        return "scripted replies (no model)"

    def check(self) -> list[str]:
        return [f"Replies are read from {self.replies}, which holds {len(self._script):,}."]

    def complete(self, request: Request) -> Reply:
        if request.number >= len(self._script):
            raise OutOfBudget(f"The scripted replies are used up ({len(self._script):,} given).")
        return Reply(self._script[request.number])

    @cached_property
    def _script(self) -> list[str]:
        if self.replies is None:
            raise BadInput(
                "llm=scripted has no replies.\nAdd llm.replies=FILE, a JSON list of strings."
            )
        script = read_json(Path(self.replies), "llm.replies")
        fix = r'Write a JSON list of strings, such as ["{\"action\": \"stop\"}"].'
        if not isinstance(script, list):
            raise BadInput(f"llm.replies: {self.replies} does not hold a list.\n{fix}")
        for number, reply in enumerate(script, start=1):
            if not isinstance(reply, str):
                raise BadInput(
                    f"llm.replies: entry {number} of {self.replies} is not a string, but "
                    f"{shorten(repr(reply), 60)}.\n{fix}"
                )
        return script
