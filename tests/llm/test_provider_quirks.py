"""What providers do in their own ways, through LiteLLM against a server on loopback."""

import json

import pytest

from llmrl.core.errors import BadInput, Halt, NoValidReply
from llmrl.llm import conversation
from llmrl.llm.tape import read_calls
from tests.support.chat_server import KEY, ChatServer, Error
from tests.support.models import ANSWER, STOP, Notices, model, question, served, talk

pytestmark = [
    pytest.mark.usefixtures("keys", "only_own_servers"),
    pytest.mark.filterwarnings("ignore:.*`ReadOnly` qualifier"),
]
SCHEMA = {"type": "object", "properties": {"action": {"type": "string"}}}


def first(*errors):
    left = [*errors]
    return lambda _: left.pop(0) if left else ANSWER


def routed(server, name, monkeypatch):
    monkeypatch.setenv(f"{name.partition('/')[0].upper()}_API_KEY", KEY)
    return model("litellm", model=name, api_base=server.url(), backoff=0)


def thinks(tokens):
    return lambda _: f"<think>{'hmm ' * tokens}</think>{ANSWER}"


@pytest.mark.parametrize(
    ("option", "name", "requests"),
    [
        ("openai", "openai/gpt-oss-20b", 2),
        ("openai", "gpt-oss-20b", 3),
        ("litellm", "openai/gpt-oss-20b", 3),
    ],
)
def test_a_server_of_ones_own_is_asked_by_the_name_that_it_serves(tmp_path, option, name, requests):
    with ChatServer(lambda asked: ANSWER if asked.model == name else Error(404, "No.")) as server:
        chat = talk(model(option, model="openai/gpt-oss-20b", api_base=server.url()), tmp_path)
        assert chat.ask(question(1)) == chat.ask(question(2)) == STOP
    assert len(server.requests) == requests


@pytest.mark.parametrize(
    ("wire", "settings", "tokens", "limits"),
    [
        ("openai", {"model": "gpt-5.4-mini"}, 20_000, [25_000, 25_000]),
        ("openai", {"model": "gpt-5.4-mini"}, 30_000, [25_000, 50_000, 50_000]),
        ("openai", {"model": "own"}, 9000, [8192, 16_384, 16_384]),
        ("ollama", {}, 9000, [1024, 8192, 16_384, 16_384]),
    ],
)
def test_a_cut_reply_is_asked_for_again_with_more_room(tmp_path, wire, settings, tokens, limits):
    with ChatServer(thinks(tokens)) as server:
        chat = talk(llm := served(server, wire, **settings), tmp_path)
        assert chat.ask(question(1)) == chat.ask(question(2)) == STOP
    assert [asked.max_tokens for asked in server.requests] == limits
    if wire == "ollama":
        assert server.requests[-1].body["options"]["num_ctx"] == 3072 + 16_384 and llm.is_small()


def test_thinking_past_the_users_own_limit_is_soon_given_up_also_in_a_replay(tmp_path):
    with ChatServer(lambda a: thinks(900 * ("Cycle 1" in a.text))(a)) as server:
        live = talk(served(server, max_tokens=500), tmp_path / "live")
        for chat in (live, talk(model("replay", tape=str(tmp_path / "live")), tmp_path / "again")):
            with pytest.raises(NoValidReply, match=r"3 attempts.*Raise llm\.max_tokens"):
                chat.ask(question(1))
            assert chat.ask(question(2)) == STOP
    assert [asked.max_tokens for asked in server.requests] == [500] * 4


@pytest.mark.parametrize(
    ("settings", "caps", "budget"),
    [({}, {}, 4096), ({"max_tokens": 3000}, {}, 1500), ({}, {"tokens": 1500}, None)],
)
def test_anthropic_thinks_within_the_replys_room(tmp_path, settings, caps, budget):
    with ChatServer(first()) as server:
        llm, notices = served(server, "anthropic", reasoning_effort="high", **settings), Notices()
        assert talk(llm, tmp_path, notices, **caps).ask(question()) == STOP
    assert server.requests[0].body.get("thinking", {}).get("budget_tokens") == budget
    assert ("llm.reasoning_effort" in notices.text) == (budget != 4096)


def quota(name, delay):
    details = [{"violations": [{"quotaId": name}]}, {"retryDelay": delay}]
    return Error(
        429, "Quota exceeded, so check your plan and billing.", fields={"details": details}
    )


@pytest.mark.parametrize(
    ("wire", "error", "words"),
    [
        (
            "openai",
            Error(429, "None left.", fields={"type": "insufficient_quota", "code": "x"}),
            "Add credit",
        ),
        (
            "anthropic",
            Error(400, "You have reached your specified API usage limits."),
            "(?s)usage limits.*renewed",
        ),
        ("gemini", quota("GenerateRequestsPerDayPerProjectPerModel", "7s"), "(?s)PerDay.*renewed"),
    ],
)
def test_an_account_that_is_used_up_halts_at_once_and_says_so(tmp_path, wire, error, words):
    with ChatServer(lambda _: error) as server, pytest.raises(Halt, match=words):
        talk(served(server, wire), tmp_path).ask(question(schema=SCHEMA))
    assert len(server.requests) == 1


def test_a_delay_of_nothing_still_backs_off(tmp_path, monkeypatch):
    monkeypatch.setattr(conversation, "sleep", (slept := []).append)
    errors = (quota("GenerateRequestsPerMinute", delay) for delay in ("0s", "0s", "9s"))
    with ChatServer(first(*errors)) as server:
        assert talk(served(server, "gemini", backoff=1), tmp_path).ask(question()) == STOP
    assert slept == [1, 2, 9]


@pytest.mark.parametrize(("name", "status"), [("openai/gpt-5.4-mini", 429), ("groq/own", 413)])
def test_a_request_over_the_limit_per_minute_is_made_smaller(tmp_path, monkeypatch, name, status):
    def limited(asked):
        size = len(asked.text) // 4 + asked.max_tokens
        said = f"Request too large on tokens per minute (TPM): Limit 6000, Requested {size}."
        return Error(status, said) if size > 6000 else ANSWER

    with ChatServer(limited) as server:
        chat = talk(routed(server, name, monkeypatch), tmp_path)
        assert chat.ask(question(history=300)) == STOP
        with pytest.raises(BadInput, match="the account's limit of tokens per minute"):
            chat.ask(question(2, task="Tune the agent well. " * 2000))
    assert len(server.requests) == 2 and 0 < next(read_calls(tmp_path)).history < 300


def test_an_error_for_a_reply_of_all_thinking_is_charged_and_gets_more_room(tmp_path):
    error = Error(400, "Could not finish the message because max_tokens was reached.")
    with ChatServer(first(error)) as server:
        chat = talk(llm := served(server, model="gpt-5.4-mini"), tmp_path)
        assert chat.ask(question()) == STOP
    assert [asked.max_tokens for asked in server.requests] == [25_000, 50_000]
    assert chat.spent.tokens > 25_000 and chat.spent.usd > llm.price(0, 25_000)


def test_one_generation_that_groq_finds_malformed_goes_back_to_the_model(tmp_path, monkeypatch):
    fields = {"code": "json_validate_failed", "failed_generation": '{"action": oops'}
    with ChatServer(first(Error(400, "It does not match the schema.", fields=fields))) as server:
        chat = talk(routed(server, "groq/own", monkeypatch), tmp_path)
        assert chat.ask(question(schema=SCHEMA)) == STOP
    assert ("assistant", '{"action": oops') in server.requests[1].messages
    assert chat.spent.tokens > server.tokens


def test_the_cause_that_openrouter_passes_on_is_kept_and_acted_on(tmp_path, monkeypatch):
    raw = json.dumps({"error": {"message": "For arrays, maxItems is not supported."}})
    error = Error(400, "Provider returned error", fields={"code": 400, "metadata": {"raw": raw}})
    with ChatServer(lambda asked: error if "response_format" in asked.body else ANSWER) as server:
        chat = talk(routed(server, "openrouter/a/b", monkeypatch), tmp_path, notices := Notices())
        assert chat.ask(question(schema=SCHEMA)) == STOP
    assert len(server.requests) == 2 and "maxItems is not supported" in notices.text


def test_a_server_with_a_lower_limit_on_replies_gets_that(tmp_path):
    error = Error(400, "max_tokens is too large: 8192. This model supports at most 4096.")
    with ChatServer(lambda asked: error if asked.max_tokens > 4096 else ANSWER) as server:
        assert talk(served(server, model="own"), tmp_path).ask(question()) == STOP
    assert [asked.max_tokens for asked in server.requests] == [8192, 4096]


@pytest.mark.parametrize(
    ("wire", "name", "dropped"),
    [
        ("anthropic", "unheard-of", ["reasoning_effort"]),
        ("openai", "gpt-4o-mini", ["reasoning_effort"]),
        ("openai", "gpt-5.4-mini", ["temperature"]),
        ("openai", "own", []),
        ("gemini", "gemini-2.5-flash-lite", []),
        ("ollama", "tiny:1b", []),
    ],
)
def test_a_setting_that_is_dropped_is_reported_once(tmp_path, wire, name, dropped):
    with ChatServer(first()) as server:
        llm = served(server, wire, model=name, temperature=0.3, reasoning_effort="high")
        chat = talk(llm, tmp_path, notices := Notices())
        assert chat.ask(question(1)) == chat.ask(question(2)) == STOP
    said = [line.split()[0] for line in notices.lines if "left out" in line]
    assert said == [f"llm.{setting}" for setting in dropped]
    assert ('"temperature"' in json.dumps(server.requests[0].body)) == (
        "temperature" not in dropped
    )
