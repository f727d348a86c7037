"""An append-only file of JSON lines with one writer: the form of journals, tapes and spools.

Line 1 is `{"format": N, "kind": ...}`. Every later line is `{"crc": ..., "data": ...}`, where the
checksum covers the line's number too, so an edited, moved or missing line is noticed.
"""

import json
import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from llmrl.core.errors import BadInput
from llmrl.storage.files import check_format


class LogFile:
    """Reading never changes the file. A torn last line is skipped, and mended by `append`.

    A new file gets format `version`. Those up to `newest` are read, if that is higher.
    """

    def __init__(self, path: Path, kind: str, version: int, newest: int = 0) -> None:
        self.path = path
        self._header = {"format": version, "kind": kind}
        self._version = max(version, newest)
        self._end: tuple[int, int, bool] | None = None  # whole lines, their bytes, last has "\n"

    def read(self) -> Iterator[Any]:
        """Each record in order. Raises `BadInput` at damage or a newer format."""
        lines, size, closed = 0, 0, True
        if self.path.exists():
            with self.path.open("rb") as file:
                for line in file:
                    try:
                        parsed = json.loads(line)
                    except (ValueError, RecursionError):
                        if line.endswith(b"\n") and file.read(1):
                            raise self._damage(lines + 1) from None
                        break
                    if lines == 0:
                        check_format(parsed, self._version, self.path)
                    elif _is_sound(line, parsed, lines):
                        yield parsed["data"]
                    else:
                        raise self._damage(lines + 1)
                    lines, size, closed = lines + 1, size + len(line), line.endswith(b"\n")
        self._end = (lines, size, closed)

    def append(self, data: object, *, durable: bool = True) -> None:
        """Add a record. `durable` waits until it would survive a power cut."""
        if self._end is None:
            for _ in self.read():
                pass
        assert self._end is not None
        lines, size, closed = self._end
        text = "" if closed else "\n"
        if lines == 0:
            text, lines = json.dumps(self._header) + "\n", 1
        text += _sealed(json.dumps(data, allow_nan=False), lines)
        self._end = None  # a failed write leaves the end unknown
        with self.path.open("ab") as file:
            if file.tell() != size:
                file.truncate(size)
            file.write(text.encode())
            file.flush()
            if durable:
                os.fsync(file.fileno())
        self._end = (lines + 1, size + len(text), True)

    def _damage(self, line: int) -> BadInput:
        return BadInput(
            f"{self.path} is damaged at line {line}. Nothing was changed.\n"
            "Restore the file from a copy, or cut it off before that line to redo the rest."
        )


def _sealed(data: str, number: int) -> str:
    return f'{{"crc": {_checksum(data, number)}, "data": {data}}}\n'


def _checksum(data: str, number: int) -> int:
    return zlib.crc32(f"{number}:{data}".encode())


def _is_sound(line: bytes, parsed: object, number: int) -> bool:
    if not (isinstance(parsed, dict) and parsed.keys() == {"crc", "data"}):
        return False
    # Writing numbers out again is slow, and is needed only for a line that was spaced anew.
    text = line.decode(errors="replace")
    if text == _sealed(text.partition('"data": ')[2][:-2], number):
        return True
    return bool(parsed["crc"] == _checksum(json.dumps(parsed["data"]), number))
