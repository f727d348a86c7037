"""Columns of numbers in a CSV file, as a program writes it or as a spreadsheet saves it again."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from llmrl.core.errors import BadInput
from llmrl.core.text import shorten

MAX_BYTES = 50_000_000
SEPARATORS = ",;\t|"
LARGEST = 1e100  # so that sums of squares stay finite

_HEADER_WITHIN = 50  # lines
# Spreadsheets write True and False in their user's language.
_TRUE = {"true", "1", "1.0", "1,0", "yes", "y", "wahr", "vrai", "verdadero", "vero", "waar"}
_FALSE = {"false", "0", "0.0", "0,0", "no", "n", "falsch", "faux", "falso", "onwaar"}
_EITHER_MARK = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_NUMBERS = {
    point: re.compile(rf"[+-]?([1-9]\d{{0,2}}([{group}]\d{{3}})+|\d*)([{point}]\d*)?(e[+-]?\d+)?")
    for point, group in (".,", ",.")
}

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    rows: list[Row]
    separator: str

    def decimal_mark(self, names: Iterable[str]) -> str:
        """Taken from the first number that can be read in one way only."""
        doubtful = None
        for name in names:
            for line, cell in self.column(name) if name in self.header else ():
                fits = [mark for mark, form in _NUMBERS.items() if form.fullmatch(_bare(cell))]
                if len(fits) == 1:
                    return fits[0]
                if _EITHER_MARK.fullmatch(_bare(cell)):
                    doubtful = doubtful or (line, name, cell)
        if doubtful and (self.separator != "," or "," in doubtful[2]):
            raise self._refusal(*doubtful, "may hold a decimal mark or a thousands mark")
        return "."

    def numbers(self, name: str, point: str, whole: bool = False) -> list[float]:
        values = []
        for line, cell in self.column(name):
            value = _number(cell, point)
            if value is None or not abs(value) < LARGEST:
                raise self._refusal(line, name, cell, f"is not a number such as 1{point}5")
            if whole and (value < 0 or value % 1):
                raise self._refusal(line, name, cell, "is not a whole number of steps")
            values.append(value)
        return values

    def flags(self, name: str) -> list[bool]:
        for line, cell in self.column(name):
            if cell.lower() not in _TRUE and cell.lower() not in _FALSE:
                raise self._refusal(line, name, cell, "is neither True nor False")
        return [cell.lower() in _TRUE for _, cell in self.column(name)]

    def column(self, name: str) -> Iterator[tuple[int, str]]:
        index = self.header.index(name)
        return ((line, row[index] if index < len(row) else "") for line, row in self.rows)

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
    """The rows below the header, which `find_header` finds with the same arguments.

    In a `sparse` table an empty cell is a value that was not logged, so a row may be short or hold
    only empty cells.
    """
    try:
        start, separator, header = find_header(text, path, needed, fix, aliases)
        rows = [
            (line, cells)
            for line, cells in _rows(text, separator, start)
            if (is_data(cells) or (sparse and cells and not any(cells)))
            and column_names(cells, aliases) != header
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
    return Table(path, header, rows, separator)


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
    heads = possible_headers(text, aliases)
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


def possible_headers(
    text: str, aliases: Mapping[str, str] | None = None
) -> list[tuple[int, str, list[str]]]:
    """Each of the first lines under each separator, with its number. It may raise `csv.Error`."""
    return [
        (line, separator, column_names(cells, aliases))
        for line, words in enumerate(islice(io.StringIO(text), _HEADER_WITHIN), 1)
        for separator in SEPARATORS
        for _, cells in islice(_rows(words, separator), 1)
    ]


def column_names(cells: Iterable[str], aliases: Mapping[str, str] | None = None) -> list[str]:
    """In lower case. Files that were joined leave a byte order mark before each later header."""
    names = (cell.strip("\ufeff \t\n").lower() for cell in cells)
    return [aliases.get(name, name) if aliases else name for name in names]


def cell_value(cell: str, point: str) -> float | None:
    """A number, NaN, an infinity or a truth value. None for any other text."""
    if (number := _number(cell, point)) is not None:
        return number
    word = _bare(cell)
    if re.fullmatch(r"[+-]?(nan|inf|infinity)", word):
        return float(word)
    return 1.0 if word in _TRUE else 0.0 if word in _FALSE else None


def _number(cell: str, point: str) -> float | None:
    bare, group = _bare(cell), ".,".replace(point, "")
    if _NUMBERS[point].fullmatch(bare) and re.match(r"[+-]?[.,]?\d", bare):
        return float(bare.replace(group, "").replace(point, "."))
    return None


def _rows(text: str, separator: str, after: int = 0) -> Iterator[Row]:
    """The rows below line `after`. A quoted cell may hold line breaks, if its quote is closed."""
    lines, place = text.split("\n"), after
    while place < len(lines):
        words, line = lines[place], place + 1
        place += 1
        if not words.strip() and separator not in words:
            continue
        cells = next(csv.reader([words + "\n"], delimiter=separator, skipinitialspace=True))
        if cells[-1].endswith("\n") and is_data(cells):
            rest = (lines[index] + "\n" for index in range(line - 1, len(lines)))
            reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
            with suppress(csv.Error):  # a stray quote must not swallow the rows below it
                cells = next(reader)
                place += reader.line_num - 1
        yield line, [cell.strip() for cell in cells]


def is_data(cells: Sequence[str]) -> bool:
    """A comment begins `#{` or `# `. A spreadsheet's `#N/A` is a broken value, and so data."""
    joined = "".join(cells).strip()
    return bool(joined) and not re.match(r'"?#([{\s]|$)', joined)


def _bare(cell: str) -> str:
    return re.sub(r"[\s'](?=\d{3})", "", cell.lower().replace("\N{MINUS SIGN}", "-"))
