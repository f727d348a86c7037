"""The viewer's window."""

import time
from collections.abc import Callable, Sequence

import pygame

from llmrl.report.viewer.episodes import Stage
from llmrl.trainers.playback import Episode

_HINT = "space: new episodes     Esc: close"
_REFRESH = 60  # times a second at most


def show(stage: Stage, more: Callable[[], Sequence[Episode]]) -> None:
    """Play the stage until the user closes the window. The spacebar plays `more`.

    Steps follow the clock, so where drawing is slow it skips some and keeps the pace.
    """
    pygame.display.init()
    pygame.display.set_caption(f"llmrl: {stage.title}")
    screen = pygame.display.set_mode(stage.frame().size)
    clock, began, drawn = pygame.time.Clock(), time.monotonic(), None
    try:
        while True:
            for event in pygame.event.get():
                key = event.key if event.type == pygame.KEYDOWN else None
                if event.type == pygame.QUIT or key in (pygame.K_ESCAPE, pygame.K_q):
                    return
                if key == pygame.K_SPACE:
                    stage.begin(more())
                    began, drawn = time.monotonic(), None
            stage.advance(int((time.monotonic() - began) * stage.fps))
            if drawn != stage.step:
                frame, drawn = stage.frame(_HINT), stage.step
                screen.blit(pygame.image.frombytes(frame.tobytes(), frame.size, "RGB"), (0, 0))
            pygame.display.flip()
            clock.tick(_REFRESH)
    finally:
        pygame.display.quit()
