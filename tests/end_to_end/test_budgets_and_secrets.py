import importlib
import itertools
import os
import time

import pytest

from llmrl.cli.main import main
from llmrl.core.errors import BadInput, Halt
from llmrl.search.folder import read_study
from tests.support.chat_server import KEY, ChatServer, Error
from tests.support.studies import GOOD, QUICK, command, contents, run, scripted, summary_of, tune

IMPATIENT = ["proposer=llm", "llm.timeout=1", "llm.backoff=0", f"llm.api_key={KEY}"]


def new_rates():
    rates = itertools.count(200)
    return lambda _: tune({"agent.learning_rate": next(rates) / 1000})


def test_a_step_cap_holds_leaves_room_for_the_test_and_can_be_raised(tmp_path):
    cap = 14_000_000
    first = run(tmp_path, "proposer=random", "budget.cycles=99", f"budget.env_steps={cap}")
    assert "budget.env_steps" in first["stop_reason"]
    assert first["cycles"] and first["spent"]["env_steps"] <= cap
    assert main(["resume", str(tmp_path), f"budget.env_steps={cap + 3_000_000}"]) == 0
    second = summary_of(tmp_path)
    assert len(second["cycles"]) > len(first["cycles"])
    assert second["spent"]["env_steps"] <= cap + 3_000_000


def test_a_cycle_slower_than_expected_is_cut_off_at_the_step_cap_and_can_be_finished(tmp_path):
    # The baseline's episodes are short, and both variants' run to the step limit.
    dawdling = [{"rewards.sense": weight, "agent.epsilon_start": 0} for weight in (0.1, 0.09)]
    settings = [*scripted(tmp_path, tune(*dawdling)), "variants=2", "agent.replay=8"]
    settings += ["agent.learning_rate=0.5", "gate.looks=[8]", "objective.metric=length"]
    settings += ["objective.goal=maximize", "budget.cycles=1", "budget.env_steps=2400000"]
    summary = run(tmp_path / "study", *settings)
    assert "next trials" in summary["stop_reason"] and summary["cycles"] == []
    assert summary["spent"]["env_steps"] <= 2_400_000
    assert main(["resume", str(tmp_path / "study"), "budget.env_steps=null"]) == 0
    assert summary_of(tmp_path / "study")["cycles"][0]["verdict"] == "accepted"


def test_a_time_cap_cuts_a_slow_call_short_and_still_tests(tmp_path):
    # Neither compiling nor importing is what is being capped here.
    run(tmp_path / "warm", "proposer=none")
    importlib.import_module("litellm")

    def slowly(_):
        time.sleep(60)
        return tune(GOOD)

    with ChatServer(slowly) as server:
        settings = [*server.overrides(), f"llm.api_key={KEY}", "proposer=llm", "budget.minutes=0.2"]
        summary = run(tmp_path / "study", *settings)
    assert "budget.minutes" in summary["stop_reason"] and summary["cycles"] == []
    assert read_study(tmp_path / "study").finished


@pytest.mark.parametrize(("cap", "amount"), [("llm_calls", 7), ("tokens", 24_000), ("usd", 0.004)])
def test_model_caps_hold_against_a_server_that_fails_half_its_requests(tmp_path, cap, amount):
    with ChatServer(new_rates(), fail=0.5, seed=3) as server:
        summary = run(
            tmp_path, *server.overrides(), *IMPATIENT, "budget.cycles=99", f"budget.{cap}={amount}"
        )
    billed = {
        "llm_calls": len(server.requests),
        "tokens": server.tokens,
        "usd": (server.prompt_tokens * 0.15 + server.reply_tokens * 0.6) / 1e6,
    }
    assert f"budget.{cap}" in summary["stop_reason"] and summary["cycles"] and server.met
    assert billed[cap] <= summary["spent"][cap] + 1e-12 <= amount + 1e-12


def test_a_time_cap_on_many_quick_cycles_leaves_room_for_the_test(tmp_path):
    run(tmp_path / "warm", "proposer=none")
    summary = run(tmp_path / "study", "proposer=random", "budget.cycles=9999", "budget.minutes=0.1")
    assert "budget.minutes" in summary["stop_reason"]


def test_a_window_that_is_too_small_is_raised_once_on_resume(tmp_path):
    with ChatServer(new_rates()) as server:
        settings = [*server.overrides(), *IMPATIENT, "llm.timeout=60", "llm.num_ctx=600"]
        assert main(["check", *settings]) == 2
        with pytest.raises(BadInput, match=r"(?s)llm\.num_ctx=.*llmrl resume"):
            run(tmp_path, *settings, "budget.cycles=1")
        assert server.requests == []
        assert main(["resume", str(tmp_path), "llm.num_ctx=4096", f"llm.api_key={KEY}"]) == 0
        assert main(["resume", str(tmp_path), "budget.cycles=2", f"llm.api_key={KEY}"]) == 0
    assert len(summary_of(tmp_path)["cycles"]) == 2


def test_an_outage_stops_the_study_resumably(tmp_path):
    with ChatServer(lambda _: Error(503, "down")) as server:
        with pytest.raises(Halt, match="llmrl resume"):
            run(tmp_path, *server.overrides(), *IMPATIENT, "budget.cycles=1")
        server.answer = lambda _: tune(GOOD)
        assert KEY not in os.environ.values()
        assert main(["resume", str(tmp_path), "llm.timeout=60", f"llm.api_key={KEY}"]) == 0
    summary = summary_of(tmp_path)
    assert summary["cycles"][0]["verdict"] == "accepted"
    assert summary["spent"]["llm_calls"] == len(server.requests)


def test_no_key_is_stored_or_shown_and_model_text_stays_text(tmp_path, monkeypatch):
    monkeypatch.setenv("OTHER_API_KEY", "sk-another-made-up-key")
    hostile = "${oc.env:OTHER_API_KEY} {{ 7 * 7 }} \x1b[2J [bold]x _target_: os.system"
    rates = iter([0.5, 0.6])

    def answer(asked):
        return tune({"agent.learning_rate": next(rates)}, explanation=f"{hostile} {asked.key}")

    with ChatServer(answer) as server:
        settings = [*QUICK, *server.overrides(), *IMPATIENT, "llm.timeout=60", "budget.cycles=2"]
        places = ["tracking.uri=sqlite:///mlruns/mlflow.db", "hydra.sweep.dir=out"]
        output = command("-m", *settings, *places, "notes=${oc.env:OTHER_API_KEY}", cwd=tmp_path)
    assert {asked.key for asked in server.requests} == {KEY}
    assert summary_of(tmp_path / "out/0")["cycles"][0]["explanation"].startswith(hostile[:35])
    stored = b"".join(contents(tmp_path).values()) + output.encode()
    assert (tmp_path / "mlruns/mlflow.db").exists() and "\x1b" not in output
    assert KEY.encode() not in stored and b"sk-another-made-up-key" not in stored
    assert "sk-another" not in "".join(asked.text for asked in server.requests)
