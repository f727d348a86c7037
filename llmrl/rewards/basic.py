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
    """`rewards=weighted` trains on a weighted sum of the environment's signals.

    The default weights are the grid world's own rewards, in any environment, and each is tuned only
    where the environment has that signal. The ranges allow bad ideas on purpose, such as paying the
    agent to wander. Any other signal needs a value and a range:

    ```yaml
    rewards:
      fuel: -0.1
      knobs:
        fuel: {low: -1, high: 0, meaning: Higher makes fuel cheaper.}
    ```
    """

    per_signal: bool
    settings: Mapping[str, float]
    # It works as well on a transition whose fields are arrays.
    vectorized: ClassVar[bool] = True

    def make(self) -> "Weighted":
        return self

    def __call__(self, transition: Transition) -> Mapping[str, float]:
        weights, signals = self.settings, transition.signals
        return {name: weights[name] * value for name, value in signals.items() if name in weights}
