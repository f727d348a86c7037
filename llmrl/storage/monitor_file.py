"""Reading Stable-Baselines3's monitor files."""

from pathlib import Path

from llmrl.core.monitor import FLAGS, Monitor
from llmrl.storage.files import read_text
from llmrl.storage.tables import MAX_BYTES, is_data, read_table

_ALIASES = {"is_success": "success", "timelimit.truncated": "timeout", **{f: f for f in FLAGS}}


def read_monitor(path: Path) -> Monitor:
    """Raises `BadInput`, with the line, for anything that is not plainly an episode."""
    text = read_text(path, "The monitor file", MAX_BYTES)
    if not any(is_data([line]) for line in text.splitlines()):
        return Monitor([], [], {})
    fix = "Give a file that Stable-Baselines3's Monitor wrote, such as monitor.csv."
    table = read_table(text, path, ("r", "l"), fix, _ALIASES)
    point = table.decimal_mark(("r", "t", "l"))
    flags = {name: table.flags(name) for name in FLAGS if name in table.header}
    return Monitor(table.numbers("r", point), table.numbers("l", point, whole=True), flags)
