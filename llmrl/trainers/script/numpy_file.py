"""Reading arrays that numpy saved, such as the evaluations.npz of SB3's EvalCallback.

A shape of `(n,)` or `(1, n)` is a series of n values. `(seeds, n)`, beside n `steps` or
`timesteps`, is averaged over the seeds. Any other gives one value for each row, its mean.
"""

import zlib
from collections.abc import Collection
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from llmrl.core.errors import BadInput
from llmrl.storage.tables import MAX_BYTES
from llmrl.trainers.script.records import is_step
from llmrl.trainers.script.series import (
    Log,
    Point,
    Series,
    is_of_episodes,
    is_summary,
    spelled,
    total_steps,
)


def read(path: Path, wanted: Collection[str], running: bool) -> Log:
    arrays = _arrays(path)
    counters = (array for name, array in arrays.items() if is_step(name) and array is not None)
    steps = [step for step in _steps(next(counters, np.empty(0))) if np.isfinite(step)]
    series = {}
    for name in wanted or arrays:
        key = spelled(name, arrays) or (spelled("results", arrays) if name == "score" else None)
        if key:
            series[name] = _series(key, arrays[key], steps)
    return Log(series, [*arrays], total_steps(steps))


def _arrays(path: Path) -> dict[str, np.ndarray | None]:
    """None stands for an array of anything but numbers."""
    try:
        with path.open("rb") as file:
            saved = np.load(file, allow_pickle=False)
            if isinstance(saved, np.ndarray):
                return {"score": _numbers(saved)}
            if sum(entry.file_size for entry in saved.zip.infolist()) > MAX_BYTES:
                raise BadInput(
                    f"{path.name} holds over {MAX_BYTES:,} bytes.\nName a file of results."
                )
            return {name: _member(saved, name) for name in saved.files}
    except (ValueError, EOFError, OSError, RuntimeError, BadZipFile, zlib.error):
        raise BadInput(
            f"{path.name} is cut short, or is not an array of numbers that numpy saved. llmrl "
            "loads no pickle.\nSave plain arrays with numpy.savez, or name another file."
        ) from None


def _member(saved: np.lib.npyio.NpzFile, name: str) -> np.ndarray | None:
    try:
        return _numbers(np.asarray(saved[name]))
    except ValueError:  # it would have to be unpickled
        return None


def _numbers(array: np.ndarray) -> np.ndarray | None:
    return np.atleast_1d(array).astype(float) if array.dtype.kind in "fiub" else None


def _series(name: str, array: np.ndarray | None, steps: list[float]) -> Series:
    if array is None:
        return Series([], "it holds text or Python objects, and llmrl loads no pickle")
    if not array.size:
        return Series([], "its array is empty")
    # A row is one evaluation's episodes, unless it is a whole run: the only row, or one of seeds.
    shape, part = array.shape, "row"
    if array.ndim == 2 and len(steps) != shape[0] and (shape[0] == 1 or len(steps) == shape[1]):
        array, part = array[0] if shape[0] == 1 else array.T, "column"
    values = _rows(array)
    note = f"a value is the mean of a {part} of an array of shape {shape}"
    places = steps if len(steps) == len(values) else [None] * len(values)
    episodes = array.ndim == 1 and is_of_episodes(name) and not is_summary(name)
    averaged = array.size > len(values)
    return Series([*map(Point, places, values)], episodes=episodes, note=note * averaged)


def _steps(array: np.ndarray) -> list[float]:
    """They may be saved once for each seed."""
    by_seed = array.ndim == 2 and array.size and (array == array[0]).all()
    return _rows(array[0] if by_seed else array)


def _rows(array: np.ndarray) -> list[float]:
    with np.errstate(all="ignore"):
        return array.reshape(len(array), -1).mean(axis=1).tolist() if array.size else []
