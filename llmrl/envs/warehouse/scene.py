"""Where everything stands when an episode begins, and how the movers will drive."""

import math
from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from llmrl.core.arrays import Floats
from llmrl.envs.warehouse.geometry import HALF_BOX

ROBOT_RADIUS, MOVER_RADIUS, LOOSE_RADIUS = 0.3, 0.3, 0.2
MOST_BOXES, MOST_MOVERS = 4, 8

_REGION = np.array([4.75, 2.25, math.pi])
_APART, _DRAWS = 3.0, 100
_FALLBACK = ((-3.0, -1.0, 0.0), (2.5, 1.5, 0.0), (0.0, 0.0, 0.0))
_MOVER_START = 1.6  # from the robot, at least
_MOVER_TOP = 0.2  # metres and radians a second
# Every gap between fixed things is this wide, so there is always a way to the goal.
_AISLE = 2 * ROBOT_RADIUS + 0.2
_TRIES = 1000


class Scene(NamedTuple):
    """The arrays of `geometry.advance`. The goal is x, y and a heading."""

    discs: Floats
    boxes: Floats
    goal: Floats
    commands: Floats


class _Crowded(Exception):
    pass


def draw_scene(rng: Generator, boxes: int, movers: int, periods: int) -> Scene:
    """The movers' commands come last, so the step limit changes nothing else in the episode."""
    while True:
        try:
            discs, centres, goal = _placed(rng, boxes, movers)
        except _Crowded:
            continue
        commands = rng.uniform(-_MOVER_TOP, _MOVER_TOP, (periods, movers, 2))
        return Scene(discs, centres, goal, commands)


def _placed(rng: Generator, boxes: int, movers: int) -> tuple[Floats, Floats, Floats]:
    robot, goal, loose = _far_apart(rng)
    centres: list[Floats] = []
    moving: list[Floats] = []

    def fits_box(place: Floats) -> bool:
        return min(
            _gap(place, robot), _gap(place, goal), _gap(place, loose) - LOOSE_RADIUS
        ) >= _AISLE and all(_gap(place, other, 2 * HALF_BOX) >= _AISLE for other in centres)

    def fits_mover(place: Floats) -> bool:
        return (
            _distance(place, robot) >= _MOVER_START
            and all(_distance(place, other) >= 2 * MOVER_RADIUS for other in (loose, *moving))
            and all(_gap(centre, place) >= MOVER_RADIUS for centre in centres)
        )

    while len(centres) < boxes:
        centres.append(_somewhere(rng, fits_box))
    while len(moving) < movers:
        moving.append(_somewhere(rng, fits_mover))
    radii = [ROBOT_RADIUS, *[MOVER_RADIUS] * movers, LOOSE_RADIUS]
    discs = np.column_stack(([robot, *moving, loose], radii))
    return discs, np.array([centre[:2] for centre in centres]).reshape(boxes, 2), goal


def _far_apart(rng: Generator) -> Floats:
    for _ in range(_DRAWS):
        places = rng.uniform(-_REGION, _REGION, (3, 3))
        if all(_distance(*pair) >= _APART for pair in combinations(places, 2)):
            return places
    return np.array(_FALLBACK)


def _somewhere(rng: Generator, fits: Callable[[Floats], bool]) -> Floats:
    for _ in range(_TRIES):
        if fits(place := rng.uniform(-_REGION, _REGION)):
            return place
    raise _Crowded


def _distance(one: Floats, other: Floats) -> float:
    return math.hypot(one[0] - other[0], one[1] - other[1])


def _gap(centre: Floats, place: Floats, half: float = HALF_BOX) -> float:
    """From a place to the edge of a square."""
    return math.hypot(*(max(abs(centre[axis] - place[axis]) - half, 0.0) for axis in (0, 1)))
