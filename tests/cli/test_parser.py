import importlib
import inspect

import pytest

from llmrl.cli.main import main
from llmrl.cli.parser import COMMANDS, parse


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help_of_its_own(name, capsys):
    assert main([name, "--help"]) == 0
    shown = capsys.readouterr().out
    assert shown.startswith(f"usage: llmrl {name} ") and "config groups" not in shown


@pytest.mark.parametrize("name", ["run", *COMMANDS])
def test_a_command_takes_just_what_its_parser_gives(name):
    words = ["a=1", "a=2"] if name in ("ab", "note", "queue") else ["a=1"]
    parsed, options = parse([name] * (name != "run") + words)
    function = getattr(importlib.import_module(f"llmrl.cli.{name}"), name)
    assert parsed == name and inspect.signature(function).parameters.keys() == options.keys()


@pytest.mark.parametrize(
    "line",
    ["check a=1 -cd ui b=2", "--config-dir ui check a=1 b=2", "-m --config-dir=ui check a=1 b=2"],
)
def test_flags_may_stand_anywhere(line):
    assert parse(line.split()) == ("check", {"overrides": ["a=1", "b=2"], "config_dir": "ui"})


def test_hydras_flags_are_passed_on(capsys):
    assert main(["-c", "job", "seed=7", "--resolve", "-m", "-p", "budget", "budget.cycles=9"]) == 0
    shown = capsys.readouterr().out
    assert "cycles: 9" in shown and "seed" not in shown


@pytest.mark.parametrize(
    ("line", "offered"), [("llmrl re", {"resume", "report", "rewards="}), ("llmrl watch re", set())]
)
def test_tab_completion_knows_the_commands(line, offered, monkeypatch, capsys):
    monkeypatch.setenv("COMP_LINE", line)
    monkeypatch.setattr("sys.argv", ["llmrl"])
    assert main(["-sc", "query=bash"]) == 0
    assert set(capsys.readouterr().out.split()) - {"rewards."} == offered


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("report x --gif a.gif", "--gif belongs to llmrl watch"),
        ("watch", "required: DIR"),
        ("watch x llm.api_key=made-up", "llmrl watch does not take llm.api_key."),
        ("summarize x --last few", "See llmrl summarize --help"),
    ],
)
def test_a_wrong_argument_is_named(line, said, capsys):
    assert main(line.split()) == 2
    error = capsys.readouterr().err
    assert said in error and "made-up" not in error
