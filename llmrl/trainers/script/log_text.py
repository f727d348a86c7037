"""The text of a log, which its script may still be writing."""

import os
from pathlib import Path

from llmrl.core.text import without_colours
from llmrl.storage.files import read_text
from llmrl.storage.tables import MAX_BYTES


def table_text(path: Path, running: bool) -> str:
    """While the script is `running`, a line without its end may stop in the middle of a number."""
    text = read_text(path, "agent.results", MAX_BYTES)
    return text[: text.rfind("\n") + 1] if running else text


def printed_text(path: Path, running: bool) -> str:
    """As `table_text`, for output that may have colours and stray bytes, and be of any length."""
    text = without_colours(tail(path, MAX_BYTES))
    return text[: text.rfind("\n") + 1] if running else text


def tail(path: Path, size: int) -> str:
    """The end of a file, from the start of a line if it was cut."""
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        start = max(file.seek(0, os.SEEK_END) - size, 0)
        file.seek(start)
        text = (
            file.read(size)
            .decode("utf-8-sig", errors="replace")
            .replace("\r\n", "\n")
            .replace("\r", "\n")
        )
    return (text.partition("\n")[2] or text) if start else text
