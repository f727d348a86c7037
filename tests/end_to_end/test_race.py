"""Races of real processes: a script that knows nothing of llmrl, and a built-in deep agent."""

import re
import signal

import pytest
from mlflow import MlflowClient

import llmrl
from llmrl.cli.main import main
from llmrl.search.folder import read_study
from tests.support.own import script
from tests.support.studies import command, scripted, start, summary_of, tune, wait_until

# Each line that it prints is paid for with a byte in the meter.
METERED = """
    import json, random, sys, time

    x, seed, meter = float(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
    final = x + random.Random(repr((x, seed))).gauss(0, 0.01)
    for line in range(1, 11):
        time.sleep(0.05)
        with open(meter, "a") as file:
            file.write(".")
        print(json.dumps({"step": 100 * line, "score": final * line / 10, "kl": line / 100}))
    open("model.pt", "w").close()
"""


@pytest.fixture
def meter(tmp_path_factory):
    return tmp_path_factory.mktemp("meter") / "lines"


def test_a_script_is_stopped_in_time_and_all_is_shown_after_a_kill(tmp_path, meter, monkeypatch):
    uri = f"sqlite:///{tmp_path}/outputs/mlflow.db"
    guesses = tune({"agent.x": 0.95}, {"agent.x": 0.8}, {"agent.x": 0.7}, {"agent.x": -0.9})
    own = [*script(tmp_path, METERED, f"{{x}} {{seed}} {meter}"), *scripted(tmp_path, guesses)]
    settings = ["budget.trainings=18", "hydra.launcher.n_jobs=2", "hydra.sweep.dir=outputs/sweep"]
    with start("-m", *own, *settings, f"tracking.uri='{uri}'", cwd=tmp_path) as driver:
        wait_until(lambda: meter.exists() and meter.stat().st_size > 45)
        driver.send_signal(signal.SIGKILL)
    said = command("resume", "outputs/sweep", cwd=tmp_path)

    found = summary_of(tmp_path / "outputs/sweep/0")
    states = [run["state"] for run in found["race"]["runs"]]
    assert "stopped" in states and found["gain"]["low"] > 0.5
    assert meter.stat().st_size / 10 <= 18 and 16 < found["spent"]["trainings"] <= 18
    assert f"train.py {found['best']['values']['agent.x']}" in said and "/model.pt" in said
    runs = read_study(tmp_path / "outputs/sweep/0").race.runs
    assert all(len(run.outcome.logged["kl"]) == 10 for run in runs if run.outcome)
    assert any(run.logged["kl"][0] == 0.01 for run in runs if run.state == "stopped" and run.logged)

    client = MlflowClient(uri)
    runs = client.search_runs([client.get_experiment_by_name("llmrl").experiment_id])
    trainings = [run for run in runs if run.info.run_name.startswith("run ")]
    assert len(trainings) == len(states)
    stopped = next(run for run in trainings if run.data.tags["verdict"] == "stopped")
    baseline = next(run for run in trainings if run.info.run_name.endswith(" baseline"))
    points = [len(client.get_metric_history(r.info.run_id, "curve")) for r in (stopped, baseline)]
    assert 0 < points[0] < points[1] == 10
    guess = next(run for run in trainings if run.data.tags.get("author") == "llm")
    files = {file.path for file in client.list_artifacts(guess.info.run_id)}
    assert files >= {"prompt.txt", "reply.txt", "patch.diff.txt"}

    monkeypatch.chdir(tmp_path)
    assert main(["report", "outputs/sweep/0"]) == 0
    assert "behind the others at" in (tmp_path / "outputs/sweep/0/report.html").read_text()


def test_the_best_command_gets_its_key_from_the_shell(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HUB_TOKEN", "hf_" + "a1B2" * 8)
    monkeypatch.chdir(tmp_path)
    own = script(tmp_path, arguments="{x} {seed} --token={env:HUB_TOKEN}")
    few = ["budget.trainings=6", "proposer=none", "test_seeds=2", "tracking.uri=null"]
    assert main([*own, *few]) == 0
    assert re.search(r'-S train.py 0.1 \d+ --token="\$HUB_TOKEN"\n', capsys.readouterr().out)


def test_check_names_a_watched_file_that_the_script_writes_to(tmp_path, meter, capsys):
    own = script(tmp_path, METERED.replace("0.05", "0"), f"{{x}} {{seed}} {meter}")
    meter.touch()
    assert main(["check", *own, "proposer=sampler"]) == 0  # an empty file is no data
    assert main(["check", *own, "proposer=sampler"]) == 2
    assert f"snapshot.ignore=['{meter}']" in capsys.readouterr().err


def test_a_quick_built_in_agent_races_alike_every_time(tmp_path):
    settings = [
        "budget.trainings=12",
        "proposer=sampler",
        "training.episodes=50",
        "tracking.uri=null",
    ]
    first, second = (llmrl.run([*settings, f"hydra.run.dir='{tmp_path / n}'"]) for n in "ab")
    assert first == second and first["spent"]["trainings"] == 12
