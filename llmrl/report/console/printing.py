"""What a command puts out: lines and tables that are safe in any terminal, and its files."""

import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from llmrl.core.errors import BadInput
from llmrl.report.formatting import safe


def say(text: str = "") -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(safe(text).encode(encoding, "backslashreplace").decode(encoding))


def table_lines(
    heads: Sequence[str], rows: Sequence[Sequence[str]], left: Collection[int] = (0,)
) -> list[str]:
    """Columns are set to the right, but for those in `left`."""
    widths = [max(map(len, column)) for column in zip(heads, *rows, strict=True)]
    sides = [f"{'<' if place in left else '>'}{width}" for place, width in enumerate(widths)]
    return ["  ".join(map(format, row, sides)).rstrip() for row in (heads, *rows)]


@contextmanager
def writing_to(out: Path) -> Iterator[None]:
    """A failure to write in the folder that `--out` chooses is the user's to mend."""
    try:
        yield
    except OSError as error:
        raise BadInput(
            f"Cannot write to {out} ({error.strerror}).\nChoose another folder with --out."
        ) from None
