"""The settings of `env=warehouse`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from llmrl.core.errors import BadInput
from llmrl.envs.interface import Env, check_range, check_step_limit
from llmrl.envs.warehouse.floor import FARTHEST, Floor
from llmrl.envs.warehouse.geometry import TICK, TOP_SPEED, TOP_TURN
from llmrl.envs.warehouse.scene import MOST_BOXES, MOST_MOVERS

_SECONDS = 40  # an episode's length, unless a step limit is given


@dataclass(frozen=True)
class Warehouse:
    rays: int
    control_step: float
    step_limit: int | None
    boxes: int
    movers: int

    table = None
    port = None
    gauges = ()
    reusable = True

    def __post_init__(self) -> None:
        check_range("rays", self.rays, 4, 360)
        check_range("control_step", self.control_step, TICK, 1)
        check_step_limit(self.step_limit)
        check_range("boxes", self.boxes, 0, MOST_BOXES)
        check_range("movers", self.movers, 0, MOST_MOVERS)
        if not math.isclose(self._ticks * TICK, self.control_step):
            raise BadInput(
                f"env.control_step={self.control_step} is not a multiple of the physics' {TICK} s."
                f"\nUse {self._ticks * TICK:g}."
            )

    def world(self) -> "Warehouse":
        return self

    def training_world(self) -> "Warehouse":
        return self

    @property
    def signals(self) -> Mapping[str, str]:
        return {
            "goal": "1 when the robot reaches the goal.",
            "collision": "1 on every step in which the robot touches a wall or an obstacle.",
        }

    @property
    def horizon(self) -> int:
        return self.step_limit or round(_SECONDS / self.control_step)

    def make(self, render: bool = False) -> Env:
        mode = "rgb_array" if render else None
        return Floor(self.rays, self._ticks, self.horizon, self.boxes, self.movers, mode)

    def explain_spaces(self) -> tuple[str, str]:
        return (
            f"[0] the distance to the goal over {FARTHEST:g} m, [1] and [2] the sine and cosine of "
            f"its bearing, [3] speed, [4] rate of turn, then {self.rays} laser ranges over "
            f"{FARTHEST:g} m, clockwise from straight behind",
            f"[0] speed as a share of {TOP_SPEED} m/s, [1] turn to the left as a share of "
            f"{TOP_TURN} rad/s",
        )

    def draw(self, act: Callable[[Any], Any]) -> str:
        return ""

    @property
    def _ticks(self) -> int:
        return round(self.control_step / TICK)
