"""Masking keys in the files that a user's code wrote: it saves its settings in all kinds."""

import mmap
import os
import shutil
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from llmrl.keys.patterns import is_secret
from llmrl.keys.redaction import known_keys, redact

_LARGEST_TEXT = 20_000_000  # bytes; a larger file is searched only for known keys


def mask_files(folder: Path) -> None:
    """Links are not followed."""
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            if path.is_file() and not path.is_symlink() and path.stat().st_size:
                _mask(path)


def _mask(path: Path) -> None:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        is_text, is_events = data.find(b"\0") < 0, ".tfevents." in path.name
        if is_text and len(data) <= _LARGEST_TEXT and not _is_pickle(data):
            text = data[:].decode(errors="surrogateescape")
            if (masked := redact(text)) != text:
                with _replacing(path) as draft:
                    draft.write_bytes(masked.encode(errors="surrogateescape"))
            return
        forms = (form for key in known_keys() for form in _forms(key, is_text or is_events))
        keys = {old: new for old, new in forms if data.find(old) >= 0}
        if not keys:
            return
        with _replacing(path) as draft:
            if data[:4] == b"PK\x03\x04" and zipfile.is_zipfile(path):  # torch's and SB3's models
                _copy_archive(path, draft, keys)
            else:
                draft.write_bytes((_starred_events if is_events else _starred)(data[:], keys))


def _is_pickle(data: mmap.mmap) -> bool:
    return data[:1] == b"\x80"


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """The file may be read-only, or a hard link to one of the user's."""
    draft = path.with_name(f".{path.name}.draft")
    yield draft
    shutil.copystat(path, draft)
    draft.replace(path)


def _forms(key: str, anywhere: bool) -> list[tuple[bytes, bytes]]:
    """What to replace, and by what. Binary formats store a string's length, so that is kept.

    A password that is a word could be part of a layer's name, so in a model it counts only as a
    whole string of a pickle or of JSON.
    """
    word = os.fsencode(key)
    frames = [(b"", b"")]
    if not (anywhere or is_secret("key", key)):
        size = struct.pack("<I", len(word))
        frames = [(b"X" + size, b""), (b"\x8c" + size[:1], b""), (b'"', b'"')]
    return [(start + word + end, start + b"*" * len(word) + end) for start, end in frames]


def _starred(data: bytes, keys: dict[bytes, bytes]) -> bytes:
    for old in sorted(keys, key=len, reverse=True):
        data = data.replace(old, keys[old])
    return data


def _copy_archive(path: Path, draft: Path, keys: dict[bytes, bytes]) -> None:
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(draft, "w") as new:
        for member in old.infolist():
            new.writestr(member, _starred(old.read(member), keys))


def _starred_events(data: bytes, keys: dict[bytes, bytes]) -> bytes:
    """An event is its length and a checksum of that, then its bytes and a checksum of those."""
    masked, start = bytearray(_starred(data, keys)), 12
    while start < len(data):
        end = start + struct.unpack_from("<Q", data, start - 12)[0]
        if end + 4 <= len(data) and masked[start:end] != data[start:end]:
            struct.pack_into("<I", masked, end, _checksum(masked[start:end]))
        start = end + 16
    return bytes(masked)


def _checksum(data: bytearray) -> int:
    """TFRecord's rotated CRC-32C. TensorBoard has it, but may be in the script's Python only."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
