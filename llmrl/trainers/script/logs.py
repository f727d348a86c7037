"""Finding a trial's logs, and reading them as one."""

import csv
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path, PurePath

from llmrl.core.errors import BadInput
from llmrl.core.text import shorten
from llmrl.execution.commands import STDERR, STDOUT
from llmrl.storage.tables import find_header
from llmrl.trainers.script import (
    csv_file,
    json_file,
    monitor,
    numpy_file,
    printed,
    regex,
    tensorboard,
)
from llmrl.trainers.script.merging import Logs, merged_events, merged_monitors
from llmrl.trainers.script.series import Log, Series, is_evaluation


@dataclass(frozen=True)
class Reader:
    """A kind of log. `merge` joins several files of it, and without that several are refused."""

    pattern: str
    read: Callable[[Path, Sequence[str], bool], Log]
    merge: Callable[[Logs, str], tuple[Series, int] | None] | None = None


# `agent.results` may be one of these words. Any other file is known by its name or its start.
READERS = {
    "stdout": Reader(STDOUT, printed.read),
    "stderr": Reader(STDERR, printed.read),
    "tensorboard": Reader("*.tfevents.*", tensorboard.read, merged_events),
    "monitor": Reader("*monitor.csv", monitor.read, merged_monitors),
}
STREAMS = ("stdout", "stderr")
_JSON, _TABLE = Reader("*", json_file.read), Reader("*", csv_file.read)
_TEXT, _ARRAYS = Reader("*", printed.read), Reader("*", numpy_file.read)
BY_SUFFIX = {
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), _JSON),
    **dict.fromkeys((".csv", ".tsv"), _TABLE),
    **dict.fromkeys((".npz", ".npy"), _ARRAYS),
}
_START = 100_000  # bytes


def read_logs(
    folder: Path,
    results: str,
    wanted: Sequence[str],
    running: bool = False,
    is_old: Callable[[Path], bool] = lambda _: False,
    expression: str | None = None,
) -> tuple[Log, list[PurePath]]:
    """The trial's logs as one, and the files that hold the score, the first of `wanted`.

    With no name wanted, all are read. A regular `expression` takes the place of any other reader.
    """
    paths = find_files(folder, results, is_old)
    own = Reader("*", partial(regex.read, expression)) if expression else None
    reader, *others = {own or _reader_of(path, wanted) for path in paths}
    if others or (len(paths) > 1 and not reader.merge):
        listed = shorten(", ".join(str(path.relative_to(folder)) for path in paths))
        raise BadInput(f"agent.results={results} fits several files: {listed}.\nName one.")
    logs = {
        PurePath(path.relative_to(folder)): reader.read(path, wanted, running) for path in paths
    }
    names = dict.fromkeys(name for log in logs.values() for name in log.series)
    wanted = wanted or [*names]
    files = [path for path, log in logs.items() if log.series.keys() & wanted[:1]]
    if not reader.merge:
        return next(iter(logs.values())), files
    series, steps = {}, 0
    for name in wanted:
        try:
            found = reader.merge(logs, name)
        except BadInput as error:
            if name == wanted[0]:
                raise
            found = Series([], str(error).splitlines()[0].rstrip(".")), 0
        if found:
            series[name], steps = found[0], max(steps, found[1])
    names = dict.fromkeys(name for log in logs.values() for name in log.names)
    return Log(series, [*names], steps), files


def find_files(
    folder: Path, results: str, is_old: Callable[[Path], bool] = lambda _: False
) -> list[Path]:
    """Those that `agent.results` names. Raises `BadInput` if there are none."""
    if results in STREAMS:
        return [folder / READERS[results].pattern]
    pattern = READERS[results].pattern if results in READERS else results
    nearest = [] if results in READERS else [*folder.glob(pattern)]
    files = set()
    for path in nearest or folder.rglob(pattern):
        inside = ([*path.rglob(reader.pattern)] for reader in READERS.values() if reader.merge)
        files.update(next(filter(None, inside), []) if path.is_dir() else [path])
    files = {path for path in files if not is_old(path)}
    if results == "monitor" and any(path.parent == folder for path in files):
        # The training's are in the trial's own folder, so an evaluation's below it can be left.
        files = {f for f in files if not is_evaluation(str(f.parent.relative_to(folder)))}
    if files:
        return sorted(files)
    left = sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())
    raise BadInput(
        f"No {pattern} was left in the trial's folder, which holds "
        f"{shorten(', '.join(left), 300)}.\n"
        "Check agent.results, and that the script writes in {dir}."
    )


def _reader_of(path: Path, wanted: Sequence[str]) -> Reader:
    for reader in READERS.values():
        if fnmatchcase(path.name, reader.pattern):
            return reader
    if known := BY_SUFFIX.get(path.suffix.lower()):
        return known
    with path.open("rb") as file:
        start = file.read(_START)
    if b"\0" in start or start.startswith(b"\x80"):  # the second is how a pickle begins
        raise BadInput(
            f"{path.name} is not UTF-8 text, and llmrl loads no pickle or model.\nName printed "
            "output, a text, JSON, CSV or .npz file, monitor or tensorboard in agent.results. "
            "Or let agent.evaluate load it and print the score."
        )
    text = start.decode("utf-8-sig", errors="replace").replace("\r", "\n")
    if text.lstrip().startswith("{"):
        return _JSON
    with suppress(BadInput, csv.Error):
        header = [name.lower() for name in wanted[:1]] or csv_file.columns_of(text)[-1:]
        if header and find_header(text, path, header, ""):
            return _TABLE
    return _TABLE if len(csv_file.columns_of(text)) > 1 else _TEXT
