import json
import shutil
import signal
from itertools import pairwise

import pytest

import llmrl
from llmrl.cli.main import main
from llmrl.core.errors import BadInput
from llmrl.llm.tape import read_calls
from tests.support.bandit import BANDIT
from tests.support.chat_server import KEY, ChatServer, Error, Slow
from tests.support.players import SMALL, by_prompt, learner, play, results_of, served
from tests.support.studies import ROOT, interrupt, start, summary_of, wait_until

GRID = ["llm.model=gpt-4o-mini,gpt-4o", "env=frozenlake,cartpole"]


def sweep(folder, server, *overrides):
    return main(["-m", *SMALL, *served(server), *overrides, f"hydra.sweep.dir='{folder}'"])


def steps_of(folder):
    return {(r["model"], r["env"], r["run"]): r["steps"] for r in results_of(folder)["runs"]}


def test_a_script_that_learns_from_its_history_is_found_to_and_only_with_that_history(tmp_path):
    bandit = [*BANDIT, "test_seeds=8"]
    with ChatServer(learner) as server:
        summary = play(tmp_path / "run", server, *bandit)
        play(tmp_path / "episode", server, *bandit, "agent.history=episode")
    learned, forgot = (results_of(tmp_path / name)["standings"][0] for name in ("run", "episode"))
    assert [learned[key]["answer"] for key in ("over_random", "improvement")] == ["yes", "yes"]
    assert {forgot[key]["answer"] for key in ("over_random", "improvement")} <= {"no", "worse"}
    assert summary["best"]["test"]["score"] == pytest.approx(0.75, abs=0.02)
    assert summary["gain"]["mean"] == 0 and summary["spent"]["llm_calls"] == 96


@pytest.mark.pictures
def test_a_sweep_keeps_to_its_limit_and_gives_mlflow_the_pictures(tmp_path, capsys):
    from mlflow import MlflowClient

    uri, slow = f"sqlite:///{tmp_path}/mlflow.db", Slow(by_prompt, 0.05)
    with ChatServer(slow) as server:
        assert sweep(tmp_path / "s", server, *GRID, "in_flight=3", f"tracking.uri='{uri}'") == 0
    assert slow.most == 3 and len(server.requests) == 8 * 12
    assert {asked.body["temperature"] for asked in server.requests} == {1.0}
    said = capsys.readouterr().out
    assert said.index("calls       96") < said.index("[1/8]") < said.index("[8/8]")

    runs = results_of(tmp_path / "s")["runs"]
    assert len(runs) == 2 * 4 * 2 and {len(run["steps"]) for run in runs} == {12}
    poles = [run for run in runs if run["env"] == "cartpole"]
    assert len({(run["run"], str(run["steps"][0]["state"])) for run in poles}) == 2
    assert (tmp_path / "s/results.pdf").read_bytes().startswith(b"%PDF")

    assert main(["sync", str(tmp_path / "s")]) == 0
    client = MlflowClient(uri)
    logged = client.search_runs([client.get_experiment_by_name("llmrl").experiment_id])
    kinds = {run.data.tags["kind"]: run for run in logged}
    assert len(logged) == 4 + 8 + 2 and {run.info.status for run in logged} == {"FINISHED"}
    files = {k: {f.path for f in client.list_artifacts(r.info.run_id)} for k, r in kinds.items()}
    assert {"results.json", "trajectories.jsonl", "results.png", "findings.csv"} <= files["report"]
    assert {"steps.csv", "prompt.txt"} <= files["run"] and "summary.json" in files["study"]
    assert {"test.score", "random.score", "q_learning.score"} <= set(kinds["study"].data.metrics)
    study, parent = kinds["study"].data, kinds["sweep"]
    assert study.tags["mlflow.parentRunId"] == parent.info.run_id
    assert "over random play" in study.tags["result"] and "test.gain_low" in study.metrics


def test_the_controls_play_further_seeds_within_the_cap_and_without_the_model(tmp_path):
    with ChatServer(by_prompt) as server:
        capped = play(tmp_path, server, "control_seeds=5", f"budget.env_steps={12 * (6 + 2)}")
        assert "budget.env_steps" in capped["stop_reason"]
        assert [each["runs"] for each in results_of(tmp_path)["standings"]] == [2, 3, 3]
        assert main(["resume", str(tmp_path), "budget.env_steps=null", f"llm.api_key={KEY}"]) == 0
    results, summary = results_of(tmp_path), summary_of(tmp_path)
    assert [each["runs"] for each in results["standings"]] == [2, 5, 5]
    assert len({run["seed"] for run in results["runs"]}) == 5 and len(server.requests) == 2 * 12
    assert (summary["test_seeds"], summary["spent"]["env_steps"]) == (2, 12 * (2 + 5 + 5))


def test_the_quick_grid_has_three_models_unless_others_are_named(capsys):
    with ChatServer(by_prompt) as server:
        hosted = ["llm=openai", f"llm.api_base={server.url()}", f"llm.api_key={KEY}"]
        assert main(["check", "experiment=llm_as_agent_quick", *hosted]) == 0
        assert "12 runs" in capsys.readouterr().out
        assert main(["check", "experiment=llm_as_agent_quick", *hosted, "llm.model=gpt-4o"]) == 0
        assert "4 runs" in capsys.readouterr().out


def test_an_illegal_reply_is_repaired_or_else_replaced_and_counted(tmp_path):
    def answer(asked):
        step = asked.messages[0][1].count("Action:")
        return "2" if step > 1 or (step == 0 and len(asked.messages) > 1) else "go left"

    with ChatServer(answer) as server:
        summary = play(tmp_path, server, "agent.fallback=first")
    steps = steps_of(tmp_path)["openai/gpt-4o-mini", "frozenlake", 1]
    taken = [(step["source"], step["action"]) for step in steps]
    assert taken == [("repaired", 2), ("fallback", 0), *[("agent", 2)] * 10]
    assert (summary["repaired"], summary["fallbacks"], summary["test_seeds"]) == (2, 2, 2)


def test_history_is_fitted_to_the_window_in_a_way_that_caches_can_use(tmp_path):
    window = ["llm.num_ctx=700", "llm.max_tokens=20", "training.steps=60"]
    with ChatServer(by_prompt) as server:
        play(tmp_path, server, *window)
    prompts = [call.messages[0].content for call in read_calls(tmp_path / "runs/1")]
    cut = [not new.startswith(old.partition("Available")[0]) for old, new in pairwise(prompts)]
    assert 2 <= sum(cut) <= 6 and max(map(len, prompts)) < 2 * 700
    assert (tmp_path / "runs/1/tape.jsonl").stat().st_size < sum(map(len, prompts))


def test_a_killed_sweep_resumes_in_mid_episode_to_the_unbroken_result(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    settings = [*GRID, "llm.num_ctx=500", "llm.max_tokens=20", "in_flight=3"]
    with ChatServer(Slow(by_prompt, 0.02)) as server:
        assert sweep(tmp_path / "whole", server, *settings) == 0
        needed = len(server.requests)
        with start(
            "-m", *SMALL, *served(server), *settings, "hydra.sweep.dir=cut", cwd=tmp_path
        ) as driver:
            wait_until(lambda: len(server.requests) > needed + 52)
            assert interrupt(driver, signal.SIGKILL) == []
        assert not (tmp_path / "cut/results.json").exists()
        assert main(["resume", str(tmp_path / "cut/0")]) == 2
        assert main(["resume", str(tmp_path / "cut"), "in_flight=2"]) == 0
    assert results_of(tmp_path / "cut") == results_of(tmp_path / "whole")
    assert len(server.requests) <= 2 * needed + 3  # only those in flight were sent again


@pytest.mark.parametrize("cap", ["llm_calls=41", "tokens=9000", "usd=0.01", "env_steps=120"])
def test_a_cap_holds_over_all_the_studies_and_can_be_raised(tmp_path, cap, capsys):
    name, _, limit = cap.partition("=")
    with ChatServer(Slow(by_prompt, 0.002)) as server:
        assert sweep(tmp_path, server, *GRID, f"budget.{cap}", "llm.max_tokens=20") == 0
        summaries = [summary_of(tmp_path / str(number)) for number in range(4)]
        assert 0.7 * float(limit) < sum(each["spent"][name] for each in summaries) <= float(limit)
        assert sum(each["spent"]["llm_calls"] for each in summaries) == len(server.requests) < 96
        assert f"budget.{name}" in capsys.readouterr().out.partition("stopped")[2]
        assert main(["resume", str(tmp_path), f"budget.{name}=null", f"llm.api_key={KEY}"]) == 0
    assert len(server.requests) == 96 and all(run["whole"] for run in results_of(tmp_path)["runs"])


def test_a_cap_buys_whole_runs_and_not_the_beginning_of_each(tmp_path):
    with ChatServer(by_prompt) as server:
        summary = play(tmp_path, server, "training.steps=10", "test_seeds=8", "budget.llm_calls=55")
    assert summary["test_seeds"] == 5


def test_time_is_capped_too(tmp_path):
    with ChatServer(Slow(by_prompt, 0.2)) as server:
        summary = play(tmp_path, server, "budget.minutes=0.02", "training.steps=100")
    assert "budget.minutes" in summary["stop_reason"] and summary["test_seeds"] == 0


def test_a_model_that_fails_does_not_stop_the_others(tmp_path, capsys):
    def answer(asked):
        return Error(404, "No such model.") if asked.model == "gpt-4o" else by_prompt(asked)

    with ChatServer(answer) as server:
        assert sweep(tmp_path, server, *GRID) == 2
        assert "openai/gpt-4o refused" in capsys.readouterr().err
        assert sum(each["is_model"] for each in results_of(tmp_path)["standings"]) == 2
        server.answer = by_prompt
        assert main(["resume", str(tmp_path), f"llm.api_key={KEY}"]) == 0
    assert sum(each["is_model"] for each in results_of(tmp_path)["standings"]) == 4


def test_studies_that_ran_apart_are_compared_and_a_replay_says_that_it_is_one(tmp_path):
    with ChatServer(by_prompt) as server:
        play(tmp_path / "live", server)
    replay = ["llm=replay", f"llm.tape='{tmp_path / 'live'}'"]
    llmrl.run([*SMALL, *replay, f"hydra.run.dir='{tmp_path / 'replay'}'"])
    assert main(["compare", str(tmp_path)]) == 0
    steps, place = steps_of(tmp_path), ("frozenlake", 2)
    assert steps["replay of openai/gpt-4o-mini", *place] == steps["openai/gpt-4o-mini", *place]
    assert len(steps) == 4 * 2

    inexact = [*SMALL, *replay, "llm.exact=false"]
    llmrl.run([*inexact, "agent.history=episode", f"hydra.run.dir='{tmp_path / 'inexact'}'"])
    assert steps_of(tmp_path / "inexact") == steps_of(tmp_path / "replay")
    with pytest.raises(BadInput, match="with task=Cross a slippery"):
        llmrl.run([*inexact, "env=cartpole", f"hydra.run.dir='{tmp_path / 'other'}'"])


def test_check_prices_the_full_preset_and_ping_asks_each_model_once(capsys):
    with ChatServer(by_prompt) as server:
        full = [
            "experiment=llm_as_agent_full",
            f"llm.api_base={server.url()}",
            f"llm.api_key={KEY}",
        ]
        assert main(["check", *full]) == 0
        said = capsys.readouterr().out
        assert "180 runs" in said and "72,000" in said and "about $" in said and not server.requests
        assert main(["ping", *full, "env=cartpole", "training.steps=1"]) == 0
    assert len({asked.model for asked in server.requests}) == len(server.requests) == 3
    assert capsys.readouterr().out.count("read as") == 3


@pytest.mark.parametrize("setting", ["experiment=llm_as_agent", "proposer=llm"])
def test_check_gives_the_price_before_it_asks_for_a_key(setting, capsys, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    assert main(["check", setting, "llm=openai"]) == 2
    said = capsys.readouterr()
    assert "about $" in said.out and "are valid" not in said.out
    assert "OPENAI_API_KEY is not set" in said.err


def test_a_real_model_is_loaded_once_reads_each_step_once_and_is_always_legal(
    tmp_path, monkeypatch
):
    from llmrl.llm.local import network

    loads, fed, load, feed = [], [], network.Network.__init__, network.Network._feed
    monkeypatch.setattr(network, "_loaded", {})
    monkeypatch.setattr(network.Network, "__init__", lambda *a: loads.append(load(*a)))
    monkeypatch.setattr(network.Network, "_feed", lambda *a: fed.append(len(a[2])) or feed(*a))
    model = ["llm.model=HuggingFaceTB/SmolLM2-135M-Instruct", "llm.threads=1"]
    summary = llmrl.run([*SMALL, *model, f"hydra.run.dir='{tmp_path}'"])
    assert {call.reply.text for call in read_calls(tmp_path / "runs/1")} <= set("0123")
    assert summary["repaired"] == summary["fallbacks"] == 0
    assert len(loads) == 1 and sum(fed) < 0.35 * summary["spent"]["tokens"]


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("agent=llm", "experiment=llm_as_agent"),
        ("experiment=llm_as_agent agent=random", "leave out agent"),
        ("experiment=llm_as_agent_quick", "Add -m"),
        ("experiment=llm_as_agent env=mountaincar_continuous", "discrete actions"),
        ("experiment=llm_as_agent task=Win", "agent.describe=true"),
        ("experiment=llm_as_agent proposer=tpe", "Nothing is tuned"),
        ("experiment=llm_as_agent controls.q_learning.discount=3", "controls.q_learning.discount"),
        ("experiment=llm_as_agent controls.random=null", "controls.random"),
        ("experiment=llm_as_agent in_flight=0", "in_flight=0"),
        ("experiment=llm_as_agent training.steps=20000", "10,000"),
    ],
)
def test_settings_that_mean_nothing_are_refused(overrides, words, tmp_path):
    with pytest.raises(BadInput, match=words):
        llmrl.run([*overrides.split(), f"hydra.run.dir='{tmp_path / 'study'}'"])
    assert not list(tmp_path.iterdir())


def test_a_stored_sweep_opens_whole_and_goes_on(tmp_path):
    folder = shutil.copytree(ROOT / "tests/fixtures/format_1_runs/sweep", tmp_path / "sweep")
    stored = results_of(folder)
    (folder / "results.json").unlink()
    assert main(["resume", str(folder)]) == 0
    assert results_of(folder) == stored
    calls = list(read_calls(folder / "0/runs/1"))
    assert [call.messages[0].content.count("Action:") for call in calls] == list(range(6))
    lines = (
        (ROOT / "tests/fixtures/format_1_runs/sweep/trajectories.jsonl").read_text().splitlines()
    )
    assert [json.loads(line)["actions"] for line in lines] == [
        [step["action"] for step in run["steps"]] for run in stored["runs"]
    ]
