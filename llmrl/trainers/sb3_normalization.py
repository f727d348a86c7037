"""The running statistics of a model's `VecNormalize`, without which its weights mean nothing."""

import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from llmrl.core.errors import BadValue
from llmrl.core.trials import VECNORMALIZE
from llmrl.trainers.sb3_spaces import has_pixels

_ARRAYS = "normalization.npz"
_OBSERVATIONS, _RETURNS = "normalization.observations", "normalization.returns"
_MOMENTS = ("mean", "var", "count")


def normalized(env: Any, observations: bool, rewards: bool, discount: float) -> Any:
    """Pixels and discrete parts are left as they are."""
    from stable_baselines3.common.vec_env import VecNormalize

    if not (observations or rewards):
        return env
    nested = isinstance(env.observation_space, spaces.Dict)
    parts = env.observation_space.items() if nested else [("", env.observation_space)]
    keys = [key for key, part in parts if isinstance(part, spaces.Box) and not has_pixels(part)]
    if observations and not keys:
        raise BadValue(
            "agent.normalize_observations would do nothing: these are discrete, or pixels, which "
            "are scaled already.\nLeave it out."
        )
    chosen = keys if nested and observations else None
    return VecNormalize(
        env, norm_obs=observations, norm_reward=rewards, gamma=discount, norm_obs_keys=chosen
    )


def statistics(model: Any) -> dict[str, Any]:
    return {
        f"{name}.{moment}": np.array(getattr(running, moment))
        for name, running in _running(model).items()
        for moment in _MOMENTS
    }


def restore_statistics(model: Any, arrays: Mapping[str, Any]) -> None:
    """Raises `ValueError` unless both or neither normalize their observations, and alike."""
    saved, own = (
        {name: np.shape(array) for name, array in each.items() if name.startswith(_OBSERVATIONS)}
        for each in (arrays, statistics(model))
    )
    if saved != own:
        needed = f"agent.normalize_observations={str(bool(saved)).lower()}"
        raise ValueError(
            "its observations have another shape" if saved and own else f"it needs {needed}"
        )
    for name, running in _running(model).items():
        for moment in _MOMENTS if f"{name}.mean" in arrays else ():
            setattr(running, moment, np.array(arrays[f"{name}.{moment}"])[()])


def add_statistics(model: Any, file: Path) -> None:
    """To a model's archive, where SB3 ignores them. The pickle is for the user's own programs."""
    if arrays := statistics(model):
        with zipfile.ZipFile(file, "a") as archive:
            with archive.open(_ARRAYS, "w") as member:
                np.savez(member, **arrays)
            archive.writestr(VECNORMALIZE, pickle.dumps(model.get_vec_normalize_env()))


def read_statistics(file: Path) -> dict[str, Any]:
    with zipfile.ZipFile(file) as archive:
        if _ARRAYS not in archive.namelist():
            return {}
        with archive.open(_ARRAYS) as member, np.load(member, allow_pickle=False) as arrays:
            return dict(arrays)


def normalizes_observations(file: Path) -> bool:
    return any(name.startswith(_OBSERVATIONS) for name in read_statistics(file))


def _running(model: Any) -> dict[str, Any]:
    if (env := model.get_vec_normalize_env()) is None:
        return {}
    seen = env.obs_rms if env.norm_obs else {}
    parts = seen if isinstance(seen, dict) else {"": seen}
    return {_RETURNS: env.ret_rms} | {f"{_OBSERVATIONS}.{key}": each for key, each in parts.items()}
