"""An environment's spaces in forms that Stable-Baselines3 takes. Usual ones are left alone."""

from collections.abc import Callable, Iterator
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TransformAction, TransformObservation

from llmrl.envs.interface import Env

PLAIN = (spaces.Discrete, spaces.Box, spaces.MultiDiscrete, spaces.MultiBinary)
SMALLEST_IMAGE = 36  # pixels a side, below which SB3's CNN has no output


class Adapted(NamedTuple):
    """The space that the model sees. `convert` takes an observation to it, or an action from it."""

    space: Any
    convert: Callable[[Any], Any] = lambda value: value


def adapted(env: Env, cnn: bool) -> Env:
    seen, done = observations(env.observation_space, cnn), actions(env.action_space)
    if seen.space is not env.observation_space:
        env = TransformObservation(env, seen.convert, seen.space)
    return env if done.space is env.action_space else TransformAction(env, done.convert, done.space)


def actions(space: Any) -> Adapted:
    """Choices count from 0, and a scalar is an array of one."""
    if isinstance(space, spaces.Discrete) and space.start:
        return Adapted(spaces.Discrete(int(space.n)), lambda action: int(action + space.start))
    if (flat := _flat(space)) is space:
        return Adapted(space)
    start = getattr(space, "start", 0)
    return Adapted(flat, lambda a: np.asarray(np.reshape(a, space.shape) + start, space.dtype))


def observations(space: Any, cnn: bool) -> Adapted:
    """Tuples and nested dicts become one dict, with keys such as `0` and `arm/angle`."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        turned = (cnn and is_image(space)) or (has_pixels(space) and len(space.shape) == 3)
        return _image(space) if turned else _observed(space)
    parts = {path: _part(leaf) for path, leaf in leaves(space)}
    names = {path: "/".join(map(str, path)).replace(".", "_") for path in parts}
    plain = isinstance(space, spaces.Dict) and [*names.values()] == [*space]
    if plain and all(part.space is space[path[0]] for path, part in parts.items()):
        return Adapted(space)
    return Adapted(
        spaces.Dict({names[path]: part.space for path, part in parts.items()}),
        lambda seen: {
            names[p]: part.convert(reduce(getitem, p, seen)) for p, part in parts.items()
        },
    )


def leaves(space: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Each space within it that holds no others, and the keys that lead to it."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from leaves(part, (*path, key))
    else:
        yield path, space


def is_image(space: Any) -> bool:
    """Whether a CNN suits it: grey pixels, or a large grid with channels."""
    if not isinstance(space, spaces.Box) or len(space.shape) not in (2, 3):
        return False
    large = sorted(space.shape)[-2] >= SMALLEST_IMAGE
    return large and (len(space.shape) == 3 or has_pixels(space))


def has_pixels(space: Any) -> bool:
    """Whether its values are bytes from 0 to 255, which SB3 scales if it takes it for an image."""
    is_box = isinstance(space, spaces.Box) and len(space.shape) > 1
    return bool(
        is_box and space.dtype == np.uint8 and not space.low.any() and space.high.min() == 255
    )


def _part(space: Any) -> Adapted:
    """Of a dict, in which SB3 gives all pixels to its CNN, however few they are."""
    if not has_pixels(space):
        return _observed(space)
    if len(space.shape) != 3:
        return Adapted(space)
    if is_image(space):
        return _image(space)
    return Adapted(spaces.Box(0, 1, space.shape), lambda seen: np.float32(seen) / 255)


def _image(space: Any) -> Adapted:
    """With its channels first. They are the shortest axis, unless that is in the middle."""

    def turned(image: Any) -> Any:
        image = np.asarray(image)
        return image[None] if image.ndim == 2 else np.moveaxis(image, -1, 0)

    if len(space.shape) == 3 and space.shape[0] == min(space.shape):
        return Adapted(space)
    return Adapted(spaces.Box(turned(space.low), turned(space.high), dtype=space.dtype), turned)


def _observed(space: Any) -> Adapted:
    if isinstance(space, spaces.Discrete) and space.start:
        return Adapted(spaces.Discrete(int(space.n)), lambda seen: int(seen - space.start))
    if isinstance(space, spaces.MultiBinary) or (flat := _flat(space)) is space:
        return Adapted(space)
    return Adapted(flat, lambda seen: np.ravel(seen - getattr(space, "start", 0)))


def _flat(space: Any) -> Any:
    if isinstance(space, spaces.MultiDiscrete) and (len(space.shape) != 1 or space.start.any()):
        return spaces.MultiDiscrete(space.nvec.ravel())
    if isinstance(space, spaces.MultiBinary) and not isinstance(space.n, int):
        return spaces.MultiBinary(int(np.prod(space.shape)))
    if isinstance(space, spaces.Box) and not space.shape:
        return spaces.Box(np.ravel(space.low), np.ravel(space.high), dtype=space.dtype)
    return space
