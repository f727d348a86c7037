"""A planar tug that has to come to rest at a dock in the middle of a walled basin."""

from typing import Any

import gymnasium as gym
import numpy as np

DT = 0.2
THRUST = 0.5
DRAG = 0.1
DOCK_RADIUS = 0.15
DOCK_SPEED = 0.2
MAX_STEPS = 60
THRUSTERS = (0, 1, -1, 1j, -1j)  # idle, east, west, north, south

PROGRESS_WEIGHT = 1.0
PROXIMITY_WEIGHT = 0.5
FUEL_WEIGHT = 0.01
DOCK_BONUS = 1.0
CRASH_PENALTY = 1.0


class DockingEnv(gym.Env):
    """Observes (x, y, vx, vy) relative to the dock; planar vectors are held as complex numbers."""

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Box(-2.0, 2.0, (4,), np.float32)
        self.action_space = gym.spaces.Discrete(len(THRUSTERS))
        self.pos, self.vel, self.steps = 0j, 0j, 0

    def _observe(self) -> np.ndarray:
        return np.array([self.pos.real, self.pos.imag, self.vel.real, self.vel.imag], np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict | None = None
    ) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        radius, angle = self.np_random.uniform((0.5, 0.0), (0.85, 2 * np.pi))
        self.pos, self.vel, self.steps = complex(radius * np.exp(1j * angle)), 0j, 0
        return self._observe(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        before, thrust = abs(self.pos), THRUSTERS[action]
        self.vel = (1 - DRAG) * self.vel + THRUST * DT * thrust
        self.pos += DT * self.vel
        self.steps += 1
        distance = abs(self.pos)
        docked = distance < DOCK_RADIUS and abs(self.vel) < DOCK_SPEED
        crashed = max(abs(self.pos.real), abs(self.pos.imag)) > 1.0
        reward = (
            PROGRESS_WEIGHT * (before - distance)
            + PROXIMITY_WEIGHT * max(0.0, 1.0 - distance)
            - FUEL_WEIGHT * abs(thrust)
            + DOCK_BONUS * docked
            - CRASH_PENALTY * crashed
        )
        info = {"docked": docked} if docked or crashed else {}
        return self._observe(), reward, docked or crashed, self.steps >= MAX_STEPS, info
