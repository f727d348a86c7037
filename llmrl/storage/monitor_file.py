"""Reading Stable-Baselines3's monitor files."""

from pathlib import Path

from llmrl.core.monitor import FLAGS, Monitor
from llmrl.storage.files import read_text
from llmrl.storage.tables import MAX_BYTES, Table, is_data, read_table

_ALIASES = {"is_success": "success", "timelimit.truncated": "timeout", **{f: f for f in FLAGS}}


def read_monitor(path: Path) -> Monitor:
    """Raises `BadInput`, with the line, for anything that is not plainly an episode."""
    text = read_text(path, "The monitor file", MAX_BYTES)
    if (table := episode_table(text, path)) is None:
        return Monitor([], [], {})
    point = table.decimal_mark(("r", "t", "l"))
    flags = {name: table.flags(name) for name in FLAGS if name in table.header}
    return Monitor(table.numbers("r", point), table.numbers("l", point, whole=True), flags)


def episode_table(text: str, path: Path) -> Table | None:
    """None if the file has not even a header yet."""
    if not any(is_data([line]) for line in text.splitlines()):
        return None
    fix = "Give a file that Stable-Baselines3's Monitor wrote, such as monitor.csv."
    return read_table(text, path, ("r", "l"), fix, _ALIASES)
