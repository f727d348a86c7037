"""Reading a table with a header, such as Stable-Baselines3's progress.csv."""

import csv
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from llmrl.storage.tables import SEPARATORS, cell_value, column_names, read_table
from llmrl.trainers.script.log_text import table_text
from llmrl.trainers.script.printed_numbers import NUMBER, number_in
from llmrl.trainers.script.records import Record, is_counter, log_of
from llmrl.trainers.script.series import Log, Series

_NAME = re.compile(r"[^:={}]*")


def read(path: Path, wanted: Sequence[str], running: bool) -> Log:
    """The header is the line that has the first of `wanted`."""
    text = table_text(path, running)
    names = [name.lower() for name in wanted] or columns_of(text)[-1:]
    aliases = {name: name for name in names}  # so that none may be there twice
    table = read_table(text, path, names[:1], "Check agent.score.", aliases, sparse=True)
    point = table.decimal_mark(names if wanted else table.header)
    counted = any(map(is_counter, filter(None, table.header)))
    records = [
        Record(
            {
                name: cell if (value := number_in(cell, point)) is None else value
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


def columns_of(text: str) -> list[str]:
    """The names in the widest line of names that has a row with a number below it, if any has."""
    lines = [line for line in text[:100_000].split("\n") if line.strip()][:50]
    headers = [
        [*filter(None, column_names(cells))]
        for separator in SEPARATORS
        for cells, below in pairwise(
            next(csv.reader([line], delimiter=separator)) for line in lines
        )
        if len(cells) == len(below)
        and all(_NAME.fullmatch(cell) and not NUMBER.fullmatch(cell.strip()) for cell in cells)
        and any(cell_value(cell.strip(), point) is not None for cell in below for point in ".,")
    ]
    return max(headers, key=len, default=[])
