"""Columns of numbers in a CSV file, as a program writes it or as a spreadsheet saves it again."""

import csv
import io
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from llmrl.core.errors import BadInput
from llmrl.core.text import shorten

MAX_BYTES = 50_000_000

_HEADER_WITHIN = 50  # lines
_SEPARATORS = ",;\t|"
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


@dataclass(frozen=True)
class Table:
    """In a `sparse` one, an empty cell is a value that was not logged."""

    path: Path
    header: list[str]
    rows: list[Row]
    separator: str
    sparse: bool

    def decimal_mark(self, names: Iterable[str]) -> str:
        """Taken from the first number that can be read in one way only."""
        doubtful = None
        for name in names:
            for line, cell in self._column(name) if name in self.header else ():
                fits = [mark for mark, form in _NUMBERS.items() if form.fullmatch(_bare(cell))]
                if len(fits) == 1:
                    return fits[0]
                if _EITHER_MARK.fullmatch(_bare(cell)):
                    doubtful = doubtful or (line, name, cell)
        if doubtful and (self.separator != "," or "," in doubtful[2]):
            raise self._refusal(*doubtful, "may hold a decimal mark or a thousands mark")
        return "."

    def numbers(self, name: str, point: str, whole: bool = False) -> list[float]:
        values, group = [], ".,".replace(point, "")
        for line, cell in self._column(name):
            bare, value = _bare(cell), math.nan
            if _NUMBERS[point].fullmatch(bare) and re.match(r"[+-]?[.,]?\d", bare):
                value = float(bare.replace(group, "").replace(point, "."))
            if self.sparse and bare.lstrip("+-") in ("nan", "inf"):
                value = float(bare)  # which fails the trial only if it is among the last
            elif not abs(value) < _LARGEST:
                raise self._refusal(line, name, cell, f"is not a number such as 1{point}5")
            if whole and (value < 0 or value % 1):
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
        cells = ((line, row[index] if index < len(row) else "") for line, row in self.rows)
        return ((line, cell) for line, cell in cells if cell or not self.sparse)

    def _refusal(self, line: int, name: str, cell: str, problem: str) -> BadInput:
        return BadInput(
            f"{self.path}, line {line}: {name}={shorten(cell, 40)!r} {problem}.\n"
            "Mend it, with no thousands marks, or remove the row if it is not data."
        )


def read_table(
    text: str,
    path: Path,
    needed: Collection[str],
    fix: str,
    aliases: Mapping[str, str] | None = None,
    sparse: bool = False,
) -> Table:
    """The rows below the header, which `find_header` finds with the same arguments."""
    try:
        start, separator, header = find_header(text, path, needed, fix, aliases)
        rows = [
            (line, cells)
            for line, cells in _rows(text, separator)
            if line > start and is_data(cells) and column_names(cells, aliases) != header
        ]
    except csv.Error as error:
        raise BadInput(f"{path} is not a CSV file ({error}).\n{fix}") from None
    width = max(index for index, name in enumerate(header) if name) + 1
    for line, cells in rows:
        if (len(cells) < width and not sparse) or any(cells[len(header) :]):
            raise BadInput(
                f"{path}, line {line}: the row has {len(cells)} cells, and the header has {width}."
                "\nMend the row, or remove it if it is not whole."
            )
    return Table(path, header, rows, separator, sparse)


def find_header(
    text: str,
    path: Path,
    needed: Collection[str],
    fix: str,
    aliases: Mapping[str, str] | None = None,
) -> tuple[int, str, list[str]]:
    """The number, separator and names of the first line that names the `needed` columns.

    Those and the `aliases`' columns may not be there twice. `fix` is for a file with no such line.
    It may raise `csv.Error`.
    """
    heads = [
        (line, separator, column_names(cells, aliases))
        for line, words in enumerate(islice(io.StringIO(text), _HEADER_WITHIN), 1)
        for separator in _SEPARATORS
        for _, cells in islice(_rows(words, separator), 1)
    ]
    found = next((head for head in heads if set(needed) <= set(head[2])), None)
    if found is None:
        widest = max((head[2] for head in heads), key=len, default=[])
        raise BadInput(
            f"{path} has no header with the columns {' and '.join(needed)} in its first "
            f"{_HEADER_WITHIN} lines. It has {shorten(', '.join(widest), 300) or 'none'}.\n{fix}"
        )
    line, _, header = found
    for name in (*needed, *(aliases or {}).values()):
        if header.count(name) > 1:
            raise BadInput(f"{path}, line {line}: two columns are {name}.\nKeep one of them.")
    return found


def column_names(cells: Iterable[str], aliases: Mapping[str, str] | None = None) -> list[str]:
    """In lower case. Files that were joined leave a byte order mark before each later header."""
    names = (cell.strip("\ufeff \t\n").lower() for cell in cells)
    return [aliases.get(name, name) if aliases else name for name in names]


def _rows(text: str, separator: str) -> Iterator[Row]:
    """Each line is read alone, so that a stray quote in a title cannot swallow rows."""
    for line, words in enumerate(text.split("\n"), 1):
        cells = next(csv.reader([words], delimiter=separator, skipinitialspace=True))
        yield line, [cell.strip() for cell in cells]


def is_data(cells: Sequence[str]) -> bool:
    """A comment begins `#{` or `# `. A spreadsheet's `#N/A` is a broken value, and so data."""
    joined = "".join(cells).strip()
    return bool(joined) and not re.match(r'"?#([{\s]|$)', joined)


def _bare(cell: str) -> str:
    return re.sub(r"[\s'](?=\d{3})", "", cell.lower().replace("\N{MINUS SIGN}", "-"))
