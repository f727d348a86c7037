import pytest

import llmrl
from llmrl.cli.main import main
from llmrl.config.api import sweep_specs
from llmrl.core.errors import BadInput
from llmrl.report.commands import ui_command
from llmrl.report.mlflow.uri import unmasked

VARIABLE = "MLFLOW_TRACKING_URI"
TINY = ["proposer=none", "test_seeds=2", "gate.screen_seeds=2", "training.episodes=2"]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stores(*overrides):
    return [spec.tracking.uri for spec in sweep_specs([*TINY, *overrides], None)]


def test_the_variable_names_the_store_unless_a_setting_does(tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, "")
    assert stores() == [default := f"sqlite:///{tmp_path}/mlruns/mlflow.db"]
    monkeypatch.setenv(VARIABLE, "sqlite:///team.db")
    assert stores("seed=1,2") == [team := f"sqlite:///{tmp_path}/team.db"] * 2
    assert stores("tracking.uri=sqlite:///mlruns/mlflow.db") == [default]
    assert stores("tracking.uri=null") == [None]
    assert ui_command(team).endswith(" ui") and default in ui_command(default)
    monkeypatch.setenv(VARIABLE, "file:./mlruns")
    with pytest.raises(BadInput, match=f"{VARIABLE}=file:./mlruns is a plain folder"):
        stores()


def test_the_variables_password_is_used_and_not_stored(monkeypatch):
    monkeypatch.setenv(VARIABLE, uri := "http://me:made-up@127.0.0.1:5000")
    (stored,) = stores()
    assert "made-up" not in stored and unmasked(stored) == uri


def test_ui_opens_the_variables_store_or_the_projects(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv(VARIABLE, "sqlite:///team.db")
    assert main(["ui"]) == 2 and f"no MLflow store at {tmp_path}/team.db" in capsys.readouterr().err
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf/project.yaml").write_text("tracking: {uri: 'sqlite:///own.db'}")
    assert main(["ui", "--config-dir", "conf"]) == 2 and "own.db" in capsys.readouterr().err


def test_a_study_and_its_sync_follow_the_variable(tmp_path, monkeypatch):
    from mlflow import MlflowClient

    llmrl.run([*TINY, "hydra.run.dir=off", "tracking.uri=null"])
    monkeypatch.setenv(VARIABLE, uri := f"sqlite:///{tmp_path}/team.db")
    llmrl.run([*TINY, "hydra.run.dir=on"])
    assert main(["sync", "off"]) == 0
    studies = MlflowClient(uri).search_runs(["1"], "tags.kind = 'study'")
    folders = {run.data.tags["folder"] for run in studies}
    assert folders == {str(tmp_path / "on"), str(tmp_path / "off")}
    assert not (tmp_path / "mlruns").exists()
