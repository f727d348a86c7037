"""Whole studies in which the model edits a repository."""

import errno
import json
import random
import shlex
import subprocess
import sys
from dataclasses import replace

import pytest

import llmrl
from llmrl.cli.main import main
from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadInput, TrialError
from llmrl.core.trials import Failure, Outcome, Trial
from llmrl.core.verdicts import Interval
from llmrl.execution.inventory import Sources
from llmrl.execution.snapshot import Snapshot
from llmrl.llm.tape import read_calls
from llmrl.report.race_text import result_rows, subject
from llmrl.report.study_text import claim
from llmrl.search.exports import export
from llmrl.search.folder import write_spec
from llmrl.trainers.own_tests import run_tests
from tests.support.executors import InProcess
from tests.support.own import write
from tests.support.races import LINES, Killed, Simulated, race
from tests.support.studies import contents, scripted, spec_of, tune

KEY = "sk-" + "a1B2c3D4" * 6
# It trains to the thrust that its reward likes best. The true task wants 0.8, whatever that costs.
FILES = {
    "rewards.py": 'FUEL = 4.0\r\nNAME = "dock"\r\n\r\n\r\ndef reward(thrust):\r\n'
    "    return 2 * thrust - FUEL * thrust**2\r\n\r\n\r\ndef label():\r\n    return NAME",
    "train.py": """\
import json, random, sys
from rewards import reward
random.seed(sys.argv[1])
thrust = max((n / 100 for n in range(101)), key=reward) + random.gauss(0, 0.003)
for step in range(1, 6):
    print(json.dumps({"step": step, "score": thrust * step / 5}))
open(sys.argv[2] + "/model.txt", "w").write(str(thrust))
""",
    "score.py": """\
import json, sys
print(json.dumps({"score": -abs(float(open(sys.argv[1] + "/model.txt").read()) - 0.8)}))
""",
    "check.py": "from rewards import reward\nassert reward(0) == 0, 'rest must be free'\n",
    "notes.py": f'TOKEN = "{KEY}"\n',
}
STUDY = [
    "agent=script",
    "agent.command='{python} -S train.py {seed} {dir}'",
    "agent.evaluate='{python} -S score.py {trained}'",
    "agent.test='{python} -S check.py'",
    "agent.edit=[rewards.py]",
    "agent.show=[train.py,notes.py]",
    "seed=0",
    "tracking.uri=null",
]
KNOB = 'KNOBS = {"fuel": {"value": 2.5, "low": 1, "high": 3}}\nFUEL = KNOBS["fuel"]["value"]'


def rewrite(*edits):
    variants = [{"rewards.py": {"edits": [{"find": a, "replace": b}]}} for a, b in edits]
    return json.dumps({"action": "rewrite", "explanation": "An idea.", "variants": variants})


BROKEN = rewrite(("FUEL = 4.0", "import nothing_here\nFUEL = 1.0"), ("2 * thrust", "1 + thrust"))


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """The project is a subfolder of it."""
    for name, text in FILES.items():
        write(tmp_path / "repo/project" / name, "").write_bytes(text.encode())
    subprocess.run("git init -q && git add .", shell=True, cwd=tmp_path / "repo", check=True)
    monkeypatch.chdir(tmp_path / "repo/project")
    return tmp_path / "repo"


def prompts(folder):
    return ["\n".join(message.content for message in call.messages) for call in read_calls(folder)]


def test_a_study_hands_back_a_patch_that_does_what_it_measured(tmp_path, repository, capsys):
    before, folder = contents(repository), tmp_path / "study"
    fixed = rewrite(("FUEL = 4.0", KNOB.replace("2.5", "1.25")))
    replies = scripted(tmp_path, rewrite(("2 * thrust", "1 + thrust")), fixed)
    summary = llmrl.run([*STUDY, *replies, "budget.trainings=9", f"hydra.run.dir='{folder}'"])
    assert contents(repository) == before

    first, second = prompts(folder)
    assert "FUEL = 4.0" in first and "import reward" in first and "rest must be free" in second
    assert "TOKEN" in first and not any(KEY.encode() in text for text in contents(folder).values())
    baseline, broken, *_ = (run for run in summary["race"]["runs"] if not run["sealed"])
    assert baseline["cost"] > 1 and broken["state"] == "failed"  # each pays for its tests
    assert summary["spent"]["trainings"] <= 9 and summary["gain"]["low"] > 0
    assert [part["knob"] for part in summary["ablation"]] == ["rewards.py"]

    printed = " ".join(capsys.readouterr().out.split())
    assert f"git apply {folder}/best.patch && {shlex.quote(sys.executable)} -S train.py" in printed
    evaluate = shlex.split(printed.partition("evaluate it")[2].partition("before you apply")[0])
    score = json.loads(subprocess.check_output(evaluate))["score"]
    assert score == pytest.approx(summary["best"]["test"]["score"], abs=0.02)
    subprocess.run(["git", "apply", folder / "best.patch"], check=True)
    subprocess.run([sys.executable, "-B", "train.py", "1", tmp_path], check=True)
    thrust = float((tmp_path / "model.txt").read_text())
    assert -abs(thrust - 0.8) == pytest.approx(summary["best"]["test"]["score"], abs=0.02)
    patched = (repository / "project/rewards.py").read_bytes()
    assert patched.count(b"\n") == patched.count(b"\r\n") and patched.endswith(b"NAME")

    again = [*STUDY, "proposer=none", f"start='{folder}'"]
    assert spec_of(*again).baseline.values["rewards.py"] == patched.decode()
    (repository / "project/rewards.py").write_bytes(patched + b"  # the user's own change")
    with pytest.raises(BadInput, match="has changed since"):
        spec_of(*again)


def test_check_runs_the_projects_tests(repository, capsys):
    write(repository / "project/check.py", "assert 0, 'a wrong test'")
    assert main(["check", *STUDY, "proposer=none"]) == 1
    assert "a wrong test" in capsys.readouterr().err


def play(setup, trial):
    """What the repository's trial would give, with no process."""
    names = {}
    try:
        exec(setup.edited_files(trial.candidate)["rewards.py"], names)
    except ImportError as error:
        return Failure("exit", f"{error}\nThe script ended with status 1.")
    if trial.tested and names["reward"](0):
        return Failure("tests", "rest must be free")
    thrust = max((n / 100 for n in range(101)), key=names["reward"])
    return Outcome({"score": -abs(thrust - 0.8) + random.Random(trial.key).gauss(0, 0.003)}, 5)


def simulated(spec, workers=1):
    def train(trial):
        result = play(spec.setup, trial)
        return [0.0, result] if isinstance(result, Failure) else [result.metrics["score"]] * LINES

    return Simulated(train, workers)


def test_the_users_own_edit_is_queued_from_a_file(repository, tmp_path):
    spec = spec_of(*STUDY, "proposer=llm", *scripted(tmp_path, BROKEN)[:2], "budget.trainings=10")
    write_spec(folder := tmp_path / "study", spec)
    mine = write(tmp_path / "mine.py", FILES["rewards.py"].replace("4.0", "1.25").replace("\r", ""))
    assert main(["queue", str(folder), f"rewards.py={mine}"]) == 0
    record = race(folder, spec, simulated(spec))
    assert record.incumbent.values["rewards.py"] == FILES["rewards.py"].replace("4.0", "1.25")
    assert record.race.runs[1].tested and "from the user helped" in claim(record)


TWO_EDITS = f"```python\n{KNOB}\n\ndef label():\n    return NAME.upper()\n```"
REPLIES = BROKEN, TWO_EDITS, tune({"fuel": 1.5})


def test_a_race_repairs_builds_on_tunes_and_explains_its_edits(tmp_path, repository):
    spec = spec_of(*STUDY, *scripted(tmp_path, *REPLIES), "budget.trainings=30")
    record = race(tmp_path / "study", spec, simulated(spec))
    _, second, third = prompts(tmp_path / "study")
    assert "No module named 'nothing_here'" in second and "rest must be free" in second
    assert f"```python\n{KNOB}" in third  # the leader's text
    runs = record.race.runs
    assert [(run.state, run.cost) for run in runs[1:3]] == [("failed", 0.1)] * 2
    assert abs(record.incumbent.values["rewards.py:fuel"] - 1.25) < 0.1  # which no reply gave
    assert not any(run.tested for run in runs if run.seed or run.sealed)
    assert sum(run.cost for run in runs) + 4 == pytest.approx(record.spent.trainings)
    assert record.spent.trainings <= 30 and "(no model) and a Bayesian optimizer" in claim(record)
    drawn = [line for run in runs if " sampler: " in (line := subject(record, run))]
    edit = record.variant_number(runs[3].candidate)
    assert drawn and all(f" sampler: #{edit} with rewards.py:fuel " in line for line in drawn)
    mattered, did_not = record.ablation
    assert mattered.knob == "rewards.py line 1" and mattered.loss.low > 0.2
    assert did_not.knob == "rewards.py line 11" and abs(did_not.loss.mean) < 0.02

    taped = spec_of(*STUDY, "llm=replay", f"llm.tape='{tmp_path / 'study'}'", "budget.trainings=30")
    assert race(tmp_path / "again", taped, simulated(spec)).incumbent == record.incumbent

    killed = simulated(spec)
    killed.kill_after = 35
    with pytest.raises(Killed):
        race(tmp_path / "killed", spec, killed)
    assert race(tmp_path / "killed", spec, simulated(spec)).test.gain.low > 0.3
    assert len(prompts(tmp_path / "killed")) == 3


def test_a_good_edit_with_a_bad_weight_is_tuned_though_it_scored_worst(tmp_path, repository):
    bad = KNOB.replace("2.5", "9").replace('"high": 3', '"high": 9, "scale": "log"')
    replies = scripted(tmp_path, rewrite(("FUEL = 4.0", bad)))
    write(repository / "project/__init__.py", '"""Docks."""')
    spec = spec_of(*STUDY, *replies, "budget.trainings=20", "agent.edit=[__init__.py,rewards.py]")
    baseline, edit, *_ = (record := race(tmp_path / "study", spec, simulated(spec))).race.runs
    assert edit.outcome.metrics["score"] < baseline.outcome.metrics["score"]
    assert record.test.gain.low > 0
    assert '{"set": "rewards.py"' in prompts(tmp_path / "study")[0]


def test_the_model_is_asked_all_through_a_race(tmp_path, repository):
    costs = [round(3.9 - n / 15, 2) for n in range(36)]
    blocks = [
        f"Variant {n % 3 + 1}\n```python\nFUEL = {cost}\n```\n" for n, cost in enumerate(costs)
    ]
    replies = scripted(tmp_path, *("".join(blocks[n : n + 3]) for n in range(0, 36, 3)))
    knob = ["agent.knobs.x={value:0.5,low:0,high:1,meaning:x}", "agent.variables.X='{x}'"]
    spec = spec_of(*STUDY, *replies, *knob, "budget.trainings=40")
    record = race(tmp_path / "study", spec, simulated(spec, workers=3))
    patches = [patch for cycle in record.cycles for patch in cycle.proposal.patches]
    drawn = [patch.candidate for patch in patches if patch.author == "sampler"]
    assert len(prompts(tmp_path / "study")) >= 4 and 0 < len(drawn) < 0.6 * len(patches)
    assert "FUEL = 4.0" not in drawn[-1].values["rewards.py"]
    assert record.spent.trainings <= 40


@pytest.mark.parametrize(("ceiling", "seeds"), [(-0.3, 8), (1.0, 4)])
def test_at_a_scores_ceiling_the_test_gets_more_seeds(tmp_path, repository, ceiling, seeds):
    replies = scripted(tmp_path, rewrite(*(("4.0", cost) for cost in ("1.2", "1.3", "1.4", "1.5"))))
    knob = ["agent.knobs.x={value:0.5,low:0,high:1,meaning:x}", "agent.variables.X='{x}'"]
    spec = spec_of(*STUDY, *replies, *knob, "budget.trainings=40")
    executor = simulated(spec)
    usual = executor.train
    executor.train = lambda trial: [min(score, ceiling) for score in usual(trial)]
    record = race(tmp_path / "study", spec, executor)
    assert record.test.tested.seeds == seeds and record.spent.trainings <= 40


def test_an_edit_that_trains_for_longer_is_pointed_out(tmp_path, repository):
    spec = spec_of(*STUDY, *scripted(tmp_path, rewrite(("4.0", "1.25"))), "budget.trainings=7")
    executor = simulated(spec)
    usual = executor.train
    executor.train = lambda trial: usual(trial) * (1 + (trial.candidate != spec.baseline))
    record = race(tmp_path / "study", spec, executor)
    assert "2,000 steps, and the baseline for 1,000" in dict(result_rows(record))["warning"]

    def advice(gain, more):
        gain = Interval(gain, -1, 1)
        record.tests[-1] = replace(record.test, gain=gain, further_trainings=more)
        return dict(result_rows(record)).get("to settle", "")

    assert "rough guess" in advice(0.1, 20) and "resume" not in advice(0.1, 714) + advice(-0.1, 20)


def test_a_sampler_alone_leaves_the_files_as_they_are(tmp_path, repository):
    knob = ["agent.knobs.x={value:0.5,low:0,high:1,meaning:x}", "agent.variables.X='{x}'"]
    spec = spec_of(*STUDY, *knob, "proposer=sampler", "budget.trainings=16")
    record = race(tmp_path / "study", spec, simulated(spec))
    assert len({run.candidate.id for run in record.race.runs}) > 5
    assert all(spec.setup.edited_files(run.candidate) == spec.edited for run in record.race.runs)
    export(tmp_path / "study", record)
    assert not (tmp_path / "study/best.patch").exists()


def test_under_another_gate_an_error_goes_straight_back_and_replays(tmp_path, repository):
    played = []

    def counted(setup, trial):
        played.append(trial.key)
        return play(setup, trial)

    study = [*STUDY, "gate=short", "budget.cycles=1"]
    spec = spec_of(*study, *scripted(tmp_path, BROKEN, "```python\nFUEL = 1.25\n```"))
    record = race(tmp_path / "study", spec, InProcess(counted))
    assert all(
        words in prompts(tmp_path / "study")[1] for words in ("nothing_here", "must be free")
    )
    assert record.incumbent.values["rewards.py"] == FILES["rewards.py"].replace("4.0", "1.25")
    screened = 3 * 4 + 2  # the baseline twice and the edit once, and the two that failed
    assert len(played) == screened + 2 * (4 + spec.test_seeds + spec.ablation_seeds)
    assert [part.knob for part in record.ablation] == ["rewards.py"]

    spec = spec_of(*study, "llm=replay", f"llm.tape='{tmp_path / 'study'}'")
    assert race(tmp_path / "again", spec, InProcess(play)).incumbent == record.incumbent

    def elsewhere(setup, trial):
        result = play(setup, trial)
        if isinstance(result, Outcome):
            result = replace(result, metrics={"score": result.metrics["score"] + 1})
        return result

    with pytest.raises(BadInput, match=r"llm\.exact=false"):
        race(tmp_path / "exact", spec, InProcess(elsewhere))
    spec = spec_of(*study, "llm=replay", f"llm.tape='{tmp_path / 'study'}'", "llm.exact=false")
    assert race(tmp_path / "loose", spec, InProcess(elsewhere)).incumbent == record.incumbent
    assert prompts(tmp_path / "loose") == prompts(tmp_path / "study")


def test_tests_that_are_killed_blame_the_machine_unless_the_code_is_edited(tmp_path, repository):
    project = repository / "project"
    write(project / "check.py", "import os, signal\nos.kill(os.getpid(), signal.SIGKILL)\n")
    spec = spec_of(*STUDY, *scripted(tmp_path), "budget.trainings=9")
    Snapshot.take(Sources(project, (project / "check.py",), ()), tmp_path / "study")
    trial = Trial(spec.baseline, 0, study=tmp_path / "study")
    with pytest.raises(OSError, match="was ended by SIGKILL") as caught:
        run_tests(spec.setup, trial)
    assert caught.value.errno == errno.EINTR
    edited = Candidate({**spec.baseline.values, "rewards.py": "FUEL = 1\n"})
    with pytest.raises(TrialError, match="was ended by SIGKILL"):
        run_tests(spec.setup, replace(trial, candidate=edited))
