"""A working copy of a snapshot, in which the user's code finds everything where it expects."""

import os
import shutil
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from llmrl.core.errors import BadInput
from llmrl.execution.snapshot import Snapshot
from llmrl.execution.trial_folders import IN_USE
from llmrl.keys.redaction import is_secret_file, redact
from llmrl.runtime.loading import loading_from

_imported: list[Snapshot] = []


class Workspace:
    """The project's tree again under `root`. Whatever is written there belongs to the study."""

    def __init__(self, snapshot: Snapshot, root: Path) -> None:
        self.snapshot, self.root = snapshot, root.absolute()
        manifest = snapshot.manifest
        # Code that looks at its folder's name finds the right one.
        self._top = self.root / (manifest.top.name or "root")
        self.project = self._top / manifest.project
        self.output = self.root / ".output"  # for confined code whose output is kept apart
        self._own = {*manifest.copies, *manifest.folders}
        self._code = {path for path in manifest.key_files if path.suffix == ".py"}
        self._placed: dict[Path, tuple[int, int]] = {}

    def fill(self, edits: Mapping[str, str] | None = None) -> None:
        """With `edits`, texts by their files' paths from the project, it is for confined code.

        Such a copy holds no key, and of the linked files only those that are watched.
        """
        snapshot, manifest = self.snapshot, self.snapshot.manifest
        private, links = set(manifest.private), manifest.links
        texts = {self.project / path: text for path, text in (edits or {}).items()}
        if edits is not None:
            links = (*(path for path in links if path in manifest.watched), *snapshot.environments)
            keys = set(manifest.key_files) & set(manifest.links)
            texts = {self._top / path: _without_keys(snapshot.live / path) for path in keys} | texts
            self.output.mkdir(parents=True, exist_ok=True)
        self.root.mkdir(parents=True, exist_ok=True)
        (self.root / IN_USE).touch()
        for folder in manifest.folders:
            (self._top / folder).mkdir(parents=True, exist_ok=True)
        for path in (*manifest.copies, *links):
            place = self._top / path
            place.unlink(missing_ok=True)
            if path in self._own or path in private:
                shutil.copy2(
                    snapshot.copy_of(path) if path in self._own else snapshot.live / path, place
                )
            else:
                place.symlink_to(snapshot.live / path)
            self._placed[place] = _state(place)
        for place, text in texts.items():
            self._write(place, text)

    def _write(self, place: Path, text: str) -> None:
        """Never through a link, which leads to the user's own file."""
        if not place.parent.resolve().is_relative_to(self.root.resolve()):
            raise BadInput(
                f"{place.relative_to(self.project)} lies in a folder that the snapshot only links."
                "\nMove it out of that folder to edit it."
            )
        if place.is_symlink():
            place.unlink()
        place.parent.mkdir(parents=True, exist_ok=True)
        place.write_bytes(text.encode())
        self._placed[place] = _state(place)

    @property
    def writable(self) -> tuple[Path, Path]:
        """The folders in which confined code may write: the copy, and `output`."""
        return self._top, self.output

    def is_input(self, path: Path) -> bool:
        """Whether `fill` put this here, and it has not been written to since."""
        return path in self._placed and _state(path) == self._placed[path]

    def strip(self) -> None:
        """Leave only what was written since `fill`."""
        for place, state in self._placed.items():
            with suppress(FileNotFoundError, NotADirectoryError):
                if _state(place) == state:
                    place.unlink()
        self._placed.clear()
        for folder, _, _ in os.walk(self.root, topdown=False):
            if Path(folder).name == "__pycache__":
                shutil.rmtree(folder, ignore_errors=True)
            elif Path(folder) != self.project:
                with suppress(OSError):
                    Path(folder).rmdir()

    def empty_into(self, folder: Path, taken: Collection[str] = ()) -> None:
        """Move what was written in the project's folder. What was written beside it stays.

        Nothing goes into a folder whose name is `taken`.
        """
        self.strip()
        for source in (self.output, self.project):
            _merge(source, folder, taken)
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

    def with_relative_paths(self, text: str) -> str:
        """A message may go into a prompt, which must not depend on where the copy is."""
        return text.replace(f"{self.project}/", "").replace(str(self.project), ".")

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
        _imported.append(self.snapshot)
        try:
            with loading_from(self.locate, self.root):
                yield
        finally:
            sys.path[:] = before
            _imported.pop()


def imported_snapshot() -> Snapshot | None:
    """The one from which this process loads the user's classes, if any."""
    return _imported[-1] if _imported else None


def _state(path: Path) -> tuple[int, int]:
    stat = path.lstat()
    return stat.st_size, stat.st_mtime_ns


def _without_keys(file: Path) -> str:
    """An empty .env keeps python-dotenv from looking further up, where it would be refused."""
    return "" if is_secret_file(file.name) else redact(file.read_text("utf-8", "replace"))


def _merge(source: Path, target: Path, taken: Collection[str] = ()) -> None:
    for path in [*source.iterdir()] if source.is_dir() else ():
        place = target / path.name
        if place.is_dir() and path.is_dir() and not (path.is_symlink() or path.name in taken):
            _merge(path, place)
            path.rmdir()
            continue
        while place.exists() or place.name in taken:
            place = place.with_name(f"{place.name}.1")
        path.rename(place)
