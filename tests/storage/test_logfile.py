import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmrl.core.errors import BadInput
from llmrl.storage.logfile import LogFile

numbers = st.integers() | st.floats(allow_nan=False, allow_infinity=False)
records = st.lists(st.dictionaries(st.text(), numbers | st.text(), max_size=3), min_size=1)


def log(path, version=1):
    return LogFile(path, "test", version)


def written(path, entries):
    file = log(path)
    for entry in entries:
        file.append(entry, durable=False)
    return path.read_bytes()


@given(records, st.data())
def test_a_file_cut_anywhere_gives_its_whole_lines_and_can_be_continued(entries, data):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "log"
        whole = written(path, entries)
        cut = data.draw(st.integers(0, len(whole)))
        path.write_bytes(whole[:cut])
        kept = list(log(path).read())
        assert kept == entries[: max(whole[: cut + 1].count(b"\n") - 1, 0)]
        assert path.read_bytes() == whole[:cut]
        assert written(path, entries[len(kept) :]).rstrip() == whole.rstrip()


@pytest.mark.parametrize(
    "spoil",
    [
        lambda lines: [lines[0], lines[1].replace(b"10", b"11"), *lines[2:]],
        lambda lines: [lines[0], b"{garbage\n", *lines[2:]],
        lambda lines: [lines[0], *lines[2:]],
        lambda lines: [lines[0], lines[2], lines[1], lines[3]],
    ],
    ids=["edited", "garbled", "missing", "moved"],
)
def test_damage_before_the_end_is_reported_and_left_alone(tmp_path, spoil):
    path = tmp_path / "log"
    damaged = b"".join(spoil(written(path, [10, 20, 30]).splitlines(keepends=True)))
    path.write_bytes(damaged)
    with pytest.raises(BadInput, match="damaged at line 2"):
        log(path).append(40)
    assert path.read_bytes() == damaged


def test_a_newer_format_is_refused(tmp_path):
    log(tmp_path / "log", version=2).append(1)
    with pytest.raises(BadInput, match="format 2"):
        list(log(tmp_path / "log").read())
