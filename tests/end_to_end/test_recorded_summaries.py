"""Small seeded studies must go on giving the summaries that were recorded. Change no fixture.

Each folder holds a study's inputs, its summary, and the study as a kill in mid-search left it.
That of the script is also the fixture of the snapshot's format.
"""

import json
import shutil

import pytest

import llmrl
from llmrl.cli.main import main
from llmrl.core.text import digest
from tests.support.studies import ROOT, summary_of

RECORDED = sorted((ROOT / "tests/fixtures/summaries").iterdir())


@pytest.fixture(params=RECORDED, ids=lambda path: path.name)
def project(request, tmp_path, monkeypatch):
    folder = shutil.copytree(request.param, tmp_path / "project")
    monkeypatch.chdir(folder)
    return folder


def assert_holds(found, recorded, place="summary"):
    """Equal, except that a summary may gain keys and that libraries differ in the last digits."""
    if isinstance(recorded, dict):
        assert isinstance(found, dict) and recorded.keys() <= found.keys(), place
        for key, value in recorded.items():
            assert_holds(found[key], value, f"{place}.{key}")
    elif isinstance(recorded, list):
        assert isinstance(found, list) and len(found) == len(recorded), place
        for index, value in enumerate(recorded):
            assert_holds(found[index], value, f"{place}[{index}]")
    elif isinstance(recorded, float):
        assert found == pytest.approx(recorded, rel=1e-9, abs=1e-12), place
    else:
        assert found == recorded, place


def recorded_in(project):
    """It was recorded before a rate's gain was cut off at 1."""
    summary = summary_of(project)
    if summary["objective"]["metric"] == "success_rate":
        for gain in filter(None, (each["gain"] for each in (summary, *summary["cycles"]))):
            gain["high"] = min(gain["high"], 1.0)
    return summary


def find_replies_in(project):
    """A spec names the scripted replies by their full path."""
    path = project / "study/spec.json"
    spec = json.loads(path.read_text())
    if spec["llm"]:
        spec["llm"]["replies"] = str(project / "replies.json")
        settings = {key: spec[key] for key in spec if key not in ("format", "checksum")}
        path.write_text(json.dumps({**spec, "checksum": digest(settings)}))


def test_a_new_study_gives_the_recorded_summary(project):
    overrides = json.loads((project / "study/spec.json").read_text())["overrides"]
    shutil.rmtree(project / "study")
    assert_holds(llmrl.run(overrides), recorded_in(project))


def test_an_interrupted_study_resumes_to_the_recorded_summary(project):
    find_replies_in(project)
    (project / "train.py").write_text("raise SystemExit('Only the snapshot may run.')")
    assert main(["resume", "study"]) == 0
    assert_holds(summary_of(project / "study"), recorded_in(project))
