"""A Q-table has a row for each state, so observations are numbered.

Observations may be `Discrete`, `MultiDiscrete`, `MultiBinary` or `Box`, or a `Tuple` or `Dict` of
those. Each number in a `Box` is cut into `agent.bins` equal steps, after tanh if it is unbounded.
That is coarse, and suits only a few dimensions. A table may have a million states.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from llmrl.core.errors import BadInput, TrialError
from llmrl.core.text import shorten

MAX_STATES = 1_000_000
# Environments write "unbounded" as infinity, or as the largest float.
_UNBOUNDED = 1e30
_MAX_NUMBERS = 64
_MAX_LEVERS = 3  # numbers in a continuous action


class Numbering(NamedTuple):
    """`number` maps an observation to a state, from 0 to below `states`."""

    states: int
    number: Callable[[Any], int]


def numbering(space: Any, bins: int, cuts: Sequence[Sequence[float]] = ()) -> Numbering:
    """`cuts` gives each number's edges, in place of equal bins.

    Raises `BadInput` if no table can hold the space.
    """
    found = _cut(cuts) if cuts else _numbering(space, bins)
    if found.states > MAX_STATES:
        raise _too_large(space)
    return found


def is_countable(space: Any) -> bool:
    """Whether an observation is an int, or a tuple of ints."""
    parts = space.spaces if isinstance(space, spaces.Tuple) else [space]
    return all(isinstance(part, spaces.Discrete) for part in parts)


def choices(space: Any) -> Sequence[Any]:
    """The actions for a table's columns. A continuous one has each number's ends and middle."""
    if isinstance(space, spaces.Discrete):
        return range(int(space.start), int(space.start + space.n))
    if isinstance(space, spaces.Box) and space.is_bounded() and space.low.size <= _MAX_LEVERS:
        levels = np.linspace(space.low.ravel(), space.high.ravel(), 3).T
        return [np.array(mix, space.dtype).reshape(space.shape) for mix in product(*levels)]
    raise BadInput(
        f"A table cannot hold the actions of {shorten(str(space), 80)}.\n"
        "Choose another agent, such as agent=ppo."
    )


def _cut(cuts: Sequence[Sequence[float]]) -> Numbering:
    def number(observation: Any) -> int:
        state = 0
        for edges, entry in zip(cuts, observation.tolist(), strict=True):
            state = state * (len(edges) + 1) + bisect_right(edges, entry)
        return state

    return Numbering(math.prod(len(edges) + 1 for edges in cuts), number)


def _numbering(space: Any, bins: int) -> Numbering:
    if isinstance(space, spaces.Discrete):
        start = int(space.start)
        return Numbering(int(space.n), lambda observation: int(observation) - start)
    if isinstance(space, spaces.Tuple):
        return _product([_numbering(part, bins) for part in space], tuple)
    if isinstance(space, spaces.Dict):
        parts = [_numbering(part, bins) for part in space.values()]
        return _product(parts, lambda observation: [observation[key] for key in space])
    if not isinstance(space, spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary):
        raise BadInput(
            f"Q-learning cannot number the observations of {shorten(str(space), 80)}.\n"
            "Choose another agent or environment."
        )
    if math.prod(space.shape) > _MAX_NUMBERS:
        raise _too_large(space)
    if isinstance(space, spaces.MultiDiscrete):
        ranges = zip(space.nvec.flat, space.start.flat, strict=True)
        parts = [_numbering(spaces.Discrete(n, start=start), bins) for n, start in ranges]
    elif isinstance(space, spaces.MultiBinary):
        parts = [Numbering(2, int)] * math.prod(space.shape)
    else:
        bounds = zip(space.low.flat, space.high.flat, strict=True)
        parts = [_binned(float(low), float(high), bins) for low, high in bounds]
    return _product(parts, lambda observation: np.ravel(observation).tolist())


def _product(parts: list[Numbering], split: Callable[[Any], Any]) -> Numbering:
    def number(observation: Any) -> int:
        state = 0
        for part, entry in zip(parts, split(observation), strict=True):
            state = state * part.states + part.number(entry)
        return state

    return Numbering(math.prod(part.states for part in parts), number)


def _binned(low: float, high: float, bins: int) -> Numbering:
    """Equal bins. An unbounded number is first squashed by tanh."""
    bounded = -_UNBOUNDED < low < high < _UNBOUNDED

    def number(entry: float) -> int:
        if not math.isfinite(entry):
            raise TrialError("not_finite", f"The environment's observation holds {entry}.")
        share = (entry - low) / (high - low) if bounded else (math.tanh(entry) + 1) / 2
        return min(max(int(share * bins), 0), bins - 1)

    return Numbering(bins, number)


def _too_large(space: Any) -> BadInput:
    return BadInput(
        f"Q-learning would need over {MAX_STATES:,} states for the observations of "
        f"{shorten(str(space), 80)}.\n"
        "Lower agent.bins if they are continuous, or choose another agent or environment."
    )
