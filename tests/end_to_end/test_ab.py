"""`llmrl ab` on a real git repository."""

import json
import subprocess

import pytest

from llmrl.cli.main import main
from tests.support.own import CORRIDOR, write
from tests.support.studies import summary_of

TRAIN = """
    import json, random, sys
    from reward import BONUS

    x, seed = float(sys.argv[1]), int(sys.argv[2])
    noise = random.Random(repr((x, BONUS, seed))).gauss(0, 0.1)
    print(json.dumps({"score": x + BONUS + noise}))
"""
PROJECT = """
    agent:
      command: "{python} -S train.py {x} {seed}"
      knobs: {x: {value: %s, low: 0, high: 9, meaning: X}}
    defaults: [{override /agent: script}]
    tracking: {uri: null}
"""


def git(*arguments):
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.org"]
    return subprocess.run(["git", *identity, *arguments], check=True, capture_output=True).stdout


@pytest.fixture
def repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "train.py", TRAIN)
    write(tmp_path / "reward.py", "BONUS = 0\n")
    write(tmp_path / "conf/project.yaml", PROJECT % 0.5)
    git("init", "-b", "main")
    git("add", ".")
    git("commit", "-m", "First")
    return tmp_path


def ab(capsys, *words):
    assert main(["ab", *words, "--json", "hydra.run.dir=outputs/ab"]) == 0
    return json.loads(capsys.readouterr().out)


def test_an_uncommitted_change_is_proven_in_eight_trainings(repository, capsys):
    write(repository / "reward.py", "BONUS = 2\n")
    index = (repository / ".git/index").read_bytes()
    answer = ab(capsys, "main", ".", "--config-dir", "conf")
    assert (answer["verdict"], answer["trainings"]) == ("better", 8)
    assert (answer["scored_by"], answer["files"]) == ("each", ["reward.py"])
    assert answer["gain"]["low"] < 2 < answer["gain"]["high"]
    assert summary_of(repository / "outputs/ab")["gain"] == answer["gain"]
    assert (repository / ".git/index").read_bytes() == index
    assert (repository / "reward.py").read_text() == "BONUS = 2\n"
    assert main(["report", "outputs/ab"]) == 0
    assert "B (.) is better than A (main)" in (repository / "outputs/ab/report.html").read_text()


def test_a_revision_brings_its_own_settings_and_deleted_files(repository, capsys):
    write(repository / "conf/project.yaml", PROJECT % 5.5)
    write(repository / "train.py", TRAIN.replace("from reward import BONUS", "BONUS = 0"))
    git("rm", "reward.py")
    git("commit", "-am", "Second")
    answer = ab(capsys, "HEAD", "HEAD~1", "--config-dir", "conf")
    assert answer["verdict"] == "worse"
    assert summary_of(repository / "outputs/ab")["gain"]["mean"] == pytest.approx(-5, abs=0.5)


def test_each_side_trains_on_its_own_version_of_a_class(repository, capsys):
    write(repository / "corridor.py", CORRIDOR)
    git("add", ".")
    git("commit", "-m", "Corridor")
    write(repository / "corridor.py", CORRIDOR.replace("done - 0.01", "10 * done - 0.01"))
    own = ["env=custom", "env.entry_point=corridor.py:Corridor", "training.episodes=100"]
    answer = ab(capsys, "main", ".", *own, "tracking.uri=null", "budget.trainings=6")
    assert [round(answer[side]["mean"]) for side in "ab"] == [1, 10]


def test_a_side_that_fails_gets_no_score(repository, capsys):
    write(repository / "reward.py", "BONUS = 1 / 0\n")
    answer = ab(capsys, "main", ".", "--config-dir", "conf")
    assert (answer["verdict"], answer["gain"]) == ("failed", None)
    assert "ZeroDivisionError" in answer["note"] and 'reward.py", line 1' in answer["note"]


SAVING = """
    import sys
    open(sys.argv[1] + "/%s", "w").write(str(float(sys.argv[2]) + int(sys.argv[3]) / 1e12))
"""
EVALUATE = """
    import sys
    from reward import BONUS
    print({"score": float(open(sys.argv[1] + "/%s").read()) + BONUS})
"""
EVALUATED = [
    "--config-dir=conf",
    "agent.command='{python} -S train.py {dir} {x} {seed}'",
    "agent.evaluate='{python} -S evaluate.py {trained}'",
    "budget.trainings=8",
]


def save_as(repository, name):
    write(repository / "train.py", SAVING % name)
    write(repository / "evaluate.py", EVALUATE % name)


@pytest.fixture
def evaluated(repository):
    save_as(repository, "model.txt")
    git("add", ".")
    git("commit", "-m", "Evaluate")
    return repository


def test_an_easier_task_is_no_gain(evaluated, capsys):
    write(evaluated / "reward.py", "BONUS = 2\n")
    answer = ab(capsys, "main", ".", *EVALUATED)
    assert (answer["verdict"], answer["scored_by"], answer["files"]) == ("same", "a", ["reward.py"])
    assert answer["gain"] == {"mean": 0, "low": 0, "high": 0}


def test_a_model_that_a_cannot_load_needs_its_own_evaluation(evaluated, capsys):
    save_as(evaluated, "weights.txt")
    note = ab(capsys, "main", ".", *EVALUATED)["note"]
    assert "--own-evaluation" in note and "{trained}/model.txt" in note
    assert "The training saved, in {trained}: weights.txt." in note
    own = ["--own-evaluation", "hydra.run.dir=outputs/own"]
    assert main(["ab", "main", ". agent.x=3", *EVALUATED, *own]) == 0
    said = " ".join(capsys.readouterr().out.split())
    assert "differ in evaluate.py, train.py" in said
    assert "Each side scores itself" in said.partition("is better than A")[2]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["mian", "."], "mian is no git revision"),
        (["agent.x=1", "agent.x=2 seed=4"], "differ in `seed`"),
        (["main", "budget.trainings=10"], "B (budget.trainings=10) differ"),
        (["main", "mian agent.x=1"], "mian is no git revision"),
        (["agent.x=1", "agent.y=2"], "agent.y is not a setting"),
        (["main", ".", "proposer=tpe"], "takes no proposer"),
    ],
)
def test_bad_sides_are_refused_before_anything_is_written(repository, capsys, words, said):
    assert main(["ab", *words, "--config-dir", "conf"]) == 2
    assert said in capsys.readouterr().err and not (repository / "outputs").exists()


def test_a_revision_with_a_key_is_not_copied(repository, capsys):
    write(repository / "reward.py", f"TOKEN = 'hf_{'a1B2' * 9}'\n")
    git("commit", "-am", "A key")
    write(repository / "reward.py", "BONUS = 0\n")
    assert main(["ab", "main", ".", "--config-dir", "conf"]) == 2
    assert "reward.py may hold a key" in capsys.readouterr().err
