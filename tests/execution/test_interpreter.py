"""A script in a virtual environment of its own, which has none of llmrl's libraries."""

import os
import sys
import venv

import pytest

from llmrl.execution.interpreter import python_of
from llmrl.execution.snapshot import Snapshot
from tests.support.own import write
from tests.support.studies import run

# How setuptools makes an editable install of a flat project: no folder is put on the path.
FINDER = """
import importlib.machinery, sys
class Finder:
    def find_spec(name, path=None, target=None):
        return importlib.machinery.PathFinder.find_spec(name, [%r]) if name == "rules" else None
sys.meta_path.append(Finder)
"""
TRAINER = """
import os, sys
import rules
try:
    import numpy
except ImportError:
    print({"score": int(sys.argv[1]) / 1e12, "rules": rules.__file__}, sorted(os.environ))
"""


@pytest.fixture
def theirs(tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    write(site / "finder.py", FINDER % str(tmp_path / "flat"))
    write(site / "own.pth", f"import finder\n{tmp_path / 'src'}\n")
    write(tmp_path / "flat/rules/__init__.py", "")
    write(tmp_path / "src/trainer.py", TRAINER)
    write(tmp_path / "env/bin/train", "").write_text(f"#!{tmp_path}/env/bin/python\nimport trainer")
    (tmp_path / "env/bin/train").chmod(0o755)
    return tmp_path / "env/bin"


def test_which_python_runs_a_command(theirs, monkeypatch):
    python = str(theirs / "python")
    assert python_of([python, "-m", "trainer"]) == python_of([str(theirs / "train")]) == python
    monkeypatch.setenv("PATH", f"{theirs}{os.pathsep}{os.environ['PATH']}")
    assert python_of(["bash", "train.sh"]) == python
    assert python_of(["{python}", "train.py"]) == sys.executable


def test_their_editable_packages_are_copied_and_nothing_of_ours_is_seen(
    theirs, tmp_path, monkeypatch
):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    command = f"agent.command='{theirs}/train {{seed}}'"
    run(tmp_path / "s", "agent=script", command, "proposer=none", "gate=short", "test_seeds=2")
    copies = Snapshot.read(tmp_path / "s").manifest.copies
    assert sorted(map(str, copies)) == ["flat/rules/__init__.py", "src/trainer.py"]
    printed = next(tmp_path.glob("s/trials/*/*/stdout.txt")).read_text()
    assert "/workspace/" in printed and "'PATH'" in printed
    assert "LLMRL_" not in printed and "LITELLM_" not in printed
