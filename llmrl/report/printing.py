"""Plain lines and tables, safe in any terminal."""

import sys
from collections.abc import Collection

from llmrl.report.wording import safe


def say(text: str = "") -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(safe(text).encode(encoding, "backslashreplace").decode(encoding))


def print_table(heads: list[str], rows: list[list[str]]) -> None:
    say("\n".join(table_lines(heads, rows)))


def table_lines(heads: list[str], rows: list[list[str]], left: Collection[int] = (0,)) -> list[str]:
    """Columns are set to the right, but for those in `left`."""
    widths = [max(map(len, column)) for column in zip(heads, *rows, strict=True)]
    sides = [f"{'<' if place in left else '>'}{width}" for place, width in enumerate(widths)]
    return ["  ".join(map(format, row, sides)).rstrip() for row in (heads, *rows)]
