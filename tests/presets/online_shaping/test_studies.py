import json
import shutil
import signal

import pytest

from llmrl.cli.main import main
from llmrl.core.errors import BadInput
from llmrl.core.seeds import Seeds
from llmrl.driver.planning.plan import plan_rows
from llmrl.llm.tape import read_calls
from llmrl.presets.online_shaping.preset import Segments
from llmrl.presets.online_shaping.state import SegmentState, schedule
from llmrl.search.folder import read_study
from tests.support.segments import FEW_DEMONSTRATIONS, GRID, ROBOT, spec_of
from tests.support.studies import (
    QUICK,
    command,
    interrupt,
    journal_events,
    run,
    scripted,
    start,
    stop,
    summary_of,
    tune,
    wait_until,
)

# Paid to wander, the agent avoids the goal until a patch makes moving cost something.
WANDERING = [*GRID, "rewards.move=0.1", "rewards.goal=0.5", "patch=null", "budget.cycles=3"]
WORSE, CURE = {"rewards.goal": 0.1}, {"rewards.move": -0.1, "rewards.goal": 5}
IDLE = {"rewards.goal": 5.001}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("shaping")


@pytest.fixture(scope="module")
def settings(home):
    replies = scripted(home, tune(WORSE), tune(CURE, explanation="It never arrives."), tune(IDLE))
    sizes = ["training.steps=2000", "test_seeds=4"]
    return [*QUICK, *WANDERING, *replies, *sizes, "agent.learning_rate=0.5"]


@pytest.fixture(scope="module")
def study(home, settings):
    run(home / "study", *settings, f"tracking.uri='sqlite:///{home}/mlflow.db'")
    return home / "study"


def read(path):
    return json.loads(path.read_text())


def test_the_loop_recovers_and_the_sealed_test_retrains_its_schedule(study):
    summary, record = summary_of(study), read_study(study)
    assert [c["verdict"] == "accepted" for c in summary["cycles"]] == [False, True, False]
    assert [c.values["rewards.goal"] for c in schedule(record)] == [0.5, 0.5, 5, 5]
    assert [segment.candidate for segment in SegmentState.of(record).segments] == list(
        schedule(record)
    )
    assert summary["gain"]["low"] > 0
    sealed = [
        outcome
        for batch in journal_events(study, "TrialsRun")
        for key, outcome in batch["outcomes"].items()
        if key.endswith("-x4")
    ]
    trained = {round(o["env_steps"] - 20 * o["metrics"]["length"]) for o in sealed}
    assert len(sealed) == 2 * 4 and trained == {4 * 2000}


def test_training_moves_on_from_the_first_replicate_whatever_it_scored(study):
    record = read_study(study)
    batches = journal_events(study, "TrialsRun")
    outcomes = {key: outcome for batch in batches for key, outcome in batch["outcomes"].items()}
    for cycle, segment in enumerate(SegmentState.of(record).segments):
        (seed,) = Seeds(0).draw("screen", cycle, 1)
        assert outcomes[f"{segment.candidate.id}-{seed}-x1"]["metrics"] == segment.metrics


def test_the_summary_and_the_last_reason_reach_the_next_prompt(study):
    prompt = list(read_calls(study))[1].messages[-1].content
    figures = read(study / "segments/seg_02/run_summary.json")
    assert f"training: episodes {figures['episodes']}, success_rate" in prompt
    assert (study / "segments/seg_01/reject_reason.txt").read_text().partition(";")[
        0
    ].strip() in prompt


def test_each_segment_has_its_files_in_the_folder_and_in_mlflow(study, home, capsys):
    from mlflow import MlflowClient

    second = study / "segments/seg_02"
    assert read(second / "patch.json")["explanation"] == "It never arrives."
    assert read(second / "diff.json")["rewards.goal"] == {"old": 0.5, "new": 5}
    assert not (second / "reject.json").exists()
    assert read(study / "segments/seg_01/reject.json")["old_metrics"]["success_rate"] < 0.5
    assert read(study / "segments/seg_03/config.json")["rewards"]["goal"] == 5
    assert main(["summarize", str(second / "monitor.csv")]) == 0
    printed, stored = json.loads(capsys.readouterr().out), read(second / "run_summary.json")
    assert all(stored[name] == value for name, value in printed.items() if name != "monitor_csv")

    client = MlflowClient(f"sqlite:///{home}/mlflow.db")
    experiment = client.get_experiment_by_name("llmrl").experiment_id
    (parent,) = client.search_runs([experiment], "tags.kind = 'study'")
    logged = home / "logged"
    client.download_artifacts(parent.info.run_id, "", str(logged))
    for path in [study / "loop_summary.json", *study.glob("segments/*/*")]:
        assert (logged / path.relative_to(study)).read_text() == path.read_text()
    assert len(client.get_metric_history(parent.info.run_id, "segment.success_rate")) == 4


def test_only_the_latest_checkpoints_stay(study):
    assert sorted(path.name[:6] for path in (study / "checkpoints").iterdir()) == [
        "seg_03",
        "seg_04",
    ]


def test_a_loop_killed_during_a_fork_resumes_to_the_same_result(settings, study, tmp_path):
    with start("-m", *settings, "hydra.sweep.dir=out", cwd=tmp_path) as driver:
        wait_until(lambda: any((tmp_path / "out/0/checkpoints").glob("seg_03*")))
        assert interrupt(driver, signal.SIGKILL) == []
    assert not (tmp_path / "out/0/summary.json").exists()
    command("resume", "out", cwd=tmp_path)
    assert summary_of(tmp_path / "out/0") == summary_of(study)
    assert read(tmp_path / "out/0/loop_summary.json") == read(study / "loop_summary.json")


def test_a_finished_loop_can_be_extended_but_not_without_its_checkpoint(tmp_path):
    run(tmp_path / "a", *GRID, "proposer=random", "budget.cycles=1", "test_seeds=2")
    shutil.copytree(tmp_path / "a", tmp_path / "b", ignore=shutil.ignore_patterns("checkpoints"))
    assert main(["resume", str(tmp_path / "a"), "budget.cycles=2"]) == 0
    assert [test.segments for test in read_study(tmp_path / "a").tests] == [2, 3]
    assert main(["resume", str(tmp_path / "b"), "budget.cycles=2"]) == 1
    assert len(read_study(tmp_path / "b").cycles) == 1  # no patch is blamed for it


def test_after_a_stop_the_remaining_segments_are_trained(tmp_path):
    run(tmp_path / "study", *GRID, *scripted(tmp_path, stop()), "budget.cycles=2", "test_seeds=2")
    assert len(read(tmp_path / "study/loop_summary.json")["segments"]) == 3


def test_the_cap_on_steps_holds(tmp_path):
    summary = run(tmp_path, *GRID, "proposer=random", "test_seeds=2", "budget.env_steps=180000")
    assert "env_steps" in summary["stop_reason"] and 0 < len(summary["cycles"]) < 9
    assert summary["spent"]["env_steps"] <= 180_000


def test_a_study_can_begin_where_another_ended(study, tmp_path, capsys):
    warm = [f"warm_start.checkpoint='{study}'", "proposer=none", "budget.cycles=0"]
    run(tmp_path, *GRID, *warm)
    assert read(tmp_path / "loop_summary.json")["sealed_test"]["warm_start"]["success_rate"] > 0.8
    capsys.readouterr()
    assert main(["watch", str(tmp_path), "--stats"]) == 0
    assert "again" not in capsys.readouterr().out


def test_the_preset_from_demonstrations_to_an_ordinary_model(tmp_path):
    sb3 = pytest.importorskip("stable_baselines3")
    legal = json.dumps(
        {"constants": {"approach_dist": 1.2, "collision_penalty": 1.4}, "explanation": "0.3"}
    )
    replies = scripted(tmp_path, tune({"approach_dist": 1.6, "delta_dist_weight": 1.2}), legal)
    folder, small = tmp_path / "study", ["test_seeds=2", "gate.screen_seeds=1"]
    summary = run(folder, *ROBOT, *FEW_DEMONSTRATIONS, *replies, *small, "budget.cycles=1")
    assert "exactly one safety knob" in list(read_calls(folder))[1].messages[-1].content
    assert summary["cycles"][0]["variants"][0]["values"]["rewards.collision_penalty"] == 1.4
    assert {"success_rate", "collision_rate"} <= summary["best"]["test"].keys()
    assert (
        "approach_dist, value: 1.2,"
        in (folder / "segments/seg_01/patched_rewards.yaml").read_text()
    )
    assert "r,l,t,success,collision,timeout" in (folder / "segments/seg_02/monitor.csv").read_text()
    assert sb3.TD3.load(folder / "best_model.zip").num_timesteps == 200 + 2 * 160

    again = [f"warm_start.checkpoint='{folder / 'best_model.zip'}'", "proposer=none"]
    warm = run(tmp_path / "next", *ROBOT, *small, *again, "budget.cycles=0")
    played = read(tmp_path / "next/loop_summary.json")["sealed_test"]["warm_start"]
    assert played["length"] > 0 and warm["spent"]["env_steps"] < summary["spent"]["env_steps"]


MIXED = """
specs: [achieve "gap" <= 1]
constants: [{name: aim, value: 1}, {name: spare, value: 1}]
variables: [{name: gap, fn: "state[0] - aim", min: 0, max: 9}]
"""
REFUSALS = [
    ([*GRID[:4], "agent=random"], "cannot be saved"),
    ([*GRID, "rewards=code", "patch=null"], "cannot pay them again"),
    ([*GRID, "proposer=tpe"], "patch=null"),
    ([*GRID, "gate=periodic"], "gate=fork"),
    ([*GRID, "engine=compiled"], "engine=auto"),
    ([*GRID, "patch.changes=9"], "Use 1 to 4"),
    ([*GRID, "patch.max_change=40"], "use 0.4"),
    ([*GRID, "patch.max_chnge=0.2"], "Did you mean patch.max_change?"),
    ([*GRID, "warm_start.checkpoint=missing.zip"], "No such file"),
    ([*GRID, "warm_start.checkpoint=mixed.yaml"], "cannot be read as a checkpoint"),
    ([*GRID, "warm_start.kept=5"], "would do nothing"),
    (["warm_start.checkpoint=mixed.yaml"], "experiment=online_shaping"),
    ([*ROBOT, "rewards.spec=mixed.yaml"], "patch.groups=null"),
    ([*ROBOT, "rewards.spec=mixed.yaml", "patch.groups=null"], "mixed.yaml, line 4"),
    ([*ROBOT, "tune=rewards.laser_safe"], "patch.groups.progress can move"),
    ([*ROBOT, "tune=agent.*", "patch=null"], "shapes the network"),
]


@pytest.mark.parametrize(("overrides", "message"), REFUSALS, ids=[m for _, m in REFUSALS])
def test_what_cannot_work_is_refused_at_once(overrides, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mixed.yaml").write_text(MIXED)
    assert main(["proposer=random", *overrides]) == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["mixed.yaml"]


def test_typed_groups_replace_the_preset_s_and_an_unread_constant_is_named(tmp_path):
    (tmp_path / "mine.yaml").write_text(MIXED.replace("state[0] - aim", "state[0]"))
    own = [f"rewards.spec={tmp_path}/mine.yaml", "patch.groups={a:[rewards.aim], b:rewards.spare}"]
    spec = spec_of(*ROBOT, *own, "+rewards.penalties.aim=gap")
    assert spec.patch_limits.groups == {"a": ("rewards.aim",), "b": ("rewards.spare",)}
    (warning,) = (text for label, text in plan_rows(spec, spec.budget) if label == "warning")
    assert "rewards.spare is tuned, but nothing reads it" in warning


def test_only_the_robot_gets_the_short_warm_start_and_the_lenient_gate():
    robot, table = spec_of(*ROBOT), spec_of(*GRID)
    assert Segments.of(robot.setup).demonstrations.sizes["steps"] < 10_000
    assert robot.gate["alpha"] > table.gate["alpha"] == spec_of(*ROBOT, "gate=short").gate["alpha"]
    assert robot.patch_limits.max_change > table.patch_limits.max_change == 0.4


def test_a_checkpoint_of_another_agent_or_task_is_refused(study):
    for other in (ROBOT, [*GRID, "env=gridworld"]):
        with pytest.raises(BadInput, match="does not fit this study"):
            spec_of(*other, f"warm_start.checkpoint='{study}'")
