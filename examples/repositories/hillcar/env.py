"""The environment used for training."""

import gymnasium as gym

ENV_ID = "MountainCar-v0"


def make_env() -> gym.Env:
    """Build one training environment."""
    return gym.make(ENV_ID, disable_env_checker=True)
