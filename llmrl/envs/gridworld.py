"""The grid world's settings, and the training grid that a patch may make of it."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from llmrl.core.errors import BadInput, BadValue
from llmrl.envs.grid import Grid
from llmrl.envs.interface import check_range, check_step_limit
from llmrl.envs.layout import MAX_SIDE, Layout, parse_layout, shuffled, with_traps
from llmrl.storage.files import read_text

_MAX_MAP_BYTES = 100_000


@dataclass(frozen=True)
class GridWorld:
    """A map, inline or in a file, takes the place of `size`, `traps` and `layout_seed`."""

    size: int
    traps: int
    slip: float
    step_limit: int
    layout_seed: int
    redraw_traps: bool
    layout: str | None
    layout_file: Path | None
    train_extra_slip: float = 0.0
    train_extra_traps: int = 0
    train_layout_seed: int = 0
    train_start_radius: float = 1.0
    train_layout: str = ""

    def __post_init__(self) -> None:
        check_range("size", self.size, 2, MAX_SIDE)
        check_range("slip", self.slip, 0, 1)
        check_step_limit(self.step_limit)
        check_range("layout_seed", self.layout_seed, 0, 2**32)
        check_range("train_layout_seed", self.train_layout_seed, 0, 2**32)
        if self.layout is not None and self.layout_file is not None:
            raise BadInput("env.layout and env.layout_file both give a map.\nKeep one of them.")
        self.training_world()

    def world(self) -> Grid:
        return self._real

    def training_world(self) -> Grid:
        return self._training

    def embedded(self) -> dict[str, object]:
        """Settings that hold the map itself, so that a stored study does not need its file."""
        if self.layout_file is None:
            return {}
        real = self._real.layout
        drawn = real.draw(lambda cell: "S" if cell in real.marked_starts else ".")
        return {"layout": drawn.replace(" ", "").replace("\n", "/"), "layout_file": None}

    @cached_property
    def _real(self) -> Grid:
        if self.layout_file is not None:
            text = read_text(Path(self.layout_file), "env.layout_file", _MAX_MAP_BYTES)
            layout = parse_layout(text, f"env.layout_file: {self.layout_file}")
        elif self.layout is not None:
            layout = parse_layout(self.layout, "env.layout")
        else:
            most = self.size**2 * 3 // 5
            if not 0 <= self.traps <= most:
                raise BadInput(
                    f"env.traps={self.traps} is outside its range, 0 to {most} with "
                    f"env.size={self.size}.\nChange one of them."
                )
            layout = _random_layout(self.size, self.traps, self.layout_seed)
        return Grid(layout, float(self.slip), self.step_limit, self.redraw_traps)

    @cached_property
    def _training(self) -> Grid:
        real = layout = self._real.layout
        if self.train_layout.strip():
            layout = parse_layout(self.train_layout, "env.train_layout")
            if (layout.rows, layout.columns) != (real.rows, real.columns):
                raise BadValue(
                    f"env.train_layout is {layout.rows}x{layout.columns}, and must have "
                    f"{real.rows} rows of {real.columns} cells like the real grid."
                )
        return replace(
            self._real,
            layout=_evolved(layout, self.train_extra_traps, self.train_layout_seed),
            slip=min(max(self.slip + self.train_extra_slip, 0.0), 1.0),
            start_radius=self.train_start_radius,
        )


@lru_cache(maxsize=64)
def _random_layout(size: int, traps: int, seed: int) -> Layout:
    goal, *order = shuffled(size * size, np.random.default_rng(seed))
    return with_traps(Layout(size, size, goal), traps, order)


@lru_cache(maxsize=64)
def _evolved(layout: Layout, extra_traps: int, seed: int) -> Layout:
    """The goal, the walls and any marked starts stay where they are."""
    order = shuffled(layout.cells, np.random.default_rng([seed, 1]))
    count = max(len(layout.traps) + extra_traps, 0)
    return with_traps(replace(layout, traps=frozenset()) if seed else layout, count, order)
