"""A study's folder: making it, locking it and reading it."""

import fcntl
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from llmrl.core.codec import decode, encode
from llmrl.core.errors import BadInput
from llmrl.core.record import Record
from llmrl.core.spec import Spec
from llmrl.core.text import digest
from llmrl.search.journal import Journal
from llmrl.search.migrations import SPEC_FORMAT, current_spec
from llmrl.storage.files import check_format, read_json, write_json

SWEEP_FORMAT = SPEC_FORMAT  # it holds specs
SPEC_FILE = "spec.json"
SWEEP_FILE = "sweep.json"
PROGRESS_FILE = "progress.json"
CONFIG_COPY = ".hydra/conf"  # of the user's config folder
_LOCK_FILE = ".lock"
_LOCK_TRIES = 5  # as `is_locked` holds the lock for a moment
_USERS_FILES = ("snapshot", "trials", "workspace", "sides")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the folder's one writer. The system frees the lock when its process ends."""
    descriptor = os.open(folder / _LOCK_FILE, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        for _ in range(_LOCK_TRIES):
            if _takes_lock(descriptor, fcntl.LOCK_EX):
                break
            time.sleep(0.02)
        else:
            raise BadInput(
                f"{folder} is in use by another llmrl process.\nWait for it to end, or stop it."
            )
        yield
    finally:
        os.close(descriptor)


def is_locked(folder: Path) -> bool:
    """Whether a process is at work on the folder. Writes nothing."""
    try:
        with (folder / _LOCK_FILE).open("rb") as file:
            return not _takes_lock(file.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _takes_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def claimed(folder: Path, setting: str) -> Iterator[None]:
    """Make and lock a folder for something new. `setting` is the key that names the folder."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(
            f"{folder} cannot be made ({error.strerror}).\nChoose another {setting}."
        ) from None
    refuse_taken(folder, setting)
    with locked(folder):
        refuse_taken(folder, setting)
        yield


def refuse_taken(folder: Path, setting: str) -> None:
    if (folder / SPEC_FILE).exists() or (folder / SWEEP_FILE).exists():
        raise BadInput(
            f"{folder} already holds a study.\n"
            f"Continue it with `llmrl resume {folder}`, or choose another {setting}."
        )
    ours = ("journal.jsonl", "tape.jsonl", "summary.json", "best.json", ".hydra")
    taken = [name for name in ours if (folder / name).exists()]
    if taken:
        raise BadInput(
            f"{folder} already holds {taken[0]}, which a study would overwrite.\n"
            f"Choose another {setting}."
        )


def write_spec(folder: Path, spec: Spec) -> None:
    data = encode(spec)
    write_json(folder / SPEC_FILE, {"format": SPEC_FORMAT, "checksum": digest(data), **data})


def read_spec(folder: Path) -> Spec:
    path = folder / SPEC_FILE
    if not path.is_file():
        raise BadInput(
            f"{folder} is not a study folder: it has no {SPEC_FILE}.\n"
            "Give the folder that the study's plan named, once it has printed that plan."
        )
    data = read_json(path, "The study")
    check_format(data, SPEC_FORMAT, path)
    with _intact(path):
        stored_format = data.pop("format")
        if data.pop("checksum") != digest(data):  # an edit would mix two studies' trials
            raise ValueError
        return decode(Spec, current_spec(data, stored_format))


def studies_in(folder: Path) -> Iterator[Path]:
    """The studies in or below a folder. A file of the user's may be called spec.json too."""
    for parent, folders, files in os.walk(folder):
        if SPEC_FILE in files:
            yield Path(parent).resolve()
        if SPEC_FILE in files or SWEEP_FILE in files:
            folders[:] = [name for name in folders if name not in _USERS_FILES]


def read_study(folder: Path) -> Record:
    """A study as it stands, running or not. Changes nothing."""
    return Journal(folder, read_spec(folder)).record


def is_complete(folder: Path, record: Record) -> bool:
    """Whether the study has ended, and has written its last files too."""
    written = (folder / "summary.json").exists() and not (folder / PROGRESS_FILE).exists()
    return record.finished and written


@dataclass(frozen=True)
class Sweep:
    """`hydra` holds the overrides that chose the launcher. `specs` is by study folder."""

    hydra: Sequence[str]
    specs: Mapping[Path, Spec]


def write_sweep(folder: Path, hydra: Sequence[str], specs: Mapping[str, Spec]) -> None:
    """One file for all the studies, by subfolder, so that a sweep exists whole or not at all."""
    studies = {subfolder: encode(spec) for subfolder, spec in specs.items()}
    write_json(folder / SWEEP_FILE, {"format": SWEEP_FORMAT, "hydra": hydra, "studies": studies})


def read_sweep(folder: Path) -> Sweep:
    path = folder / SWEEP_FILE
    data = read_json(path, "The sweep", limit=2**31)
    check_format(data, SWEEP_FORMAT, path)
    with _intact(path):
        specs = {
            folder / name: decode(Spec, current_spec(spec, data["format"]))
            for name, spec in data["studies"].items()
        }
        return Sweep(data["hydra"], specs)


def studies_of(folder: Path) -> list[Path]:
    """The study in a folder, or those of the sweep there that have been written down."""
    if not (folder / SWEEP_FILE).is_file():
        read_spec(folder)
        return [folder]
    if studies := [study for study in read_sweep(folder).specs if (study / SPEC_FILE).is_file()]:
        return studies
    raise BadInput(
        f"The sweep in {folder} has not begun a study yet.\nWait a moment, or resume it."
    )


def lone_study(folder: Path) -> Path:
    """The study of a sweep that has only one, as `-m` without commas makes. Else the folder."""
    if (folder / SWEEP_FILE).is_file() and len(specs := read_sweep(folder).specs) == 1:
        return next(iter(specs))
    return folder


def sweep_of(study: Path) -> Path | None:
    """The folder of the sweep that lists this study."""
    study = study.resolve()
    sweeps = (folder for folder in study.parents if (folder / SWEEP_FILE).is_file())
    return next((folder for folder in sweeps if study in read_sweep(folder).specs), None)


@contextmanager
def _intact(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, AttributeError, TypeError):
        raise BadInput(
            f"{path} is damaged or was edited. Nothing was changed.\nRestore the file from a copy."
        ) from None
