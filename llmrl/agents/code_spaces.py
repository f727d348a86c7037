"""Gymnasium spaces for sandboxed agents: describing them, and checking the actions that return."""

import itertools
import math
from typing import Any

import numpy as np
from gymnasium import spaces

from llmrl.core.errors import TrialError
from llmrl.core.text import shorten

MAX_TABLE = 20_000
ACTION_SPACES = (spaces.Discrete, spaces.Box, spaces.MultiDiscrete, spaces.MultiBinary)


def describe(space: Any) -> dict[str, Any] | None:
    """The attributes that the code may read. None for a space that it cannot be given."""
    if isinstance(space, spaces.Discrete):
        return {"n": int(space.n), "start": int(space.start), "shape": ()}
    if isinstance(space, spaces.Box):
        return {"shape": space.shape, "low": space.low, "high": space.high}
    if isinstance(space, spaces.MultiDiscrete):
        return {"shape": space.shape, "nvec": space.nvec, "start": space.start}
    if isinstance(space, spaces.MultiBinary):
        return {"shape": space.shape, "n": space.n}
    if isinstance(space, spaces.Tuple):
        parts = [describe(part) for part in space.spaces]
        return None if None in parts else {"spaces": parts}
    return None


def is_countable(space: Any) -> bool:
    """Whether an observation is an int, or a tuple of ints."""
    parts = space.spaces if isinstance(space, spaces.Tuple) else [space]
    return all(isinstance(part, spaces.Discrete) for part in parts)


def every_observation(space: Any) -> list[Any] | None:
    """All the observations of a space that is small enough for a table."""
    if not is_countable(space):
        return None
    several = isinstance(space, spaces.Tuple)
    ranges = [range(part.start, part.start + part.n) for part in (space if several else [space])]
    if math.prod(map(len, ranges)) > MAX_TABLE:
        return None
    return list(itertools.product(*ranges) if several else ranges[0])


def checked_action(data: Any, space: Any, function: str) -> Any:
    """Untrusted JSON data as an action of the space. Raises `TrialError` if it is none."""
    if isinstance(space, spaces.Discrete):
        if type(data) is int and int(space.start) <= data < int(space.start + space.n):
            return data
        wanted = f"an int from {space.start} to {space.start + space.n - 1}"
    else:
        wanted = f"an array in {space}"
    returned = f"{function} returned {shorten(data if isinstance(data, str) else repr(data), 80)}"
    try:
        array = np.array(data)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise TrialError("not_finite", f"{returned}, which is not finite. It must be {wanted}.")
    if array.dtype.kind in "if" and not isinstance(space, spaces.Discrete):
        with np.errstate(all="ignore"):
            action = array.astype(space.dtype)
        kept = np.isfinite(action).all() if action.dtype.kind == "f" else (action == array).all()
        if kept and space.contains(action):
            return action
    raise TrialError("illegal_action", f"{returned}. An action must be {wanted}.")
