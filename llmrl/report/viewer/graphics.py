"""Finding out whether there is a screen, and getting environments to draw with or without one."""

import os
import subprocess
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from llmrl.envs.interface import Env

_QUIET = {
    "PYGAME_HIDE_SUPPORT_PROMPT": "1",
    "SDL_AUDIODRIVER": "dummy",
    "SDL_VIDEO_X11_WMCLASS": "llmrl",
    "SDL_FRAMEBUFFER_ACCELERATION": "0",  # keeps the window out of MuJoCo's OpenGL contexts
}
_TRY_OPENGL = "import mujoco; mujoco.Renderer(mujoco.MjModel.from_xml_string('<mujoco/>')).close()"
_TRY_SECONDS = 60
_MUJOCO_PIXELS = 320


class NoPicture(Exception):
    """An environment cannot draw itself here. The message says why."""


@contextmanager
def graphics() -> Iterator[None]:
    """Settings for everything that draws. The user's own win, and none outlasts the block."""
    wanted = _QUIET if _may_have_screen() else {**_QUIET, "SDL_VIDEODRIVER": "dummy"}
    added = [name for name in (*_QUIET, "SDL_VIDEODRIVER", "MUJOCO_GL") if name not in os.environ]
    os.environ.update({name: wanted[name] for name in added if name in wanted})
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for name in added:
            os.environ.pop(name, None)


def has_screen() -> bool:
    """Whether a window can be opened. Call it inside `graphics`."""
    if not _may_have_screen():
        return False
    import pygame

    try:
        pygame.display.init()
    except pygame.error:
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        return False
    return pygame.display.get_driver() not in ("dummy", "offscreen")


def picture_of(env: Env) -> Any:
    """The environment's present state as an RGB array. Call it inside `graphics`."""
    if env.render_mode != "rgb_array":
        raise NoPicture("This environment does not draw itself.")
    try:
        if renderer := getattr(env.unwrapped, "mujoco_renderer", None):
            _ready(renderer)
        return env.render()
    except NoPicture:
        raise
    except Exception as error:  # drawing is the environment's own code, and the numbers still show
        raise NoPicture(f"This environment could not be drawn: {error}") from None


def _may_have_screen() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def _ready(renderer: Any) -> None:
    if renderer.viewer is not None:
        renderer.viewer.make_context_current()  # Gymnasium assumes that there is only one
        return
    if "MUJOCO_GL" not in os.environ and sys.platform == "linux":
        backend = _opengl_backend()
        if backend is None:
            raise NoPicture(
                "MuJoCo needs OpenGL to draw. Install it, on Debian with: apt install libosmesa6"
            )
        os.environ["MUJOCO_GL"] = backend
    # Without a graphics card, shadows and reflections take most of the time.
    renderer.width = renderer.height = _MUJOCO_PIXELS
    renderer.model.vis.quality.shadowsize = renderer.model.vis.quality.offsamples = 0
    renderer.model.mat_reflectance[:] = 0


@cache
def _opengl_backend() -> str | None:
    """The first that works. Each is tried in a child, since a failure may end the process."""
    for backend in ("egl", "osmesa", "glfw"):
        try:
            subprocess.run(
                [sys.executable, "-c", _TRY_OPENGL],
                env={**os.environ, "MUJOCO_GL": backend},
                capture_output=True,
                timeout=_TRY_SECONDS,
                check=True,
            )
        except subprocess.SubprocessError:
            continue
        return backend
    return None
