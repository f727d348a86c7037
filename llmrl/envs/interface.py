"""What training needs to know of an environment."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import gymnasium

from llmrl.envs.table import Table

Env = gymnasium.Env[Any, Any]

MAX_STEP_LIMIT = 1_000_000


class World(Protocol):
    """One fully specified environment."""

    @property
    def signals(self) -> Mapping[str, str]:
        """The meaning of each number that a step puts in `info["signals"]`."""

    @property
    def horizon(self) -> int:
        """The most steps in an episode."""

    @property
    def table(self) -> Table | None:
        """The environment as data, if that is exact down to its random draws."""

    def make(self) -> Env:
        """A fresh Gymnasium environment, which truncates episodes at the horizon."""

    def explain_spaces(self) -> tuple[str, str]:
        """What an observation and an action mean, in words. Either may be empty."""

    def draw(self, act: Callable[[Any], Any]) -> str:
        """A policy as a text map, or nothing if the environment has no map."""


class EnvOption(Protocol):
    """The dataclass behind a file in conf/env. Its knobs have defaults that change nothing."""

    def world(self) -> World:
        """The user's own environment, which keeps the score. No knob affects it."""

    def training_world(self) -> World:
        """The environment that the agent trains in, with the same spaces and horizon."""
