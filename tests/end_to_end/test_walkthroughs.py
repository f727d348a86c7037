"""The commands of the three walk-throughs, run outside the checkout on small budgets."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import yaml

from tests.support.studies import ROOT, summary_of


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def shell(commands, folder):
    variables = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "LLMRL": str(ROOT),
        "GIT_CEILING_DIRECTORIES": str(folder.parent),
    }
    for role in ("AUTHOR", "COMMITTER"):
        variables |= {f"GIT_{role}_NAME": "test", f"GIT_{role}_EMAIL": "test@example.invalid"}
    script = re.sub(r"budget.trainings=\d+", "budget.trainings=8 tracking.uri=null", commands)
    done = subprocess.run(
        ["bash", "-ec", script], cwd=folder, env=variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_script_is_tuned_and_two_versions_of_it_are_compared(tmp_path):
    (script,) = blocks("tune-a-script.md", "python")
    (tmp_path / "train.py").write_text(script.replace("default=2000", "default=600"))
    commands = "".join(blocks("tune-a-script.md", "sh"))
    shell(commands.replace("llmrl -m ", "llmrl -m budget.trainings=40 "), tmp_path)

    shown = yaml.safe_load(blocks("tune-a-script.md", "yaml")[0])
    written = yaml.safe_load((tmp_path / "conf/project.yaml").read_text())
    assert shown == {key: written[key] for key in shown}
    assert summary_of(tmp_path / "outputs/tuned/0")["spent"]["trainings"] <= 8
    assert list((tmp_path / "outputs/tuned").rglob("*.html"))

    commands = "".join(blocks("compare-two-versions.md", "sh"))
    printed = shell(commands.replace(" -m --config", " --json -m --config"), tmp_path)
    edited, end = json.JSONDecoder().raw_decode(printed)
    tuned = json.loads(printed[end:])
    assert (edited["files"], edited["scored_by"], edited["seeds"]) == (["train.py"], "each", 4)
    assert tuned["scored_by"] == "shared" and tuned["a"]["mean"] != tuned["b"]["mean"]


def test_a_reward_is_fixed_and_its_patch_applies(tmp_path):
    commands = [block for block in blocks("fix-a-reward.md", "sh") if "llm=manual" not in block]
    shell("".join(commands), tmp_path)

    assert summary_of(tmp_path / "docking/outputs/fix")["gain"]["mean"] > 0
    original = ROOT / "examples/repositories/docking/env.py"
    assert (tmp_path / "docking/env.py").read_text() != original.read_text()
