"""The warehouse's motion and laser, as functions over arrays that numba can compile.

Lengths are metres and angles radians, anticlockwise from +x. `discs` has a row of x, y, heading
and radius for each round body: the robot, then the movers, then what lies loose. `boxes` has the
centre of each box.
"""

import math

from llmrl.core.arrays import Floats

HALF_WIDTH, HALF_DEPTH = 6.25, 3.75
HALF_BOX = 0.5
GOAL_RADIUS = 0.2
TICK = 0.02  # seconds
TICKS_A_COMMAND = 100
TOP_SPEED, TOP_TURN = 0.8, 0.5
SENSOR_OFFSET, SHORTEST_READING = 0.29, 0.12

X, Y, HEADING, RADIUS = range(4)


def advance(
    discs: Floats,
    boxes: Floats,
    goal: Floats,
    commands: Floats,
    speed: float,
    turn: float,
    first_tick: int,
    ticks: int,
    readings: Floats,
) -> tuple[bool, bool, float]:
    """Move every body, then scan. `commands[period, mover]` is a speed and a rate of turn.

    Returns whether the robot touched anything, whether it arrived, and its true speed at the end.
    """
    touched, arrived, blocked = False, False, False
    for tick in range(first_tick, first_tick + ticks):
        blocked = _drive(discs, boxes, 0, speed, turn) >= 0
        touched |= blocked
        if math.hypot(goal[X] - discs[0, X], goal[Y] - discs[0, Y]) <= GOAL_RADIUS:
            arrived = True
            break
        period = tick // TICKS_A_COMMAND
        for mover in range(commands.shape[1]):
            its_speed, its_turn = commands[period, mover, 0], commands[period, mover, 1]
            touched |= _drive(discs, boxes, mover + 1, its_speed, its_turn) == 0
    _scan(discs, boxes, readings)
    return touched, arrived, 0.0 if blocked else speed


def _drive(discs: Floats, boxes: Floats, body: int, speed: float, turn: float) -> int:
    """One tick. A blocked body only turns. Returns what `_obstacle` says of its way."""
    heading = discs[body, HEADING]
    x = discs[body, X] + speed * TICK * math.cos(heading)
    y = discs[body, Y] + speed * TICK * math.sin(heading)
    discs[body, HEADING] = wrapped(heading + turn * TICK)
    obstacle = _obstacle(discs, boxes, body, x, y)
    if obstacle < 0:
        discs[body, X], discs[body, Y] = x, y
    return obstacle


def _obstacle(discs: Floats, boxes: Floats, body: int, x: float, y: float) -> int:
    """The row of a disc that the body would overlap there; past the rows if fixed; or else -1."""
    radius = discs[body, RADIUS]
    for other in range(len(discs)):
        dx, dy, reach = x - discs[other, X], y - discs[other, Y], radius + discs[other, RADIUS]
        if other != body and dx * dx + dy * dy < reach * reach:
            return other
    for box in range(len(boxes)):
        dx = max(abs(x - boxes[box, X]) - HALF_BOX, 0.0)
        dy = max(abs(y - boxes[box, Y]) - HALF_BOX, 0.0)
        if dx * dx + dy * dy < radius * radius:
            return len(discs)
    return len(discs) if abs(x) + radius > HALF_WIDTH or abs(y) + radius > HALF_DEPTH else -1


def wrapped(angle: float) -> float:
    """The same direction, from -pi to pi."""
    return (angle + math.pi) % (2 * math.pi) - math.pi


def bearing_of(ray: int, rays: int) -> float:
    """The first ray points backward, and the rest follow clockwise."""
    return math.pi - 2 * math.pi * ray / rays


def _scan(discs: Floats, boxes: Floats, readings: Floats) -> None:
    heading = discs[0, HEADING]
    x = discs[0, X] + SENSOR_OFFSET * math.cos(heading)
    y = discs[0, Y] + SENSOR_OFFSET * math.sin(heading)
    for ray in range(len(readings)):
        angle = heading + bearing_of(ray, len(readings))
        dx, dy = math.cos(angle), math.sin(angle)
        nearest = min(_between(x, dx, HALF_WIDTH)[1], _between(y, dy, HALF_DEPTH)[1])
        for box in range(len(boxes)):
            across = _between(x - boxes[box, X], dx, HALF_BOX)
            along = _between(y - boxes[box, Y], dy, HALF_BOX)
            enters = max(across[0], along[0])
            if 0 <= enters <= min(across[1], along[1]):
                nearest = min(nearest, enters)
        for disc in range(1, len(discs)):
            to_x, to_y = discs[disc, X] - x, discs[disc, Y] - y
            ahead, aside = to_x * dx + to_y * dy, to_x * dy - to_y * dx
            depth = discs[disc, RADIUS] ** 2 - aside * aside
            if ahead > 0 and depth >= 0:
                nearest = min(nearest, ahead - math.sqrt(depth))
        readings[ray] = max(nearest, SHORTEST_READING)


def _between(start: float, pace: float, half: float) -> tuple[float, float]:
    """How far a ray has gone when it enters and leaves the strip from -half to half."""
    if pace == 0:
        return (-math.inf, math.inf) if abs(start) <= half else (math.inf, -math.inf)
    one, other = (-half - start) / pace, (half - start) / pace
    return min(one, other), max(one, other)
