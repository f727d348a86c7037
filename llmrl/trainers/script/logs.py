"""Finding a trial's logs, and reading them as one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePath

from llmrl.core.errors import BadInput
from llmrl.core.text import shorten
from llmrl.trainers.script import csv_file, json_file, monitor, printed, tensorboard
from llmrl.trainers.script.merging import Logs, merged_events, merged_monitors
from llmrl.trainers.script.series import Log, Series, is_evaluation


@dataclass(frozen=True)
class Reader:
    """A kind of log. `merge` joins several files of it, and without that several are refused."""

    pattern: str
    read: Callable[[Path, Sequence[str], bool], Log]
    merge: Callable[[Logs, str], tuple[Series, int] | None] | None = None


# `agent.results` may be one of these words. Any other file is JSON or a table.
READERS = {
    "stdout": Reader(printed.STDOUT, printed.read),
    "tensorboard": Reader("*.tfevents.*", tensorboard.read, merged_events),
    "monitor": Reader("*monitor.csv", monitor.read, merged_monitors),
}
_JSON, _TABLE = Reader("*", json_file.read), Reader("*", csv_file.read)


def read_logs(
    folder: Path,
    results: str,
    wanted: Sequence[str],
    running: bool = False,
    is_old: Callable[[Path], bool] = lambda _: False,
) -> tuple[Log, list[PurePath]]:
    """The trial's logs as one, and the files that hold the score, the first of `wanted`."""
    paths = _files(folder, results, is_old)
    reader, *others = {_reader_of(path) for path in paths}
    if others or (len(paths) > 1 and not reader.merge):
        listed = shorten(", ".join(str(path.relative_to(folder)) for path in paths))
        raise BadInput(f"agent.results={results} fits several files: {listed}.\nName one.")
    logs = {
        PurePath(path.relative_to(folder)): reader.read(path, wanted, running) for path in paths
    }
    files = [path for path, log in logs.items() if wanted[0] in log.series]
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


def _files(folder: Path, results: str, is_old: Callable[[Path], bool]) -> list[Path]:
    if results == "stdout":
        return [folder / printed.STDOUT]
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


def _reader_of(path: Path) -> Reader:
    for reader in READERS.values():
        if fnmatchcase(path.name, reader.pattern):
            return reader
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        return _JSON
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return _JSON if file.read(1000).lstrip().startswith("{") else _TABLE
