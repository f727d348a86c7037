"""A study judges the code and data that it began with, and leaves the user's project alone."""

import json
import os
import shutil
from pathlib import Path

import pytest

from llmrl.cli.main import main
from llmrl.core.errors import Halt
from llmrl.execution import output
from llmrl.execution.inventory import Sources
from llmrl.execution.snapshot import Snapshot
from tests.support.own import CORRIDOR, FEW, write
from tests.support.studies import QUICK, command, contents, run, scripted, summary_of, tune

KNOB = "agent.knobs.x={value:0.1,low:-1,high:1,meaning:M}"
NO_SEARCH = ["proposer=none", "gate.screen_seeds=1", "test_seeds=2"]
PRINT = """
import json, random, sys
noise = random.Random(str(sys.argv[1:])).random() / 1e3
print(json.dumps({"score": score + float(sys.argv[1]) + noise}))
"""
BIG = 2_000_000


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


def script(text, more=""):
    write(Path("train.py"), text + PRINT)
    return ["agent=script", f"agent.command='{{python}} -S train.py {{x}} {{seed}} {more}'", KNOB]


def score_of(summary):
    return round(summary["baseline"]["test"]["score"] - 0.1, 2)


def unfinished(project, *settings):
    """A study that one more cycle reopens."""
    replies = scripted(project.parent, tune({"agent.x": 0.9}))
    return run(project / "out", *settings, *replies, *FEW, "budget.cycles=0")


def test_edits_to_code_and_small_data_reach_no_trial_even_after_a_move(project, monkeypatch):
    write(project / "lib/bonus.py", "BONUS = 1")
    write(project / "levels/a.txt", "2")
    settings = script(
        "from lib.bonus import BONUS\nscore = BONUS + int(open('levels/a.txt').read())"
    )
    assert score_of(unfinished(project, *settings)) == 3
    for name, text in {
        "train.py": "1 / 0",
        "lib/bonus.py": "BONUS = 9",
        "levels/a.txt": "",
    }.items():
        write(project / name, text)
    monkeypatch.chdir(project.parent)
    project.rename("moved")
    assert main(["resume", "moved/out", "budget.cycles=1"]) == 0
    summary = summary_of(Path("moved/out"))
    assert score_of(summary) == 3 and summary["gain"]["mean"] == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize("name", ["data/big.bin", "data/wide/7.txt", ".env"])
def test_linked_data_that_changes_stops_a_resume_before_anything_is_recorded(project, name, capsys):
    write(project / "data/big.bin", "x" * BIG)
    write(project / ".env", "SIZE=1")
    for number in range(600):
        write(project / f"data/wide/{number}.txt", "1")
    unfinished(project, *script("import os\nscore = len(os.listdir('data/wide'))"))
    assert score_of(summary_of(project / "out")) == 600
    assert sum(map(len, contents(project / "out").values())) < 100_000
    before = contents(project / "out")
    write(project / name, "y" * (project / name).stat().st_size)
    assert main(["resume", "out", "budget.cycles=1"]) == 1
    assert f"{name} has changed" in capsys.readouterr().err
    assert contents(project / "out") == before


def test_data_that_changes_during_a_trial_is_not_recorded_and_can_be_put_back(project):
    write(project / "data.bin", "1" * BIG)
    spoil = f"""
import os
if not os.path.exists(flag := os.environ['FLAG']):
    os.mkdir(flag)
    open({str(project)!r} + '/data' + '.bin', 'w').write('9' * {BIG})
score = int(open({str(project / "data.bin")!r}).read(1))"""
    os.environ["FLAG"] = str(project.parent / "flag")  # not there yet, or it would be data too
    with pytest.raises(Halt, match=r"data\.bin has changed"):
        run(project / "out", *script(spoil), *NO_SEARCH)
    write(project / "data.bin", "1" * BIG)
    assert main(["resume", "out"]) == 0
    assert score_of(summary_of(project / "out")) == 1


def test_a_file_that_trials_do_not_read_can_be_ignored_on_resume(project):
    write(project / "data/video.mp4", "x" * BIG)
    unfinished(project, *script("score = 0  # data"))
    write(project / "data/video.mp4", "y")
    assert main(["resume", "out", "budget.cycles=1", "snapshot.ignore=[data/video.mp4]"]) == 0


def test_trials_write_in_their_own_folders_and_never_read_old_results(project):
    old = {"model.zip": "x" * BIG, "notes.txt": "mine", "runs/a/log.csv": "score\n99\n"}
    old |= {"checkpoints/expert.pt": "4", "log.csv": "score\n99\n"}
    for name, text in old.items():
        write(project / name, text)
    writes = """
import os
score = len(os.listdir('runs')) + int(open(os.path.join('checkpoints', 'expert.pt')).read())
for name in ('model.zip', os.path.dirname(__file__) + '/notes.txt', 'runs/b'):
    open(name, 'w').write('new')
open('log.csv', 'a').write(f'score\\n{score + 0.1}\\n')"""
    summary = run(
        project / "out", *script(writes), *NO_SEARCH, "agent.results=log.csv", "agent.last=9"
    )
    assert score_of(summary) == 4
    assert {name: (project / name).read_text() for name in old} == old
    trial = next(project.glob("out/trials/*/*"))
    left = {str(path.relative_to(trial)) for path in contents(trial)}
    ours = {"command.txt", "stdout.txt", "stderr.txt"}
    assert left - ours == {"model.zip", "notes.txt", "runs/b", "log.csv"}


def test_code_beside_the_project_and_a_package_under_src_are_fixed_too(project):
    write(project.parent / "common/shared.py", "A = 1")
    write(project / "src/pkg/__init__.py", "B = 2")
    text = "import sys\nsys.path.append('../common')\nfrom shared import A\nfrom pkg import B\n"
    unfinished(project, *script(text + "score = A + B"))
    write(project.parent / "common/shared.py", "A = 50")
    write(project / "src/pkg/__init__.py", "B = 50")
    assert main(["resume", "out", "budget.cycles=1"]) == 0
    assert score_of(summary_of(project / "out")) == 3


def test_keys_are_usable_but_in_no_file_of_the_study(project):
    key = "made-up-9f8e7d6c5b4a3210"
    write(project / ".env", f"WANDB_API_KEY={key}\n")
    write(project / "settings.yaml", f"hf_token: {key}x1\n")
    text = "text = open('.env').read() + open('settings.yaml').read()\nscore = len(text)\n"
    summary = run(
        project / "out",
        *script(text + "print(text, file=open('seen', 'w')); print(text)"),
        *NO_SEARCH,
    )
    assert score_of(summary) == 2 * len(key) + 28
    assert not [path for path, data in contents(project / "out").items() if key.encode() in data]


@pytest.mark.parametrize("flags", [[], ["-m"]], ids=["plain", "sweeper"])
def test_an_environment_keeps_its_module_and_its_data(project, flags):
    write(project / "prices.py", "PRIZE = 1")
    write(project / "toll.txt", "0")
    paid = CORRIDOR.replace(
        "reward = done", "reward = done * (PRIZE + int(open('toll.txt').read()))"
    )
    write(project / "corridor.py", paid.replace("import numpy as np", "from prices import PRIZE"))
    settings = ["env=custom", "env.entry_point=corridor.py:Corridor", "training.episodes=30"]
    settings += [*QUICK, *FEW, "proposer=random", "budget.cycles=0", "hydra.run.dir=out"]
    command(*flags, *settings, cwd=project)
    write(project / "prices.py", "PRIZE = 100")
    write(project / "toll.txt", "100")
    (project / "corridor.py").unlink()
    command("resume", "out", "budget.cycles=1", cwd=project)
    study = project / ("out/0" if flags else "out")
    assert 0 < summary_of(study)["best"]["test"]["score"] < 1.1
    assert not (study / "workspace").exists()


def test_a_study_from_before_snapshots_resumes_only_with_its_own_code(project, capsys):
    unfinished(project, *script("score = 1"))
    shutil.rmtree(project / "out/snapshot")
    text = (project / "train.py").read_text()
    write(project / "train.py", text.replace("score = 1", "score = 50"))
    assert main(["resume", "out", "budget.cycles=1"]) == 2
    assert "train.py has changed" in capsys.readouterr().err
    write(project / "train.py", text)
    assert main(["resume", "out", "budget.cycles=1"]) == 0


def test_taking_a_snapshot_looks_at_a_bounded_part_of_the_project(project, monkeypatch):
    for number in range(700):
        write(project / f"runs/{number}/events.out.tfevents.1", "")
        write(project / f"images/{number}.png", "")
    for number in range(5):
        write(project / f"unrelated/{number}/a.py", "")
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))
    train = write(project / "train.py", "load('images'); save('runs')")
    manifest = Snapshot.take(Sources(project, (train,), (str(train),)), project / "out").manifest
    assert len(listed) < 10 and manifest.copies == (Path("train.py"),)
    assert [*manifest.watched] == [Path("images")] and manifest.outputs == (Path("runs"),)


def test_saved_output_is_bounded_and_keeps_its_end(tmp_path, monkeypatch):
    monkeypatch.setattr(output, "MAX_BYTES", 1000)
    file = output.OutputFile(tmp_path / "stdout.txt")
    for number in range(500):
        file.write(json.dumps({"score": number}).encode() + b"\n")
    file.write(b"\xff\xe2\x82")
    file.write(b"\xac")
    file.close()
    saved = (tmp_path / "stdout.txt").read_bytes()
    assert len(saved) <= 1000 and saved.startswith(output.DROPPED + b'{"score": 4')
    assert saved.endswith(b'{"score": 499}\n\xff' + "€".encode())


def test_past_the_disk_limit_old_trials_lose_large_files_and_the_sealed_model_stays(project):
    saves = script("score = 0\nopen('model.zip', 'wb').write(bytes(1_000_000))")
    run(project / "out", *saves, "proposer=none", "test_seeds=3", "limits.disk_mb=1")
    assert len([*project.glob("out/trials/*/*/stdout.txt")]) == 7
    (model,) = project.glob("out/trials/*/*/model.zip")
    assert main(["report", "out"]) == 0
    assert model.parent.name in (project / "out/report.html").read_text()
