"""A study's copy of the user's code, and fingerprints of the data that stays where it is."""

import hashlib
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from llmrl.core.codec import decode, encode
from llmrl.core.errors import Halt
from llmrl.execution.inventory import Inventory, Sources, matches
from llmrl.execution.revisions import Differences
from llmrl.keys.redaction import remember_secrets_in
from llmrl.storage.files import check_format, read_json, write_json

SNAPSHOT_FORMAT = 1
FOLDER = "snapshot"

_MANIFEST, _FILES = "manifest.json", "files"
_ALL_HASHED = 64 * 2**20  # bytes


@dataclass(frozen=True)
class Fingerprint:
    """A file with a `digest` may be touched, or put back, and still be the same."""

    size: int
    modified_ns: int
    digest: str = ""


@dataclass(frozen=True)
class Manifest:
    """Paths are from `top`, but for `watched`, which may be absolute. See `Inventory`.

    `study` is where the snapshot was taken. A watched folder has no fingerprint, as listing it
    could take minutes: it has changed if anything in it is newer than `taken_ns`.
    """

    top: Path
    project: Path
    study: Path
    taken_ns: int
    copies: tuple[Path, ...]
    folders: tuple[Path, ...]
    links: tuple[Path, ...]
    private: tuple[Path, ...]
    outputs: tuple[Path, ...]
    key_files: tuple[Path, ...]
    python_path: tuple[Path, ...]
    watched: dict[Path, Fingerprint | None]


@dataclass(frozen=True)
class Snapshot:
    """`live` is where `manifest.top` is now, as the project may have moved with its study."""

    folder: Path
    manifest: Manifest
    live: Path

    @classmethod
    def take(cls, sources: Sources, study: Path) -> "Snapshot":
        """The manifest is written last, so a snapshot exists whole or not at all."""
        folder = study.absolute() / FOLDER
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        taken_ns = folder.stat().st_mtime_ns  # by the file system's clock
        found = Inventory(sources, study.absolute())
        top = Path(os.path.commonpath(found.folders))

        def below(paths: Sequence[Path] | set[Path]) -> tuple[Path, ...]:
            return tuple(path.relative_to(top) for path in sorted(paths))

        for path, content in found.copies.items():
            copy = folder / _FILES / path.relative_to(top)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)
            copy.chmod(path.stat().st_mode | 0o600)
        reached = found.links | found.copies.keys()
        manifest = Manifest(
            top=top,
            project=sources.project.relative_to(top),
            study=study.absolute(),
            taken_ns=taken_ns,
            copies=below(set(found.copies)),
            folders=below(found.folders),
            links=below(found.links),
            private=below(found.private),
            outputs=below(found.outputs),
            key_files=below(found.key_files),
            python_path=tuple(path.relative_to(top) for path in found.python_path),
            watched={
                path.relative_to(top) if path in reached else path: fingerprint
                for path, fingerprint in _fingerprints(found.watched, found.key_files)
            },
        )
        return cls(folder, manifest, top)._saved()

    @classmethod
    def read(cls, study: Path) -> "Snapshot | None":
        folder = study.absolute() / FOLDER
        if not (path := folder / _MANIFEST).exists():
            return None
        data = read_json(path, "The snapshot", limit=2**28)
        check_format(data, SNAPSHOT_FORMAT, path)
        manifest = decode(Manifest, data)
        live, project = manifest.top, manifest.top / manifest.project
        if not project.exists() and manifest.study.is_relative_to(manifest.top):
            live = Path(os.path.normpath(study.absolute() / os.path.relpath(live, manifest.study)))
        return cls(folder, manifest, live)

    def shared_with(self, study: Path) -> "Snapshot":
        """The same snapshot in another folder, so that a sweep's study can be moved alone."""
        folder = study.absolute() / FOLDER
        shutil.rmtree(folder, ignore_errors=True)
        if self.manifest.copies:
            shutil.copytree(self.folder / _FILES, folder / _FILES)
        place = self.manifest.study / os.path.relpath(study.absolute(), self.folder.parent)
        return Snapshot(folder, replace(self.manifest, study=place), self.live)._saved()

    def ignoring(self, patterns: Sequence[str]) -> "Snapshot":
        """From now on, trials do not see these linked files, and their changes do not matter."""
        manifest, project = self.manifest, self.live / self.manifest.project

        def kept(path: Path) -> bool:
            return not matches(self.live / path, project, patterns)

        manifest = replace(
            manifest,
            links=tuple(filter(kept, manifest.links)),
            watched={path: each for path, each in manifest.watched.items() if kept(path)},
        )
        return replace(self, manifest=manifest)._saved()

    def overlaid(self, files: Differences) -> "Snapshot":
        """The same with a revision's version of these files. Earlier output stays left out."""
        manifest = self.manifest
        copies, folders, links = set(manifest.copies), set(manifest.folders), set(manifest.links)
        paths = {p.relative_to(self.live): f for p, f in files.items() if self.live in p.parents}
        for path, file in paths.items():
            if set(path.parents) & set(manifest.outputs) and path not in copies:
                continue
            for folder in reversed(path.parents):
                if folder in links:  # what it holds is linked in its place
                    links |= {folder / each.name for each in (self.live / folder).iterdir()}
            folders |= set(path.parents)
            links -= {path, *path.parents}
            copies.discard(path)
            if file:
                file.write(self.copy_of(path))
                copies.add(path)
        manifest = replace(
            manifest,
            copies=tuple(sorted(copies)),
            folders=tuple(sorted(folders)),
            links=tuple(sorted(links)),
            watched={path: each for path, each in manifest.watched.items() if path not in paths},
        )
        return replace(self, manifest=manifest)._saved()

    def copy_of(self, path: Path) -> Path:
        return self.folder / _FILES / path

    def differs_from(self, texts: Mapping[str, str]) -> bool:
        """Whether any of these files, by its path from the project, has another text here."""
        copies = {self.copy_of(self.manifest.project / path): text for path, text in texts.items()}
        return any(not p.is_file() or p.read_bytes() != text.encode() for p, text in copies.items())

    @property
    def environments(self) -> list[Path]:
        """The linked folders that hold a Python."""
        return [
            path for path in self.manifest.links if os.access(self.live / path / "bin/python", 0)
        ]

    def remember_keys(self) -> None:
        remember_secrets_in(self.live / path for path in self.manifest.key_files)

    def changed(self) -> tuple[Path, Path] | None:
        """A file that trials read in place and is not as it was, and the name to ignore it by."""
        project = self.live / self.manifest.project
        for path, known in self.manifest.watched.items():
            source = self.live / path
            found: Path | None = source
            if source.exists() and known is None:
                found = next(_newer(source, self.manifest.taken_ns), None)
            if found and not (known and source.exists() and _is_same(source, known)):
                inside = source.is_relative_to(project)
                return found, source.relative_to(project) if inside else source
        return None

    def verify(self) -> None:
        """Raises `Halt` if anything that trials read in place is not as it was."""
        if changed := self.changed():
            path, name = changed
            raise Halt(
                f"{path} {'has changed' if path.exists() else 'is gone'} since the study began, so "
                "new trials could not be compared with earlier ones.\nPut it back as it was, or "
                "start a new study. If trials do not read it, resume with "
                f"\"snapshot.ignore=['{name}']\"."
            )

    def _saved(self) -> "Snapshot":
        write_json(self.folder / _MANIFEST, {"format": SNAPSHOT_FORMAT, **encode(self.manifest)})
        return self


def _fingerprints(paths: set[Path], keys: set[Path]) -> Iterator[tuple[Path, Fingerprint | None]]:
    """The smallest files are hashed. A key's hash is cut short, or guesses could be tested."""
    room = _ALL_HASHED
    for path, stat in sorted(((p, p.stat()) for p in paths), key=lambda pair: pair[1].st_size):
        if path.is_dir():
            yield path, None
            continue
        room -= stat.st_size
        digest = _digest(path)[: 4 if path in keys else None] if room >= 0 else ""
        yield path, Fingerprint(stat.st_size, stat.st_mtime_ns, digest)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_same(path: Path, known: Fingerprint) -> bool:
    stat = path.stat()
    if stat.st_size != known.size:
        return False
    if stat.st_mtime_ns == known.modified_ns:
        return True
    return bool(known.digest) and _digest(path).startswith(known.digest)


def _newer(folder: Path, than_ns: int) -> Iterator[Path]:
    """What was written, added or removed. Python's caches and hidden files do not count."""
    has_cache = False
    with os.scandir(folder) as entries:
        for entry in entries:
            has_cache |= entry.name == "__pycache__"
            if entry.name == "__pycache__" or entry.name.startswith("."):
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from _newer(Path(entry.path), than_ns)
            elif entry.stat(follow_symlinks=False).st_ctime_ns > than_ns:
                yield Path(entry.path)
    if not has_cache and folder.stat().st_mtime_ns > than_ns:
        yield folder
