"""An observation as bare numbers, with no name of any part."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from llmrl.core.errors import BadInput, TrialError
from llmrl.core.text import shorten
from llmrl.presets.llm_agent.preset import Observation

MAX_NUMBERS = 128


def check_numbers(space: Any) -> None:
    """Refuse a space whose observations could not be written out at every step."""
    if _size(space) > MAX_NUMBERS:
        raise BadInput(
            f"The model reads states of up to {MAX_NUMBERS} numbers, and this environment's are "
            f"{shorten(str(space), 80)}.\nChoose another env."
        )


def numbers(observation: Any) -> Observation:
    """A lone number stays one. Integers stay integers."""
    flat = _flat(observation)
    if not all(map(math.isfinite, flat)):
        raise TrialError("not_finite", f"The environment's observation is {shorten(str(flat))}.")
    return flat[0] if len(flat) == 1 else tuple(flat)


def _flat(observation: Any) -> list[int | float]:
    if isinstance(observation, Mapping):
        observation = tuple(observation[key] for key in sorted(observation))
    if isinstance(observation, tuple | list):
        return [number for part in observation for number in _flat(part)]
    array = np.ravel(observation)
    # By way of text, so that a float32 does not gain nine digits of noise.
    return [float(str(x)) if array.dtype.kind == "f" else int(x) for x in array]


def _size(space: Any) -> float:
    if isinstance(space, spaces.Dict):
        return sum(map(_size, space.values()))
    if isinstance(space, spaces.Tuple):
        return sum(map(_size, space))
    known = (spaces.Discrete, spaces.Box, spaces.MultiDiscrete, spaces.MultiBinary)
    return math.prod(space.shape or ()) if isinstance(space, known) else math.inf
