"""What training needs to know of an environment."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from statistics import fmean
from types import MappingProxyType, ModuleType
from typing import Any, NamedTuple, NoReturn, Protocol, Self

import gymnasium
import numpy as np

from llmrl.core.errors import BadInput, check_range
from llmrl.envs.robots import Robot
from llmrl.envs.table import Table

Env = gymnasium.Env[Any, Any]

MAX_STEP_LIMIT = 1_000_000
# The ways in which a signal's values over an episode make one number.
PER_EPISODE: Mapping[str, Callable[[Sequence[float]], float]] = {
    "mean": fmean,
    "sum": math.fsum,
    "last": itemgetter(-1),
    "max": lambda values: float(np.max(values)),  # numpy's, which keep a NaN
    "any": lambda values: float(np.heaviside(np.max(values), 0)),
    "auto": lambda values: fmean(values) if any(values[:-1]) else values[-1],
}


def check_step_limit(limit: int | None) -> None:
    check_range("env.step_limit", limit, 1, MAX_STEP_LIMIT)


class Port(NamedTuple):
    """An environment as functions that numba can compile. See `physics` and `robots`.

    `succeeded` takes an episode's last observation and whether it terminated. `gauges` gives the
    place in the observation of each signal that is averaged.
    """

    physics: ModuleType | Robot
    succeeded: Callable[[Any, bool], bool]
    gauges: Mapping[str, int]


class World(Protocol):
    """One fully specified environment.

    It may have `measures`, which makes metrics of signals by naming a way from `PER_EPISODE`,
    and `final_signals`, which names those whose rate counts only an episode's last step. Its
    `text_map` is the layout as a prompt shows it.
    """

    @property
    def signals(self) -> Mapping[str, str]:
        """The meaning of each number that a step puts in `info["signals"]`."""

    @property
    def gauges(self) -> tuple[str, ...]:
        """The signals whose mean over an episode is a metric."""

    @property
    def horizon(self) -> int:
        """The most steps in an episode."""

    @property
    def table(self) -> Table | None:
        """The environment as data, if that is exact down to its random draws."""

    @property
    def port(self) -> Port | None:
        """Its physics, if they can be compiled."""

    @property
    def reusable(self) -> bool:
        """Whether a seeded reset is known to leave nothing of earlier episodes behind."""

    def make(self, render: bool = False) -> Env:
        """A fresh Gymnasium environment, which truncates episodes at the horizon.

        With `render`, its `render` method gives an RGB array if it can.
        """

    def explain_spaces(self) -> tuple[str, str]:
        """What an observation and an action mean, in words. Either may be empty."""

    def draw(self, act: Callable[[Any], Any]) -> str:
        """A policy as a text map, or nothing if the environment has no map."""


class BaseWorld:
    """The defaults of a `World` that is also its own `EnvOption`, and has no knobs."""

    @property
    def gauges(self) -> tuple[str, ...]:
        return ()

    @property
    def table(self) -> Table | None:
        return None

    @property
    def port(self) -> Port | None:
        return None

    @property
    def reusable(self) -> bool:
        return False

    def world(self) -> Self:
        return self

    def training_world(self) -> Self:
        return self

    def explain_spaces(self) -> tuple[str, str]:
        return "", ""

    def draw(self, act: Callable[[Any], Any]) -> str:
        return ""


@dataclass(frozen=True)
class Absent(BaseWorld):
    """`env=none`. With episodes of one step, budgets count a script's steps as they are."""

    horizon = 1
    signals = MappingProxyType[str, str]({})

    def make(self, render: bool = False) -> NoReturn:
        raise BadInput("env=none is for agent=script.\nChoose another env.")


def measures_of(world: World) -> Mapping[str, str]:
    return getattr(world, "measures", {})


def final_signals(world: World) -> Collection[str]:
    return getattr(world, "final_signals", ())


def has_fired(
    name: str, signals: Mapping[str, float], before: bool, final: Collection[str]
) -> bool:
    """Whether an episode counts for a signal's rate after one more step."""
    return bool(signals.get(name, 0) > 0 or (before and name not in final))


class EnvOption(Protocol):
    """The dataclass behind a file in conf/env. Its knobs have defaults that change nothing."""

    def world(self) -> World:
        """The user's own environment, which keeps the score. No knob affects it."""

    def training_world(self) -> World:
        """The environment that the agent trains in, with the same spaces and horizon."""
