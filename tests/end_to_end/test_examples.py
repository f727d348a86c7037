"""The commands in examples/README.md, as they are written there."""

import re
import shlex

import pytest

import llmrl
from tests.support.studies import ROOT, summary_of


def run_example(name, folder, monkeypatch):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "examples/README.md").read_text(), re.DOTALL)
    (line,) = (block for block in blocks if f"examples/{name}/" in block)
    monkeypatch.chdir(ROOT)
    overrides = shlex.split(line.replace("\\\n", " "))[1:]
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


def test_broken_and_cheating_rewrites_are_turned_away(tmp_path, monkeypatch):
    summary = run_example("turned_away", tmp_path, monkeypatch)
    *failed, boastful = (variant for cycle in summary["cycles"] for variant in cycle["variants"])
    assert [v["failure"]["kind"] for v in failed] == ["exception", "illegal_action", "forbidden"]
    assert boastful["flags"] == ["no_effect"]
    assert summary["best"] == summary["baseline"] and summary["spent"]["llm_calls"] == 3
    assert not (ROOT / "summary.json").exists()
