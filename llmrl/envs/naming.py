"""A phrasebook for any environment, from the names that its user gives."""

import re
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import numpy as np
from gymnasium import spaces

from llmrl.core.errors import BadInput
from llmrl.core.phrasebook import Aspect, Phrasebook
from llmrl.core.text import count, shorten
from llmrl.envs.interface import Env, World
from llmrl.envs.phrasebooks import numbered

MAX_CLAUSES = 300
_LEVELS = ("low", "in the middle", "high")
_SAMPLE_STEPS = 2000
_UNBOUNDED = 1e30


def named_phrasebook(
    world: World, observations: Sequence[str | None], actions: Sequence[str], ending: str
) -> Phrasebook:
    """`observations` names each number, or None to leave it out, or else each discrete state."""
    with closing(world.make()) as env:
        book = Phrasebook(
            tuple(_states(env, observations)), _action(env.action_space, actions), Aspect((ending,))
        )
    if not book.states:
        raise BadInput("language.observations names nothing.\nName at least one number.")
    if len(book.clauses) > MAX_CLAUSES:
        raise BadInput(
            f"language.observations makes over {MAX_CLAUSES} clauses.\nLeave some out with null."
        )
    for place, clause in enumerate(book.clauses):
        if not clause.strip() or len(clause) > 200 or re.search(r"[,;:/\n]", clause):
            raise BadInput(
                f"language: `{shorten(clause, 60)}` cannot be a clause.\n"
                "Use names of at most 200 characters, without , ; : or /."
            )
        if clause.lower() in map(str.lower, book.clauses[:place]):
            raise BadInput(f"language: `{clause}` would mean two things.\nUse different names.")
    return book


def _states(env: Env, names: Sequence[str | None]) -> list[Aspect]:
    space = env.observation_space
    if isinstance(space, spaces.Discrete) and len(names) == space.n > 1 and all(names):
        return [numbered([str(name) for name in names], int(space.start))]
    parts = _parts(space)
    if len(names) != len(parts):
        raise BadInput(
            f"language.observations has {count(len(names), 'name')}, and the observation has "
            f"{count(len(parts), 'number')}.\nName each in order, or write null to leave one out."
        )
    aspects, seen = [], None
    for index, (name, part) in enumerate(zip(names, parts, strict=True)):
        if name is None:
            continue
        if isinstance(part, range):
            values = part[: MAX_CLAUSES + 1]
            aspects.append(numbered([f"{name} is {value}" for value in values], part.start, index))
            continue
        low, high = part
        if not -_UNBOUNDED < low < high < _UNBOUNDED:
            seen = _sample(env) if seen is None else seen
            low, high = np.quantile(seen[:, index], [0.01, 0.99]).tolist()
        aspects.append(_levels(name, index, low, high))
    return aspects


def _parts(space: Any) -> list[range | tuple[float, float]]:
    """The values, or the bounds, of each number in an observation."""
    if isinstance(space, spaces.Discrete):
        return [range(int(space.start), int(space.start + space.n))]
    if isinstance(space, spaces.Tuple) and all(isinstance(p, spaces.Discrete) for p in space):
        return [values for part in space for values in _parts(part)]
    if isinstance(space, spaces.MultiDiscrete):
        return list(map(range, space.start.flat, (space.start + space.nvec).flat))
    if isinstance(space, spaces.MultiBinary):
        return [range(2)] * int(np.prod(space.shape))
    if isinstance(space, spaces.Box):
        return list(zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True))
    raise BadInput(
        f"The observations of {shorten(str(space), 80)} cannot be put into words.\n"
        "Flatten them with Gymnasium's FlattenObservation."
    )


def _levels(name: str, index: int, low: float, high: float) -> Aspect:
    edges = tuple(float(f"{low + (high - low) * third / 3:.4g}") for third in (1, 2))
    return Aspect(tuple(f"{name} is {level}" for level in _LEVELS), index, edges)


def _sample(env: Env) -> Any:
    """Observations of random play, which are the same each time."""
    env.action_space.seed(0)
    rows = [np.ravel(env.reset(seed=0)[0]).copy()]
    for _ in range(_SAMPLE_STEPS):
        observation, _, terminated, truncated, _ = env.step(env.action_space.sample())
        rows.append(np.ravel(observation).copy())
        if terminated or truncated:
            env.reset()
    return np.array(rows, np.float64)


def _action(space: Any, names: Sequence[str]) -> Aspect:
    if isinstance(space, spaces.Discrete):
        first, choices = int(space.start), int(space.n)
        if names and len(names) != choices:
            raise BadInput(
                f"language.actions has {count(len(names), 'name')}, and there are {choices} "
                "actions.\nName each in order."
            )
        plain = [f"action {first + number} is taken" for number in range(min(choices, MAX_CLAUSES))]
        return numbered(names or plain, first)
    if len(names) > 1:
        raise BadInput(
            "Of a continuous action, only the first number is put into words.\n"
            "Give language.actions one name."
        )
    if not (isinstance(space, spaces.Box) and space.is_bounded()):
        return Aspect(("the agent acts",))
    name = names[0] if names else "the action"
    return _levels(name, 0, float(space.low.flat[0]), float(space.high.flat[0]))
