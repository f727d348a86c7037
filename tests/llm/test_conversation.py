"""The repair loop, the guards and the tape, with a model that can be told what to do."""

import json
import re
import tracemalloc
from dataclasses import dataclass, field

import pytest

from llmrl.core.budget import Spent
from llmrl.core.errors import BadInput, NoValidReply, OutOfBudget
from llmrl.llm.interface import LLM, Reply, Unanswered
from llmrl.llm.tape import read_calls
from tests.support.models import ANSWER, STOP, Notices, model, question, talk


@dataclass
class Puppet(LLM):
    """A word is a token. An exception in `script` is raised, and then it always answers."""

    script: list = field(default_factory=list)
    size: int | None = None
    room: int = 1000
    rate: float = 0.0
    requests: list = field(default_factory=list)
    name = "puppet"

    def complete(self, request):
        self.requests.append(request)
        step = self.script.pop(0) if self.script else ANSWER
        if isinstance(step, BaseException):
            raise step
        if isinstance(step, Reply):
            return step
        tokens = self.count_tokens(request.messages), len(step.split())
        return Reply(step, "Hmm.", "stop", *tokens, self.price(*tokens))

    def window(self):
        return self.size

    def reply_room(self):
        return self.room

    def count_tokens(self, messages):
        return sum(len(message.content.split()) for message in messages)

    def price(self, prompt_tokens, reply_tokens):
        return self.rate * (prompt_tokens + reply_tokens)

    def pauses(self):
        return [0.0] * 3


def prompts(folder):
    return [call.messages for call in read_calls(folder)]


def test_ten_attempts_each_told_the_error_with_its_own_seed_and_no_growth(tmp_path):
    llm = Puppet(["<think>secretly</think>" + "no " * 50_000] * 11)
    with pytest.raises(NoValidReply, match=r"10 attempts.*no JSON"):
        talk(llm, tmp_path).ask(question())
    assert len({request.seed for request in llm.requests}) == len(llm.requests) == 10
    for attempt, request in enumerate(llm.requests[1:], start=2):
        *_, said, told = request.messages
        assert len(request.messages) == 4 and len(said.content) < 13_000
        assert "secretly" not in said.content
        assert re.search(
            f"(?s)no JSON.*attempt {attempt} of 10, with {10 - attempt} ", told.content
        )
    assert all(len(call.reply.text) > 150_000 for call in read_calls(tmp_path))


@pytest.mark.parametrize(
    ("text", "usable"),
    [
        (f"{ANSWER} And now I ramb", True),
        (f"<think>Perhaps {ANSWER}", False),
        (f"{ANSWER}\n```python\nx = 1", False),
    ],
)
def test_a_cut_off_reply_is_used_only_if_its_answer_is_whole(text, usable, tmp_path):
    llm = Puppet([Reply(text, finish="length")])
    assert talk(llm, tmp_path).ask(question()) == STOP
    assert len(llm.requests) == (1 if usable else 2)


@pytest.mark.parametrize("kill", range(5))
def test_a_killed_conversation_resumes_to_the_unbroken_one(kill, tmp_path):
    def run(llm, folder, watcher=None):
        chat = talk(llm, folder, watcher)
        return [chat.ask(question(cycle, history=40)) for cycle in (1, 2)], chat.spent

    script = ["no \ud83d", '{"a": 1}', "no", "still no", '{"a": 2}']
    unbroken = run(Puppet([*script], size=1500), tmp_path / "unbroken")
    with pytest.raises(KeyboardInterrupt):
        run(Puppet([*script[:kill], KeyboardInterrupt()], size=1500), tmp_path / "killed")
    (tmp_path / "killed").mkdir(exist_ok=True)
    with (tmp_path / "killed" / "tape.jsonl").open("a") as tape:
        tape.write('{"crc": 1, "da')
    llm, notices = Puppet(script[kill:], size=1500), Notices()
    assert run(llm, tmp_path / "killed", notices) == unbroken
    assert [request.number for request in llm.requests] == list(range(kill, 5))
    assert prompts(tmp_path / "killed") == prompts(tmp_path / "unbroken")
    assert "changed" not in notices.text


def test_a_paid_request_in_flight_at_a_kill_is_charged_at_its_worst(tmp_path):
    llm = Puppet([KeyboardInterrupt()] * 2, rate=0.5)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            talk(llm, tmp_path).ask(question())
    assert talk(llm, tmp_path).spent == Spent(llm_calls=2, tokens=2 * 1008, usd=1008)
    (chat := talk(llm, tmp_path)).ask(question())
    assert chat.spent == talk(llm, tmp_path).spent
    assert (chat.spent.llm_calls, chat.spent.tokens) == (3, 2 * 1008 + 8 + len(ANSWER.split()))


def test_a_taped_reply_is_used_past_every_cap_and_for_a_changed_prompt(tmp_path):
    talk(Puppet(), tmp_path).ask(question())
    llm, notices = Puppet(), Notices()
    chat = talk(llm, tmp_path, notices, seconds=lambda: 0.0, llm_calls=1)
    assert chat.ask(question(task="Another task.")) == STOP
    assert not llm.requests and "has changed" in notices.text


def test_opening_writes_nothing_and_refuses_damage(tmp_path):
    assert talk(Puppet(), tmp_path / "new").spent == Spent()
    assert not (tmp_path / "new").exists()
    talk(Puppet(["no"]), tmp_path).ask(question())
    tape = tmp_path / "tape.jsonl"
    tape.write_text(damaged := tape.read_text().replace("Tune", "Tuna", 1))
    with pytest.raises(BadInput, match="damaged at line 2"):
        talk(Puppet(), tmp_path)
    assert tape.read_text() == damaged


def test_prompts_are_not_kept_in_memory(tmp_path):
    chat = talk(Puppet(), tmp_path)
    for cycle in range(20):
        chat.ask(question(cycle, task="x" * 100_000))
    tracemalloc.start()
    chat = talk(Puppet(), tmp_path)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert chat.spent.llm_calls == 20 and held < 200_000


def test_history_is_trimmed_no_more_than_it_must_be(tmp_path):
    notices = Notices()
    talk(Puppet(size=1008 + 7 * 30), tmp_path, notices).ask(question(history=20))
    assert next(read_calls(tmp_path)).history == 7
    assert "of the 1,218-token window; history trimmed to 7 of 20" in notices.text


def test_a_long_bad_reply_does_not_push_the_repair_out_of_the_window(tmp_path):
    llm = Puppet(["no " * 990], size=1100)
    assert talk(llm, tmp_path).ask(question()) == STOP
    assert all(llm.count_tokens(r.messages) + r.max_tokens <= 1100 for r in llm.requests)


def test_a_prompt_that_cannot_fit_is_not_sent_and_the_advice_holds_to_the_last_cycle(tmp_path):
    llm, task = Puppet(size=600), "word " * 500
    with pytest.raises(BadInput, match="not sent") as caught:
        talk(llm, tmp_path, cycles=90).ask(question(3, history=2, task=task))
    assert not llm.requests
    advised = int(re.search(r"context=(\d+)", str(caught.value))[1])
    talk(Puppet(["no"], size=advised), tmp_path).ask(question(90, history=89, task=task))
    assert [call.history for call in read_calls(tmp_path)] == [89, 89]
    assert advised < 6000


@pytest.mark.parametrize(("name", "rate"), [("tokens", 0.0), ("usd", 1.0)])
def test_the_reply_shrinks_to_fit_a_cap_while_that_is_sensible(name, rate, tmp_path):
    llm = Puppet(rate=rate)
    talk(llm, tmp_path / "a", **{name: 508}).ask(question())
    with pytest.raises(OutOfBudget, match=f"budget.{name}"):
        talk(llm, tmp_path / "b", **{name: 100}).ask(question())
    assert [request.max_tokens for request in llm.requests] == [500]


def test_retries_and_repairs_count_as_calls(tmp_path):
    llm = Puppet([Unanswered("busy"), "no", Unanswered("busy")])
    with pytest.raises(OutOfBudget, match="llm_calls=3"):
        talk(llm, tmp_path, llm_calls=3).ask(question())
    assert len(llm.requests) == 3


def test_no_pause_outlasts_the_time_that_is_left(tmp_path):
    llm = Puppet([Unanswered("busy", wait=60)])
    with pytest.raises(OutOfBudget, match="minutes"):
        talk(llm, tmp_path, seconds=lambda: 30.0).ask(question())
    assert [request.seconds for request in llm.requests] == [30.0]


def test_scripted_replies_go_on_after_a_resume_and_then_run_out(tmp_path):
    (file := tmp_path / "replies.json").write_text(json.dumps(["no", '{"a": 1}', '{"a": 2}']))
    for cycle in (1, 1, 2):
        chat = talk(model("scripted", replies=str(file)), tmp_path)
        assert chat.ask(question(cycle)) == {"a": cycle}
    with pytest.raises(OutOfBudget, match="used up"):
        chat.ask(question(3))
    assert chat.spent == Spent(llm_calls=3)


@pytest.mark.parametrize(
    ("content", "words"), [("{}", "not hold a list"), ('["a", {}]', "entry 2"), ("[", "not valid")]
)
def test_a_bad_replies_file_is_refused_by_check(content, words, tmp_path):
    (file := tmp_path / "replies.json").write_text(content)
    with pytest.raises(BadInput, match=words):
        model("scripted", replies=str(file)).check()


@pytest.mark.parametrize(("option", "words"), [("scripted", "llm.replies"), ("replay", "llm.tape")])
def test_a_missing_path_is_named(option, words):
    with pytest.raises(BadInput, match=words):
        model(option).check()


def test_a_replay_trims_as_the_original_did_and_costs_no_dollars(tmp_path):
    def run(llm, folder, cycles=(1, 2)):
        chat = talk(llm, tmp_path / folder)
        return [chat.ask(question(cycle, history=40)) for cycle in cycles], chat.spent

    def replay(folder="original"):
        return model("replay", tape=str(tmp_path / folder))

    script = ["no " * 900, Unanswered("busy"), '{"a": 1}', '{"a": 2}']
    answers, spent = run(Puppet(script, size=1500, rate=0.1), "original")
    run(replay(), "again", cycles=[1])
    assert run(replay(), "again") == (answers, Spent(llm_calls=3, tokens=spent.tokens))
    assert prompts(tmp_path / "again") == prompts(tmp_path / "original")
    assert replay().name == replay("again").name == "replay of puppet"
    with pytest.raises(OutOfBudget, match="end after 3 calls"):
        run(replay(), "again", cycles=[3])
    with pytest.raises(OutOfBudget, match=r"budget\.tokens"):
        talk(replay(), tmp_path / "capped", tokens=10).ask(question(history=40))
    with pytest.raises(BadInput, match=r"no tape\.jsonl"):
        replay("capped").check()


def test_a_replay_shows_how_a_prompt_differs(tmp_path):
    talk(Puppet(), tmp_path / "original").ask(question())
    chat = talk(model("replay", tape=str(tmp_path / "original")), tmp_path / "again")
    with pytest.raises(BadInput) as caught:
        chat.ask(question(task="Run \x1b[2J away."))
    assert "\n-Cycle 1. Tune the agent.\n+Cycle 1. Run \\x1b[2J away.\n" in str(caught.value)
