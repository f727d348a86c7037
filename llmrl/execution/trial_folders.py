"""The folders of a script's trials: one for each try, free of keys, and bounded in size.

Each has `command.txt`, `stdout.txt`, `stderr.txt` and whatever the script saved, and may be deleted
afterwards. Of an output longer than 20 MB, the last 10 to 20 MB are kept. Past `limits.disk_mb`,
the oldest folders lose their large files and then their small ones, but the model from the final
test's first seed always stays.
"""

import itertools
import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from llmrl.keys.masked_files import mask_files

WORKSPACE, EVALUATION = "workspace", "evaluation"
IN_USE = ".in-use"

_LARGE = 100_000  # bytes
_OURS = ("command.txt", "stdout.txt", "stderr.txt")


def next_try(wanted: Path) -> Path:
    """A new folder. An earlier try keeps its own, which may hold stale results or be running."""
    wanted.parent.mkdir(parents=True, exist_ok=True)
    for attempt in itertools.count(1):
        folder = wanted if attempt == 1 else wanted.with_name(f"{wanted.name}-try{attempt}")
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


def last_try(first: Path) -> Path:
    later = first.parent.glob(f"{first.name}-try*")
    return max(later, key=lambda folder: int(folder.name.rpartition("try")[2]), default=first)


def files_in(folder: Path) -> list[tuple[Path, int]]:
    """Each file with its size. Links are not followed."""
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return [(path, path.stat().st_size) for path in paths if not path.is_symlink()]


def remove_abandoned(trials: Path) -> None:
    """A trial that was killed leaves its copy of the project, and files that are not masked."""
    for mark in list(trials.glob(f"*/*/{WORKSPACE}/{IN_USE}")):
        for copy in (mark.parents[1] / EVALUATION / WORKSPACE, mark.parent):
            shutil.rmtree(copy, ignore_errors=True)
        mask_files(mark.parents[1])


class DiskLimit:
    """Keeps all trials within `megabytes`. The oldest lose their large files, then their small."""

    def __init__(self, trials: Path, megabytes: int) -> None:
        self._trials, self._limit = trials, megabytes * 2**20
        self._sizes: dict[Path, int] = {}

    def enforce(self, kept: Collection[Path], last: Collection[str]) -> int:
        """The folders in `kept` stay whole, and the candidates in `last` go last. Returns bytes."""
        for folder in set(self._trials.glob("*/*")) - self._sizes.keys():
            if not (folder / WORKSPACE / IN_USE).exists():
                self._sizes[folder] = sum(size for _, size in files_in(folder))
        total = before = sum(self._sizes.values())
        spare = [folder for folder in self._sizes if folder not in kept and folder.is_dir()]
        spare.sort(key=lambda folder: (folder.parent.name in last, folder.stat().st_mtime))
        for least, folder in itertools.product((_LARGE, 0), spare):
            if total <= self._limit:
                break
            for path, size in files_in(folder):
                if size > (_LARGE if path.name in _OURS else least):
                    path.unlink()
                    self._sizes[folder], total = self._sizes[folder] - size, total - size
        return before - total
