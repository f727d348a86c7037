"""Drawing llmrl's own environments."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

WHITE, PALE, DARK = "#ffffff", "#e5e7eb", "#374151"
BLUE, GREEN, RED, AMBER = "#0072b2", "#009e73", "#d55e00", "#e69f00"

Point = tuple[float, float]


def metadata(fps: int) -> dict[str, Any]:
    """The Gymnasium metadata of an environment that draws on a canvas."""
    return {"render_modes": ["rgb_array"], "render_fps": fps}


class Canvas:
    """Lengths are in the environment's units, `scale` pixels each, and y grows downward."""

    def __init__(self, width: float, height: float, scale: float, colour: str = WHITE) -> None:
        from PIL import Image, ImageDraw

        self._scale = scale
        self._image = Image.new("RGB", (round(width * scale), round(height * scale)), colour)
        self._pen = ImageDraw.Draw(self._image)

    def box(self, x: float, y: float, width: float, height: float, colour: str) -> None:
        self._pen.rectangle(self._scaled([(x, y), (x + width, y + height)]), colour)

    def disc(self, x: float, y: float, radius: float, colour: str) -> None:
        corners = [(x - radius, y - radius), (x + radius, y + radius)]
        self._pen.ellipse(self._scaled(corners), colour)

    def line(self, start: Point, end: Point, width: float, colour: str) -> None:
        self._pen.line(self._scaled([start, end]), colour, max(round(width * self._scale), 1))

    def polygon(self, corners: Sequence[Point], colour: str) -> None:
        self._pen.polygon(self._scaled(corners), colour)

    def text(self, x: float, y: float, words: str, size: float, colour: str) -> None:
        """Centred on the point."""
        (centre,) = self._scaled([(x, y)])
        self._pen.text(centre, words, colour, anchor="mm", font_size=round(size * self._scale))

    def pixels(self) -> Any:
        return np.array(self._image)

    def _scaled(self, points: Sequence[Point]) -> list[Point]:
        return [(x * self._scale, y * self._scale) for x, y in points]


class Board(Canvas):
    """A grid whose cells are numbered row by row, and are pale unless `colours` has them."""

    def __init__(self, rows: int, columns: int, colours: Mapping[int, str]) -> None:
        super().__init__(columns, rows, scale=480 // max(columns, rows))
        self._columns = columns
        for cell in range(rows * columns):
            y, x = divmod(cell, columns)
            self.box(x + 0.03, y + 0.03, 0.94, 0.94, colours.get(cell, PALE))

    def piece(self, cell: int, radius: float, colour: str) -> None:
        y, x = divmod(cell, self._columns)
        self.disc(x + 0.5, y + 0.5, radius, colour)
