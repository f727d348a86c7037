"""The rows of each kind of source: an llmrl study, an Optuna file or a CSV file."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from llmrl.config.knob_names import KnobNames
from llmrl.config.schema import checked
from llmrl.core.errors import BadInput, suggest
from llmrl.core.evidence import gather_evidence
from llmrl.core.space import Space
from llmrl.core.spec import Spec
from llmrl.core.verdicts import Goal, Objective
from llmrl.proposers.sampler import observations
from llmrl.search.folder import read_study, studies_in
from llmrl.storage import tables
from llmrl.storage.files import read_text
from llmrl.storage.optuna_files import is_optuna_file, read_trials

SCORES = ("score", "value", "return", "reward", "mean_reward", "eval/mean_reward")
SEEDS = "\0seeds"
_FILE_OF = re.compile(r"^sqlite:///")


@dataclass(frozen=True)
class Source:
    """One entry of `earlier`. docs/reference.md says what each setting means."""

    path: Path
    score: str | None = None
    goal: Goal | None = None
    study: str | None = None
    names: dict[str, str | None] = field(default_factory=dict)
    where: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Rows:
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


def rows_of(source: Source, spec: Spec, names: KnobNames) -> Iterator[Rows]:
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
        yield Rows(path, *read_trials(path, source.study))
    elif start.startswith((b"\x80", b"PK\x03\x04", b"PAR1", b"\x1f\x8b", b"{", b"[")):
        raise BadInput(
            f"{path} is not a CSV file, or Optuna's database or journal.\nSave its runs as CSV, as "
            "study.trials_dataframe().to_csv(FILE) does. For an llmrl study, give its folder."
        )
    else:
        yield _csv(source, names)


def _study(folder: Path, source: Source, ours: Objective) -> Rows | None:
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
            SEEDS: each.seeds,
        }
        for each in seen
    ]
    return Rows(folder, rows, {metric: aims.get(metric)})


def _csv(source: Source, names: KnobNames) -> Rows:
    path, text = source.path, read_text(source.path, "its file", tables.MAX_BYTES)
    named = {str(column).lower() for column in (*source.names.values(), source.score)}

    def known(head: list[str]) -> list[str]:
        return [name for name in head if name in named or name in SCORES or names.knows(name)]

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
    return Rows(path, cells, table=table)
