"""Stable-Baselines3 monitor files, as written or as a spreadsheet saves them again."""

import csv
import io
import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from llmrl.core.errors import BadInput
from llmrl.core.files import read_text
from llmrl.core.monitor import FLAGS, Monitor, summary
from llmrl.core.segments import Episode
from llmrl.core.text import shorten
from llmrl.report.wording import csv_text

__all__ = ["FLAGS", "MAX_BYTES", "Monitor", "monitor_text", "read_monitor", "summary"]

MAX_BYTES = 50_000_000

_HEADER_WITHIN = 50  # lines
_SEPARATORS = ",;\t|"
_ALIASES = {"is_success": "success", "timelimit.truncated": "timeout"}
# Spreadsheets write True and False in their user's language.
_TRUE = {"true", "1", "1.0", "1,0", "yes", "y", "wahr", "vrai", "verdadero", "vero", "waar"}
_FALSE = {"false", "0", "0.0", "0,0", "no", "n", "falsch", "faux", "falso", "onwaar"}
_EITHER_MARK = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_NUMBERS = {
    point: re.compile(rf"[+-]?([1-9]\d{{0,2}}([{group}]\d{{3}})+|\d*)([{point}]\d*)?(e[+-]?\d+)?")
    for point, group in (".,", ",.")
}
_LARGEST = 1e100

Row = tuple[int, list[str]]


def monitor_text(episodes: Sequence[Episode], flags: Sequence[str], env: str) -> str:
    """A monitor file. Its clock starts with the segment."""
    rows = [
        [episode.reward, episode.length, episode.seconds, *(getattr(episode, f) for f in flags)]
        for episode in episodes
    ]
    head = json.dumps({"t_start": 0.0, "env_id": env})
    return f"#{head}\n{csv_text([['r', 'l', 't', *flags], *rows])}"


def read_monitor(path: Path) -> Monitor:
    """Raises `BadInput`, with the line, for anything that is not plainly an episode."""
    text = read_text(path, "summarize", MAX_BYTES)
    if not any(_is_data([line]) for line in text.splitlines()):
        return Monitor([], [], {})
    try:
        separator, start, header = _find_header(text, path)
        rows = [
            (line, cells)
            for line, cells in _rows(text, separator)
            if line > start and _is_data(cells) and _names(cells) != header
        ]
    except csv.Error as error:
        raise BadInput(f"{path} is not a CSV file ({error}).\nGive a monitor.csv.") from None
    for name in ("r", "l", *FLAGS):
        if header.count(name) > 1:
            raise BadInput(f"{path}, line {start}: two columns are {name}.\nKeep one of them.")
    width = max(index for index, name in enumerate(header) if name) + 1
    for line, cells in rows:
        if len(cells) < width or any(cells[len(header) :]):
            raise BadInput(
                f"{path}, line {line}: the row has {len(cells)} cells, and the header has {width}."
                "\nMend the row, or remove it if it is not a whole episode."
            )
    table = _Table(path, header, rows)
    point = table.decimal_mark(separator)
    flags = {name: table.flags(name) for name in FLAGS if name in header}
    return Monitor(table.numbers("r", point), table.numbers("l", point), flags)


@dataclass(frozen=True)
class _Table:
    path: Path
    header: list[str]
    rows: list[Row]

    def decimal_mark(self, separator: str) -> str:
        """Taken from the first number that can be read in one way only."""
        doubtful = None
        for name in ("r", "t", "l"):
            for line, cell in self._column(name) if name in self.header else ():
                fits = [mark for mark, form in _NUMBERS.items() if form.fullmatch(_bare(cell))]
                if len(fits) == 1:
                    return fits[0]
                if _EITHER_MARK.fullmatch(_bare(cell)):
                    doubtful = doubtful or (line, name, cell)
        if doubtful and (separator != "," or "," in doubtful[2]):
            raise self._refusal(*doubtful, "may hold a decimal mark or a thousands mark")
        return "."

    def numbers(self, name: str, point: str) -> list[float]:
        values, group = [], ".,".replace(point, "")
        for line, cell in self._column(name):
            bare, value = _bare(cell), math.nan
            if _NUMBERS[point].fullmatch(bare) and re.match(r"[+-]?[.,]?\d", bare):
                value = float(bare.replace(group, "").replace(point, "."))
            if not abs(value) < _LARGEST:
                raise self._refusal(line, name, cell, f"is not a number such as 1{point}5")
            if name == "l" and (value < 0 or value % 1):
                raise self._refusal(line, name, cell, "is not a whole number of steps")
            values.append(value)
        return values

    def flags(self, name: str) -> list[bool]:
        for line, cell in self._column(name):
            if cell.lower() not in _TRUE and cell.lower() not in _FALSE:
                raise self._refusal(line, name, cell, "is neither True nor False")
        return [cell.lower() in _TRUE for _, cell in self._column(name)]

    def _column(self, name: str) -> Iterator[tuple[int, str]]:
        index = self.header.index(name)
        return ((line, cells[index]) for line, cells in self.rows)

    def _refusal(self, line: int, name: str, cell: str, problem: str) -> BadInput:
        return BadInput(
            f"{self.path}, line {line}: {name}={shorten(cell, 40)!r} {problem}.\n"
            "Mend it, with no thousands marks, or remove the row if it is not an episode."
        )


def _find_header(text: str, path: Path) -> tuple[str, int, list[str]]:
    """The separator, the header's line and its names."""
    for line, words in enumerate(islice(io.StringIO(text), _HEADER_WITHIN), 1):
        for separator in _SEPARATORS:
            for _, cells in _rows(words, separator):
                if {"r", "l"} <= set(names := _names(cells)):
                    return separator, line, names
    raise BadInput(
        f"{path} has no header with the columns r and l in its first {_HEADER_WITHIN} lines.\n"
        "Give a file that Stable-Baselines3's Monitor wrote, such as monitor.csv."
    )


def _rows(text: str, separator: str) -> Iterator[Row]:
    """Each line is read alone, so that a stray quote in a title cannot swallow episodes."""
    for line, words in enumerate(text.split("\n"), 1):
        cells = next(csv.reader([words], delimiter=separator, skipinitialspace=True))
        yield line, [cell.strip() for cell in cells]


def _names(cells: Sequence[str]) -> list[str]:
    return [_ALIASES.get(cell.lower(), cell.lower()) for cell in cells]


def _is_data(cells: Sequence[str]) -> bool:
    """A comment begins `#{` or `# `. A spreadsheet's `#N/A` is a broken value, and so data."""
    joined = "".join(cells).strip()
    return bool(joined) and not re.match(r'"?#([{\s]|$)', joined)


def _bare(cell: str) -> str:
    return re.sub(r"[\s'](?=\d{3})", "", cell.lower().replace("\N{MINUS SIGN}", "-"))
