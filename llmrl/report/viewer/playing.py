"""Playing a candidate's policy, in a window or into a GIF."""

import itertools
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from llmrl.core.candidates import Candidate
from llmrl.core.spec import Spec
from llmrl.core.text import printable, shorten
from llmrl.report.viewer.episodes import EpisodeGrid, save_gif
from llmrl.report.viewer.graphics import NoPicture, graphics, has_screen, picture_of
from llmrl.trainers.playback import Episode, playback_seed, player, world_of

Batch = Callable[[], list[Episode]]

_HINT = "space: new episodes     Esc: close"
_REFRESH = 60  # times a second at most


@dataclass(frozen=True)
class Viewing:
    """`envs` episodes are played side by side. None takes the environment's own value."""

    envs: int = 10
    steps: int | None = None
    fps: float | None = None
    gif: Path | None = None


def save_animation(
    spec: Spec, candidate: Candidate, saved: Path | None, name: str, gif: Path
) -> bool:
    """One episode as a GIF, with nothing printed. False if there is no picture."""
    viewing = Viewing(envs=1, gif=gif)
    with graphics():
        with closing(world_of(spec.setup).make(render=True)) as env:
            env.reset(seed=0)
            try:
                picture_of(env)
            except NoPicture:
                return False
        with batches(spec, candidate, viewing, saved) as batch:
            present(spec, title_of(spec, name), viewing, batch)
    return True


def show_policy(spec: Spec, candidate: Candidate, animation: Path) -> bool:
    """Show a window until it is closed (True), or with no screen save a GIF (False)."""
    with graphics():
        viewing = Viewing(gif=None if has_screen() else animation)
        with batches(spec, candidate, viewing) as batch:
            present(spec, title_of(spec, "the best seen so far"), viewing, batch)
    return viewing.gif is None


@contextmanager
def batches(
    spec: Spec, candidate: Candidate, viewing: Viewing, saved: Path | None = None
) -> Iterator[Batch]:
    """A function that plays new episodes each time. None of them is the sealed test's."""
    numbers = itertools.count()
    world = world_of(spec.setup, viewing.steps)
    with player(spec.setup, candidate, playback_seed(spec), world, saved) as episode:
        yield lambda: [episode(next(numbers)) for _ in range(viewing.envs)]


def present(spec: Spec, title: str, viewing: Viewing, batch: Batch) -> None:
    def notice(text: str) -> None:
        print(printable(text), file=sys.stderr)

    with closing(EpisodeGrid(world_of(spec.setup, viewing.steps), title, notice)) as grid:
        grid.fps = viewing.fps or grid.fps
        grid.begin(batch())
        if viewing.gif:
            save_gif(grid, viewing.gif)
        else:
            _show_window(grid, batch)


def title_of(spec: Spec, name: str) -> str:
    env = spec.choices.get("env")
    return shorten(f"{spec.setup.env.get('id') if env == 'gym' else env}, {name}", 80)


def _show_window(grid: EpisodeGrid, more: Batch) -> None:
    """Play the grid until the user closes the window. The spacebar plays `more`.

    Steps follow the clock, so where drawing is slow it skips some and keeps the pace.
    """
    import pygame

    pygame.display.init()
    pygame.display.set_caption(f"llmrl: {grid.title}")
    screen = pygame.display.set_mode(grid.frame().size)
    clock, began, drawn = pygame.time.Clock(), time.monotonic(), None
    try:
        while True:
            for event in pygame.event.get():
                key = event.key if event.type == pygame.KEYDOWN else None
                if event.type == pygame.QUIT or key in (pygame.K_ESCAPE, pygame.K_q):
                    return
                if key == pygame.K_SPACE:
                    grid.begin(more())
                    began, drawn = time.monotonic(), None
            grid.advance(int((time.monotonic() - began) * grid.fps))
            if drawn != grid.step:
                frame, drawn = grid.frame(_HINT), grid.step
                screen.blit(pygame.image.frombytes(frame.tobytes(), frame.size, "RGB"), (0, 0))
            pygame.display.flip()
            clock.tick(_REFRESH)
    finally:
        pygame.display.quit()
