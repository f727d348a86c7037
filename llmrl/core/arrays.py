"""Short names for the types of numpy arrays, and copies of what may hold one."""

from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]


def copied(value: Any) -> Any:
    """An observation or an action that later changes to `value` do not reach.

    The usual kinds avoid `deepcopy`, which takes longer than many an environment's step.
    """
    kind = type(value)
    if kind is np.ndarray:
        return value.copy("K")
    if kind is int or kind is float or isinstance(value, np.number):
        return value
    if kind is tuple:
        return tuple([part if type(part) is int else copied(part) for part in value])
    if kind is dict:
        return {key: copied(part) for key, part in value.items()}
    return deepcopy(value)
