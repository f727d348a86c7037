"""Every series of numbers that a finished run left, in what it printed and in its folder."""

import glob
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from math import isfinite
from pathlib import Path

from llmrl.core.errors import BadInput
from llmrl.core.logged import Series, summarized
from llmrl.keys.redaction import redact
from llmrl.trainers.script.logs import BY_SUFFIX, READERS, STREAMS, find_files, read_logs
from llmrl.trainers.script.option import Script
from llmrl.trainers.script.records import is_axis
from llmrl.trainers.script.series import Point, with_total_steps

_MOST_FILES = 30
_SUFFIXES = {*BY_SUFFIX, ".log", ".txt", ".out"}
_NO_LOG = re.compile(r"command\.txt|requirements\.txt|.*(config|args|params|metadata).*", re.I)
_ARRAYS_OF_RESULTS = re.compile(r"eval|result|return|reward|score|metric|log|curve", re.I)


@dataclass(frozen=True)
class LoggedSeries:
    """`results` and `name` are the `agent.results` and `agent.score` that would read this series.

    With `episodes`, each point is one episode's. `missing` says why the last point is not the
    run's final value, if it is not. A point may be NaN, and its step None.
    """

    results: str
    name: str
    points: list[Point]
    episodes: bool
    missing: str


def logged_series(
    folder: Path, is_old: Callable[[Path], bool] = lambda _: False, results: str | None = None
) -> list[LoggedSeries]:
    """From all the logs in a trial's folder, or from those that `results` names.

    What is printed is in its stdout.txt and stderr.txt. Files that cannot be read are passed over,
    as are those that were there before the run, and the counters and clocks.
    """
    sources = [results] if results else _sources(folder, is_old)
    return [each for source in sources for each in _series(folder, source, is_old)]


def other_series(curve: Script | None, folder: Path) -> Series:
    """A summary of all but the learning curve. Of a name in several logs, the fullest counts."""
    score = curve.score_name if curve else ""
    found = logged_series(folder, Path.is_symlink)  # which could lead to any file of the user's
    found.sort(key=lambda each: len(each.points))
    return summarized({redact(each.name): each.points for each in found if each.name != score})


def _sources(folder: Path, is_old: Callable[[Path], bool]) -> Iterator[str]:
    files = [path for path in folder.rglob("*") if path.is_file() and not is_old(path)]
    files.sort(key=lambda path: (len(path.parts), path))
    for kind, reader in READERS.items():
        own = [path for path in files if path.match(reader.pattern)]
        files = [path for path in files if path not in own]
        if own and kind in STREAMS:
            yield kind
        elif own:
            with suppress(BadInput, OSError):  # a training's and an evaluation's are not merged
                merged = read_logs(folder, kind, [], is_old=is_old)[0].series.values()
                if all(series.points for series in merged):
                    yield kind
                    own = sorted({*own} - {*find_files(folder, kind, is_old)})
            for parent in [*dict.fromkeys(path.parent for path in own)][:_MOST_FILES]:
                beside = [path for path in own if path.parent == parent]
                yield from _named(folder, parent / reader.pattern, beside, is_old)
    for path in [path for path in files if _may_be_log(path)][:_MOST_FILES]:
        yield from _named(folder, path.with_name(glob.escape(path.name)), [path], is_old)


def _may_be_log(path: Path) -> bool:
    if path.suffix in (".npz", ".npy"):  # most hold weights
        return bool(_ARRAYS_OF_RESULTS.search(path.name))
    return path.suffix.lower() in _SUFFIXES and not _NO_LOG.fullmatch(path.name)


def _named(
    folder: Path, pattern: Path, files: list[Path], is_old: Callable[[Path], bool]
) -> Iterator[str]:
    """The shortest name for these files. It has * for digits, which may be the seed or the time."""
    *parents, last = pattern.relative_to(folder).parts
    parts = [*map(glob.escape, parents), last]
    ends = ["/".join(parts[-length:]) for length in range(1, len(parts) + 1)]
    for name in (*(re.sub(r"\**\d(?:[\d_.*-]*\d)?\**", "*", end) for end in ends), *ends):
        with suppress(BadInput):
            if find_files(folder, name, is_old) == sorted(files):
                yield name
                return


def _series(folder: Path, results: str, is_old: Callable[[Path], bool]) -> Iterator[LoggedSeries]:
    try:
        log, _ = read_logs(folder, results, [], is_old=is_old)
    except (BadInput, OSError):
        return
    for name, series in log.series.items():
        if not is_axis(name) and any(isfinite(value) for _, value in series.points):
            points = with_total_steps(series.points)
            yield LoggedSeries(results, name, points, series.episodes, series.missing)
