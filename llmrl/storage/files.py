"""Reading users' files as they really save them, and writing ours whole or not at all."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from llmrl.core.errors import BadInput

MAX_BYTES = 5_000_000


def read_text(path: Path, what: str, limit: int = MAX_BYTES) -> str:
    """A UTF-8 file's text, with plain newlines and no BOM.

    `what` names the setting that gave the path, for the error message.
    """
    try:
        with path.expanduser().open("rb") as file:
            raw = file.read(limit + 1)
    except OSError as error:
        raise BadInput(f"{what}: cannot read {path} ({error.strerror}).\nCheck the path.") from None
    if len(raw) > limit:
        raise BadInput(f"{what}: {path} is over the limit of {limit:,} bytes.\nUse a smaller file.")
    try:
        text = raw.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(
            f"{what}: {path} is not UTF-8 text (byte {error.object[error.start]:#04x} on line "
            f"{line}).\nSave it as UTF-8."
        ) from None
    if "\0" in text:  # valid UTF-8, but in no text file
        raise BadInput(f"{what}: {path} is not UTF-8 text (it has zero bytes).\nSave it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def unique_keys(source: str) -> Callable[[list[tuple[str, Any]]], dict[str, Any]]:
    """An `object_pairs_hook` for which a key that appears twice is an error."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        data: dict[str, Any] = {}
        for key, value in pairs:
            if key in data:
                raise BadInput(f"{source} gives {key!r} twice.\nKeep one of them.")
            data[key] = value
        return data

    return unique


def read_json(path: Path, what: str, limit: int = MAX_BYTES) -> Any:
    """A JSON file's data. A key that appears twice is an error."""
    try:
        text = read_text(path, what, limit)
        return json.loads(text, object_pairs_hook=unique_keys(f"{what}: {path}"))
    except ValueError as error:
        raise BadInput(f"{what}: {path} is not valid JSON ({error}).\nMend it there.") from None
    except RecursionError:
        raise BadInput(f"{what}: {path} is nested too deeply.\nCheck the file.") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft that becomes `path` on leaving, so that a kill leaves the old content or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    yield draft
    with draft.open("ab") as file:
        os.fsync(file.fileno())
    draft.replace(path)


@contextmanager
def writing(path: Path) -> Iterator[TextIO]:
    with (
        replacing(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace") as file,
    ):
        yield file


def write_text(path: Path, text: str) -> None:
    with writing(path) as file:
        file.write(text)


def write_json(path: Path, data: object) -> None:
    """`write_text` for JSON data."""
    write_text(path, json.dumps(data, indent=2, allow_nan=False) + "\n")


def check_format(data: object, newest: int, path: Path) -> None:
    """Refuse a stored file whose format version this release does not know."""
    found = data.get("format") if isinstance(data, dict) else None
    if not isinstance(found, int) or found < 1:
        raise BadInput(f"{path} has no format number, so llmrl did not write it.\nCheck the path.")
    if found > newest:
        raise BadInput(
            f"{path} has format {found}, and this llmrl reads up to {newest}. "
            "Nothing was changed.\nUpgrade llmrl to open it."
        )
