"""The two plain rewards: the environment's own, and a weighted sum of its signals."""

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


@dataclass(frozen=True)
class Weighted:
    """`settings` maps signals to weights. `per_signal` drops the knobs of absent signals."""

    per_signal: bool
    settings: Mapping[str, float]
    # It works as well on a transition whose fields are arrays.
    vectorized: ClassVar[bool] = True

    def make(self) -> "Weighted":
        return self

    def __call__(self, transition: Transition) -> Mapping[str, float]:
        weights, signals = self.settings, transition.signals
        return {name: weights[name] * value for name, value in signals.items() if name in weights}
