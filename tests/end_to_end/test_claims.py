"""What a study of a script may claim and hand on, when its runs fail, lose or only repeat."""

import json

import pytest

from llmrl.cli.main import main
from llmrl.core.errors import Halt, SeedIgnored
from llmrl.report.ranking import rank
from llmrl.search.folder import read_study
from tests.support.own import script
from tests.support.studies import run, scripted, summary_of, tune

# The baseline has 3 + 3 + 4 runs before the sealed test, and the variant 3 + 4.
GATE = ["gate.screen_seeds=3", "gate.looks=[4]", "test_seeds=2", "variants=1", "budget.cycles=1"]
TEMPLATE = """
import json, os, pathlib, random, sys
x, seed = float(sys.argv[1]), int(sys.argv[2])
with open(os.environ["RUNS"] + str(x), "a") as file:
    file.write(".")
    run = file.tell()
new, flag = x > 0.5, pathlib.Path(os.environ["RUNS"])
score = x + random.Random(repr((x, seed))).gauss(0, 0.01)
%s
print(json.dumps({"score": score}))
"""


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.setenv("RUNS", str(tmp_path / "runs"))

    def study(lines, *more):
        replies = scripted(tmp_path, tune({"agent.x": 0.9}))
        return run(
            tmp_path / "s", *script(tmp_path / "code", TEMPLATE % lines), *replies, *GATE, *more
        )

    return study


@pytest.mark.parametrize("runs", ["1,", "9,", "8, 9"], ids=["screen", "test", "test twice"])
def test_a_passing_failure_is_tried_again_and_counted(study, runs, capsys):
    summary = study(f"assert not (new and run in ({runs}))")
    count = len(runs.split())
    assert summary["best"]["values"] == {"agent.x": 0.9} and summary["gain"]["low"] > 0
    assert summary["retries"] == {"total": count, "by_candidate": {summary["best"]["id"]: count}}
    assert f"{count} of the best" in capsys.readouterr().out


def test_a_failure_that_repeats_is_the_candidates(study):
    summary = study("assert not (new and run >= 9), 'it broke'")
    assert summary["best"] == summary["baseline"] and "failed on a test seed" in summary["note"]


@pytest.mark.parametrize(
    "fault",
    [
        "if flag.exists(): sys.exit('the licence server is down')",
        "if flag.exists() and new: open('only_the_winner_needs.bin')",
        "if flag.exists() and new: raise OSError(28, 'No space left on device')",
    ],
    ids=["everything fails", "missing file", "full disk"],
)
def test_a_fault_of_the_machine_pauses_the_study_and_keeps_the_winner(study, tmp_path, fault):
    with pytest.raises(Halt, match="llmrl resume"):
        study(f"if new and run == 9: flag.touch()\n{fault}")
    (tmp_path / "runs").unlink()
    assert main(["resume", str(tmp_path / "s")]) == 0
    assert summary_of(tmp_path / "s")["best"]["values"] == {"agent.x": 0.9}


def test_a_diverged_run_gets_no_second_chance(study):
    summary = study("if new and run == 1: score = float('nan')")
    assert summary["cycles"][0]["verdict"] == "invalid" and summary["retries"]["total"] == 0


def test_a_finalist_that_loses_the_sealed_test_is_not_handed_on(study, tmp_path, capsys):
    summary = study("if new and run > 7: score -= 1")
    assert summary["best"] == summary["baseline"] and summary["gain"]["mean"] == 0
    assert json.loads((tmp_path / "s/best.json").read_text())["values"] == {"agent.x": 0.1}
    finalist = summary["finalist"]
    assert finalist["values"] == {"agent.x": 0.9}
    assert finalist["gain"]["mean"] == pytest.approx(-0.2, abs=0.05)
    assert "The baseline stands, as" in capsys.readouterr().out
    # The better of two scores on the same seeds would flatter a proposer.
    (comparison,), _ = rank([(tmp_path / "s", read_study(tmp_path / "s"))])
    assert comparison.arms[0].mean == finalist["test"]["score"]


@pytest.mark.parametrize(
    ("score", "most_runs"),
    [("x + random.Random(x).random()", 3), ("[1, 5, 20 + new]", 3), ("212 if new else 137", 9)],
    ids=["a fraction", "a curve", "whole numbers"],
)
def test_one_run_repeated_stops_the_study_early(study, tmp_path, score, most_runs):
    with pytest.raises(SeedIgnored, match="very same run"):
        study(f"score = {score}")
    assert len([*tmp_path.glob("s/trials/*/*")]) <= most_runs
    assert not (tmp_path / "s/summary.json").exists()


@pytest.mark.parametrize(
    ("score", "more"),
    [
        ("score if new else -200", []),
        ("500 if new else score", []),
        ("500 if new else 0", ["gate.looks=[6]"]),
        ("x * 1.23456", ["gate.looks=[6]", "agent.deterministic=true"]),
    ],
    ids=["floor", "ceiling", "floor to ceiling", "declared deterministic"],
)
def test_a_flat_score_can_still_gain(study, score, more):
    assert study(f"score = {score}", *more)["best"]["values"] == {"agent.x": 0.9}
