"""Where a grid's goal, traps, walls and starts are: drawn at random, or read from a text map."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from llmrl.core.errors import BadValue

MAX_SIDE = 40
UP, RIGHT, DOWN, LEFT = range(4)
_OFFSETS = ((-1, 0), (0, 1), (1, 0), (0, -1))
_LEGEND = "Use . for a free cell, G for the goal, X for a trap, # for a wall and S for a start."
# FrozenLake's letters, and T for a trap.
_SYNONYMS = str.maketrans("FHT", ".XX")


@dataclass(frozen=True)
class Layout:
    """Cells are numbered row by row. With no `marked_starts`, every free cell is a start."""

    rows: int
    columns: int
    goal: int
    traps: frozenset[int] = frozenset()
    walls: frozenset[int] = frozenset()
    marked_starts: frozenset[int] = frozenset()

    @property
    def cells(self) -> int:
        return self.rows * self.columns

    @cached_property
    def starts(self) -> tuple[int, ...]:
        free = set(range(self.cells)) - self.traps - self.walls - {self.goal}
        return tuple(sorted(self.marked_starts or free))

    @cached_property
    def distances(self) -> dict[int, int]:
        """The fewest safe moves to the goal, from each cell that has a way there."""
        found = {self.goal: 0}
        queue = [self.goal]
        for cell in queue:
            for direction in range(4):
                near = self.neighbour(cell, direction)
                if near not in found and near not in self.traps:
                    found[near] = found[cell] + 1
                    queue.append(near)
        return found

    @property
    def stranded(self) -> list[int]:
        """The starts with no way to the goal."""
        return [cell for cell in self.starts if cell not in self.distances]

    def neighbour(self, cell: int, direction: int) -> int:
        """Where a move ends. A wall or an edge leaves the agent where it was."""
        down, right = _OFFSETS[direction]
        row, column = cell // self.columns + down, cell % self.columns + right
        near = row * self.columns + column
        inside = 0 <= row < self.rows and 0 <= column < self.columns
        return near if inside and near not in self.walls else cell

    def draw(self, free: Callable[[int], str]) -> str:
        """The map, with `free` giving the character of each free cell."""
        fixed = {self.goal: "G"} | dict.fromkeys(self.traps, "X") | dict.fromkeys(self.walls, "#")
        marks = [fixed.get(cell) or free(cell) for cell in range(self.cells)]
        edges = range(0, self.cells, self.columns)
        return "\n".join(" ".join(marks[edge : edge + self.columns]) for edge in edges)


def shuffled(cells: int, rng: np.random.Generator) -> list[int]:
    """The cells in random order. It uses only uniform draws, which NumPy keeps stable."""
    return [int(cell) for cell in np.argsort(rng.random(cells))]


def with_traps(layout: Layout, count: int, order: Sequence[int]) -> Layout:
    """Add or remove traps, taking cells in `order`, until there are `count` and none strands."""
    if count <= len(layout.traps):
        kept = [cell for cell in order if cell in layout.traps][:count]
        fewer = replace(layout, traps=frozenset(kept))
        # A trap that other traps enclose would leave a start with no way out.
        return replace(fewer, traps=fewer.traps.union(fewer.stranded))
    taken = layout.traps | layout.walls | layout.marked_starts | {layout.goal}
    free = [cell for cell in order if cell not in taken]
    at_once = replace(layout, traps=layout.traps.union(free[: count - len(layout.traps)]))
    if len(at_once.traps) == count and at_once.starts and not at_once.stranded:
        return at_once
    # A cell that is the only way out of a corner may be free to take once the corner is filled.
    before = None
    while layout != before:
        before = layout
        for cell in free:
            more = replace(layout, traps=layout.traps | {cell})
            if more.starts and not more.stranded:
                layout = more
            if len(layout.traps) == count:
                return layout
    raise BadValue(
        f"{count} traps do not fit on this {layout.rows}x{layout.columns} grid "
        "with a way to the goal from every start.",
        "Use fewer traps.",
    )


def parse_layout(text: str, what: str) -> Layout:
    """Read a text map of the grid, as in `env.layout_file=map.txt` or `"env.layout='S.X/.#./..G'"`.

    ```
    S . X
    . # .
    . . G
    ```

    `.` is a free cell, `G` the one goal, `X` a trap, `#` a wall and `S` a start. With no `S`, every
    free cell is a start. FrozenLake's `F` and `H` work too, and so does `T` for a trap. A row ends
    with a newline or `/`. Case, spaces and commas are ignored. A map is a rectangle of up to 40
    cells a side, in which every start has a way to the goal. A study stores the map itself, so it
    resumes without the file.
    """
    lines = (re.sub(r"""[\s,;|"'\x1a\ufeff]""", "", line) for line in re.split(r"[/\n]", text))
    rows = [line.upper().translate(_SYNONYMS) for line in lines if line]
    if len(rows) > MAX_SIDE or any(len(row) > MAX_SIDE for row in rows):
        raise BadValue(f"{what} is over the limit of {MAX_SIDE} cells a side.", "Make it smaller.")
    for number, row in enumerate(rows, 1):
        if unknown := re.search(r"[^.GX#S]", row):
            raise BadValue(f"{what} has {unknown.group()!r} in row {number}. {_LEGEND}")
        if len(row) != len(rows[0]):
            raise BadValue(
                f"{what} has {len(row)} cells in row {number} and {len(rows[0])} in row 1. "
                "Every row must be the same length."
            )
    marks = "".join(rows)
    if marks.count("G") != 1:
        raise BadValue(f"{what} has {marks.count('G')} goals and needs exactly one. {_LEGEND}")
    traps, walls, starts = (
        frozenset(cell for cell, mark in enumerate(marks) if mark == kind) for kind in "X#S"
    )
    layout = Layout(len(rows), len(rows[0]), marks.index("G"), traps, walls, starts)
    if not layout.starts:
        raise BadValue(f"{what} has no cell to start from. {_LEGEND}")
    if layout.stranded:
        down, across = divmod(layout.stranded[0], layout.columns)
        raise BadValue(
            f"{what} cannot be solved: the start in row {down + 1}, column {across + 1} "
            "has no way to the goal. Open a path, or mark the starts with S."
        )
    return layout
