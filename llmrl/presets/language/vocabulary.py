"""The phrases for each environment that llmrl knows, or for any other from its user's names.

`language.observations` names each number of the observation, or has `null` to leave one out. A
continuous number is "low", "in the middle" or "high": a third of its bounds each, or, with no
bounds, of what random play sees. A whole number is said as it is. A single discrete observation may
instead have a phrase for each state. There may be 300 phrases, with no `,`, `;`, `:` or `/` in
them.

On CartPole, the cart is on the left, in the middle or on the right, divided at ±0.8. It moves fast
above a speed of 0.2, and the pole leans beyond ±0.07 radians. "The pole falls over" stands for
either ending. The true metrics are `cart_position`, `cart_speed` and `success_rate`. Each push
changes the speed by 0.2, so `cart_speed` cannot fall much below 0.1.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

import numpy as np
from gymnasium import spaces

from llmrl.core.errors import BadInput
from llmrl.core.text import count, shorten
from llmrl.envs.gridworld import Grid
from llmrl.envs.interface import Env, World
from llmrl.envs.key_door import STAGES, KeyDoor
from llmrl.envs.layout import Layout
from llmrl.envs.registered import Registered
from llmrl.presets.language.phrasebook import Aspect, Phrasebook

_PLACES = (
    "in the top left corner", "at the top", "in the top right corner",
    "on the left", "in the middle", "on the right",
    "in the bottom left corner", "at the bottom", "in the bottom right corner",
)  # fmt: skip
_MOVES = {"↑": "moves up", "→": "moves right", "↓": "moves down", "←": "moves left"}
_NEAR = 3  # moves
_AT_GOAL = "the agent reaches the goal"

MAX_CLAUSES = 300
_LEVELS = ("low", "in the middle", "high")
_SAMPLE_STEPS = 2000
_UNBOUNDED = 1e30


def known_phrasebook(world: World) -> Phrasebook | None:
    if isinstance(world, Grid):
        return _grid(world.layout, "↑→↓←?", fixed_traps=not world.redraw_traps)
    if isinstance(world, KeyDoor):
        return _key_door(world)
    if not isinstance(world, Registered):
        return None
    if world.arrows and (layout := world.floor):
        return _grid(layout, world.arrows, fixed_traps=True)
    return _CONTROL.get(str(world.id))


def numbered(phrases: Sequence[str], first: int = 0, index: int = 0) -> Aspect:
    """A phrase for each whole number from `first`."""
    return Aspect(tuple(phrases), index, tuple(first + n - 0.5 for n in range(1, len(phrases))))


def _looked_up(phrases: Sequence[str], count: int, which: Callable[[int], int]) -> Aspect:
    return Aspect(tuple(phrases), table=tuple(int(which(number)) for number in range(count)))


def _moves(arrows: str) -> Aspect:
    return numbered([f"the agent {_MOVES.get(arrow, 'stops to sense')}" for arrow in arrows])


def _grid(layout: Layout, arrows: str, fixed_traps: bool) -> Phrasebook:
    def place(cell: int) -> int:
        row, column = divmod(cell, layout.columns)
        return (6 * row + 3) // (2 * layout.rows) * 3 + (6 * column + 3) // (2 * layout.columns)

    def near_goal(cell: int) -> bool:
        here, goal = divmod(cell, layout.columns), divmod(layout.goal, layout.columns)
        return abs(here[0] - goal[0]) + abs(here[1] - goal[1]) <= _NEAR

    def by_trap(cell: int) -> bool:
        return any(layout.neighbour(cell, side) in layout.traps for side in range(4))

    cells = layout.cells
    states = [
        _looked_up([f"the agent is {place}" for place in _PLACES], cells, place),
        _looked_up(
            ["the agent is far from the goal", "the agent is near the goal"], cells, near_goal
        ),
    ]
    if fixed_traps and layout.traps:
        phrases = ["the agent is away from traps", "the agent is next to a trap"]
        states.append(_looked_up(phrases, cells, by_trap))
    ending = _looked_up(["the agent falls into a trap", _AT_GOAL], cells, layout.goal.__eq__)
    return Phrasebook(tuple(states), _moves(arrows), ending)


def _key_door(world: KeyDoor) -> Phrasebook:
    cells = world.floor.cells
    stages = ["the agent has no key", "the agent has picked up the key", "the door is open"]
    stage = _looked_up(stages, len(STAGES) * cells, lambda observation: observation // cells)
    return Phrasebook((stage,), _moves("↑→↓←"), Aspect((_AT_GOAL,)))


def _about(subject: str, index: int, phrases: Sequence[str], *edges: float) -> Aspect:
    return Aspect(tuple(f"the {subject} {phrase}" for phrase in phrases), index, edges)


def _even(low: float, high: float, parts: int) -> tuple[float, ...]:
    return tuple(round(low + (high - low) * part / parts, 6) for part in range(1, parts))


def _mountain_car(*push_edges: float) -> Phrasebook:
    hills = ("is up the left hill", "is in the valley", "is up the right hill")
    return Phrasebook(
        states=(
            _about("car", 0, hills, -0.8, -0.2),
            _about("car", 1, ("rolls back fast", "is slow", "goes forward fast"), -0.02, 0.02),
        ),
        action=_about("engine", 0, ("pushes back", "idles", "pushes forward"), *push_edges),
        ending=Aspect(("the car reaches the flag",)),
        cuts=(_even(-1.2, 0.6, 12), _even(-0.07, 0.07, 12)),
    )


_CONTROL = {
    "CartPole-v1": Phrasebook(
        states=(
            _about("cart", 0, ("is on the left", "is in the middle", "is on the right"), -0.8, 0.8),
            Aspect(
                ("the cart moves slowly", "the cart moves fast"),
                index=1,
                edges=(0.2,),  # what one push gives a cart at rest
                magnitude=True,
                metric="cart_speed",
            ),
            _about("pole", 2, ("leans back", "is upright", "leans forward"), -0.07, 0.07),
        ),
        action=_about("motor", 0, ("pushes back", "pushes forward"), 0.5),
        ending=Aspect(("the pole falls over",)),
        # The table must tell apart the places that the clauses do, or it cannot seek one.
        cuts=(
            (-1.5, -0.8, 0.8, 1.5),
            _even(-1.5, 1.5, 6),
            _even(-0.1, 0.1, 8),
            _even(-1.5, 1.5, 8),
        ),
    ),
    "MountainCar-v0": _mountain_car(0.5, 1.5),
    "MountainCarContinuous-v0": _mountain_car(-0.33, 0.33),
}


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
            f"language.observations makes over {MAX_CLAUSES} phrases.\nLeave some out with null."
        )
    for place, clause in enumerate(book.clauses):
        if not clause.strip() or len(clause) > 200 or re.search(r"[,;:/\n]", clause):
            raise BadInput(
                f"language: `{shorten(clause, 60)}` cannot be a phrase.\n"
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
