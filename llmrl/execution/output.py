"""Saving what a script prints, with keys masked and within a bound."""

import codecs
import os
import select
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO

from llmrl.keys.redaction import redact

MAX_BYTES = 20_000_000  # of each stream; past it, the older half is dropped
DROPPED = b"[llmrl dropped the earlier output, to save disk]\n"

_LONGEST_LINE = 1 << 20
_CHUNK = 1 << 16


class OutputFile:
    """Whole lines are written, so that no key is cut in two."""

    def __init__(self, path: Path) -> None:
        self._file, self._line = path.open("w+b", buffering=0), ""
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")

    def write(self, data: bytes) -> None:
        text = self._line + self._decoder.decode(data)
        end = max(text.rfind("\n"), text.rfind("\r")) + 1
        end = len(text) if len(text) - end > _LONGEST_LINE else end
        self._line = text[end:]
        self._save(text[:end])

    def close(self) -> None:
        with self._file:
            self._save(self._line + self._decoder.decode(b"", final=True))

    def _save(self, text: str) -> None:
        data = memoryview(redact(text).encode(errors="surrogateescape"))
        if self._file.tell() + len(data) > MAX_BYTES:
            self._file.seek(max(self._file.tell() - MAX_BYTES // 2, 0))
            data = memoryview(DROPPED + self._file.read().partition(b"\n")[2] + data)
            self._file.seek(0)
            self._file.truncate()
        while data:
            data = data[self._file.write(data) :]


def save_until(
    end: IO[str], pipes: Mapping[int, OutputFile], meanwhile: Callable[[], float]
) -> None:
    """Copy from the pipes until `end` can be read and they are empty.

    `meanwhile` returns the most seconds that may pass before it is called again.
    """
    open_pipes = set(pipes)
    while True:
        ready = select.select([end.fileno(), *open_pipes], [], [], meanwhile())[0]
        if ready == [end.fileno()]:
            return
        for pipe in open_pipes.intersection(ready):
            if data := os.read(pipe, _CHUNK):
                pipes[pipe].write(data)
            else:
                open_pipes.remove(pipe)
