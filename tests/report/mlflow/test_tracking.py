import socket
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest
from mlflow import MlflowClient

from llmrl.cli.ui import open_ui
from llmrl.core.errors import BadInput, Halt
from llmrl.core.watcher import Watcher
from llmrl.report.mlflow import tracking
from llmrl.report.mlflow.tracking import Tracker, sync
from llmrl.report.mlflow.uri import database_of
from tests.support.records import ending_events, finished, fold, make_spec, search_events


class Notices(Watcher):
    def __init__(self):
        self.heard = []

    def notice(self, text):
        self.heard.append(text)


def relays():
    return [
        c for c in psutil.Process().children() if c.status() != "zombie" and c.name() == "relay"
    ]


def runs_in(uri):
    return {run.data.tags["llmrl.key"]: run for run in MlflowClient(uri).search_runs(["1"])}


def test_runs_appear_during_a_study_and_an_interrupted_one_is_killed(folder, uri, monkeypatch):
    monkeypatch.setattr(tracking, "_WAIT_ON_ERROR", 60)
    notices, deadline = Notices(), time.monotonic() + 120
    with pytest.raises(KeyboardInterrupt), Tracker(folder, uri, notices) as tracker:
        fold(search_events()[:4], watcher=tracker)
        while "1.3" not in runs_in(uri):
            assert time.monotonic() < deadline
            time.sleep(0.2)
        assert runs_in(uri)["study"].info.status == "RUNNING" and relays()
        fold(search_events(), watcher=tracker)
        raise KeyboardInterrupt
    assert runs_in(uri)["study"].info.status == "KILLED"
    assert len(runs_in(uri)) == 6
    assert notices.heard == relays() == []


@pytest.mark.cold_start
def test_studies_can_start_at_once_on_an_empty_store(folder, tmp_path):
    uri = f"sqlite:///{tmp_path}/new folder/mlflow.db"
    records = [finished(make_spec(seed=seed)) for seed in (100, 101, 102)]
    with ThreadPoolExecutor() as pool:
        ids = set(pool.map(lambda record: sync(record, folder, uri), records))
    assert {MlflowClient(uri).get_run(run_id).info.status for run_id in ids} == {"FINISHED"}
    assert len(ids) == 3


def test_a_locked_store_costs_one_notice(folder, uri, monkeypatch):
    monkeypatch.setattr(tracking, "_PATIENCE_AT_EXIT", 1)
    notices = Notices()
    with closing(sqlite3.connect(database_of(uri))) as other:
        other.execute("BEGIN EXCLUSIVE")
        with Tracker(folder, uri, notices) as tracker:
            fold(search_events() + ending_events(), watcher=tracker)
    (notice,) = notices.heard
    assert "locked" in notice
    assert notice.endswith(f"llmrl sync {folder}")
    assert relays() == []


def test_sync_says_that_a_server_is_down_and_hides_its_password(folder):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        uri = f"http://me:hunter2hunter2@127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(Halt, match="refused") as raised:
            sync(finished(), folder, uri)
    assert "hunter2" not in str(raised.value)


def test_the_ui_explains_why_it_cannot_start(uri, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(BadInput, match=f"Port {port} cannot be used"):
            open_ui(uri, port)
        with pytest.raises(BadInput, match="already an MLflow server"):
            open_ui(f"http://127.0.0.1:{port}", port)
        with pytest.raises(BadInput, match="no MLflow store"):
            open_ui(f"sqlite:///{tmp_path}/none.db", port)
        (tmp_path / "text.db").write_text("not a database")
        with pytest.raises(BadInput, match="cannot be read"):
            open_ui(f"sqlite:///{tmp_path}/text.db", port)
