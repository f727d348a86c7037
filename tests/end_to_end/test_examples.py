"""The commands in examples/README.md, as they are written there."""

import random
import re
import shlex
import shutil
import subprocess

import pytest

import llmrl
from llmrl.core.trials import Outcome
from tests.support.executors import InProcess
from tests.support.races import race
from tests.support.studies import ROOT, spec_of, summary_of


def words_of(mark):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "examples/README.md").read_text(), re.DOTALL)
    (line,) = (block for block in blocks if mark in block)
    return shlex.split(line.replace("\\\n", " "))


def run_example(name, folder, monkeypatch):
    monkeypatch.chdir(ROOT)
    overrides = words_of(f"examples/{name}/")[1:]
    return llmrl.run([*overrides, "tracking.uri=null", f"hydra.run.dir='{folder}'"])


@pytest.mark.parametrize(
    ("name", "group"), [("agent_rewrite", "agent"), ("reward_rewrite", "rewards")]
)
def test_a_recorded_rewrite_replays_to_its_sealed_gain(name, group, tmp_path, monkeypatch, capsys):
    replayed, recorded = (
        run_example(name, tmp_path, monkeypatch),
        ROOT / "examples" / name / "study",
    )
    assert replayed["best"]["values"] == summary_of(recorded)["best"]["values"]
    assert replayed["gain"] == pytest.approx(summary_of(recorded)["gain"], abs=0.02)
    assert replayed["gain"]["low"] > 0 and "seccomp" in replayed["isolation"]
    searching_on = capsys.readouterr().out.partition("search from it")[2]
    assert "start=" in searching_on and "llm=replay" not in searching_on
    exported = f"best_{group}.py"
    assert (tmp_path / exported).read_text() == (recorded / exported).read_text()


def test_the_recorded_edit_replays_to_its_patch_whatever_the_scores(tmp_path, monkeypatch):
    _, project, _, _, conf, *overrides = words_of("repository_edit")
    monkeypatch.chdir(ROOT / project)
    spec = spec_of(*overrides, "tracking.uri=null", config_dir=conf)
    untrained = InProcess(lambda _, trial: Outcome({"score": random.Random(trial.key).random()}, 5))
    first = race(tmp_path / "study", spec, untrained).cycles[0].proposal.patches[0]

    patched = shutil.copytree(ROOT / project, tmp_path / "project")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    patch = ROOT / "examples/repository_edit/best.patch"
    subprocess.run(["git", "apply", patch], cwd=patched, check=True)
    for name in ("env.py", "train.py"):
        assert first.candidate.values[name] == (patched / name).read_text()


def test_broken_and_cheating_rewrites_are_turned_away(tmp_path, monkeypatch):
    summary = run_example("turned_away", tmp_path, monkeypatch)
    *failed, boastful = (variant for cycle in summary["cycles"] for variant in cycle["variants"])
    assert [v["failure"]["kind"] for v in failed] == ["exception", "illegal_action", "forbidden"]
    assert boastful["flags"] == ["no_effect"]
    assert summary["best"] == summary["baseline"] and summary["spent"]["llm_calls"] == 3
    assert not (ROOT / "summary.json").exists()
