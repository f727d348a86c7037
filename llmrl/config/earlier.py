"""Reading `earlier` into the spec: llmrl's studies, Optuna's, and CSV files."""

import csv
import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from llmrl.config.knob_names import KnobNames
from llmrl.config.schema import checked
from llmrl.core.codec import encode
from llmrl.core.conditions import same
from llmrl.core.earlier import EarlierRun, EarlierRuns
from llmrl.core.errors import BadInput, BadValue, suggest
from llmrl.core.evidence import gather_evidence
from llmrl.core.knobs import Knob, Value
from llmrl.core.space import Space
from llmrl.core.spec import Spec
from llmrl.core.text import count, digest, shorten, show
from llmrl.core.verdicts import Goal, Objective
from llmrl.proposers.sampler import observations
from llmrl.search.folder import read_study, studies_in
from llmrl.storage import tables
from llmrl.storage.files import read_text
from llmrl.storage.optuna_files import is_optuna_file, read_trials
from llmrl.trainers.script.zoo import knob_value

_MOST_RUNS = 300  # of a source: its best third, and an even sample of the rest
_SCORES = ("score", "value", "return", "reward", "mean_reward", "eval/mean_reward")
_LIKE_A_SCORE = re.compile(r"rew|return|score|^values?_")
_RISES = re.compile(r"rew|return|score|success|performance")
_MAY_FALL = re.compile(r"^values?_|neg|minus|loss|error|cost|regret|std")
_STATES = ("state", "status")
_PRUNED = ("pruned", "stopped")
# Such a run's score is from part of its training, and its settings may not be to blame.
_UNFINISHED = ("fail", "failed", "crashed", "killed", "error", "running", "waiting", "pending")
_BLANK = ("", "-", "n/a", "#n/a", "na", "none", "null")
_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|mean|average|avg|median|std):?", re.IGNORECASE)
_SEEDS = "\0seeds"
_FILE_OF = re.compile(r"^sqlite:///")


@dataclass(frozen=True)
class Source:
    """One entry of `earlier`. docs/earlier-runs.md says what each setting means."""

    path: Path
    score: str | None = None
    goal: Goal | None = None
    study: str | None = None
    names: dict[str, str | None] = field(default_factory=dict)
    where: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class _Rows:
    """Settings and results by column. `goals` has the directions that the source itself knows."""

    path: Path
    rows: Sequence[Mapping[str, Any]]
    goals: Mapping[str, Any] = field(default_factory=dict)
    table: tables.Table | None = None

    def place(self, index: int) -> str:
        return f"line {self.table.rows[index][0]}" if self.table else f"run {index}"


def sources_of(setting: object) -> list[Source]:
    entries = setting if isinstance(setting, list) else [] if setting is None else [setting]
    sources = []
    for entry in entries:
        entry = dict(entry) if isinstance(entry, Mapping) else {"path": entry}
        if isinstance(entry.get("path"), str):
            entry["path"] = _FILE_OF.sub("", entry["path"])
            if "://" in entry["path"]:
                raise BadInput(
                    "earlier takes files and folders, not a server's address.\n"
                    "Export the runs as a CSV file, and give that."
                )
        fields = checked(Source, entry, "earlier.")
        sources.append(Source(**{**fields, "path": Path(fields["path"])}))
    return sources


def with_earlier(spec: Spec, sources: Sequence[Source], space: Space) -> Spec:
    """The spec with the sources' runs. Raises `BadInput` for one that would teach nothing."""
    knobs = {knob.name: knob for knob in spec.knobs if knob.is_scalar}
    names, tuned = KnobNames(knobs, spec.setup), space.tunable(spec.baseline)
    found = []
    for source in sources:
        read, problems = [], []
        try:
            for rows in _rows_of(source, spec, names):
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


def _rows_of(source: Source, spec: Spec, names: KnobNames) -> Iterator[_Rows]:
    path = source.path
    if path.is_dir():
        if not (folders := sorted(studies_in(path))):
            raise BadInput(f"{path} holds no study.\nGive a study's folder, or a file.")
        yield from filter(None, (_study(folder, source, spec.objective) for folder in folders))
        return
    try:
        with path.open("rb") as file:
            start = file.read(32)
    except OSError as error:
        raise BadInput(f"cannot read {path} ({error.strerror}).\nCheck the path.") from None
    if is_optuna_file(start):
        yield _Rows(path, *read_trials(path, source.study))
    elif start.startswith((b"\x80", b"PK\x03\x04", b"PAR1", b"\x1f\x8b", b"{", b"[")):
        raise BadInput(
            f"{path} is not a CSV file, or Optuna's database or journal.\nSave its runs as CSV, as "
            "study.trials_dataframe().to_csv(FILE) does. For an llmrl study, give its folder."
        )
    else:
        yield _csv(source, names)


def _study(folder: Path, source: Source, ours: Objective) -> _Rows | None:
    """What its search saw, by this study's objective if it measured that."""
    record = read_study(folder)
    if record.baseline_measurement is None:
        return None
    evidence = gather_evidence(record, Space(()))
    metrics = record.baseline_measurement.metrics
    aims = {aim.metric: aim.goal for aim in (record.spec.objective, ours) if aim.metric in metrics}
    metric = source.score or list(aims)[-1]
    if metric not in metrics:
        raise BadInput(f"{folder} has no metric {metric}. {suggest(metric, metrics)}")
    seen = observations(replace(evidence, objective=Objective(metric, "maximize"))).values()
    rows = [
        {
            **each.candidate.values,
            "state": "stopped" if each.merit is None else "complete",
            metric: each.merit,
            _SEEDS: each.seeds,
        }
        for each in seen
    ]
    return _Rows(folder, rows, {metric: aims.get(metric)})


def _csv(source: Source, names: KnobNames) -> _Rows:
    path, text = source.path, read_text(source.path, "its file", tables.MAX_BYTES)
    named = {str(column).lower() for column in (*source.names.values(), source.score)}

    def known(head: list[str]) -> list[str]:
        return [name for name in head if name in named or name in _SCORES or names.knows(name)]

    fix = "It needs a column for the score, and one for each setting."
    try:
        heads = [head for _, _, head in tables.possible_headers(text)]
    except csv.Error as error:
        raise BadInput(f"{path} is not a CSV file ({error}).\n{fix}") from None
    header = max(heads, key=lambda head: (len(known(head)), len(head)), default=[])
    if len(header) < 2:
        raise BadInput(f"{path} has no header.\n{fix}")
    table = tables.read_table(text, path, known(header) or header[-1:], fix, sparse=True)
    cells = [
        dict(zip(table.header, [*row, *[""] * len(header)], strict=False)) for _, row in table.rows
    ]
    return _Rows(path, cells, table=table)


def _runs(
    data: _Rows,
    source: Source,
    spec: Spec,
    knobs: Mapping[str, Knob],
    names: KnobNames,
    tuned: Collection[str],
) -> EarlierRuns:
    columns = list(
        {column: None for row in data.rows for column in row if column not in ("", _SEEDS)}
    )
    if not data.rows:
        return EarlierRuns(str(data.path), "", "maximize", ())
    score = _score_column(data, source, spec, columns, names)
    goal = _goal(data, source, spec, score)
    settings = _setting_columns(data.path, source, [c for c in columns if c != score], knobs, names)
    if not settings.keys() & set(tuned):
        raise BadInput(
            f"{data.path} has no column for any of {shorten(', '.join(tuned), 200)}. It has "
            f"{shorten(', '.join(columns), 300)}.\n"
            f"Say which is which: {_example(data.path, 'names:{KNOB:COLUMN}')}."
        )
    numeric = [score, *(c for name, c in settings.items() if _is_numeric(knobs[name]))]
    point = data.table.decimal_mark(numeric) if data.table else "."
    where = {_column(data.path, name, columns): value for name, value in source.where.items()}
    state = next((column for column in columns if column in _STATES), "")

    results: dict[str, tuple[dict[str, Value], list[tuple[float | None, int]]]] = {}
    left_out, unread = Counter[str](), dict[str, list[str]]()
    for index, row in enumerate(data.rows):
        if not all(_is_among(row.get(column), wanted, point) for column, wanted in where.items()):
            continue
        values = {}
        for name, column in settings.items():
            try:
                values[name] = _value(knobs[name], row.get(column), point)
            except BadValue:
                if not _is_blank(cell := row.get(column)):
                    unread.setdefault(name, []).append(f"{show(cell)} ({data.place(index)})")
        status = str(row.get(state, "")).lower().rpartition(".")[2]
        label = str(next(filter(None, row.values()), ""))
        if _SUMMARY.fullmatch(label) and label not in values.values():
            left_out["of totals"] += 1
        elif not values:
            left_out["with no setting"] += any(row.values())
        elif status in _UNFINISHED:
            left_out["failed or unfinished"] += 1
        elif status not in _PRUNED and _is_blank(row.get(score)):
            left_out["with no score"] += 1
        else:
            result = None if status in _PRUNED else _score(data, index, score, point)
            results.setdefault(repr(values), (values, []))[1].append((result, row.get(_SEEDS) or 1))

    runs = [_merged(*each) for each in results.values()]
    notes = [", ".join(_pair(name, column) for name, column in settings.items())]
    if missing := [name for name in tuned if name in knobs and name not in settings]:
        notes.append(f"it has no column for {', '.join(missing)}")
    if +left_out:
        notes.append(f"left out: {', '.join(f'{n} {why}' for why, n in (+left_out).items())}")
    for name, cells in unread.items():
        notes.append(f"{name} is unknown in {count(len(cells), 'run')}, as it cannot be {cells[0]}")
    return EarlierRuns(str(data.path), score, goal, _best_first(runs, goal), tuple(notes))


def _pair(knob: str, column: str) -> str:
    key = knob.partition(".")[2]
    return key if column in (knob, key, f"params_{key}") else f"{key} from {shorten(column, 40)}"


def _setting_columns(
    path: Path, source: Source, columns: Sequence[str], knobs: Mapping[str, Knob], names: KnobNames
) -> dict[str, str]:
    given = {}
    for written, column in source.names.items():
        if not (knob := next((k for k in knobs if written in (k, k.partition(".")[2])), None)):
            raise BadInput(f"`names` has {written}, which is no knob. {suggest(written, knobs)}")
        given[knob] = column and _column(path, column, columns)
    try:
        found = names.match([c for c in columns if c not in given.values()], without=given)
    except BadInput as error:
        fix = f"Say which is which: {_example(path, 'names:{KNOB:COLUMN}')}."
        raise BadInput(f"{path}: {error}\n{fix}") from None
    return {name: column for name in knobs if (column := given.get(name, found.get(name)))}


def _column(path: Path, written: str, columns: Sequence[str]) -> str:
    prefixes = ("", "params_", "values_", "user_attrs_", "agent.")
    for prefix in prefixes:
        for column in columns:
            if column.lower() == f"{prefix}{written}".lower():
                return column
    raise BadInput(f"{path} has no column {shorten(written, 60)}. {suggest(written, columns)}")


def _score_column(
    data: _Rows, source: Source, spec: Spec, columns: Sequence[str], names: KnobNames
) -> str:
    if source.score:
        return _column(data.path, source.score, columns)
    options = list(data.goals)
    if not options:
        usual = (_reported_as(spec)[0], spec.objective.metric, *_SCORES)
        options = [name for name in usual if name in columns][:1]
    if not options:
        options = [c for c in columns if _LIKE_A_SCORE.search(c) and not names.knows(c)]
    if len(options) != 1:
        listed = shorten(", ".join(options or columns), 300)
        raise BadInput(
            f"{data.path} does not say which column is the score: {listed}.\n"
            f"Name it: {_example(data.path, 'score:COLUMN')}."
        )
    return options[0]


def _reported_as(spec: Spec) -> tuple[str, Goal]:
    """The objective under a script's own name for it, which a minus sign turns round."""
    aim, agent = spec.objective, spec.setup.agent
    theirs = {"score": agent["score"], **agent["metrics"]} if spec.setup.is_script else {}
    name = theirs.get(aim.metric, aim.metric).lower()
    rises = (aim.goal == "maximize") != name.startswith("-")
    return name.removeprefix("-"), "maximize" if rises else "minimize"


def _goal(data: _Rows, source: Source, spec: Spec, score: str) -> Goal:
    known: dict[str, Any] = {spec.objective.metric: spec.objective.goal}
    known |= dict([_reported_as(spec)]) | dict(data.goals)
    if goal := source.goal or known.get(score):
        return goal
    if _RISES.search(score) and not _MAY_FALL.search(score):
        return "maximize"
    fix = f"score:{score},goal:maximize" if source.score else "goal:maximize"
    raise BadInput(
        f"{data.path} does not say whether a higher {shorten(score, 60)} is better.\n"
        f"Write {_example(data.path, fix)}, or minimize."
    )


def _example(path: Path, setting: str) -> str:
    near = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    return f"'earlier={{path:{near},{setting}}}'"


def _score(data: _Rows, index: int, column: str, point: str) -> float | None:
    """None for one that is not finite."""
    cell = data.rows[index][column]
    if (number := _number(cell, point)) is None:
        raise BadInput(
            f"{data.path}, {data.place(index)}: {column}={show(cell)} is not a number.\n"
            "Mend it, or remove the row if it is not a run."
        )
    return number if abs(number) < tables.LARGEST else None


def _number(cell: object, point: str) -> float | None:
    if isinstance(cell, str):
        number = tables.cell_value(cell.removesuffix("%").strip(), point)
        return number / 100 if number and cell.endswith("%") else number
    return float(cell) if isinstance(cell, int | float) else None


def _is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and cell.lower() in _BLANK)


def _is_numeric(knob: Knob) -> bool:
    return not any(isinstance(choice, tuple) for choice in knob.choices)


def _value(knob: Knob, cell: object, point: str) -> Value:
    """A number, even outside the range, or one of the choices. Raises `BadValue` for the rest."""
    cell = knob_value(cell)
    number = _number(cell, point)
    if not knob.choices:
        if number is None or not abs(number) < tables.LARGEST:
            raise BadValue("")
        return int(number) if knob.kind == "integer" and number % 1 == 0 else number
    text = "" if cell is None else str(cell)
    items = tuple(re.findall(r"[^\s,;'\"()\[\]]+", text))
    readings = [cell] * (text != "") + [number] * (number is not None)
    readings += [bool(number)] * (number in (0, 1))
    readings += [None] if _is_blank(cell) or text.lower() == "nan" else [items]
    fits: list[Callable[[Any], bool]] = [
        *(lambda choice, reading=reading: same(choice, reading) for reading in readings),
        lambda choice: isinstance(choice, str) and choice.lower() == text.lower() != "",
        # A switch is logged as true or false, and is here a flag or nothing.
        lambda choice: number in (0, 1) and _is_switch(knob) and bool(choice) == bool(number),
    ]
    for fit in fits:
        for choice in filter(fit, knob.choices):
            return choice
    raise BadValue("")


def _is_switch(knob: Knob) -> bool:
    flags = [choice for choice in knob.choices if choice != ""]
    is_flag = len(flags) == 1 and re.match(r"--(?!no[-_])", str(flags[0]))
    return len(knob.choices) == 2 and bool(is_flag)


def _is_among(cell: object, wanted: object, point: str) -> bool:
    options = wanted if isinstance(wanted, list) else [wanted]
    return any(same(cell, each) or _number(cell, point) == each is not None for each in options)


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
