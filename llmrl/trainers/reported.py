"""Reading the numbers that a script left: its last JSON line, a file, monitors or TensorBoard."""

import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from llmrl.core.errors import BadInput
from llmrl.core.text import shorten
from llmrl.storage.files import read_json, read_text, unique_keys
from llmrl.storage.monitor_file import read_monitor
from llmrl.storage.tables import MAX_BYTES, read_table

STDOUT = "stdout.txt"

Series = dict[str, list[float]]

_PATTERNS = {"monitor": "*monitor.csv", "tensorboard": "*.tfevents.*"}
_MONITOR_EPISODES = 100  # as in Stable-Baselines3's own logs
_END_OF_STDOUT = 1_000_000
_MAX_DEPTH = 20


def read_results(folder: Path, results: str, names: Mapping[str, str]) -> tuple[Series, int]:
    """The values of each of our `names`, oldest first, and how many of the last are usually taken.

    Raises `BadInput` if one is missing.
    """
    usual, files = 1, [] if results == "stdout" else _files(folder, results)
    if not files:
        found = _series([_last_json_line(folder / STDOUT)])
    elif all(".tfevents." in file.name for file in files):
        found = _tensorboard(files)
    elif all(file.name.endswith("monitor.csv") for file in files):
        found, usual = _monitors(files), _MONITOR_EPISODES
    elif len(files) > 1:
        listed = shorten(", ".join(str(file.relative_to(folder)) for file in files))
        raise BadInput(f"agent.results={results} fits several files: {listed}.\nName one.")
    else:
        found = _file(files[0], names.values())
    series = {}
    for ours, theirs in names.items():
        alike = [name for name in found if name.lower() == theirs.lower()]
        series[ours] = found.get(theirs) or (found[alike[0]] if len(alike) == 1 else [])
        if not series[ours]:
            setting = "agent.score" if ours == "score" else "agent.metrics"
            known = shorten(", ".join(name for name in found if found[name]), 400) or "no numbers"
            raise BadInput(f"The results have no {theirs}. They have {known}.\nCheck {setting}.")
    return series, usual


def tail(path: Path, size: int) -> str:
    """The end of a file, from the start of a line if it was cut."""
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        start = max(file.seek(0, os.SEEK_END) - size, 0)
        file.seek(start)
        text = (
            file.read(size)
            .decode("utf-8-sig", errors="replace")
            .replace("\r\n", "\n")
            .replace("\r", "\n")
        )
    return (text.partition("\n")[2] or text) if start else text


def _files(folder: Path, results: str) -> list[Path]:
    pattern = _PATTERNS.get(results, results)
    found = [*folder.glob(pattern)] or [*folder.rglob(pattern)]
    inside = [
        file for path in found if path.is_dir() for file in path.rglob(_PATTERNS["tensorboard"])
    ]
    if files := sorted([path for path in found if path.is_file()] + inside):
        return files
    left = sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())
    raise BadInput(
        f"No {pattern} was left in the trial's folder, which holds "
        f"{shorten(', '.join(left), 300)}.\n"
        "Check agent.results, and that the script writes in {dir}."
    )


def _last_json_line(path: Path) -> Any:
    for line in reversed(tail(path, _END_OF_STDOUT).splitlines()):
        if line.strip().startswith("{"):
            try:
                return json.loads(line, object_pairs_hook=unique_keys("The last JSON line"))
            except (ValueError, RecursionError):
                continue
    raise BadInput(
        'It printed no line of JSON, such as {"score": 1.5}.\n'
        "If its metrics are in a file, set agent.results."
    )


def _file(path: Path, wanted: Collection[str]) -> Series:
    if path.suffix.lower() == ".json":
        return _series([read_json(path, "agent.results", MAX_BYTES)])
    text = read_text(path, "agent.results", MAX_BYTES)
    if path.suffix.lower() in (".jsonl", ".ndjson") or text.lstrip().startswith("{"):
        return _series(_json_lines(text, path))
    names = [name.lower() for name in wanted]
    table = read_table(text, path, names, "Check agent.score and agent.metrics.", sparse=True)
    point = table.decimal_mark(names)
    return {name: table.numbers(name, point) for name in names}


def _json_lines(text: str, path: Path) -> Iterator[Any]:
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip():
                yield json.loads(line, object_pairs_hook=unique_keys(f"{path}, line {number}"))
        except (ValueError, RecursionError):
            raise BadInput(
                f"{path}, line {number} is not JSON.\nWrite one object a line."
            ) from None


def _series(records: Iterable[Any]) -> Series:
    """Nested names are joined by dots. A list gives its name several values."""
    found: Series = {}

    def add(name: str, value: object, depth: int) -> None:
        if depth > _MAX_DEPTH:
            raise BadInput(f"The results are nested over {_MAX_DEPTH} deep.\nFlatten them.")
        if isinstance(value, dict):
            for key, inner in value.items():
                add(f"{name}.{key}" if name else key, inner, depth + 1)
        elif isinstance(value, list):
            for inner in value:
                add(name, inner, depth + 1)
        elif isinstance(value, int | float):
            found.setdefault(name or "score", []).append(float(value))

    for record in records:
        add("", record, 0)
    return found


def _monitors(files: Iterable[Path]) -> Series:
    """Parallel environments have a file each. Their episodes go in the order of their ends."""
    rows: dict[str, list[tuple[float, float]]] = {}
    for monitor in map(read_monitor, files):
        ends, steps = [], 0.0
        for length in monitor.lengths:
            ends.append(steps := steps + length)
        columns = {"score": monitor.rewards, "r": monitor.rewards, "l": monitor.lengths}
        for name, values in {**columns, **monitor.flags}.items():
            rows.setdefault(name, []).extend(zip(ends, map(float, values), strict=True))  # type: ignore[call-overload]
    return {name: _in_order(pairs) for name, pairs in rows.items()}


def _tensorboard(files: Iterable[Path]) -> Series:
    import logging

    from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
    from tensorboard.util.tensor_util import make_ndarray

    logging.getLogger("tensorboard").setLevel(logging.ERROR)
    rows: dict[str, list[tuple[float, float]]] = {}
    for file in files:
        for event in EventFileLoader(str(file)).Load():
            for value in event.summary.value:
                number = make_ndarray(value.tensor) if value.HasField("tensor") else None
                if number is not None and number.size == 1 and number.dtype.kind in "fiub":
                    rows.setdefault(value.tag, []).append((event.step, float(number.item())))
    return {name: _in_order(pairs) for name, pairs in rows.items()}


def _in_order(pairs: list[tuple[float, float]]) -> list[float]:
    return [value for _, value in sorted(pairs, key=lambda pair: pair[0])]
