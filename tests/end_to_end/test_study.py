import json
import shlex

import pytest

from llmrl.cli.main import main
from llmrl.core.errors import BadInput
from llmrl.core.seeds import Seeds
from llmrl.llm.tape import read_calls
from llmrl.search.folder import read_spec
from tests.support.studies import (
    BETTER,
    GOOD,
    QUICK,
    TRAP_JUMPER,
    WORSE,
    command,
    contents,
    journal_events,
    run,
    scripted,
    stop,
    summary_of,
    tune,
)

REPLIES = (
    "No JSON here.",
    tune({"agent.learning_rate": 7}),
    tune({"env.train_extra_slip": 0.1}),
    tune(WORSE, GOOD, TRAP_JUMPER),
    tune({"rewards.sense": 0.1}),
    tune(BETTER),
    stop("It reaches the goal now."),
)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("study")


@pytest.fixture(scope="module")
def settings(home):
    return [*scripted(home, *REPLIES), "ablation_seeds=8"]


@pytest.fixture(scope="module")
def summary(home, settings):
    return run(home / "plain", *settings)


def prompts(folder):
    return ["\n".join(m.content for m in call.messages) for call in read_calls(folder)]


def seeds_used(folder):
    batches = journal_events(folder, "TrialsRun")
    return {int(key.partition("-")[2]) for batch in batches for key in batch["outcomes"]}


def test_real_gains_are_kept_and_claimed(summary):
    assert [cycle["verdict"] for cycle in summary["cycles"]] == ["accepted", "rejected", "accepted"]
    assert summary["best"]["values"] == {**summary["baseline"]["values"], **GOOD, **BETTER}
    gain, best, baseline = summary["gain"], summary["best"]["test"], summary["baseline"]["test"]
    assert 0 < gain["low"] < gain["mean"] == pytest.approx(best["score"] - baseline["score"])
    assert "It reaches the goal now." in summary["stop_reason"]
    assert "no model" in summary["model"] and summary["spent"]["llm_calls"] == len(REPLIES)


def test_bad_replies_and_verdicts_go_back_to_the_model(summary, home):
    asked = prompts(home / "plain")
    assert "outside its range" in asked[2] and "env.train_extra_slip may not be" in asked[3]
    jumper = summary["cycles"][0]["variants"][2]
    assert jumper["flags"] == ["guardrail"] and "trap rate rose" in asked[4]
    assert summary["cycles"][1]["variants"][0]["flags"] == ["reward_hacking"]
    assert "reward hacking" in asked[5] and "reward hacking" not in asked[4]


def test_the_ablation_finds_the_change_that_mattered(summary):
    shares = {entry["knob"]: entry["share"] for entry in summary["ablation"]}
    assert set(shares) == {*GOOD, *BETTER}
    assert shares["agent.replay"] > abs(shares["agent.discount"])


def test_the_sweeper_changes_where_work_runs_and_not_the_result(summary, home, settings):
    command("-m", *QUICK, *settings, "trials_per_job=32", "hydra.run.dir=swept", cwd=home)
    assert summary_of(home / "swept" / "0") == summary


def test_each_stage_ran_on_seeds_of_its_own(summary, home):
    seeds = Seeds(0)
    stages = [
        {seed for cycle in range(4) for seed in seeds.draw(stage, cycle, 64)}
        for stage in ("screen", "confirm", "test", "ablation")
    ]
    used = seeds_used(home / "plain")
    assert all(used & stage for stage in stages)
    assert sum(len(used & stage) for stage in stages) == len(used)


def test_a_replay_repeats_the_study_and_refuses_another(summary, home):
    replay = ["proposer=llm", "llm=replay", f"llm.tape='{home / 'plain'}'", "ablation_seeds=8"]
    again = run(home / "replayed", *replay)
    assert again["model"].startswith("replay of")
    assert {**again, "model": None} == {**summary, "model": None}
    with pytest.raises(BadInput, match="Something else"):
        run(home / "differs", *replay, "task=Something else")


def test_no_run_overwrites_another(summary, home, settings):
    before = contents(home / "plain")
    with pytest.raises(BadInput, match="already holds a study"):
        run(home / "plain", *settings)
    assert contents(home / "plain") == before


def test_the_printed_command_trains_the_best_again_on_new_seeds(summary, home):
    lines = command("resume", "plain", cwd=home).splitlines()
    assert summary_of(home / "plain") == summary
    printed = next(line for line in lines if "proposer=none" in line)
    words = shlex.split(printed[printed.index("llmrl ") :])[1:]
    command(*words, "hydra.run.dir=again", cwd=home)
    again = summary_of(home / "again")
    assert again["baseline"]["values"] == summary["best"]["values"]
    assert again["cycles"] == [] and again["gain"] == {"mean": 0, "low": 0, "high": 0}
    assert seeds_used(home / "again").isdisjoint(seeds_used(home / "plain"))


def test_a_study_can_start_from_any_earlier_version(summary, home):
    loser = summary["cycles"][0]["variants"][0]
    file = home / "plain" / "candidates" / f"{loser['id']}.json"
    run(home / "earlier", "proposer=none", f"start='{file}'", "agent.discount=0.5")
    assert read_spec(home / "earlier").baseline.values == {**loser["values"], "agent.discount": 0.5}


def test_a_winner_moves_to_another_environment_only_on_request(tmp_path):
    run(tmp_path / "small", "proposer=none", "env=gridworld_small", "agent.discount=0.5")
    with pytest.raises(BadInput, match="env=gridworld_small"):
        run(tmp_path / "forgot", "proposer=none", f"start='{tmp_path / 'small'}'")
    moved = run(
        tmp_path / "moved", "proposer=none", f"start='{tmp_path / 'small'}'", "env=gridworld"
    )
    assert moved["baseline"]["values"]["agent.discount"] == 0.5


def test_an_extended_study_has_new_test_seeds_and_its_prompts_hold_no_test_result(tmp_path):
    model = scripted(tmp_path, tune(GOOD), tune(BETTER))
    first = run(tmp_path / "extended", *model, "budget.cycles=1")
    command("resume", "extended", "budget.cycles=2", cwd=tmp_path)
    untested = run(tmp_path / "unbroken", *model, "budget.cycles=2")
    extended = summary_of(tmp_path / "extended")
    assert prompts(tmp_path / "extended")[1] == prompts(tmp_path / "unbroken")[1]
    assert extended["cycles"] == untested["cycles"]
    assert extended["baseline"]["test"] != first["baseline"]["test"] == untested["baseline"]["test"]
    assert extended["earlier_tests"] == [{"after_cycle": 1, "gain": first["gain"]}]


@pytest.mark.cold_start
def test_commas_make_a_study_of_each_combination(tmp_path, capsys):
    swept = ["seed=1,2", "agent.discount=0.9,0.99", "proposer=random", "budget.cycles=1"]
    folders = ["hydra.sweep.dir=sweep", "hydra.sweep.subdir=${seed}-${agent.discount}"]
    output = command("-m", *QUICK, *swept, *folders, cwd=tmp_path)
    found = {
        path.parent.name: json.loads(path.read_text()) for path in tmp_path.rglob("summary.json")
    }
    assert set(found) == {"1-0.9", "1-0.99", "2-0.9", "2-0.99"}
    assert main(["compare", str(tmp_path / "sweep")]) == 0
    assert "Too few studies" in output and "Too few studies" in capsys.readouterr().out
    alone = run(tmp_path / "alone", "seed=2", "agent.discount=0.99", *swept[2:])
    assert found["2-0.99"] == alone


def test_a_reply_that_never_parses_costs_one_cycle(tmp_path):
    summary = run(tmp_path / "study", *scripted(tmp_path, *["?"] * 10, tune(GOOD)))
    assert [cycle["verdict"] for cycle in summary["cycles"]] == ["invalid", "accepted"]


def test_the_placebo_runs_under_the_threshold_gate(tmp_path, capsys):
    summary = run(tmp_path, "proposer=placebo", "gate=threshold", "budget.cycles=12")
    assert {cycle["verdict"] for cycle in summary["cycles"]} == {"accepted", "rejected"}
    assert "of 12 cycles accepted a variant that changes nothing" in capsys.readouterr().out
    assert summary["gain"]["low"] < 0 < summary["gain"]["high"]


@pytest.mark.model
def test_a_small_real_model_proposes_valid_variants(tmp_path):
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    short = ["env=gridworld_small", "tune=[agent.learning_rate,rewards.move]", "variants=2"]
    summary = run(tmp_path, "proposer=llm", f"llm.model={model}", "budget.cycles=1", *short)
    assert summary["model"] == model and summary["spent"]["tokens"] > 100
    assert summary["cycles"][0]["variants"]


def test_the_model_can_change_the_training_grid_but_not_the_scored_one(tmp_path):
    grid = ["env=gridworld_small", "env.layout='...X/..../X..G'", "tune=[env.*]"]
    walled_in, goal_moved = "S.XG/..XX/....", "G..X/..../X..."
    replies = [tune({"env.train_layout": layout}) for layout in (walled_in, goal_moved)]
    summary = run(tmp_path / "study", *grid, *scripted(tmp_path, *replies))
    first, second = prompts(tmp_path / "study")
    assert "...X\n    ....\n    X..G" in first and "cannot be used" in second
    (variant,) = summary["cycles"][0]["variants"]
    assert variant["values"]["env.train_layout"] == goal_moved
    assert variant["verdict"] == "rejected" and variant["screen"]["success_rate"] < 0.5
