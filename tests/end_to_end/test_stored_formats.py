"""Every release must open what earlier ones stored. Add a fixture for a new format; change none."""

import shutil

import pytest

from llmrl.cli.main import main
from llmrl.core.trials import Trial
from llmrl.llm.tape import read_calls
from llmrl.presets.online_shaping.preset import Span
from llmrl.presets.online_shaping.state import SegmentState
from llmrl.report.mlflow.view import build_view
from llmrl.search.folder import read_spec, read_study
from llmrl.trainers.checkpoints import read_checkpoint
from llmrl.trainers.trial import run_trial
from tests.support.segments import ROBOT, spec_of
from tests.support.studies import ROOT, run, summary_of

FIXTURES = sorted((ROOT / "tests/fixtures").glob("format_*/study"))


@pytest.fixture(params=FIXTURES, ids=lambda path: path.parent.name)
def study(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "study")


def assert_holds(rebuilt, stored):
    """A later release may add fields, to the summary and to what it says was spent."""
    spent = {key: rebuilt["spent"][key] for key in stored["spent"]}
    assert {key: rebuilt[key] for key in stored} | {"spent": spent} == stored


def test_a_stored_study_opens_whole(study):
    stored = summary_of(study)
    (study / "summary.json").unlink()
    assert main(["resume", str(study)]) == 0
    assert_holds(summary_of(study), stored)
    assert len(list(read_calls(study))) == stored["spent"]["llm_calls"]


def test_its_winner_can_start_a_new_study(study, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    groups = ("experiment", "env", "agent=", "rewards", "training.steps")
    setup = [override for override in read_spec(study).overrides if override.startswith(groups)]
    if (study / "reward_model.json").exists():
        setup += [f"language.reward_model='{study}'", "test_seeds=2"]
    summary = run(tmp_path / "next", *setup, "proposer=none", f"start='{study}'")
    values = summary["baseline"]["values"]
    assert summary_of(study)["best"]["values"].items() <= values.items()


def test_its_mlflow_view_has_every_variant(study):
    view = build_view(read_study(study), study, list(read_calls(study)))
    variants = sum(len(cycle["variants"]) for cycle in summary_of(study)["cycles"])
    kinds = [run.tags["kind"] for run in view.children]
    assert (kinds.count("variant"), kinds.count("baseline")) == (variants, 1)


def test_a_stored_race_opens_whole_and_can_be_extended(tmp_path):
    study = shutil.copytree(ROOT / "tests/fixtures/race_1", tmp_path / "study")
    stored = summary_of(study)
    assert main(["resume", str(study)]) == 0
    assert_holds(summary_of(study), stored)
    assert main(["resume", str(study), "budget.trainings=16"]) == 0
    assert summary_of(study)["race"]["runs"][:8] == stored["race"]["runs"]
    assert summary_of(study)["earlier_tests"][0]["gain"] == stored["finalist"]["gain"]


def test_stored_checkpoints_go_on_training(tmp_path):
    stored = ROOT / "tests/fixtures/format_1_segments"
    study = shutil.copytree(stored / "study", tmp_path / "study")
    assert main(["resume", str(study), "budget.cycles=2"]) == 0
    assert len(SegmentState.of(read_study(study)).segments) == 3

    pytest.importorskip("stable_baselines3")
    warm = [f"warm_start.checkpoint='{stored / 'td3_bc.npz'}'", "env.rays=4"]
    spec = spec_of(*ROBOT, *warm)
    span = Span((spec.baseline,), origin=stored / "td3_bc.npz", checkpoint=tmp_path / "on.npz")
    run_trial(spec.setup, Trial(spec.baseline, seed=0, span=span))
    assert read_checkpoint(tmp_path / "on.npz").agent["num_timesteps"] == 160 + 160


def test_a_stored_snapshot_opens_and_goes_on_in_a_project_that_has_moved(tmp_path, capsys):
    project = shutil.copytree(ROOT / "tests/fixtures/format_1_snapshot/project", tmp_path / "dock")
    stored = summary_of(study := project / "study")
    (study / "summary.json").unlink()
    assert main(["resume", str(study)]) == 0
    assert_holds(summary_of(study), stored)
    assert stored["retries"]["total"] == 2

    (project / "train.py").write_text("1 / 0")
    (project / "levels/a.txt").write_text("50")
    (project / ".env").write_text("SCALE=99\n")
    assert main(["resume", str(study), "budget.cycles=2"]) == 1
    assert ".env has changed" in capsys.readouterr().err
    (project / ".env").write_text("SCALE=10\n")
    assert main(["resume", str(study), "budget.cycles=2"]) == 0
    best, cycles = summary_of(study)["best"], summary_of(study)["cycles"]
    assert len(cycles) == 2 and cycles[1]["verdict"] != "invalid"
    assert best["test"]["score"] == pytest.approx(2 + 10 * best["values"]["agent.rate"], abs=0.01)


def test_it_syncs_to_mlflow_once_even_after_the_store_is_deleted(tmp_path):
    from mlflow import MlflowClient

    study = shutil.copytree(ROOT / "tests/fixtures/format_1/study", tmp_path / "study")
    variants = sum(len(cycle["variants"]) for cycle in summary_of(study)["cycles"])
    for store in ("first", "second"):
        uri = f"sqlite:///{tmp_path}/{store}/mlflow.db"
        for _ in range(2):
            assert main(["sync", str(study), f"tracking.uri='{uri}'"]) == 0
        client = MlflowClient(uri)
        runs = client.search_runs([client.get_experiment_by_name("llmrl").experiment_id])
        assert sum("mlflow.parentRunId" not in r.data.tags for r in runs) == 1
        assert sum(run.data.tags["kind"] == "variant" for run in runs) == variants
        shutil.rmtree(tmp_path / store)
