"""llm=command, with short programs standing in for a model."""

import json
import shlex
import sys
import time

import psutil
import pytest

from llmrl.core.errors import BadInput, Halt, OutOfBudget
from llmrl.llm import conversation
from llmrl.llm.tape import read_calls
from tests.support.models import ANSWER, STOP, model, question, talk
from tests.support.studies import run, spec_of, tune


def program(code, folder=None, **settings):
    return model("command", folder, command=[sys.executable, "-IS", "-c", code], **settings)


def test_it_gets_the_prompt_and_no_key_or_path_of_the_users(tmp_path, monkeypatch):
    (project := tmp_path / "project").mkdir()
    monkeypatch.chdir(project)
    own = {"PWD": project, "PYTHONPATH": f"{project}/src:/opt/lib", "OUT": f"{tmp_path}/study/a"}
    for name, value in (own | {"A_API_KEY": "a" * 20, "B_API_KEY": "b" * 20}).items():
        monkeypatch.setenv(name, str(value))
    code = """import json, os, sys
paths = [v for v in (*os.environ.values(), os.getcwd()) if "/project" in v or "/study" in v]
keys = [name for name in os.environ if name in ("A_API_KEY", "B_API_KEY")]
seen = dict(prompt=sys.stdin.read(), files=os.listdir(), paths=paths, keys=keys)
print("\\x1b[1m" + json.dumps(seen | {"python": os.environ["PYTHONPATH"]}) + "\\x1b[0m")"""
    chat = talk(program(code, tmp_path / "study", pass_keys=["B_API_KEY"]), tmp_path / "study")
    assert chat.ask(question(task="$(touch x) é")) == {
        "prompt": "Reply in JSON.\n\nCycle 1. $(touch x) é\n",
        "files": [],
        "paths": [],
        "keys": ["B_API_KEY"],
        "python": "/opt/lib",
    }


def test_a_bad_reply_goes_back_and_every_call_is_taped_and_capped(tmp_path):
    code = f"import sys; print({ANSWER!r} if 'cannot be used' in sys.stdin.read() else 'Hello.')"
    llm = program(code, usd_per_million_input=1, usd_per_million_output=1)
    chat = talk(llm, tmp_path, llm_calls=2)
    assert chat.ask(question()) == STOP
    assert [call.reply.text for call in read_calls(tmp_path)] == ["Hello.", ANSWER]
    assert chat.spent.usd == pytest.approx(chat.spent.tokens / 1e6) and chat.spent.tokens > 50
    with pytest.raises(OutOfBudget):
        chat.ask(question(2))


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("import sys; sys.exit('Please log in.')", "status 1: Please log in"),
        ("while True: print('x' * 10000)", "printed over 5,000,000 bytes"),
    ],
)
def test_a_program_that_fails_is_tried_again_and_then_halts(tmp_path, monkeypatch, code, words):
    monkeypatch.setattr(conversation, "sleep", lambda _: None)
    with pytest.raises(Halt, match=f"no reply to 2 requests.*{words}"):
        talk(program(code, retries=1), tmp_path).ask(question())


@pytest.mark.parametrize("ending", ["wait", f"echo {shlex.quote(ANSWER)}"])
def test_nothing_that_it_started_outlives_its_reply_or_its_timeout(tmp_path, ending):
    script = f"sleep 600 & echo $! > {tmp_path}/child; {ending}"
    seconds = 1 if ending == "wait" else 60
    chat = talk(
        model("command", command=["sh", "-c", script], timeout=seconds, retries=0), tmp_path
    )
    if ending == "wait":
        with pytest.raises(Halt, match="no reply within 1 s"):
            chat.ask(question())
    else:
        assert chat.ask(question()) == STOP
    with pytest.raises(psutil.NoSuchProcess):
        child = psutil.Process(int((tmp_path / "child").read_text()))
        for _ in range(500):
            if child.status() == psutil.STATUS_ZOMBIE:
                raise psutil.NoSuchProcess(child.pid)
            time.sleep(0.01)


def test_the_command_is_split_as_typed():
    spec = spec_of("llm=command", "llm.command=env -i --tools '' -c a=b,c \"x y\" $HOME")
    assert spec.llm["command"][1:] == ["-i", "--tools", "", "-c", "a=b,c", "x y", "$HOME"]
    assert spec.llm["command"][0].startswith("/") and spec.model.startswith("command: env -i")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("null", "is not set"),
        ("no-such-model -p", "there is no program no-such-model"),
        ("sh ../model/gone.sh", "there is no file ../model/gone.sh"),
        ("cat | tee x", "no shell reads it"),
        ("A=1 cat", "Export variables first"),
        ("cat 'x", "Check its quotes"),
    ],
)
def test_a_command_that_cannot_run_is_refused_at_the_start(command, words):
    with pytest.raises(BadInput, match=words):
        spec_of("llm=command", f"llm.command={command}")


def test_a_study_takes_its_variants_from_the_program(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reply = tune({"agent.learning_rate": 0.77})
    (tmp_path / "reply.txt").write_text(reply if isinstance(reply, str) else json.dumps(reply))
    few = ["env=gridworld_small", "gate=short", "budget.cycles=1", "test_seeds=2"]
    summary = run(tmp_path / "study", *few, "llm=command", "llm.command=cat reply.txt")
    assert "0.77" in json.dumps(summary["cycles"][0]["variants"])
    assert [call.model for call in read_calls(tmp_path / "study")] == ["command: cat reply.txt"]
