"""LiteLLM itself, against a server on loopback."""

import json
import os
import re
import subprocess
import sys
import time
from email.utils import formatdate

import pytest

from llmrl.core.errors import BadInput, Halt, OutOfBudget
from llmrl.keys.redaction import KEY_VARIABLE
from llmrl.llm import conversation
from llmrl.llm.interface import Request, Unanswered
from llmrl.llm.tape import read_calls
from llmrl.llm.transport import load_litellm
from tests.support.chat_server import FAULTS, KEY, MODELS, ChatServer, Error
from tests.support.models import ANSWER, CONF, STOP, Notices, model, question, served, talk

pytestmark = [
    pytest.mark.usefixtures("keys", "only_own_servers"),
    pytest.mark.filterwarnings("ignore:.*`ReadOnly` qualifier"),  # pytest resets the product's
]
every_wire = pytest.mark.parametrize("wire", MODELS)
SCHEMA = {
    "type": "object",
    "properties": {
        "action": {"type": "string", "enum": ["tune", "stop"]},
        "rate": {"anyOf": [{"type": "number", "minimum": 0, "maximum": 1}, {"type": "null"}]},
    },
    "required": ["action"],
    "additionalProperties": False,
}
REQUEST = Request(question().render(0))


def answer(asked):
    return ANSWER


@pytest.fixture
def pauses(monkeypatch):
    slept = []
    monkeypatch.setattr(conversation, "sleep", slept.append)
    return slept


@every_wire
def test_a_call_is_answered_taped_and_charged(wire, tmp_path, capfd):
    with ChatServer(answer, reasoning="Let me see.") as server:
        llm, notices = served(server, wire), Notices()
        chat = talk(llm, tmp_path, notices)
        assert chat.ask(question(schema=SCHEMA)) == STOP
    (asked,), (call,) = server.requests, read_calls(tmp_path)
    assert asked.messages == [(m.role, m.content) for m in call.messages]
    assert (asked.model, asked.max_tokens) == (MODELS[wire], llm.reply_room())
    assert '"enum": ["tune", "stop"]' in json.dumps(asked.body)
    assert (call.model, call.reply.reasoning) == (f"{wire}/{MODELS[wire]}", "Let me see.")
    assert (chat.spent.llm_calls, chat.spent.tokens) == (1, server.tokens)
    assert (chat.spent.usd > 0) == (wire != "ollama")
    assert f"{llm.window():,}-token window" in notices.text
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("wire", ["openai", "anthropic", "gemini"])
@pytest.mark.parametrize("prompt", [1000, 300_000])
def test_default_models_are_priced_as_litellm_prices_them(wire, prompt):
    llm = model(wire)
    parts = load_litellm().cost_per_token(llm.name, prompt_tokens=prompt, completion_tokens=500)
    assert llm.price(prompt, 500) == pytest.approx(sum(parts))


def test_a_long_prompt_is_priced_at_its_tier():
    llm = model("gemini", model="gemini-2.5-pro")
    assert llm.price(400_000, 0) == pytest.approx(2 * 4 * llm.price(100_000, 0))


@every_wire
@pytest.mark.parametrize(
    ("fault", "billed"),
    [
        ("rate_limit", False),
        ("server_error", False),
        ("overloaded", False),
        ("dropped", True),
        ("garbled", True),
    ],
)
def test_a_fault_is_one_request_and_says_if_it_may_be_billed(wire, fault, billed):
    with ChatServer(answer, script=[fault]) as server, pytest.raises(Unanswered) as caught:
        served(server, wire).complete(REQUEST)
    assert (len(server.requests), caught.value.billed) == (1, billed)
    assert caught.value.wait == (0 if fault == "rate_limit" else None)


@every_wire
def test_empty_refused_and_cut_off_replies_are_told_apart(wire, tmp_path):
    with ChatServer(answer, script=["empty", "refused", "cut_off"]) as server:
        assert talk(served(server, wire), tmp_path).ask(question()) == STOP
    told = [asked.messages[-1][1] for asked in server.requests[1:]]
    refused = "empty" if wire == "ollama" else "refused"  # Ollama has no word for it
    assert "empty" in told[0] and refused in told[1] and "cut off" in told[2]


@pytest.mark.parametrize("fault", ["timeout", "trickle"])
def test_the_timeout_bounds_the_whole_request(fault):
    with (
        ChatServer(answer, script=[fault]) as server,
        pytest.raises(Unanswered, match=r"no reply within 0\.3 s") as caught,
    ):
        served(server, timeout=0.3).complete(REQUEST)
    assert caught.value.billed


@every_wire
def test_half_of_all_requests_fail_and_every_question_is_answered(wire, tmp_path):
    faults = [fault for fault in FAULTS if fault != "timeout"]
    with ChatServer(answer, fail=0.5, seed=3, faults=faults) as server:
        chat = talk(served(server, wire), tmp_path)
        assert all(chat.ask(question(cycle)) == STOP for cycle in range(1, 13))
    assert len(server.met) >= 5
    assert chat.spent.llm_calls == len(server.requests)
    assert chat.spent.tokens >= server.tokens


@pytest.mark.parametrize("cap", [{"llm_calls": 7}, {"tokens": 6000}, {"usd": 0.003}])
def test_a_failing_server_never_bills_past_a_cap_even_across_resumes(cap, tmp_path):
    faults = [fault for fault in FAULTS if fault != "timeout"]
    with ChatServer(lambda _: ANSWER + " ok" * 500, fail=0.5, seed=5, faults=faults) as server:
        llm = served(server, max_tokens=600)
        with pytest.raises(OutOfBudget, match=f"budget.{next(iter(cap))}"):
            for cycle in range(1, 100):
                talk(llm, tmp_path, **cap).ask(question(cycle))
    usd = llm.price(server.prompt_tokens, server.reply_tokens)
    billed = {"llm_calls": len(server.requests), "tokens": server.tokens, "usd": usd}
    for name, limit in cap.items():
        assert limit / 4 < billed[name] <= getattr(talk(llm, tmp_path).spent, name) + 1e-12
        assert getattr(talk(llm, tmp_path).spent, name) <= limit


def test_an_outage_backs_off_then_halts_and_can_be_resumed(tmp_path, pauses):
    with ChatServer(answer, script=["server_error"] * 4) as server:
        llm = served(server, retries=3, backoff=5)
        with pytest.raises(Halt, match="no reply to 4 requests: HTTP 500"):
            talk(llm, tmp_path).ask(question())
        assert pauses == [5, 10, 15]
        assert talk(llm, tmp_path).ask(question()) == STOP


def test_a_server_that_is_down_costs_no_tokens(tmp_path):
    with ChatServer(answer) as server:
        chat = talk(served(server, "ollama", retries=1), tmp_path)
    with pytest.raises(Halt, match=r"cannot connect.*ollama serve"):
        chat.ask(question())
    assert chat.spent.tokens == 0


def test_retry_after_is_obeyed_as_seconds_or_a_date(tmp_path, pauses):
    waits = ["7", formatdate(time.time() + 200, usegmt=True), "soon"]
    errors = [Error(429, "Slow down.", {"Retry-After": wait}) for wait in waits]
    with ChatServer(lambda _: errors.pop(0) if errors else ANSWER) as server:
        talk(served(server, backoff=1), tmp_path).ask(question())
    assert pauses[0] == 7 and 100 < pauses[1] <= 200 and pauses[2] == 4


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (Error(429, "Slow down.", {"Retry-After": "86400"}), "86,400 s"),
        (Error(429, "You exceeded your quota (insufficient_quota)"), "Add credit"),
    ],
)
def test_a_wait_that_will_not_end_soon_halts_at_once(error, words, tmp_path):
    with ChatServer(lambda _: error) as server, pytest.raises(Halt, match=words):
        talk(served(server), tmp_path).ask(question())
    assert len(server.requests) == 1


@pytest.mark.parametrize("wire", ["openai", "anthropic", "gemini"])
def test_a_wrong_key_fails_at_once_and_is_not_shown(wire, tmp_path, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, "sk-wrong-0123456789")
    with ChatServer(answer) as server, pytest.raises(BadInput, match="refused the key") as caught:
        talk(served(server, wire), tmp_path).ask(question(schema=SCHEMA))
    assert len(server.requests) == 1
    assert "sk-wrong" not in str(caught.value) + (tmp_path / "tape.jsonl").read_text()


@every_wire
def test_a_wrong_model_fails_at_once(wire, tmp_path):
    with (
        ChatServer(lambda asked: Error(404, f"model {asked.model} not found")) as server,
        pytest.raises(BadInput, match=r"(?s)nope not found.*llm\.model"),
    ):
        talk(served(server, wire, model="nope"), tmp_path).ask(question(schema=SCHEMA))
    assert len(server.requests) == 1


def test_a_key_that_a_server_echoes_is_masked(tmp_path):
    key = "file-key-" + "7" * 30
    (file := tmp_path / "key").write_text(key)
    replies = [Error(500, "x" * 480 + key), json.dumps({"seen": key})]
    with ChatServer(lambda _: replies.pop(0), reasoning=key) as server:
        llm, notices = served(server, "ollama", api_key_file=str(file)), Notices()
        assert talk(llm, tmp_path, notices).ask(question()) == {"seen": "[redacted]"}
    assert server.requests[0].key == key
    assert "file-key" not in notices.text + (tmp_path / "tape.jsonl").read_text()


@pytest.mark.parametrize(
    ("part", "complaint"),
    [
        ("response_format", "Invalid schema for response_format 'reply'."),
        ("temperature", "'temperature' does not support 0.3 with this model."),
        ("max_tokens", "'max_tokens' is not supported. Use 'max_completion_tokens' instead."),
        ("seed", 'Unknown name "seed".'),
    ],
)
def test_a_part_that_the_server_refuses_is_left_out(part, complaint, tmp_path):
    with ChatServer(
        lambda asked: Error(400, complaint) if part in asked.body else ANSWER
    ) as server:
        chat = talk(served(server, model="own", temperature=0.3, retries=0), tmp_path)
        assert chat.ask(question(1, schema=SCHEMA)) == chat.ask(question(2, schema=SCHEMA)) == STOP
    assert chat.spent.llm_calls == len(server.requests) == 3
    assert all(asked.max_tokens for asked in server.requests)


def test_a_reasoning_model_gets_only_what_it_takes():
    with ChatServer(answer) as server:
        served(server, model="o4-mini", temperature=0.3, reasoning_effort="low").complete(REQUEST)
    body = server.requests[0].body
    assert body["reasoning_effort"] == "low" and body["max_completion_tokens"] == 25_000
    assert "temperature" not in body and "max_tokens" not in body


def test_a_response_with_no_choices_is_retried_and_one_with_no_usage_is_charged(tmp_path):
    choice = {"index": 0, "message": {"role": "assistant", "content": ANSWER}}
    responses = [{"choices": []}, {"choices": [choice]}]
    with ChatServer(lambda _: responses.pop(0)) as server:
        assert talk(served(server), tmp_path).ask(question()) == STOP
    (call,) = read_calls(tmp_path)
    assert call.reply.prompt_tokens > 0 and call.reply.reply_tokens > 0 and call.reply.usd > 0


def test_ollama_is_told_its_window_and_not_to_cut():
    with ChatServer(answer) as server:
        model("litellm", model="ollama:tiny:1b", api_base=server.url("ollama")).complete(REQUEST)
    body = server.requests[0].body
    assert (body["model"], body["truncate"], body["shift"]) == ("tiny:1b", False, False)
    assert body["options"]["num_ctx"] == 4096


@pytest.mark.parametrize("old", [False, True])
def test_history_is_trimmed_when_the_server_counts_more_than_the_estimate(old, tmp_path):
    def picky(asked):
        if asked.text.count("verdict") <= 200:
            return ANSWER
        cut = {"message": {"role": "assistant", "content": "{}"}, "prompt_eval_count": 4096}
        return cut if old else Error(400, "the input length exceeds the context length")

    with ChatServer(picky) as server:
        assert talk(served(server, "ollama"), tmp_path).ask(question(history=30)) == STOP
    assert 0 < next(read_calls(tmp_path)).history <= 20


def test_a_small_window_stops_before_sending_and_the_advised_size_works(tmp_path):
    long = question(task="Tune the agent well. " * 400)
    with ChatServer(answer) as server:
        with pytest.raises(BadInput, match="not sent") as caught:
            talk(served(server, "ollama", num_ctx=1024), tmp_path).ask(long)
        assert not server.requests
        advised = int(re.search(r"llm\.num_ctx=(\d+)", str(caught.value))[1])
        assert talk(served(server, "ollama", num_ctx=advised), tmp_path).ask(long) == STOP


def test_too_long_for_an_unknown_window_says_how_to_give_one(tmp_path):
    with (
        ChatServer(lambda _: Error(400, "This model's maximum context length is 8.")) as server,
        pytest.raises(BadInput, match=r"llm\.num_ctx"),
    ):
        talk(served(server, model="own"), tmp_path).ask(question())


_WATCHED = """
import socket, sys, threading
from pathlib import Path
from tests.support.chat_server import MODELS, ChatServer
from tests.support.models import ANSWER, question, served, talk

with ChatServer(lambda _: ANSWER, script=["server_error", None] * 4) as server:
    strays = []

    def watch(event, arguments):
        if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo"):
            address = arguments[:2] if event == "socket.getaddrinfo" else arguments[1]
            if address != ("127.0.0.1", server.port):
                strays.append(address)
                raise OSError("blocked")

    sys.addaudithook(watch)
    models = [served(server, wire) for wire in MODELS]
    assert all(llm.check() for llm in models) and "litellm" not in sys.modules
    for cycle, llm in enumerate(models):
        talk(llm, Path(sys.argv[1])).ask(question(cycle, schema={"type": "object"}))
    assert strays == [], strays
    assert len(server.requests) == 8
    with ChatServer(None) as other, socket.socket() as probe:
        try:
            probe.connect(("127.0.0.1", other.port))
        except OSError:
            print(strays == [("127.0.0.1", other.port)])
"""


def test_nothing_but_the_chosen_server_is_contacted(tmp_path):
    """In a fresh process, so that the import is watched too. Its last step tests the watch."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("LITELLM")}
    command = [sys.executable, "-c", _WATCHED, str(tmp_path)]
    done = subprocess.run(command, cwd=CONF.parents[1], env=env, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("True\n", "")


@pytest.mark.parametrize(
    ("option", "settings", "name"),
    [
        ("openai", {"model": "openai/gpt-4o"}, "openai/gpt-4o"),
        ("openai", {"model": "meta-llama/Llama-3"}, "openai/meta-llama/Llama-3"),
        ("ollama", {"model": "ollama:qwen3:8b"}, "ollama/qwen3:8b"),
        ("litellm", {"model": "ollama_chat/qwen3:8b"}, "ollama/qwen3:8b"),
        ("litellm", {"model": "gpt-4o"}, "openai/gpt-4o"),
        ("litellm", {"model": "openrouter/a/b"}, "openrouter/a/b"),
    ],
)
def test_a_model_has_one_name_however_it_is_spelt(option, settings, name):
    assert model(option, **settings).name == name


@pytest.mark.parametrize(
    ("option", "settings", "words"),
    [
        ("ollama", {}, "ollama list"),
        ("litellm", {}, "PROVIDER/MODEL"),
        ("litellm", {"model": "mistrall/small"}, "Did you mean mistral"),
        ("litellm", {"model": "mistral/mistral-small-latest"}, "MISTRAL_API_KEY"),
        ("openai", {"timeout": float("nan")}, "llm.timeout"),
        ("openai", {"retries": -1}, "llm.retries"),
        ("openai", {"usd_per_million_input": 1.0}, "half a price"),
        ("openai", {"api_base": "localhost:8000"}, "plain URL"),
        ("openai", {"api_base": "http://me:hunter22@localhost"}, "no password"),
    ],
)
def test_bad_settings_are_refused_by_check(option, settings, words):
    with pytest.raises(BadInput, match=words):
        model(option, **settings).check()


def test_a_missing_key_is_refused_except_for_a_server_of_ones_own(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    with pytest.raises(BadInput, match="OPENAI_API_KEY is not set"):
        model("openai").check()
    assert "no known price" in model("openai", model="own", api_base="http://own/v1").check()[0]


def test_a_dollar_cap_needs_a_price(tmp_path):
    with ChatServer(answer) as server:
        with pytest.raises(BadInput, match="usd_per_million_input"):
            talk(served(server, model="own"), tmp_path, usd=1).ask(question())
        priced = served(server, model="own", usd_per_million_input=1, usd_per_million_output=3)
        (chat := talk(priced, tmp_path, usd=1)).ask(question())
    assert chat.spent.usd == pytest.approx((server.prompt_tokens + 3 * server.reply_tokens) / 1e6)


@pytest.mark.parametrize(
    "content",
    [
        f"{KEY}\r\n".encode("utf-8-sig"),
        f"\ufeff# work\n  {KEY} \n".encode(),
        f'OTHER_KEY=x\nexport OPENAI_API_KEY="{KEY}"  # work\n'.encode(),
    ],
)
def test_a_key_file_beats_the_variable(content, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "stale")
    (file := tmp_path / "key").write_bytes(content)
    with ChatServer(answer) as server:
        assert served(server, api_key_file=str(file)).complete(REQUEST).text == ANSWER


@pytest.mark.parametrize("content", ["", "sk-one\nsk-two", "OTHER_KEY=sk-other", "sk-a b"])
def test_a_bad_key_file_is_refused_without_being_shown(content, tmp_path):
    (file := tmp_path / "key").write_text(content)
    with pytest.raises(BadInput, match="api_key_file") as caught:
        model("openai", api_key_file=str(file)).check()
    assert "sk-" not in str(caught.value)
