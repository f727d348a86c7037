"""Checks on the values of a command's flags, made before any work begins."""

import os
from pathlib import Path

from llmrl.core.errors import BadInput


def within(flag: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not low <= value <= high:
        raise BadInput(
            f"{flag} {value} is outside its range, {low} to {high:,}.\nChoose a value inside it."
        )


def can_write_in(folder: Path) -> bool:
    """A folder that does not exist yet is judged by the nearest one that does."""
    nearest = next(p for p in (folder, *folder.absolute().parents) if os.access(p, os.F_OK))
    return nearest.is_dir() and os.access(nearest, os.W_OK)
