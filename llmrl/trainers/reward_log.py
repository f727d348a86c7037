"""What lay behind the reward of each step that an agent stores, so that it can be paid again."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from llmrl.core.arrays import Floats
from llmrl.core.errors import TrialError
from llmrl.core.learning import Reward, Transition
from llmrl.core.options import Relabels


def can_relabel(reward: Reward) -> bool:
    return isinstance(reward, Relabels) or getattr(reward, "vectorized", False)


class RewardLog:
    """The latest `capacity` steps, oldest first, as named columns."""

    def __init__(
        self, reward: Reward, signals: Collection[str], capacity: int, past: Mapping[str, Floats]
    ) -> None:
        self._reward: Any = reward
        self._signals, self._capacity = signals, capacity
        self._past = {name: column[-capacity:] for name, column in past.items() if capacity}
        self._facts: Any = reward.facts if isinstance(reward, Relabels) else dict
        self._names: list[str] = []
        self._rows: list[list[float]] = []

    def note(self, step: Transition) -> None:
        """Add the step that was just paid."""
        if not self._capacity:
            return
        facts = self._facts()
        if not self._names:
            self._names = ["reward", "terminated", *(f"signal.{n}" for n in self._signals), *facts]
        signals = (step.signals[name] for name in self._signals)
        self._rows.append([step.reward, step.terminated, *signals, *facts.values()])

    def columns(self) -> Mapping[str, Floats]:
        if not self._rows:
            return self._past
        new = zip(self._names, np.array(self._rows, np.float64).T, strict=True)
        return {
            name: np.append(self._past.get(name, ()), column)[-self._capacity :]
            for name, column in new
        }

    def relabeled(self) -> Floats:
        """What the past steps earn under this reward. Raises `ValueError` if it cannot be known."""
        past = self._past
        if not past:
            return np.zeros(0)
        try:
            signals = {name: past[f"signal.{name}"] for name in self._signals}
            steps: Any = Transition(None, None, None, past["reward"], signals, past["terminated"])  # type: ignore[arg-type]
            with np.errstate(all="ignore"):
                factual = isinstance(self._reward, Relabels)
                terms = self._reward.repaid(steps, past) if factual else self._reward(steps)
                paid: Floats = sum(terms.values(), np.zeros(len(past["reward"])))
        except KeyError as error:
            name = str(error.args[0]).rpartition(".")[2]
            raise ValueError(f"its stored steps lack {name}") from None
        if not np.isfinite(paid).all():
            raise TrialError("not_finite", "The reward of a stored step is not finite.")
        return paid
