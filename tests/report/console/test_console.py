import io
import sys
from types import SimpleNamespace

import pytest
from rich.console import Console

from llmrl.core import events
from llmrl.core.budget import Budget, Spent
from llmrl.core.verdicts import Objective
from llmrl.report.console import progress
from llmrl.report.console.terminal import Terminal
from llmrl.report.study_text import claim
from tests.support.records import (
    BASELINE,
    ending_events,
    finished,
    fold,
    make_spec,
    search_events,
)


@pytest.fixture(autouse=True)
def piped(monkeypatch):
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)


class Screen(io.StringIO):
    def isatty(self):
        return True


def on_screen(monkeypatch, columns):
    screen = Screen()
    monkeypatch.setattr(sys, "stdout", screen)
    monkeypatch.setenv("COLUMNS", str(columns))
    monkeypatch.setenv("TERM", "xterm")
    return screen


def watch(label="", history=None, spec=None, rows=()):
    spec = spec or make_spec()
    with Terminal(label) as terminal:
        terminal.plan([("task", spec.task)], rows)
        terminal.progress("screening", 1, 4)
        record = fold(history or search_events() + ending_events(), spec, terminal)
        terminal.result(record, rows)


def test_a_study_reads_from_plan_to_result(capsys):
    watch()
    out = capsys.readouterr().out
    expected = [
        "Reach the goal.",
        "score -2.00",
        "Look further ahead.",
        "advice: raise the discount",
        "accepted  agent.learning_rate 0.1 -> 0.5, agent.discount 0.9 -> 0.99",
        "variant 1: no effect; variant 3: failed (not_finite)",
        "invalid  No reply could be used.",
        "good enough",
        "gain +3.00 (2.80 to 3.20)",
        "← ↑ X              → ↓ X",
        "agent.discount       +2.40 (2.00 to 2.80)\n",
        "could be noise",
        "4 LLM calls",
    ]
    places = [out.index(text) for text in expected]
    assert places == sorted(places)
    assert "\x1b" not in out


def test_a_labelled_study_prints_a_line_for_each_verdict_and_one_for_its_result(capsys):
    watch("seed=1")
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 3
    assert all(line.startswith("[seed=1] ") for line in lines)


def test_model_text_stays_text(capsys, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-0123456789")
    watch(history=search_events("[/bold] :smile: \x1b[2J sk-0123456789"))
    assert r"[/bold] :smile: \x1b[2J [redacted]" in capsys.readouterr().out


def test_a_command_is_never_wrapped_but_prose_is(monkeypatch):
    screen = on_screen(monkeypatch, 50)
    command = "llmrl resume " + "a/long path/" * 12
    watch(rows=[("resume", command + "x")])
    assert screen.getvalue().count(command) == 2
    assert claim(finished()) not in screen.getvalue()


def test_the_live_line_gives_the_cursor_back(monkeypatch):
    screen = on_screen(monkeypatch, 80)
    with Terminal() as terminal:
        terminal.progress("[red]screening", 1, 4)
        assert "[red]screening" in screen.getvalue()
        assert "\x1b[?25h" not in screen.getvalue()
        terminal.progress("")
        assert "\x1b[?25h" in screen.getvalue()


def test_the_status_above_the_live_line_erases_nothing_else(monkeypatch):
    screen = on_screen(monkeypatch, 80)
    line = progress.ProgressLine(Console())
    line.set_status([("budget", "1 of 6 cycles"), ("time", "3 s so far")], "")
    line.show("screening", 1, 4)
    line.hide()
    drawn = screen.getvalue()
    line.show("confirming", 1, 4)
    before_it = screen.getvalue().removeprefix(drawn).partition("budget")[0]
    line.hide()
    assert "1 of 6 cycles" in drawn and "\x1b[1A" not in before_it  # which moves up a line


def test_a_long_activity_leaves_room_for_its_count(monkeypatch):
    screen = on_screen(monkeypatch, 50)
    with Terminal() as terminal:
        terminal.progress("a long activity " * 5, 3, 1000)
        shown = screen.getvalue()
    assert "3/1,000" in shown and "0:00:0" in shown and "\n" not in shown


def test_a_pipe_gets_a_plain_line_now_and_then(capsys, monkeypatch):
    clock = iter([0, 10, 31, 40, 62])
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    with Terminal() as terminal:
        for done in range(4):
            terminal.progress("screening", done, 4)
    assert capsys.readouterr().out == "... screening 1/4\n... screening 3/4\n"


def test_an_ascii_terminal_gets_plain_arrows(monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    monkeypatch.setattr(sys, "stdout", stream)
    watch(history=search_events("naïve") + ending_events())
    assert b"< ^ X" in stream.buffer.getvalue()


def test_a_training_demo_has_one_column_and_no_talk_of_gain(capsys):
    history = [events.Stopped("No cycles.", False, Spent()), *ending_events(0, BASELINE, -2.0)[1:]]
    watch(history=history, spec=make_spec("none", budget=Budget(0)))
    out = capsys.readouterr().out
    assert "with no search: score -2.00" in out
    assert "gain" not in out
    assert "best policy" not in out


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        ({}, "from scripted replies helped"),
        ({"half_width": 3.0}, "No gain is shown"),
        ({"score": -3.0}, "made things worse"),
        ({"best": BASELINE, "score": -2.0}, "the baseline stands"),
    ],
)
def test_the_claim_follows_the_interval(ending, words):
    assert words in claim(finished(**ending))


def test_the_claim_names_the_sampler_and_the_objective():
    sentence = claim(finished(make_spec("tpe", objective=Objective("trap_rate", "minimize"))))
    assert "proposer=tpe with no model" in sentence
    assert "trap_rate went from 0.250" in sentence


def test_a_placebo_is_never_said_to_have_helped():
    sentence = claim(finished(make_spec("placebo")))
    assert "is chance" in sentence
    assert "helped" not in sentence


def test_there_is_no_claim_before_the_sealed_test():
    assert "no result yet" in claim(fold(search_events()))
