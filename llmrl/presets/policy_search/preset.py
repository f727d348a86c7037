"""Policy search: many cheap cycles, whose variants are the vectors of a fixed policy."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from llmrl.core.preset import Preset


@dataclass(frozen=True)
class Screens(Preset):
    """In use under the `periodic` gate, and with any proposer of vectors."""

    periodic: bool

    name = "policy_search"
    hooks: ClassVar[Mapping[str, str]] = {
        "reader": "settings:ScreensReader",
        "state": "state:ScreensState",
        "callback": "callback:PromptCallback",
        "views": "views:ScreensViews",
    }

    def has(self, role: str) -> bool:
        """Under another gate, cycles are few, and are shown as any study's are."""
        return super().has(role) and (self.periodic or role != "views")
