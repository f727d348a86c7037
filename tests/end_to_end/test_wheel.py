import os
import subprocess
import sys
import zipfile

import pytest

from tests.support.studies import GOOD, QUICK, ROOT, scripted, summary_of, tune


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", str(folder)]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def llmrl_from(site, *arguments, cwd, **variables):
    program = (
        f"import sys, llmrl.cli.main as cli; assert "
        f"cli.__file__.startswith({str(site)!r}); sys.exit(cli.main())"
    )
    ran = subprocess.run(
        [sys.executable, "-c", program, *arguments],
        cwd=cwd,
        env={**os.environ, "PYTHONPATH": str(site), **variables},
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def test_a_wheel_has_all_that_a_sweep_and_its_report_need(unpacked, tmp_path):
    study = [*scripted(tmp_path, tune(GOOD)), *QUICK, "budget.cycles=1", "hydra.sweep.dir=sweep"]
    llmrl_from(unpacked, "-m", *study, cwd=tmp_path)
    llmrl_from(unpacked, "report", "sweep", cwd=tmp_path)
    assert (
        summary_of(tmp_path / "sweep/0")["gain"]["low"] > 0
        and (tmp_path / "sweep/report.html").exists()
    )


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("llmrl env=cust", "env=custom"),
        ("llmrl -m agent=ppo agent.clip", "agent.clip_range="),
        ("llmrl check proposer=tp", "proposer=tpe"),
    ],
)
def test_tab_completion(unpacked, tmp_path, line, offered):
    assert offered in llmrl_from(unpacked, "-sc", "query=bash", cwd=tmp_path, COMP_LINE=line)
