"""A scripted planner for the warehouse robot, which leads with whichever end points the better way.

Its actions mostly change smoothly with what it sees, so a network can learn them. Places are in
metres, with the robot at the origin and facing along +x.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from llmrl.agents import steering
from llmrl.agents.steering import FARTHEST, RADIUS, SENSOR_OFFSET, Planner
from llmrl.core.arrays import Floats

_HEADINGS = 48
_BLENDED, _BLEND = 4, 0.14  # headings on each side of the best, and the metres of cost that count
_TIGHT, _TIGHTEST = 0.4, 0.2  # shares of the clearance: for a squeeze, and for braking
_FULL_TURN = 0.2  # radians off course at which it turns its fastest
_BRAKING = 0.5  # metres of free way below which it slows
_AIM = 8  # higher waits to be better aligned before it drives
_PUSH = 2.2  # how hard an obstacle at no distance pushes, in top speeds


@dataclass(frozen=True)
class Shuttle(Planner):
    def act(self, observation: Any) -> Any:
        distance, sine, cosine = observation[:3].tolist()
        hits = observation[5:] * _rays(len(observation) - 5)
        hits[0] += SENSOR_OFFSET
        goal = distance * FARTHEST, math.atan2(sine, cosine)
        knobs = map(float, (self.clearance, self.look_ahead, self.turn_cost, self.keep_away))
        return np.array(_compiled_plan()(hits, *goal, *knobs, np.empty(_HEADINGS)), np.float32)


@cache
def _rays(count: int) -> Floats:
    """The x and y of each ray's far end, from the sensor."""
    angles = math.pi - 2 * math.pi * np.arange(count) / count
    return np.array([FARTHEST * np.cos(angles), FARTHEST * np.sin(angles)])


@cache
def _compiled_plan() -> Any:
    from llmrl.runtime.jit import compile_cached, share

    share(_cheapest, _speed, _free)
    return compile_cached(_plan, [steering], "shuttle")


def _plan(
    hits: Floats,
    distance: float,
    bearing: float,
    clearance: float,
    look_ahead: float,
    turn_cost: float,
    keep_away: float,
    costs: Floats,
) -> tuple[float, float]:
    """A speed and a turn. `costs` is room to work in, as compiled code allocates nothing."""
    reach = min(look_ahead, distance)
    for index in range(_HEADINGS):
        detour = 2 * math.pi * index / _HEADINGS
        costs[index] = turn_cost * abs(math.atan(math.tan(bearing + detour)))
        for margin in (clearance, _TIGHT * clearance):  # a tight gap is worth half of a wide one
            way = min(_free(hits, bearing + detour, margin), reach)
            left_over = math.hypot(distance - way * math.cos(detour), way * math.sin(detour))
            costs[index] += (left_over + reach - way) / 2
    course = bearing + 2 * math.pi * _cheapest(costs) / _HEADINGS
    turn = math.atan(math.tan(course)) / _FULL_TURN  # of the end that is nearer the course
    return _speed(hits, course, clearance, keep_away), min(max(turn, -1.0), 1.0)


def _cheapest(costs: Floats) -> float:
    """The index of the lowest cost, blended with its neighbours so that it moves smoothly."""
    best = 0
    for index in range(_HEADINGS):
        if costs[index] < costs[best]:
            best = index
    shift, total = 0.0, 0.0
    for offset in range(-_BLENDED, _BLENDED + 1):
        weight = math.exp((costs[best] - costs[(best + offset) % _HEADINGS]) / _BLEND)
        shift += weight * offset
        total += weight
    return best + shift / total


def _speed(hits: Floats, course: float, clearance: float, keep_away: float) -> float:
    from_ahead, from_behind = 0.0, 0.0
    for hit in range(hits.shape[1]):
        away = math.hypot(hits[0, hit], hits[1, hit])
        if max(away - RADIUS, 0.0) < keep_away:
            push = (1 - (away - RADIUS) / keep_away) * hits[0, hit] / max(away, RADIUS)
            from_ahead, from_behind = max(from_ahead, push), max(from_behind, -push)
    aligned = math.cos(course)
    wanted = math.copysign(abs(aligned) ** _AIM, aligned) + _PUSH * (from_behind - from_ahead)
    forward = min(_free(hits, 0.0, _TIGHTEST * clearance) / _BRAKING, 1.0)
    backward = min(_free(hits, math.pi, _TIGHTEST * clearance) / _BRAKING, 1.0)
    return min(max(wanted, -backward), forward)


def _free(hits: Floats, heading: float, margin: float) -> float:
    """How far the robot can go along a heading before it is within `margin` of a hit."""
    dx, dy, way = math.cos(heading), math.sin(heading), FARTHEST
    for hit in range(hits.shape[1]):
        ahead = hits[0, hit] * dx + hits[1, hit] * dy
        aside = hits[1, hit] * dx - hits[0, hit] * dy
        depth = (RADIUS + margin) ** 2 - aside * aside
        if ahead > 0 and depth > 0:
            way = min(way, max(ahead - math.sqrt(depth), 0.0))
    return way
