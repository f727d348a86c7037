"""Reading a table with a header, such as Stable-Baselines3's progress.csv."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from llmrl.storage.tables import cell_value, read_table
from llmrl.trainers.script.log_text import table_text
from llmrl.trainers.script.records import Record, is_counter, log_of
from llmrl.trainers.script.series import Log, Series


def read(path: Path, wanted: Sequence[str], running: bool) -> Log:
    """The header is the line that has the first of `wanted`."""
    text, names = table_text(path, running), [name.lower() for name in wanted]
    aliases = {name: name for name in names}  # so that none may be there twice
    table = read_table(text, path, names[:1], "Check agent.score.", aliases, sparse=True)
    point, counted = table.decimal_mark(names), any(map(is_counter, filter(None, table.header)))
    records = [
        Record(
            {
                name: cell if (value := cell_value(cell, point)) is None else value
                for name, cell in zip(table.header, cells, strict=False)
                if cell or not any(cells)  # as pandas writes a row of NaN
            }
        )
        for _, cells in table.rows
        if any(cells) or not counted  # where rows are numbered, one with no number is padding
    ]
    last = table.rows[-1][1] if records else []
    if any(last) and not text.endswith("\n") and len(last) < len(table.header):
        records[-1] = Record({}, f"is cut short, on line {table.rows[-1][0]}")
    log = log_of(records, wanted)
    empty = Series([], "its column is empty")
    columns = {name: empty for name in wanted if name.lower() in table.header}
    return replace(log, series=columns | log.series, names=table.header)
