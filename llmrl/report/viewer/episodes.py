"""Episodes played side by side in a grid, each with its running reward."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate
from pathlib import Path
from statistics import fmean
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from llmrl.core.arrays import copied
from llmrl.envs.canvas import DARK, GREEN, PALE, WHITE
from llmrl.envs.interface import World
from llmrl.report.viewer.graphics import NoPicture, picture_of
from llmrl.storage.files import replacing
from llmrl.trainers.playback import Episode

RED = "#d32f2f"
VERDICTS = {True: "success", False: "failure", None: "ended"}

_COLOURS = {True: GREEN, False: RED, None: DARK}
_WIDTH, _HEIGHT, _LARGEST_TILE = 1240, 720, 480
_HEADER, _LABEL, _GAP = 60, 24, 6
_USUAL_FPS = 10
_GIF_FRAMES = 150
_GIF_SHORTEST, _GIF_PAUSE = 20, 1500  # milliseconds; browsers slow down shorter frames


class EpisodeGrid:
    """Use it inside `graphics`. `notice` is told once if the environment cannot be drawn."""

    def __init__(self, world: World, title: str, notice: Callable[[str], None]) -> None:
        self.title, self.step = title, 0
        self._world, self._notice = world, notice
        self._envs = [world.make(render=True)]
        self._drawable = True
        self.fps: float = self._envs[0].metadata.get("render_fps") or _USUAL_FPS

    def begin(self, episodes: Sequence[Episode]) -> None:
        """Put each episode at its start."""
        self._envs += [self._world.make(render=True) for _ in episodes[len(self._envs) :]]
        self._episodes, self.step = episodes, 0
        self._totals = [[0.0, *accumulate(episode.rewards)] for episode in episodes]
        self._pictures: dict[int, tuple[int, Image.Image]] = {}
        self.length = max(len(episode.actions) for episode in episodes)
        for env, episode in zip(self._envs, episodes, strict=True):
            env.reset(seed=episode.seed)
        first = self._picture(0) or Image.new("RGB", (3, 1))
        self._columns, self._tile = _arrangement(len(episodes), first.height / first.width)

    def advance(self, step: int) -> None:
        """Play on to that step, or to the end."""
        step = min(step, self.length)
        for env, episode in zip(self._envs, self._episodes, strict=True):
            for action in episode.actions[self.step : step]:
                env.step(copied(action))
        self.step = max(step, self.step)

    def frame(self, hint: str = "") -> Image.Image:
        """The grid as it stands."""
        (width, height), count = self._tile, len(self._episodes)
        across, down = width + _GAP, height + _LABEL + _GAP
        size = self._columns * across + _GAP, _HEADER + math.ceil(count / self._columns) * down
        frame = Image.new("RGB", (max(size[0], _LARGEST_TILE + 2 * _GAP), size[1]), WHITE)
        pen, totals, results = ImageDraw.Draw(frame), [], []
        for index, episode in enumerate(self._episodes):
            row, column = divmod(index, self._columns)
            x, y = _GAP + column * across, _HEADER + row * down
            step = min(self.step, len(episode.actions))
            over = step == len(episode.actions)
            totals.append(self._totals[index][step])
            results.append(over and episode.success)
            colour = _COLOURS[episode.success] if over else PALE
            pen.rectangle((x, y, x + width - 1, y + _LABEL + height - 1), colour)
            label = amount(totals[-1])
            if over and width >= 150:
                label += f"  {VERDICTS[episode.success]}"
            middle = x + width / 2, y + _LABEL / 2
            pen.text(middle, label, WHITE if over else DARK, _font(15), anchor="mm")
            if tile := self._fitted(index, step):
                frame.paste(tile, (x + 3, y + _LABEL))
        status = f"mean reward {amount(fmean(totals))}     step {self.step:,}"
        if self._episodes[0].success is not None:
            status += f"     {results.count(True)} of {count} succeeded"
        pen.text((_GAP, 8), f"{self.title}     {hint}", DARK, _font(14))
        pen.text((_GAP, 30), status, "black", _font(18))
        return frame

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _fitted(self, index: int, step: int) -> Image.Image | None:
        """An episode that has ended is not drawn again."""
        if self._pictures.get(index, (None,))[0] != step:
            if (picture := self._picture(index)) is None:
                return None
            inside = self._tile[0] - 6, self._tile[1] - 3
            self._pictures[index] = step, picture.resize(inside, Image.Resampling.BOX)
        return self._pictures[index][1]

    def _picture(self, index: int) -> Image.Image | None:
        if self._drawable:
            try:
                return Image.fromarray(picture_of(self._envs[index]))
            except NoPicture as reason:
                self._drawable = False
                self._notice(f"{reason}\nOnly the rewards are shown.")
        return None


def save_gif(grid: EpisodeGrid, path: Path) -> None:
    """Play the grid to its end. A long episode skips steps, and keeps its pace."""
    stride = max(math.ceil(grid.length / _GIF_FRAMES), math.ceil(_GIF_SHORTEST * grid.fps / 1000))
    frames = []
    for step in (*range(0, grid.length, stride), grid.length):
        grid.advance(step)
        frames.append(grid.frame().quantize(method=Image.Quantize.FASTOCTREE))
    each = min(round(1000 * stride / grid.fps), 60_000)
    times = [each] * (len(frames) - 1) + [max(each, _GIF_PAUSE)]
    with replacing(path) as draft:
        frames[0].save(
            draft,
            "GIF",
            save_all=True,
            append_images=frames[1:],
            duration=times,
            loop=0,
            optimize=False,
        )


def amount(reward: float) -> str:
    """A reward with as many decimals as its size deserves."""
    return f"{reward:,.{2 if abs(reward) < 100 else 1}f}"


def _arrangement(count: int, aspect: float) -> tuple[int, tuple[int, int]]:
    """The columns that give the largest tiles, and a tile's size. Full rows are preferred."""

    def width(columns: int) -> float:
        tallest = (_HEIGHT - _HEADER) / math.ceil(count / columns) - _LABEL - _GAP
        return min(_WIDTH / columns - _GAP, tallest / aspect, _LARGEST_TILE)

    columns = max(range(1, count + 1), key=lambda c: (width(c) * (0.6 if count % c else 1), c))
    return columns, (max(int(width(columns)), 16), max(int(width(columns) * aspect), 16))


@cache
def _font(size: int) -> Any:
    return ImageFont.load_default(size)
