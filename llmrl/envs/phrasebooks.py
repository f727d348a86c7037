"""The words for the environments that llmrl knows."""

from collections.abc import Callable, Sequence

from llmrl.core.phrasebook import Aspect, Phrasebook
from llmrl.envs.gridworld import Grid
from llmrl.envs.interface import World
from llmrl.envs.key_door import STAGES, KeyDoor
from llmrl.envs.layout import Layout
from llmrl.envs.registered import Registered

_PLACES = (
    "in the top left corner", "at the top", "in the top right corner",
    "on the left", "in the middle", "on the right",
    "in the bottom left corner", "at the bottom", "in the bottom right corner",
)  # fmt: skip
_MOVES = {"↑": "moves up", "→": "moves right", "↓": "moves down", "←": "moves left"}
_NEAR = 3  # moves
_AT_GOAL = "the agent reaches the goal"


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
            _about("cart", 0, ("is on the left", "is in the middle", "is on the right"), -0.4, 0.4),
            _about("pole", 2, ("leans back", "is upright", "leans forward"), -0.07, 0.07),
        ),
        action=_about("motor", 0, ("pushes back", "pushes forward"), 0.5),
        ending=Aspect(("the pole falls over",)),
        # The table must tell apart the places that the clauses do, or it cannot seek one.
        cuts=(
            (-1.5, -0.4, 0.4, 1.5),
            _even(-1.5, 1.5, 6),
            _even(-0.1, 0.1, 8),
            _even(-1.5, 1.5, 8),
        ),
    ),
    "MountainCar-v0": _mountain_car(0.5, 1.5),
    "MountainCarContinuous-v0": _mountain_car(-0.33, 0.33),
}
