"""The default cap on a paid model."""

import re
from dataclasses import replace

import pytest

from llmrl.cli.main import main
from llmrl.config.composing import compose, hydra_app
from llmrl.config.resolving import resolve
from llmrl.core.errors import BadInput, OutOfBudget
from llmrl.driver.planning.model_cost import cap_override, model_cost
from llmrl.language import IntegratedLLMAgent, LLMGuidedConfig
from llmrl.search.folder import read_study, write_spec
from tests.support.chat_server import KEY, ChatServer
from tests.support.language import NO_JUDGE
from tests.support.players import SMALL, by_prompt, play, served
from tests.support.studies import GOOD, QUICK, WORSE, run, summary_of, tune

TINY = ["env=gridworld_small", "training.episodes=20", "gate.looks=[4]", "variants=1"]
UNLISTED = ["llm=openai", "llm.model=not-in-the-table"]


def spec_of(*overrides):
    with hydra_app() as hydra:
        return resolve(*compose(hydra.config_loader, list(overrides)))


def priced(per_million):
    """Only prompts cost, so that a server's bill is its prompt tokens at this price."""
    return [f"llm.usd_per_million_input={per_million}", "llm.usd_per_million_output=0"]


def named_cap(text):
    return re.search(r"Add (budget\.\w+=[\d.]+\d|budget\.\w+=\d)", text)[1]


@pytest.mark.parametrize(
    ("overrides", "usd", "tokens"),
    [
        (["llm=openai"], 5, None),
        (["llm=anthropic", "budget.llm_calls=3"], 5, None),
        (["llm=gemini", "budget.tokens=9000000"], 5, 9_000_000),
        (["llm=openai", "llm.api_base=http://localhost:4000"], 5, None),
        (["llm=ollama", "llm.model=tiny", *priced(1)], 5, None),
        (["llm=openai", "budget.usd=70"], 70, None),
        (["llm=openai", "budget.usd=null"], None, None),
        (["llm=openai", "proposer=random"], None, None),
        (["llm=openai", *priced(0)], None, None),
        (["llm=ollama", "llm.model=tiny"], None, None),
        (["llm=manual"], None, None),
        (UNLISTED, None, 250_000),
        ([*UNLISTED, "llm.api_base=https://api.example.com/v1"], None, 250_000),
        ([*UNLISTED, "budget.tokens=900000"], None, 900_000),
        ([*UNLISTED, "budget.tokens=null"], None, None),
        ([*UNLISTED, "budget.usd=null"], None, None),
        ([*UNLISTED, "llm.api_base=http://127.0.0.1:8000/v1"], None, None),
        ([*UNLISTED, "llm.api_base=http://localhost:8000/v1"], None, None),
        ([*UNLISTED, "llm.api_base=http://192.168.1.9:8000/v1"], None, None),
    ],
)
def test_the_cap_follows_from_the_price_and_the_server(overrides, usd, tokens):
    budget = spec_of(*overrides).budget  # resolving contacts nothing
    assert (budget.usd, budget.tokens) == (usd, tokens)


@pytest.mark.parametrize(
    "preset",
    [
        ["experiment=grid_loop"],
        ["experiment=online_shaping"],
        ["experiment=policy_search"],
        ["experiment=policy_search", "env=frozenlake"],
        ["experiment=policy_search", "proposer=hybrid"],
        ["experiment=language_guided", *NO_JUDGE],
        ["proposer=hybrid"],
    ],
)
def test_every_search_is_capped_and_priced_before_any_trial(preset):
    spec = spec_of(*preset, "llm=openai")
    cost = model_cost(spec)
    assert spec.budget.usd == 5 and 0 < cost.least().usd < cost.most(spec.budget.cycles).usd


def test_the_language_api_does_not_send_a_request_that_could_pass_the_cap(tmp_path):
    with ChatServer(lambda _: "{}") as server:
        settings = [*served(server), *NO_JUDGE, *priced(1_000_000)]
        agent = IntegratedLLMAgent(LLMGuidedConfig(overrides=settings, folder=tmp_path))
        with pytest.raises(OutOfBudget, match=r"budget\.usd=5"):
            agent.decompose("Reach the goal.")
        assert main(["ping", *served(server), *priced(1_000_000)]) != 0
    assert server.requests == []


def test_a_search_says_what_it_needs_and_ends_at_the_default_cap(tmp_path, capsys):
    with ChatServer(lambda _: tune(WORSE)) as server:
        summary = run(tmp_path, *TINY, *served(server), *priced(1000), "budget.cycles=30")
    said = capsys.readouterr().out
    assert re.search(r"^caps.*budget\.usd=5$", said, re.M) and "pays for all of it" in said
    assert "budget.usd=5" in summary["stop_reason"] and summary["cycles"]
    assert server.prompt_tokens * 1000 / 1e6 <= 5


def test_the_cap_holds_over_a_sweep_and_a_resume_and_can_be_raised(tmp_path):
    with ChatServer(lambda _: tune(WORSE)) as server:
        settings = [*QUICK, *TINY, *served(server), *priced(500), "budget.cycles=30", "seed=1,2"]
        settings += ["hydra/launcher=basic"]
        assert main(["-m", *settings, f"hydra.sweep.dir='{tmp_path}'"]) == 0
        assert all(summary_of(tmp_path / name)["cycles"] for name in "01")
        again = ["resume", str(tmp_path), f"llm.api_key={KEY}", "hydra/launcher=basic"]
        assert main([*again, "budget.cycles=40"]) == 0
        assert 2 < server.prompt_tokens * 500 / 1e6 <= 5
        assert main([*again, "budget.usd=5"]) == 0
        assert 5 < server.prompt_tokens * 500 / 1e6 <= 10


def test_a_sweep_says_what_a_later_study_needs_and_gives_it_the_whole_cap(tmp_path, capsys):
    with ChatServer(lambda _: tune(WORSE)) as server:
        settings = [*QUICK, *TINY, *served(server), *priced(1000), "budget.cycles=5"]
        arms = ["proposer=none,llm", "hydra/launcher=basic", f"hydra.sweep.dir='{tmp_path}'"]
        assert main(["-m", *settings, *arms]) == 0
    assert "pays for all of it" in capsys.readouterr().out
    assert [read_study(tmp_path / name).budget.usd for name in "01"] == [None, 5]


def test_a_sweep_too_wide_for_a_cycle_each_is_refused(tmp_path, capsys):
    replies = iter([tune(WORSE), tune(GOOD)])
    with ChatServer(lambda _: next(replies)) as server:
        settings = [*QUICK, *TINY, *served(server), *priced(1000), "budget.cycles=2"]
        assert main(["-m", *settings, "seed=range(8)", f"hydra.sweep.dir='{tmp_path}'"]) == 2
        assert server.requests == [] and list(tmp_path.iterdir()) == []
        summary = run(tmp_path, *settings[len(QUICK) :], named_cap(capsys.readouterr().err))
    assert "budget.cycles=2" in summary["stop_reason"]


def test_the_full_grid_is_refused_before_any_call(tmp_path, capsys):
    with ChatServer(by_prompt) as server:
        full = ["experiment=llm_as_agent_full", f"llm.api_base={server.url()}"]
        assert main(["-m", *full, f"llm.api_key={KEY}", f"hydra.sweep.dir='{tmp_path}'"]) == 2
    assert server.requests == [] and list(tmp_path.iterdir()) == []
    assert float(named_cap(capsys.readouterr().err).partition("=")[2]) > 100


def test_the_cap_that_a_refusal_names_pays_for_every_run(tmp_path):
    with ChatServer(by_prompt) as server:
        with pytest.raises(BadInput) as refusal:
            play(tmp_path, server, *priced(5000))
        assert server.requests == []
        assert (
            play(tmp_path, server, *priced(5000), named_cap(str(refusal.value)))["test_seeds"] == 2
        )


def test_a_paid_model_and_one_s_own_share_a_sweep_under_the_cap(tmp_path):
    with ChatServer(by_prompt) as server:
        settings = [*SMALL, *(o for o in served(server) if not o.startswith("llm.model"))]
        models = "llm.model=own,gpt-4o-mini"
        assert main(["-m", *settings, models, f"hydra.sweep.dir='{tmp_path}'"]) == 0
    assert {read_study(tmp_path / name).budget.usd for name in "01"} == {5}
    assert len(server.requests) == 2 * 2 * 12


@pytest.mark.parametrize(
    ("chosen", "given", "cap"), [(False, [], 5), (False, ["budget.usd=3"], 3), (True, [], None)]
)
def test_a_study_stored_with_no_cap_gets_one_unless_that_was_chosen(tmp_path, chosen, given, cap):
    with ChatServer(lambda _: tune(WORSE)) as server:
        settings = [*QUICK, *TINY, *server.overrides(), *priced(1000), "budget.cycles=6"]
        write_spec(tmp_path, replace(spec_of(*settings, "budget.usd=null"), cap_is_explicit=chosen))
        assert main(["resume", str(tmp_path), f"llm.api_key={KEY}", *given]) == 0
    assert read_study(tmp_path).budget.usd == cap
    billed = server.prompt_tokens * 1000 / 1e6
    assert billed > 5 if cap is None else 0 < billed <= cap


@pytest.mark.parametrize(
    ("name", "amount", "written"),
    [
        ("usd", 783.2, "790"),
        ("usd", 0.000_041_01, "0.000042"),
        ("usd", 0.3, "0.3"),
        ("tokens", 12_345_678, "13000000"),
        ("env_steps", 12_345_678, "12345678"),
    ],
)
def test_a_named_cap_is_never_rounded_down(name, amount, written):
    assert cap_override(name, amount) == f"budget.{name}={written}"
