"""Train on the environment's own reward."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from llmrl.core.learning import Transition


@dataclass(frozen=True)
class Native:
    # It works as well on a transition whose fields are arrays.
    vectorized: ClassVar[bool] = True

    def make(self) -> "Native":
        return self

    def __call__(self, transition: Transition) -> Mapping[str, float]:
        return {"native": transition.reward}
