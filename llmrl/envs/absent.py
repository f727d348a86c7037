"""No environment, for a script that makes its own."""

from dataclasses import dataclass
from types import MappingProxyType
from typing import NoReturn

from llmrl.core.errors import BadInput


@dataclass(frozen=True)
class Absent:
    """An episode of one step lets budgets count a script's training.steps as they are."""

    horizon = 1
    signals = MappingProxyType[str, str]({})
    table = None

    def world(self) -> "Absent":
        return self

    def training_world(self) -> "Absent":
        return self

    def make(self, render: bool = False) -> NoReturn:
        raise BadInput("env=none is for agent=script.\nChoose another env.")
