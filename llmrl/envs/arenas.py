"""Navigation and Pong as Gymnasium environments. Their rules are in llmrl.envs.physics."""

import math
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from llmrl.envs import canvas
from llmrl.envs.physics import navigation, pong


class _Arena(gymnasium.Env[Any, int]):
    def __init__(
        self, physics: ModuleType, low: list[float], high: list[float], render_mode: str | None
    ) -> None:
        self.observation_space: Any = Box(np.array(low, np.float32), np.array(high, np.float32))
        self.action_space: Any = Discrete(physics.OUTPUTS)
        self.render_mode = render_mode
        self.state: tuple[float, ...] = ()
        self._start, self._step, self._observe = physics.start, physics.step, physics.observe
        self._actions = range(physics.OUTPUTS)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = self._start(self.np_random)
        return np.array(self._observe(self.state), np.float32), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if int(action) not in self._actions:
            raise ValueError(f"the action must be 0 to {self._actions[-1]}, not {action}")
        self.state, reward, ended = self._step(self.state, int(action), self.np_random)
        return np.array(self._observe(self.state), np.float32), reward, ended, False, {}


class Navigation(_Arena):
    """Drive round an L-shaped loop of corridor, 3 m wide, from a random place and heading.

    The robot sees five distances, from left to right in steps of 45 degrees. Action 0 goes 0.2 m
    and pays 5. Actions 1 (right) and 2 (left) go 0.04 m, turn 0.2 rad and pay -0.5. Moves and
    distances have normal noise of 0.02. A distance under 0.4 m is a crash, which pays -200 instead
    and ends the episode.
    """

    metadata = canvas.metadata(fps=50)

    def __init__(self, render_mode: str | None = None) -> None:
        # Noise can take a reading a little past either end of the sensor's range.
        super().__init__(navigation, [-1.0] * 5, [navigation.REACH + 1] * 5, render_mode)

    def render(self) -> Any:
        def place(x: float, y: float) -> canvas.Point:
            return x + 0.5, 20.5 - y

        picture = canvas.Canvas(21, 21, 20, canvas.DARK)
        picture.polygon([place(*corner) for corner in navigation.OUTER], canvas.PALE)
        picture.polygon([place(*corner) for corner in navigation.INNER], canvas.DARK)
        x, y, heading, *readings = self.state
        for number, reading in enumerate(readings):
            angle = heading + (number - 2) * math.pi / 4
            hit = place(x + reading * math.sin(angle), y + reading * math.cos(angle))
            picture.line(place(x, y), hit, 0.12, canvas.RED if number == 2 else canvas.AMBER)
        picture.disc(*place(x, y), navigation.CRASH, canvas.BLUE)
        return picture.pixels()


class Pong(_Arena):
    """Return the ball with the left paddle, which is 80 tall on a field of 800 by 600.

    The agent sees its paddle's centre, and the ball's position and velocity. Actions 0 and 1 move
    up and down by 5, and 2 stays. Each return pays 1, and the best total is 3. The further from the
    paddle's centre the ball lands, the steeper it leaves. A miss by either side ends the episode.
    """

    metadata = canvas.metadata(fps=60)

    def __init__(self, render_mode: str | None = None) -> None:
        low, high = [40.0, -5.0, -20.0, -5.0, -5.0], [560.0, 795.0, 610.0, 5.0, 5.0]
        super().__init__(pong, low, high, render_mode)

    def render(self) -> Any:
        own, other, x, y, _, _ = self.state
        picture = canvas.Canvas(pong.WIDTH, pong.HEIGHT, 0.6, canvas.DARK)
        picture.line((pong.WIDTH / 2, 0), (pong.WIDTH / 2, pong.HEIGHT), 2, canvas.PALE)
        picture.box(0, own, pong.BALL, pong.PADDLE, canvas.AMBER)
        picture.box(pong.WIDTH - pong.BALL, other, pong.BALL, pong.PADDLE, canvas.GREEN)
        picture.disc(x + pong.BALL / 2, y + pong.BALL / 2, pong.BALL, canvas.WHITE)
        return picture.pixels()
