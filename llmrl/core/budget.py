"""What a study may spend, and what it has spent."""

from dataclasses import dataclass
from operator import add, sub


@dataclass(frozen=True)
class Budget:
    """Hard caps. None means no cap.

    `episodes` counts all that come before the sealed test, those of confirmations included.
    """

    cycles: int
    env_steps: int | None = None
    minutes: float | None = None
    llm_calls: int | None = None
    tokens: int | None = None
    usd: float | None = None
    episodes: int | None = None
    trainings: int | None = None


@dataclass(frozen=True)
class Spent:
    """`trials` counts every run, and `trainings` counts each by its share of a whole one."""

    trials: int = 0
    env_steps: int = 0
    llm_calls: int = 0
    tokens: int = 0
    usd: float = 0.0
    trainings: float = 0.0

    def __add__(self, other: "Spent") -> "Spent":
        return Spent(*map(add, vars(self).values(), vars(other).values()))

    def __sub__(self, other: "Spent") -> "Spent":
        return Spent(*map(sub, vars(self).values(), vars(other).values()))
