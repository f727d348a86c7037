"""A working copy of a snapshot, in which the user's code finds everything where it expects."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from llmrl.execution.snapshot import Snapshot
from llmrl.execution.trial_folders import IN_USE
from llmrl.runtime.loading import loading_from


class Workspace:
    """The project's tree again under `root`. Whatever is written there belongs to the study."""

    def __init__(self, snapshot: Snapshot, root: Path) -> None:
        self.snapshot, self.root = snapshot, root.absolute()
        manifest = snapshot.manifest
        # Code that looks at its folder's name finds the right one.
        self._top = self.root / (manifest.top.name or "root")
        self.project = self._top / manifest.project
        self._own = {*manifest.copies, *manifest.folders}
        self._code = {path for path in manifest.key_files if path.suffix == ".py"}
        self._placed: dict[Path, tuple[int, int]] = {}

    def fill(self) -> None:
        snapshot, manifest = self.snapshot, self.snapshot.manifest
        private = set(manifest.private)
        self.root.mkdir(parents=True, exist_ok=True)
        (self.root / IN_USE).touch()
        for folder in manifest.folders:
            (self._top / folder).mkdir(parents=True, exist_ok=True)
        for path in (*manifest.copies, *manifest.links):
            place = self._top / path
            place.unlink(missing_ok=True)
            if path in self._own or path in private:
                shutil.copy2(
                    snapshot.copy_of(path) if path in self._own else snapshot.live / path, place
                )
            else:
                place.symlink_to(snapshot.live / path)
            self._placed[place] = _state(place)

    def is_input(self, path: Path) -> bool:
        """Whether `fill` put this here, and it has not been written to since."""
        return path in self._placed and _state(path) == self._placed[path]

    def strip(self) -> None:
        """Leave only what was written since `fill`."""
        for place, state in self._placed.items():
            with suppress(FileNotFoundError):
                if _state(place) == state:
                    place.unlink()
        self._placed.clear()
        for folder, _, _ in os.walk(self.root, topdown=False):
            if Path(folder).name == "__pycache__":
                shutil.rmtree(folder, ignore_errors=True)
            elif Path(folder) != self.project:
                with suppress(OSError):
                    Path(folder).rmdir()

    def empty_into(self, folder: Path) -> None:
        """Move what was written in the project's folder. What was written beside it stays."""
        self.strip()
        _merge(self.project, folder)
        self.remove_inputs()

    def remove_inputs(self) -> None:
        """`strip`, and leave no folder at all if nothing was written."""
        self.strip()
        (self.root / IN_USE).unlink(missing_ok=True)
        for place in (self.project, *self.project.parents):
            with suppress(OSError):
                if place.is_relative_to(self.root):
                    place.rmdir()

    def locate(self, path: str) -> str:
        """Where an absolute path of the user's is here, if it was copied."""
        top = self.snapshot.manifest.top
        own = Path(path).relative_to(top) if Path(path).is_relative_to(top) else None
        if own and (own in self._own or own in self._code):
            return str(self._top / own) + "/" * path.endswith("/")
        return path

    def locate_argument(self, word: str) -> str:
        """`locate` for a path alone, or for one that follows `=`."""
        flag, sign, path = word.rpartition("=")
        return self.locate(word) if word.startswith("/") else f"{flag}{sign}{self.locate(path)}"

    @property
    def python_path(self) -> list[str]:
        """The copies of the user's installed packages, which must be found before those."""
        return [str(self._top / path) for path in self.snapshot.manifest.python_path]

    @contextmanager
    def imported(self) -> Iterator[None]:
        """Load the user's classes from here in this process."""
        before = sys.path[:]
        sys.path[:] = [*self.python_path, *map(self.locate, before)]
        self.snapshot.remember_keys()
        try:
            with loading_from(self.locate, self.root):
                yield
        finally:
            sys.path[:] = before


def _state(path: Path) -> tuple[int, int]:
    stat = path.lstat()
    return stat.st_size, stat.st_mtime_ns


def _merge(source: Path, target: Path) -> None:
    for path in [*source.iterdir()] if source.is_dir() else ():
        place = target / path.name
        if place.is_dir() and path.is_dir() and not path.is_symlink():
            _merge(path, place)
            path.rmdir()
        else:
            path.rename(place.with_name(f"{path.name}.1") if place.exists() else place)
