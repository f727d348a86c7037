import shutil

import pytest

from llmrl.llm.interface import Call, Message, Reply
from llmrl.llm.tape import Tape
from llmrl.report.mlflow.store import prepare
from llmrl.runtime.process import keep_libraries_offline
from tests.support.caches import share_mlflow_tables

keep_libraries_offline()


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """Made once, as MLflow takes seconds over it, and where a kill has left half a store."""
    share_mlflow_tables()
    database = tmp_path_factory.mktemp("store") / "mlflow.db"
    database.with_name(".mlflow.db.draft").write_text("half a database")
    prepare(f"sqlite:///{database}")
    return database


@pytest.fixture
def uri(empty_database, tmp_path):
    (tmp_path / "mlruns").mkdir()
    return f"sqlite:///{shutil.copy(empty_database, tmp_path / 'mlruns')}"


@pytest.fixture
def folder(tmp_path):
    """A study's folder, whose tape goes with `search_events`."""
    tape = Tape(tmp_path / "study")
    for cycle, attempt in [(1, 1), (2, 1), (2, 2), (3, 1)]:
        prompt = (Message("user", f"prompt {cycle}.{attempt}"),)
        reply = Reply(f"reply {cycle}.{attempt}", prompt_tokens=400, reply_tokens=100)
        tape.call(Call(cycle, attempt, "scripted replies", prompt, reply, 1.7e9 + cycle, 2.0))
    return tmp_path / "study"
