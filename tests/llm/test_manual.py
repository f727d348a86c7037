import json
import os
import pty
import sys
import termios
import threading

import pytest

from llmrl.core.errors import OutOfBudget
from llmrl.llm import manual
from llmrl.llm.interface import Request
from llmrl.llm.tape import read_calls
from tests.support.models import ANSWER, STOP, Notices, model, question, talk


class Person(Notices):
    """Acts on the next of its errands whenever it hears `cue`."""

    def __init__(self, cue, *errands):
        super().__init__()
        self.cue, self.errands = cue, list(errands)

    def notice(self, text):
        super().notice(text)
        if self.cue in text:
            self.errands.pop(0)()


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(manual, "_POLL", 0.005)
    monkeypatch.setattr(manual, "_SETTLE", 0.02)


def ask(folder, person=None):
    llm = model("manual", folder=folder, model="Some Chat")
    return talk(llm, folder, person, seconds=lambda: 30.0).ask(question())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_saved_reply_is_read_with_no_terminal(encoding, tmp_path):
    reply = tmp_path / "manual" / "reply-001.txt"
    person = Person(str(reply), lambda: reply.write_bytes('{"a":\r\n"é"}'.encode(encoding)))
    assert ask(tmp_path, person) == {"a": "é"}
    assert "Tune the agent." in reply.with_name("prompt-001.txt").read_text()
    assert person.activities == [""]
    assert next(read_calls(tmp_path)).model == "manual: Some Chat"


def test_a_file_that_is_half_written_is_waited_for(tmp_path):
    reply = tmp_path / "manual" / "reply-001.txt"

    def save_slowly():
        reply.write_text(ANSWER[:20])
        threading.Timer(0.2, reply.write_text, [ANSWER]).start()

    assert ask(tmp_path, Person("Save its reply", save_slowly)) == STOP


def test_a_file_that_is_not_text_is_reported_and_can_be_saved_again(tmp_path):
    (reply := tmp_path / "manual" / "reply-001.txt").parent.mkdir()
    reply.write_bytes(b"PK\0\0")
    assert ask(tmp_path, Person("not UTF-8 text", lambda: reply.write_text(ANSWER))) == STOP


def test_a_repair_saved_while_the_study_was_down_is_found(tmp_path):
    def kill():
        raise KeyboardInterrupt

    desk = tmp_path / "manual"
    with pytest.raises(KeyboardInterrupt):
        ask(tmp_path, Person("Save its", lambda: (desk / "reply-001.txt").write_text("Hm."), kill))
    assert "attempt 2 of 10" in (desk / "prompt-002.txt").read_text()
    (desk / "reply-002.txt").write_text(ANSWER)
    assert ask(tmp_path) == STOP


@pytest.mark.parametrize("end", [b"\rENF\x7fD\r", b"\x04"])
def test_a_paste_may_be_longer_than_a_terminals_line(end, tmp_path, monkeypatch):
    data = {"a": "é" * 3000}
    keyboard, terminal = pty.openpty()
    mode = termios.tcgetattr(terminal)
    mode[3] &= ~termios.ECHO  # nobody is reading the screen
    termios.tcsetattr(terminal, termios.TCSANOW, mode)
    paste = json.dumps(data, ensure_ascii=False).encode() + end
    typist = threading.Thread(target=os.write, args=(keyboard, paste), daemon=True)
    with os.fdopen(terminal) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert ask(tmp_path, Person("or press Ctrl-D", typist.start)) == data
        assert termios.tcgetattr(terminal) == mode
    os.close(keyboard)


def test_piped_replies_are_split_at_end(tmp_path, monkeypatch):
    (piped := tmp_path / "piped").write_text(f"Hm.\r\nEND\r\n{ANSWER}")
    with piped.open() as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert ask(tmp_path) == STOP
    assert [call.reply.text for call in read_calls(tmp_path)] == ["Hm.", ANSWER]


def test_waiting_ends_with_the_time_cap(tmp_path):
    with pytest.raises(OutOfBudget, match="minutes"):
        model("manual", folder=tmp_path).complete(Request(question().render(0), seconds=0.05))
