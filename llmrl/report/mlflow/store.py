"""Writing a view into an MLflow store. Whatever the store already has is left alone."""

import fcntl
import hashlib
import json
import re
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from llmrl.core.errors import BadInput
from llmrl.core.text import digest
from llmrl.report.mlflow import traces
from llmrl.report.mlflow.runs import BEST_PREFIX, DESCRIPTION_TAG, Point, Run, View
from llmrl.report.mlflow.saved_views import KIND_TAG, view_tags
from llmrl.report.mlflow.uri import database_of
from llmrl.storage.files import read_json

LAYOUT_FORMAT = 1
STUDY_TAG, KEY_TAG = "llmrl.study", "llmrl.key"
COPY_TAG = "llmrl.copy_of"  # the study's id, on a run whose STUDY_TAG is a copy's own
_PARENT_TAG = "mlflow.parentRunId"
# What a user writes in a description after this is theirs. The UI does not render it.
_END_OF_OURS = "\n\n<!-- llmrl rewrites the text above. Put your own notes below. -->\n\n"

_BATCH = 100  # the most params or tags that MLflow takes in a request
_METRIC_BATCH = 800
_LONGEST_TAG = 8000


@contextmanager
def _locked(database: Path) -> Iterator[None]:
    database.parent.mkdir(parents=True, exist_ok=True)
    with database.with_name(f".{database.name}.lock").open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def prepare(uri: str) -> None:
    """Create a missing SQLite store, under another name until it is whole."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
    from sqlalchemy import URL

    database = database_of(uri)
    if database is None:
        return
    with _locked(database):
        if database.exists() and database.stat().st_size:
            return
        for stale in (".{}.draft", ".{}.draft-journal", "{}-journal"):
            database.with_name(stale.format(database.name)).unlink(missing_ok=True)
        draft = database.with_name(f".{database.name}.draft")
        draft_uri = URL.create("sqlite", database=str(draft)).render_as_string()
        SqlAlchemyStore(draft_uri, _artifact_root(database)).engine.dispose()
        draft.replace(database)


def _artifact_root(database: Path) -> str:
    return (database.parent / "artifacts").absolute().as_uri()


@dataclass
class _Stored:
    """What the store is known to hold of one run."""

    id: str
    started: int
    ended: int | None
    status: str
    params: dict[str, str]
    tags: dict[str, str]
    points: set[Point]
    artifacts: str
    texts: dict[str, str] = field(default_factory=dict)


class Writer:
    """Writes one study. `beat` is called whenever the store has answered."""

    def __init__(self, uri: str, beat: Callable[[], None] = lambda: None) -> None:
        from mlflow import MlflowClient

        self._uri, self._beat = uri, beat
        self._client = MlflowClient(uri)
        self._experiment = self._id = ""
        self._found: dict[str, Any] = {}
        self._parent: _Stored | None = None
        self._traced: set[str] | None = None
        self._takes_traces = True
        self._written: set[str] = set()
        self._last_start = 0

    def write(self, view: View) -> str:
        """Add what is missing, and return the id of the study's run."""
        parent = self._parent = self._parent or self._open_parent(view)
        self._fill(parent, view.parent)
        for child in view.children:
            found = self._found.get(child.key)
            # A run's status is written last, so a run that has one is whole.
            if found and found.info.status == child.status and not _is_deleted(found.info):
                continue
            if child.key in self._written:
                continue
            stored = self._open(child, {_PARENT_TAG: parent.id})
            self._fill(stored, child)
            self._set_status(stored, child)
            self._written.add(child.key)
        if view.calls and self._takes_traces:
            try:
                self._trace(view, parent.id)
                if parent.tags.pop("traces", None):  # the server has been upgraded
                    self._client.delete_tag(parent.id, "traces")
            except Exception as error:
                if not traces.is_unsupported(error):
                    raise
                self._takes_traces = False
                self._client.set_tag(parent.id, "traces", traces.UNSUPPORTED)
        for path in view.files:
            self._client.log_artifact(parent.id, str(path))
        if view.parent.key == "sweep" and view.parent.status == "KILLED":
            # A launcher kills its jobs, whose studies then cannot say so themselves.
            for study in self._search(_PARENT_TAG, parent.id):
                if study.info.status == "RUNNING" and not _is_deleted(study.info):
                    self._client.set_terminated(study.info.run_id, "KILLED", study.info.end_time)
        self._set_status(parent, view.parent)
        return parent.id

    def _open_parent(self, view: View) -> _Stored:
        tags = {}
        if view.sweep:
            tags[_PARENT_TAG] = Writer(self._uri, self._beat)._open_parent(view.sweep).id
        self._experiment = self._find_experiment(view.experiment)
        with _one_at_a_time(view):
            self._id, self._found = self._find_study(view)
            tags |= {} if self._id == view.study_id else {COPY_TAG: _tag_of(view.study_id)}
            parent = self._open(view.parent, tags)
        if view.sweep and parent.tags.get(_PARENT_TAG) != tags[_PARENT_TAG]:
            self._client.set_tag(parent.id, _PARENT_TAG, tags[_PARENT_TAG])
        return parent

    def _trace(self, view: View, run_id: str) -> None:
        if self._traced is None:
            self._traced = traces.written(self._client, self._experiment, run_id)
        for place, call in view.calls.items():
            name = json.dumps([self._experiment, self._id, place]).encode()
            trace_id = f"tr-{hashlib.sha256(name).hexdigest()[:32]}"
            if trace_id not in self._traced:
                traces.write(self._uri, self._experiment, run_id, trace_id, call)
                self._traced.add(trace_id)
                self._beat()

    def _find_experiment(self, name: str) -> str:
        from mlflow.exceptions import MlflowException

        client, database = self._client, database_of(self._uri)
        with _locked(database) if database else nullcontext():
            found = client.get_experiment_by_name(name)
            if found and not _is_deleted(found):
                for key, saved_view in view_tags().items():
                    if key not in found.tags:
                        client.set_experiment_tag(found.experiment_id, key, saved_view)
                return str(found.experiment_id)
            if found:
                # A deleted experiment keeps its name. Free that, and leave its runs deleted.
                client.restore_experiment(found.experiment_id)
                client.rename_experiment(
                    found.experiment_id, f"{name} (deleted {found.experiment_id})"
                )
                client.delete_experiment(found.experiment_id)
            folder = re.sub(r"[^\w-]", "_", name, flags=re.ASCII)[:80]
            location = f"{_artifact_root(database)}/{folder}" if database else None
            try:
                return str(client.create_experiment(name, location, KIND_TAG | view_tags()))
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":
                    raise
                return str(client.get_experiment_by_name(name).experiment_id)

    def _find_study(self, view: View) -> tuple[str, dict[str, Any]]:
        """The id under which this folder is stored, and its runs. A copy gets an id of its own."""
        first = self._find_runs(view.study_id)
        parents = [first[view.parent.key]] if view.parent.key in first else []
        parents += self._search(COPY_TAG, view.study_id)
        own = _own_run(
            view, parents, lambda run: max((s for _, s in self._points(run)), default=-1)
        )
        if own and COPY_TAG in own.data.tags:
            return own.data.tags[STUDY_TAG], self._find_runs(own.data.tags[STUDY_TAG])
        taken = not own and view.parent.key in first
        return (uuid.uuid4().hex, {}) if taken else (view.study_id, first)

    def _find_runs(self, study_id: str) -> dict[str, Any]:
        return {run.data.tags.get(KEY_TAG, ""): run for run in self._search(STUDY_TAG, study_id)}

    def _search(self, tag: str, study_id: str) -> Iterator[Any]:
        from mlflow.entities import ViewType

        token = None
        query = f"tags.`{tag}` = '{_tag_of(study_id)}'"
        while True:
            page = self._client.search_runs(
                [self._experiment], query, ViewType.ALL, page_token=token
            )
            yield from page
            self._beat()
            if not (token := page.token):
                return

    def _points(self, run: Any) -> set[Point]:
        return {
            (name, point.step)
            for name in run.data.metrics
            for point in self._client.get_metric_history(run.info.run_id, name)
        }

    def _open(self, run: Run, tags: dict[str, str]) -> _Stored:
        found = self._found.get(run.key)
        if found is None:
            own = {
                STUDY_TAG: _tag_of(self._id),
                KEY_TAG: run.key,
                "llmrl.format": str(LAYOUT_FORMAT),
            }
            # The table is ordered by start, so each run starts after the one before it.
            began = int(1000 * (time.time() - (run.seconds or 0)))
            self._last_start = max(began, self._last_start + 1)
            tags = {**_described(run.tags, ""), **tags, **own}
            found = self._client.create_run(self._experiment, self._last_start, tags, run.name)
        elif _is_deleted(found.info):
            self._client.restore_run(found.info.run_id)
        info, data, points = found.info, found.data, self._points(found)
        self._beat()
        params, tags = dict(data.params), dict(data.tags)
        times = info.start_time, info.end_time
        return _Stored(info.run_id, *times, info.status, params, tags, points, info.artifact_uri)

    def _fill(self, stored: _Stored, run: Run) -> None:
        from mlflow.entities import Metric, Param, RunTag

        wanted = _described(run.tags, stored.tags.get(DESCRIPTION_TAG, ""))
        if wanted.get(DESCRIPTION_TAG) not in (None, stored.tags.get(DESCRIPTION_TAG)):
            now = self._client.get_run(stored.id).data.tags  # the user may have written since
            wanted = _described(run.tags, now.get(DESCRIPTION_TAG, ""))
        for stale in [key for key in stored.tags.keys() - wanted if key.startswith(BEST_PREFIX)]:
            self._client.delete_tag(stored.id, stale)
            del stored.tags[stale]
        params = [Param(*item) for item in run.params.items() if item[0] not in stored.params]
        tags = [RunTag(*item) for item in wanted.items() if stored.tags.get(item[0]) != item[1]]
        metrics = [
            Metric(name, value, stored.started, step)
            for (name, step), value in run.points.items()
            if (name, step) not in stored.points
        ]
        while params or tags or metrics:
            batch = (metrics[:_METRIC_BATCH], params[:_BATCH], tags[:_BATCH])
            self._client.log_batch(stored.id, *batch, synchronous=True)
            del metrics[:_METRIC_BATCH], params[:_BATCH], tags[:_BATCH]
            self._beat()
        texts = {path: text for path, text in run.texts.items() if stored.texts.get(path) != text}
        if texts:
            self._upload(stored, texts)
        stored.params |= run.params
        stored.tags |= wanted
        stored.points |= run.points.keys()
        stored.texts |= texts

    def _upload(self, stored: _Stored, texts: dict[str, str]) -> None:
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        with tempfile.TemporaryDirectory() as draft:
            for path, text in texts.items():
                Path(draft, path).parent.mkdir(parents=True, exist_ok=True)
                Path(draft, path).write_text(text, encoding="utf-8")
            if stored.artifacts.startswith("file:"):  # the client would first read the run back
                get_artifact_repository(stored.artifacts).log_artifacts(draft)
            else:
                self._client.log_artifacts(stored.id, draft)
        self._beat()

    def _set_status(self, stored: _Stored, run: Run) -> None:
        """The UI's duration is the end less the start, so the end leaves out any pauses."""
        ended = stored.started + int(1000 * run.seconds) if run.seconds else None
        if stored.status == run.status and ended in (None, stored.ended):
            return
        if ended is None:
            self._client.update_run(stored.id, run.status)
        else:
            self._client.set_terminated(stored.id, run.status, ended)
        stored.status, stored.ended = run.status, ended


@contextmanager
def _one_at_a_time(view: View) -> Iterator[None]:
    """A sweep's studies start together in several processes, and only one may create its run."""
    with ExitStack() as stack:
        if view.parent.key == "sweep":
            with suppress(OSError):  # no study runs in a folder that cannot be written to
                stack.enter_context(_locked(Path(view.parent.tags["folder"], "mlflow")))
        yield


def _described(tags: Mapping[str, str], stored: str) -> dict[str, str]:
    """The tags, with whatever the user wrote in the `stored` description kept beneath ours."""
    if DESCRIPTION_TAG not in tags:
        return dict(tags)
    notes = stored.rpartition(_END_OF_OURS.strip())[2].strip()
    text = (tags[DESCRIPTION_TAG] + _END_OF_OURS + notes).strip()
    # If both do not fit, it is the user's words that cannot be made again.
    return {**tags, DESCRIPTION_TAG: text if len(text) <= _LONGEST_TAG else stored}


def _tag_of(study_id: str) -> str:
    """The id as a filter can hold it: MLflow's filters have no way to escape a quote."""
    return study_id if re.fullmatch(r"[\w-]+", study_id, re.ASCII) else digest(study_id)


def _is_deleted(entity: Any) -> bool:
    return bool(entity.lifecycle_stage == "deleted")


def _own_run(view: View, runs: Sequence[Any], last_step: Callable[[Any], int]) -> Any | None:
    """Of the parent runs with this study's id, the one that this folder may write to.

    That is the one that names this folder, or else one whose folder is gone, as after a move.
    A run that is ahead of this folder was written from another, such as one on another machine.
    """
    here = view.parent.tags["folder"]
    moved = []
    for run in runs:
        there = run.data.tags.get("folder", here)
        if there == here or Path(there).resolve() == Path(here).resolve():
            return run
        if not _holds(Path(there), view):
            moved.append((last_step(run), run))
    reached = max((step for _, step in view.parent.points), default=-1)
    behind = [(step, run) for step, run in moved if step <= reached]
    return max(behind, key=lambda pair: pair[0])[1] if behind else None


def _holds(folder: Path, view: View) -> bool:
    try:
        if view.parent.key != "study":  # a report on several studies has no spec of its own
            return folder.is_dir()
        if not (folder / "spec.json").is_file():
            return False
        return bool(read_json(folder / "spec.json", "", 2**31)["study_id"] == view.study_id)
    except (OSError, BadInput, KeyError, TypeError):
        return True  # it may be another user's, and so is left alone
