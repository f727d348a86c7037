"""A file of comparisons is CSV or JSON Lines, with `a`, `b` and `preferred`: `a`, `b` or `tie`.

In a trajectory, `,` divides phrases and `/` steps. A row's optional `task` replaces the study's, so
one model can learn several sentences. Its optional `source` is recorded. The limits are 10,000 rows
and 20 MB. Use each phrase that `llmrl check` lists at least once, in a tie if it does not matter.
The plan warns of any other phrase, and of a file or a model made for another sentence.
"""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from llmrl.core.errors import BadInput
from llmrl.core.text import shorten
from llmrl.presets.language.preset import COMPARISONS_FILE, Clip, Comparison, Preferred
from llmrl.storage.files import check_format, read_text, unique_keys, write_text
from llmrl.storage.tables import column_names, find_header

COMPARISONS_FORMAT = 1
MAX_COMPARISONS = 10_000
MAX_BYTES = 20_000_000

_COLUMNS = ("a", "b", "preferred")
_OPTIONAL = {"task": "task", "source": "source"}
_LABELS: dict[str, Preferred] = {
    "a": "a", "b": "b", "tie": "tie", "equal": "tie", "same": "tie", "skipped": "skipped",
}  # fmt: skip

Rows = Iterator[tuple[int, Mapping[str, Any]]]
Given = Iterable[Comparison | Mapping[str, Any] | Sequence[str]] | Path | str


def as_comparisons(given: Given, task: str | None = None) -> list[Comparison]:
    """From a file, or from rows: each a `Comparison`, a dict, or (a, b, preferred[, task])."""
    if isinstance(given, Path | str):
        return load_preferences(given, task)
    found = []
    for number, row in enumerate(given, 1):
        try:
            if isinstance(row, tuple | list):
                row = dict(zip((*_COLUMNS, "task"), row, strict=False))
            if not isinstance(row, Comparison | Mapping):
                raise BadInput("it is not a comparison.\nGive (a, b, preferred, task).")
            found.append(row if isinstance(row, Comparison) else _comparison(row, task, "Python"))
        except BadInput as error:
            raise BadInput(f"Comparison {number}: {error}") from None
    return found


def as_clip(value: Any) -> Clip:
    """From text, in which `/` divides steps and `,` clauses, or from a list of steps."""
    steps = value.split("/") if isinstance(value, str) else value
    try:
        split = [step.split(",") if isinstance(step, str) else step for step in steps]
        tidy = [tuple(" ".join(c.split()).lower() for c in step if c.strip()) for step in split]
    except (TypeError, AttributeError):
        tidy = []
    if not any(tidy):
        raise BadInput(
            f"{shorten(repr(value), 60)} is not a trajectory.\n"
            "Write each step's phrases with commas, and put / between steps."
        )
    return tuple(step for step in tidy if step)


def clip_text(clip: Clip) -> str:
    return " / ".join(", ".join(step) for step in clip)


def load_preferences(path: Path | str, task: str | None = None) -> list[Comparison]:
    """A file's comparisons. `task` is for the rows that name none. Errors give the line."""
    path = Path(path).expanduser()
    path = path / COMPARISONS_FILE if path.is_dir() else path
    text = read_text(path, "language.labels", MAX_BYTES)
    is_json = any(line.lstrip().startswith("{") for line in text.split("\n", 3)[:3])
    is_json = is_json or path.suffix.lower() in (".jsonl", ".json")
    found: list[Comparison] = []
    for line, row in _json_rows(text, path) if is_json else _csv_rows(text, path):
        if len(found) == MAX_COMPARISONS:
            raise BadInput(f"{path} has over {MAX_COMPARISONS:,} comparisons.\nUse fewer.")
        try:
            found.append(_comparison(row, task, f"file {path.name}"))
        except BadInput as error:
            raise BadInput(f"{path}, line {line}: {error}") from None
    if all(each.preferred in ("tie", "skipped") for each in found):
        raise BadInput(f"{path} has no comparison that prefers a or b.\nAdd some.")
    return found


def save_preferences(path: Path, comparisons: Iterable[Comparison]) -> None:
    rows = (
        {"format": COMPARISONS_FORMAT, **vars(each), "a": clip_text(each.a), "b": clip_text(each.b)}
        for each in comparisons
    )
    write_text(path, "".join(json.dumps(row) + "\n" for row in rows))


def _comparison(row: Mapping[str, Any], task: str | None, source: str) -> Comparison:
    for name in _COLUMNS:
        if row.get(name) in (None, ""):
            raise BadInput(f"it has no {name}.\nGive every row a, b and preferred.")
    label = str(row["preferred"]).strip().lower()
    if label not in _LABELS:
        raise BadInput(f"preferred is {shorten(label, 30)}.\nWrite a, b or tie.")
    sentence = str(row.get("task") or task or "").strip()
    if not sentence:
        raise BadInput("it has no task.\nGive the row one, or give all of them one with task=...")
    source = shorten(str(row.get("source") or source))
    return Comparison(sentence, as_clip(row["a"]), as_clip(row["b"]), _LABELS[label], source)


def _json_rows(text: str, path: Path) -> Rows:
    for line, words in enumerate(text.split("\n"), 1):
        if not words.strip("\x1a\ufeff \t"):
            continue
        try:
            hook = partial(_row, f"{path}, line {line}")
            row = json.loads(words.strip("\ufeff"), object_pairs_hook=hook)
            if not isinstance(row, dict):
                raise ValueError("it is not an object")
        except (ValueError, RecursionError) as error:
            raise BadInput(
                f"{path}, line {line} cannot be read ({shorten(str(error), 80)}).\n"
                "Write one JSON object on each line."
            ) from None
        check_format({"format": row.get("format", COMPARISONS_FORMAT)}, COMPARISONS_FORMAT, path)
        yield line, row


def _row(place: str, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    return unique_keys(place)([(key.strip().lower(), value) for key, value in pairs])


def _csv_rows(text: str, path: Path) -> Rows:
    """Unlike a table of numbers, a quoted cell may run over several lines."""
    try:
        fix = "Add one. The columns task and source are optional."
        start, separator, header = find_header(text, path, _COLUMNS, fix, _OPTIONAL)
        lines = islice(io.StringIO(text.rstrip("\x1a")), start, None)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        for cells in reader:
            if any(cell.strip() for cell in cells[len(header) :]):
                raise BadInput(
                    f"{path}, line {start + reader.line_num} has more cells than the header.\n"
                    "Put quotes around a trajectory that holds commas."
                )
            if "".join(cells).strip() and column_names(cells) != header:
                yield start + reader.line_num, dict(zip(header, cells, strict=False))
    except csv.Error as error:
        raise BadInput(f"{path} is not a CSV file ({error}).\nCheck its quotes.") from None
