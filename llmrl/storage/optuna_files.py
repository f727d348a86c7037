"""An Optuna study's trials, from its SQLite or journal file, which is only ever read."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

from llmrl.core.errors import BadInput, suggest
from llmrl.core.text import shorten

_SQLITE, _JOURNAL = b"SQLite format 3\0", b'{"op_code"'

Trials = tuple[list[dict[str, Any]], dict[str, str]]


def is_optuna_file(start: bytes) -> bool:
    """Whether a file that begins so may hold a study."""
    return start.startswith((_SQLITE, _JOURNAL))


def read_trials(path: Path, study: str | None) -> Trials:
    """Rows with the columns of `trials_dataframe`, and the direction of each objective's column."""
    import optuna
    from sqlalchemy.exc import SQLAlchemyError

    try:
        with path.open("rb") as file:
            is_journal = file.read(len(_JOURNAL)) == _JOURNAL
        if is_journal:
            backend = optuna.storages.journal.JournalFileBackend(str(path))
            return _trials(optuna.storages.JournalStorage(backend), path, study)
        # Optuna writes to a database as it opens it, and must upgrade an older one.
        with tempfile.TemporaryDirectory() as folder:
            _copy(path, copy := Path(folder, "copy.db"))
            storage = optuna.storages.RDBStorage(f"sqlite:///{copy}", skip_compatibility_check=True)
            try:
                if storage.get_current_version() != storage.get_head_version():
                    _check_version(storage, path)
                    storage.upgrade()
                return _trials(storage, path, study)
            finally:
                storage.engine.dispose()
    except (sqlite3.Error, SQLAlchemyError, ValueError, KeyError, OSError) as error:
        raise BadInput(
            f"{path} cannot be read as an Optuna study ({shorten(str(error), 120)}).\n"
            "Save study.trials_dataframe() as a CSV file, and give that."
        ) from None


def _copy(path: Path, copy: Path) -> None:
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as source:
        tables = {name for (name,) in source.execute("SELECT name FROM sqlite_master")}
        if not tables >= {"studies", "trials"}:
            raise BadInput(
                f"{path} is a database, but not Optuna's.\nExport its runs as a CSV file."
            )
        with closing(sqlite3.connect(copy)) as target:
            source.backup(target)


def _check_version(storage: Any, path: Path) -> None:
    if storage.get_current_version() not in storage.get_all_versions():
        raise BadInput(f"{path} is from a newer Optuna.\nRun `pip install -U optuna`.")


def _trials(storage: Any, path: Path, name: str | None) -> Trials:
    studies = {study.study_name: study for study in storage.get_all_studies()}
    if name is None and len(studies) != 1:
        raise BadInput(
            f"{path} holds {len(studies)} studies: {shorten(', '.join(studies), 300) or 'none'}.\n"
            f"Name one, as in 'earlier={{path:{path.name},study:NAME}}'."
        )
    name = next(iter(studies)) if name is None else name
    if name not in studies:
        raise BadInput(f"{path} has no study {shorten(name, 60)}. {suggest(name, studies)}")
    directions = [direction.name.lower() for direction in studies[name].directions]
    named = studies[name].system_attrs.get("study:metric_names") or range(len(directions))
    objectives = [f"values_{each}" for each in named] if len(directions) > 1 else ["value"]
    rows = [
        {
            "state": trial.state.name,
            **dict(zip(objectives, trial.values or [None] * len(objectives), strict=True)),
            **{f"params_{key}": value for key, value in trial.params.items()},
            **{f"user_attrs_{key}": value for key, value in trial.user_attrs.items()},
        }
        for trial in storage.get_all_trials(storage.get_study_id_from_name(name), deepcopy=False)
    ]
    return rows, dict(zip(objectives, directions, strict=True))
