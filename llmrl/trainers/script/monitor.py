"""Reading one of Stable-Baselines3's monitor files, in which each row is an episode."""

import math
import re
from collections.abc import Collection
from itertools import accumulate
from pathlib import Path

from llmrl.storage.monitor_file import episode_table
from llmrl.trainers.script.log_text import table_text
from llmrl.trainers.script.printed_numbers import number_in
from llmrl.trainers.script.series import Log, Point, Series

_START = re.compile(r't_start"+:\s*"*(\d+\.?\d*(?:[eE][-+]?\d+)?)')
_COLUMNS = {"score": "r", "is_success": "success", "timelimit.truncated": "timeout"}


def read(path: Path, wanted: Collection[str], running: bool) -> Log:
    text = table_text(path, running)
    table = episode_table(text, path)
    started = float(found[1]) if (found := _START.search(text)) else None
    if table is None or not table.rows:
        return Log({}, started=started)
    point = table.decimal_mark(("r", "t", "l"))
    steps = [*accumulate(table.numbers("l", point, whole=True))]

    def values(column: str) -> list[float]:
        numbers = (number_in(cell, point) for _, cell in table.column(column))
        return [math.nan if number is None else number for number in numbers]

    span = None
    if started is not None and "t" in table.header:
        seconds = values("t")
        span = started + seconds[0], started + max(seconds)
    names = wanted or ["score" if name == "r" else name for name in table.header if name]
    columns = {name: _COLUMNS.get(name.lower(), name.lower()) for name in names}
    series = {
        name: Series([*map(Point, steps, values(column))], episodes=True, span=span)
        for name, column in columns.items()
        if column in table.header
    }
    return Log(series, ["score", *table.header], int(steps[-1]), started)
