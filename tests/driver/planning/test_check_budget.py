"""`llmrl check` refuses a budget that buys no cycle, and the one that it names buys one."""

import re

import pytest

import llmrl
from llmrl.cli.main import main
from tests.support.chat_server import ChatServer
from tests.support.players import SMALL, by_prompt, play, served
from tests.support.segments import GRID
from tests.support.studies import GOOD, QUICK, tune

PLAIN = [*QUICK, "env=gridworld_small", "training.episodes=50", "budget.cycles=1"]
POLICIES = ["experiment=policy_search", "proposer=cmaes", "test_seeds=10", "tracking.uri=null"]
SEGMENTS = [*GRID, "proposer=random", "test_seeds=2", "budget.cycles=2", "tracking.uri=null"]


def named_caps(settings, caps, capsys):
    """What check asks for in place of these caps, once it has passed that."""
    assert main(["check", *settings, *caps]) == 2
    problem, fix = capsys.readouterr().err.strip().split("\n", 1)
    named = re.findall(r"budget\.\w+=[\d.]*\d", fix)
    assert "cannot pay" in problem and len(named) == len(caps)
    assert main(["check", *settings, *named]) == 0
    return named


def just_the_baseline(settings, capsys):
    """The fewest steps that a study accepts."""
    assert main(["check", *settings, "budget.env_steps=1"]) == 2
    return int(re.search(r"can take ([\d,]+)", capsys.readouterr().err)[1].replace(",", ""))


@pytest.mark.parametrize("settings", [[*PLAIN, "proposer=random"], POLICIES, SEGMENTS])
def test_the_named_steps_buy_a_cycle_and_the_refused_do_not(tmp_path, settings, capsys):
    low = f"budget.env_steps={just_the_baseline(settings, capsys)}"
    named = named_caps(settings, [low], capsys)
    assert llmrl.run([*settings, *named, f"hydra.run.dir='{tmp_path / 'named'}'"])["cycles"]
    assert not llmrl.run([*settings, low, f"hydra.run.dir='{tmp_path / 'low'}'"])["cycles"]


@pytest.mark.parametrize(("settings", "low"), [([*PLAIN, "proposer=random"], 2000), (POLICIES, 50)])
def test_the_named_episodes_are_the_fewest_that_buy_a_cycle(tmp_path, settings, low, capsys):
    (named,) = named_caps(settings, [f"budget.episodes={low}"], capsys)
    assert llmrl.run([*settings, named, f"hydra.run.dir='{tmp_path / 'named'}'"])["cycles"]
    fewer = f"budget.episodes={int(named.partition('=')[2]) - 1}"
    assert not llmrl.run([*settings, fewer, f"hydra.run.dir='{tmp_path / 'fewer'}'"])["cycles"]


def test_the_named_minutes_tokens_and_dollars_buy_a_cycle(tmp_path, capsys):
    with ChatServer(lambda _: tune(GOOD)) as server:
        settings = [*PLAIN, *served(server)]
        low = ["budget.minutes=0.05", "budget.tokens=500", "budget.usd=0.0001"]
        named = named_caps(settings, low, capsys)
        assert server.requests == []
        assert llmrl.run([*settings, *named, f"hydra.run.dir='{tmp_path}'"])["cycles"]


def test_the_named_caps_buy_a_run_of_a_model_as_the_agent(tmp_path, capsys):
    with ChatServer(by_prompt) as server:
        low = ["budget.llm_calls=11", "budget.tokens=500", "budget.usd=0.0001"]
        named = named_caps([*SMALL, *served(server)], low, capsys)
        assert play(tmp_path, server, *named)["test_seeds"] == 1


@pytest.mark.parametrize("idle", [["proposer=none"], ["proposer=random", "budget.cycles=0"]])
def test_a_study_with_no_search_needs_no_cycle(idle, capsys):
    settings = [*PLAIN[:-1], *idle]
    steps = just_the_baseline(settings, capsys)
    assert main(["check", *settings, f"budget.env_steps={steps}", "budget.episodes=2000"]) == 0
