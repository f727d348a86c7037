"""Navigation's rules. The state is x, y, the heading clockwise from +y, and the five readings."""

import math

from numpy.random import Generator

from llmrl.envs.physics import State, Step

OUTPUTS = 3
OUTER = ((0.0, 0.0), (0.0, 20.0), (20.0, 20.0), (20.0, 8.5), (11.5, 8.5), (11.5, 0.0))
INNER = ((3.0, 3.0), (3.0, 17.0), (17.0, 17.0), (17.0, 11.5), (8.5, 11.5), (8.5, 3.0))
REACH, CRASH = 30.0, 0.4

_CENTRE = ((1.5, 1.5), (1.5, 18.5), (18.5, 18.5), (18.5, 10.0), (10.0, 10.0), (10.0, 1.5))
_EDGES = [(*ring[i - 1], *ring[i]) for ring in (OUTER, INNER) for i in range(len(ring))]
# Every wall runs along an axis: where it crosses the other axis, and its two ends.
_UPRIGHT = tuple((x, min(y, to_y), max(y, to_y)) for x, y, to_x, to_y in _EDGES if x == to_x)
_LEVEL = tuple((y, min(x, to_x), max(x, to_x)) for x, y, to_x, to_y in _EDGES if y == to_y)
# The advance, the turn and the reward of going forward, right and left.
_ACTIONS = ((0.2, 0.0, 5.0), (0.04, 0.2, -0.5), (0.04, -0.2, -0.5))
_NOISE, _CRASH_REWARD = 0.02, -200.0


def start(rng: Generator) -> State:
    corner = int(rng.random() * len(_CENTRE))
    (x, y), (to_x, to_y) = _CENTRE[corner], _CENTRE[(corner + 1) % len(_CENTRE)]
    along = rng.random()
    heading = math.pi * (2 * rng.random() - 1)
    return _scanned(x + along * (to_x - x), y + along * (to_y - y), heading, rng)


def observe(state: State) -> State:
    return state[3:]


def step(state: State, action: int, rng: Generator) -> Step:
    x, y, heading = state[:3]
    advance, turn, reward = _ACTIONS[action]
    advance, turn = abs(advance + _noise(rng)), turn + _noise(rng)
    x, y = x + advance * math.sin(heading), y + advance * math.cos(heading)
    state = _scanned(x, y, (heading + turn + math.pi) % (2 * math.pi) - math.pi, rng)
    crashed = min(state[3:]) < CRASH
    return state, _CRASH_REWARD if crashed else reward, crashed


def distance(x: float, y: float, angle: float) -> float:
    """How far a ray goes before it meets a wall."""
    dx, dy = math.sin(angle), math.cos(angle)
    return min(_first_hit(_UPRIGHT, x, y, dx, dy), _first_hit(_LEVEL, y, x, dy, dx))


def _first_hit(
    walls: tuple[tuple[float, float, float], ...],
    across: float,
    along: float,
    towards: float,
    drift: float,
) -> float:
    nearest = REACH
    if towards != 0:
        for place, low, high in walls:
            way = (place - across) / towards
            if 0 <= way < nearest and low <= along + way * drift <= high:
                nearest = way
    return nearest


def _scanned(x: float, y: float, heading: float, rng: Generator) -> State:
    return (
        x,
        y,
        heading,
        distance(x, y, heading - math.pi / 2) + _noise(rng),
        distance(x, y, heading - math.pi / 4) + _noise(rng),
        distance(x, y, heading) + _noise(rng),
        distance(x, y, heading + math.pi / 4) + _noise(rng),
        distance(x, y, heading + math.pi / 2) + _noise(rng),
    )


def _noise(rng: Generator) -> float:
    """A normal draw by the Box-Muller transform, as compiled code has only uniform ones."""
    radius = math.sqrt(-2 * math.log(1 - rng.random()))
    return _NOISE * radius * math.cos(2 * math.pi * rng.random())
