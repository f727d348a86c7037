"""`env=warehouse`: a two-wheeled robot with a laser scanner, among fixed and moving obstacles.

The floor is 12.5 by 7.5 m, and each episode places everything anew. Coming within 0.2 m of the goal
pays 1 and ends the episode. Touching anything blocks the move, whoever made it, and the first touch
pays -1. So the score is the success rate less the collision rate.

A requirement reads a signal or an entry of `info` as `state['NAME']`. The signal `collision` is set
on each step in contact, and hides the entry, which stays set after a touch for a monitor file.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from llmrl.core.errors import BadInput, check_range
from llmrl.envs import canvas
from llmrl.envs.interface import BaseWorld, Env, check_step_limit
from llmrl.envs.warehouse import geometry
from llmrl.envs.warehouse.geometry import TICK, TOP_SPEED, TOP_TURN
from llmrl.envs.warehouse.scene import MOST_BOXES, MOST_MOVERS, draw_scene

FARTHEST = 15.0  # distances are observed as shares of this
_SECONDS = 40  # an episode's length, unless a step limit is given


@cache
def _compiled_advance() -> Any:
    from llmrl.runtime.jit import compile_cached, functions_of, share

    share(*(each for each in functions_of(geometry) if each is not geometry.advance))
    return compile_cached(geometry.advance, [], "warehouse")


class Floor(gymnasium.Env[Any, Any]):
    """`ticks` of the physics make one step. `Warehouse` checks the arguments."""

    def __init__(
        self,
        rays: int,
        ticks: int,
        step_limit: int,
        boxes: int,
        movers: int,
        render_mode: str | None = None,
    ) -> None:
        low = np.array([0, -1, -1, -1, -1, *[0] * rays], np.float32)
        self.observation_space: Any = Box(low, np.ones_like(low))
        self.action_space: Any = Box(-1, 1, (2,), np.float32)
        self.metadata = canvas.metadata(fps=25)
        self.render_mode = render_mode
        self.readings = np.zeros(rays)
        self._ticks, self._step_limit = ticks, step_limit
        self._boxes, self._movers = boxes, movers

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        periods = math.ceil(self._step_limit * self._ticks / geometry.TICKS_A_COMMAND)
        self.scene = draw_scene(self.np_random, self._boxes, self._movers, periods)
        self._steps, self._collided = 0, False
        _compiled_advance()(*self.scene, 0.0, 0.0, 0, 0, self.readings)
        return self._observed(0.0, 0.0, touched=False, arrived=False)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        # Compiled code checks no index, and the movers have no commands past the limit.
        if self._steps >= self._step_limit:
            raise gymnasium.error.ResetNeeded("the episode has reached its step limit")
        forward, left = map(float, action)
        if not (math.isfinite(forward) and math.isfinite(left)):
            raise ValueError(f"the action must be two finite numbers, not {action}")
        speed = min(max(forward, -1.0), 1.0) * geometry.TOP_SPEED
        turn = min(max(left, -1.0), 1.0) * geometry.TOP_TURN
        touched, arrived, speed = _compiled_advance()(
            *self.scene, speed, turn, self._steps * self._ticks, self._ticks, self.readings
        )
        reward = float(arrived) - float(touched and not self._collided)
        self._steps += 1
        self._collided |= touched
        observation, info = self._observed(speed, turn, touched, arrived)
        return observation, reward, arrived, info["timeout"], info

    def render(self) -> Any:
        def place(x: float, y: float, angle: float = 0.0, way: float = 0.0) -> canvas.Point:
            x, y = x + way * math.cos(angle), y + way * math.sin(angle)
            return x + geometry.HALF_WIDTH + wall, geometry.HALF_DEPTH + wall - y

        wall, side = 0.15, 2 * geometry.HALF_BOX
        width, depth = 2 * geometry.HALF_WIDTH, 2 * geometry.HALF_DEPTH
        picture = canvas.Canvas(width + 2 * wall, depth + 2 * wall, 40, canvas.DARK)
        picture.box(wall, wall, width, depth, canvas.WHITE)
        (x, y, heading, radius), *others = self.scene.discs.tolist()
        sensor_x = x + geometry.SENSOR_OFFSET * math.cos(heading)
        sensor_y = y + geometry.SENSOR_OFFSET * math.sin(heading)
        for ray, reading in enumerate(self.readings):
            angle = heading + geometry.bearing_of(ray, len(self.readings))
            hit = place(sensor_x, sensor_y, angle, reading)
            picture.line(place(sensor_x, sensor_y), hit, 0.03, canvas.PALE)
        picture.disc(*place(*self.scene.goal[:2]), geometry.GOAL_RADIUS, canvas.GREEN)
        for box_x, box_y in self.scene.boxes:
            picture.box(*place(box_x - side / 2, box_y + side / 2), side, side, canvas.DARK)
        for number, (disc_x, disc_y, _, size) in enumerate(others):
            colour = canvas.AMBER if number < self._movers else canvas.DARK
            picture.disc(*place(disc_x, disc_y), size, colour)
        picture.disc(*place(x, y), radius, canvas.RED if self._collided else canvas.BLUE)
        picture.line(place(x, y), place(x, y, heading, radius), 0.08, canvas.WHITE)
        return picture.pixels()

    def _observed(
        self, speed: float, turn: float, touched: bool, arrived: bool
    ) -> tuple[Any, dict[str, Any]]:
        x, y, heading, _ = self.scene.discs[0].tolist()
        goal_x, goal_y, goal_heading = self.scene.goal.tolist()
        dx, dy = goal_x - x, goal_y - y
        distance, bearing = math.hypot(dx, dy), math.atan2(dy, dx) - heading
        observation = np.empty(5 + len(self.readings), np.float32)
        observation[:5] = distance / FARTHEST, math.sin(bearing), math.cos(bearing), speed, turn
        observation[5:] = self.readings / FARTHEST
        return observation, {
            "robot_x": x,
            "robot_y": y,
            "robot_yaw": heading,
            "robot_v": speed,
            "robot_omega": turn,
            "delta_x": dx,
            "delta_y": dy,
            "delta_yaw": geometry.wrapped(goal_heading - heading),
            "dist_to_goal": distance,
            "min_laser": float(self.readings.min()),
            "success": arrived,
            "collision": self._collided,
            "timeout": not arrived and self._steps >= self._step_limit,
            "signals": {"goal": float(arrived), "collision": float(touched)},
        }


@dataclass(frozen=True)
class Warehouse(BaseWorld):
    rays: int
    control_step: float
    step_limit: int | None
    boxes: int
    movers: int

    reusable = True

    def __post_init__(self) -> None:
        check_range("env.rays", self.rays, 4, 360)
        check_range("env.control_step", self.control_step, TICK, 1)
        check_step_limit(self.step_limit)
        check_range("env.boxes", self.boxes, 0, MOST_BOXES)
        check_range("env.movers", self.movers, 0, MOST_MOVERS)
        if not math.isclose(self._ticks * TICK, self.control_step):
            raise BadInput(
                f"env.control_step={self.control_step} is not a multiple of the physics' {TICK} s."
                f"\nUse {self._ticks * TICK:g}."
            )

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

    @property
    def _ticks(self) -> int:
        return round(self.control_step / TICK)
