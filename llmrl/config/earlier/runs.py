"""Reading `earlier` into the spec."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from llmrl.config.earlier.cells import as_number, as_value, is_among, is_blank
from llmrl.config.earlier.columns import (
    column_named,
    example,
    goal_of,
    score_column,
    setting_columns,
)
from llmrl.config.earlier.sources import SEEDS, Rows, Source, rows_of
from llmrl.config.knob_names import KnobNames
from llmrl.core.codec import encode
from llmrl.core.earlier import EarlierRun, EarlierRuns
from llmrl.core.errors import BadInput, BadValue
from llmrl.core.knobs import Knob, Value
from llmrl.core.space import Space
from llmrl.core.spec import Spec
from llmrl.core.text import count, digest, shorten, show
from llmrl.core.verdicts import Goal
from llmrl.storage import tables

_MOST_RUNS = 300  # of a source: its best third, and an even sample of the rest
_STATES = ("state", "status")
_PRUNED = ("pruned", "stopped")
# Such a run's score is from part of its training, and its settings may not be to blame.
_UNFINISHED = ("fail", "failed", "crashed", "killed", "error", "running", "waiting", "pending")
_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|mean|average|avg|median|std):?", re.IGNORECASE)


def with_earlier(spec: Spec, sources: Sequence[Source], space: Space) -> Spec:
    """The spec with the sources' runs. Raises `BadInput` for one that would teach nothing."""
    knobs = {knob.name: knob for knob in spec.knobs if knob.is_scalar}
    names, tuned = KnobNames(knobs, spec.setup), space.tunable(spec.baseline)
    if not knobs.keys() & tuned:
        raise BadInput("earlier guides numbers and choices, and none is tuned.\nLeave it out.")
    found = []
    for source in sources:
        read, problems = [], []
        try:
            for rows in rows_of(source, spec, names):
                try:
                    read.append(_runs(rows, source, spec, knobs, names, tuned))
                except BadInput as error:  # a folder may hold studies of other agents too
                    problems.append(error)
        except BadInput as error:
            read, problems = [], [error]
        read = [each for each in read if each.runs]
        if problems and not read:
            raise BadInput(f"earlier: {problems[0]}")
        if not read:
            raise BadInput(
                f"earlier: {source.path} has no finished run with a score"
                f"{' that fits `where`' * bool(source.where)}.\nCheck it, or leave it out."
            )
        found += read
    # An earlier winner must not be tested on the seeds that made it one.
    lineage = digest([spec.lineage, [encode(each)["runs"] for each in found]])
    return replace(spec, earlier=tuple(found), lineage=lineage)


def _runs(
    data: Rows,
    source: Source,
    spec: Spec,
    knobs: Mapping[str, Knob],
    names: KnobNames,
    tuned: Collection[str],
) -> EarlierRuns:
    columns = list(
        {column: None for row in data.rows for column in row if column not in ("", SEEDS)}
    )
    if not data.rows:
        return EarlierRuns(str(data.path), "", "maximize", ())
    score = score_column(data, source, spec, columns, names)
    goal = goal_of(data, source, spec, score)
    settings = setting_columns(data.path, source, [c for c in columns if c != score], knobs, names)
    if not settings.keys() & set(tuned):
        raise BadInput(
            f"{data.path} has no column for any of {shorten(', '.join(tuned), 200)}. It has "
            f"{shorten(', '.join(columns), 300)}.\n"
            f"Say which is which: {example(data.path, 'names:{NAME:COLUMN}')}."
        )
    numeric = [score, *(c for name, c in settings.items() if _is_numeric(knobs[name]))]
    point = data.table.decimal_mark(numeric) if data.table else "."
    where = {column_named(data.path, name, columns): value for name, value in source.where.items()}
    state = next((column for column in columns if column in _STATES), "")

    results: dict[str, tuple[dict[str, Value], list[tuple[float | None, int]]]] = {}
    left_out, unread = Counter[str](), dict[str, list[str]]()
    for index, row in enumerate(data.rows):
        if not all(is_among(row.get(column), wanted, point) for column, wanted in where.items()):
            continue
        values = {}
        for name, column in settings.items():
            try:
                values[name] = as_value(knobs[name], row.get(column), point)
            except BadValue:
                if not is_blank(cell := row.get(column)):
                    unread.setdefault(name, []).append(f"{show(cell)} ({data.place(index)})")
        status = str(row.get(state, "")).lower().rpartition(".")[2]
        label = str(next(filter(None, row.values()), ""))
        if _SUMMARY.fullmatch(label) and label not in values.values():
            left_out["of totals"] += 1
        elif not values:
            left_out["with no setting"] += any(row.values())
        elif status in _UNFINISHED:
            left_out["failed or unfinished"] += 1
        elif status not in _PRUNED and is_blank(row.get(score)):
            left_out["with no score"] += 1
        else:
            result = None if status in _PRUNED else _score(data, index, score, point)
            results.setdefault(repr(values), (values, []))[1].append((result, row.get(SEEDS) or 1))

    runs = [_merged(*each) for each in results.values()]
    notes = [", ".join(_pair(name, column) for name, column in settings.items())]
    if missing := [name for name in tuned if name in knobs and name not in settings]:
        notes.append(f"it has no column for {', '.join(missing)}")
        if unused := [c for c in columns if c not in (score, state, *settings.values(), *where)]:
            fix = example(data.path, f"names:{{{missing[0].partition('.')[2]}:COLUMN}}")
            notes.append(f"not used: {shorten(', '.join(unused), 200)}. To use one, write {fix}")
    if +left_out:
        notes.append(f"left out: {', '.join(f'{n} {why}' for why, n in (+left_out).items())}")
    for name, cells in unread.items():
        notes.append(f"{name} is unknown in {count(len(cells), 'run')}, as it cannot be {cells[0]}")
    return EarlierRuns(str(data.path), score, goal, _best_first(runs, goal), tuple(notes))


def _pair(knob: str, column: str) -> str:
    key = knob.partition(".")[2]
    return key if column in (knob, key, f"params_{key}") else f"{key} from {shorten(column, 40)}"


def _score(data: Rows, index: int, column: str, point: str) -> float | None:
    """None for one that is not finite."""
    cell = data.rows[index][column]
    if (number := as_number(cell, point)) is None:
        raise BadInput(
            f"{data.path}, {data.place(index)}: {column}={show(cell)} is not a number.\n"
            "Mend it, or remove the row if it is not a run."
        )
    return number if abs(number) < tables.LARGEST else None


def _is_numeric(knob: Knob) -> bool:
    return not any(isinstance(choice, tuple) for choice in knob.choices)


def _merged(values: Mapping[str, Value], results: Sequence[tuple[float | None, int]]) -> EarlierRun:
    """Runs of the same settings are its seeds."""
    scores = [score for score, _ in results if score is not None]
    seeds = [seeds for score, seeds in results if score is not None]
    return (
        EarlierRun(values, fmean(scores, seeds), sum(seeds)) if scores else EarlierRun(values, None)
    )


def _best_first(runs: Sequence[EarlierRun], goal: Goal) -> tuple[EarlierRun, ...]:
    sign = -1 if goal == "maximize" else 1
    ranked = sorted(runs, key=lambda run: math.inf if run.score is None else sign * run.score)
    if not ranked or ranked[0].score is None:
        return ()
    best, rest = ranked[: _MOST_RUNS // 3], ranked[_MOST_RUNS // 3 :]
    return (*best, *rest[:: math.ceil(len(rest) / (_MOST_RUNS - len(best))) or 1])
