import json
import resource
import shutil
import signal
from collections import Counter

import pytest

from llmrl.cli.main import main
from llmrl.report.status import read_status
from llmrl.search.folder import locked
from tests.support import unruly
from tests.support.studies import (
    QUICK,
    command,
    contents,
    interrupt,
    run,
    scripted,
    start,
    summary_of,
    tune,
    wait_until,
)

RATES = [{"agent.learning_rate": rate} for rate in (0.3, 0.6, 0.9, 0.02)]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("unbroken")


@pytest.fixture(scope="module")
def settings(home):
    replies = scripted(home, tune(*RATES[:3]), "?", tune(RATES[3]))
    few = ["budget.cycles=2", "gate.looks=[8]", "test_seeds=16"]
    return [*QUICK, *unruly.OVERRIDES, *replies, *few]


@pytest.fixture(scope="module")
def unbroken(home, settings):
    return run(home / "study", *settings)


@pytest.fixture
def copy(home, unbroken, tmp_path):
    return shutil.copytree(home / "study", tmp_path / "study")


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


@pytest.mark.parametrize(
    ("flags", "stop", "trials_done"),
    [
        ([], signal.SIGINT, 10),
        ([], signal.SIGKILL, 30),
        (["-m"], signal.SIGTERM, 30),
        (["-m"], signal.SIGKILL, 10),
    ],
    ids=["ctrl-c", "kill", "sweeper-term", "sweeper-kill"],
)
def test_a_stopped_study_resumes_to_the_same_result(
    flags, stop, trials_done, settings, unbroken, tmp_path
):
    diary = tmp_path / "diary"
    places = ["hydra.run.dir=out/0", "hydra.sweep.dir=out", f"agent.diary='{diary}'"]
    folder = "out" if flags else "out/0"

    def as_in_a_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    setup = as_in_a_terminal if stop == signal.SIGINT else None
    with start(*flags, *settings, *places, cwd=tmp_path, preexec_fn=setup) as driver:
        wait_until(lambda: len(lines(diary)) >= trials_done)
        assert interrupt(driver, stop) == []
        output = driver.stdout.read()
    assert not (tmp_path / "out/0/summary.json").exists()
    assert read_status(tmp_path / "out/0", None).state == "stopped"
    assert output.count(f"llmrl resume {folder}") == (1 if stop == signal.SIGKILL else 2)
    assert "Traceback" not in output
    command("resume", folder, cwd=tmp_path)
    assert summary_of(tmp_path / "out/0") == unbroken
    # Only a trial that was under way, one for each job, may have been begun twice.
    repeated = sum(times - 1 for times in Counter(lines(diary)).values())
    assert repeated <= (4 if flags else 1)


def test_a_killed_sweep_resumes_whole(settings, unbroken, tmp_path):
    arguments = ["-m", *settings, "seed=1,2,0", "hydra.launcher.n_jobs=2", "hydra.sweep.dir=out"]
    with start(*arguments, cwd=tmp_path) as driver:
        wait_until((tmp_path / "out/0/tape.jsonl").exists)
        assert interrupt(driver, signal.SIGKILL) == []
    command("resume", "out", cwd=tmp_path)
    assert summary_of(tmp_path / "out/2") == unbroken
    assert [summary_of(tmp_path / f"out/{number}")["seed"] for number in (0, 1)] == [1, 2]

    (tmp_path / "out/1/summary.json").unlink()  # as after a kill that came just before it
    written = (tmp_path / "out/0/summary.json").stat().st_mtime_ns
    assert main(["resume", str(tmp_path / "out"), "hydra.launcher.n_jobs=1"]) == 0
    assert (tmp_path / "out/0/summary.json").stat().st_mtime_ns == written
    assert summary_of(tmp_path / "out/1")["seed"] == 2


def test_a_full_disk_stops_the_study_resumably(settings, unbroken, home, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # Python would keep a file that was cut off
    room = (home / "study/journal.jsonl").stat().st_size // 2

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    output = command(*settings, "hydra.run.dir=out", cwd=tmp_path, status=1, preexec_fn=limit_files)
    assert "Continue with" in output and "Traceback" not in output
    command("resume", "out", cwd=tmp_path)
    assert summary_of(tmp_path / "out") == unbroken


@pytest.mark.parametrize("share", [0.0, 0.35, 0.7, 0.999])
def test_a_torn_journal_is_mended_and_no_taped_call_repeats(copy, unbroken, share):
    journal, tape = (copy / "journal.jsonl").read_bytes(), (copy / "tape.jsonl").read_bytes()
    (copy / "journal.jsonl").write_bytes(journal[: int(len(journal) * share)])
    (copy / "summary.json").unlink()
    assert main(["resume", str(copy)]) == 0
    assert summary_of(copy) == unbroken and (copy / "tape.jsonl").read_bytes() == tape


def test_a_study_killed_after_its_last_event_still_reaches_mlflow(copy, tmp_path):
    from mlflow import MlflowClient

    uri = f"sqlite:///{tmp_path}/mlflow.db"
    assert main(["resume", str(copy), f"tracking.uri='{uri}'"]) == 0
    client = MlflowClient(uri)
    runs = client.search_runs([client.get_experiment_by_name("llmrl").experiment_id])
    assert len(runs) > len(RATES) and {run.info.status for run in runs} == {"FINISHED"}


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("journal.jsonl", '"env_steps": ', '"env_steps": 1', "damaged at line 2"),
        ("journal.jsonl", '"format": 1', '"format": 99', "Upgrade llmrl"),
        ("tape.jsonl", '"cycle": 1', '"cycle": 7', "damaged at line 2"),
        ("spec.json", '"format": 2', '"format": 99', "Upgrade llmrl"),
        ("spec.json", '"seed": 0', '"seed": 1', "edited"),
    ],
)
def test_damage_is_reported_and_the_folder_left_untouched(copy, name, old, new, message, capsys):
    (copy / name).write_text((copy / name).read_text().replace(old, new, 1))
    before = contents(copy)
    assert main(["resume", str(copy), "budget.cycles=3"]) == 2
    assert message in capsys.readouterr().err and contents(copy) == before


@pytest.mark.parametrize(
    "change", ["seed=1", "agent.learning_rate=0.2", "budget.cycles=1", "llm=local"]
)
def test_a_changed_setting_is_refused_by_name(copy, change, capsys):
    before = contents(copy)
    assert main(["resume", str(copy), change]) == 2
    assert change.partition("=")[0] in capsys.readouterr().err and contents(copy) == before


def test_repeating_a_setting_is_no_change(copy, unbroken):
    assert main(["resume", str(copy), "seed=0", "agent=unruly", "budget.cycles=2"]) == 0
    assert json.loads((copy / "summary.json").read_text()) == unbroken


def test_a_second_process_on_a_live_folder_is_refused(copy):
    with locked(copy):
        assert "in use" in command("resume", copy, cwd=copy, status=2)
