import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st

from llmrl.cli.main import main
from llmrl.core.overrides import quote

CASES = [
    ("sed=1", "Did you mean seed?"),
    ("learning_rate=0.5", "Did you mean agent.learning_rate?"),
    ("agent.learnig_rate=0.5", "Did you mean agent.learning_rate?"),
    ("+agent.learnig_rate=0.5", "Did you mean agent.learning_rate?"),
    ("agnet.discount=0.5", "Did you mean agent.discount?"),
    ("budget.cycle=1", "Did you mean budget.cycles?"),
    ("rewards.trapp=1", "Did you mean rewards.trap?"),
    ("llm.modle=x", "Did you mean llm.model?"),
    ("agent=code agent.discont=0.5", "Did you mean agent.discount?"),
    ("tune=[agent.lr]", "Did you mean agent.learning_rate?"),
    ("env.id=Taxi-v4", "It needs env=gym."),
    ("env=frozenlake rewards.goal=5", "It needs rewards=weighted."),
    ("agent.double_q='true'", 'agent.double_q="true" is not allowed'),
    ("env=gridwrld", "Did you mean gridworld?"),
    ("-m env=gridworld,frozenlak", "Did you mean frozenlake?"),
    ("hydra/launcher=joblb", "Did you mean joblib?"),
    ("resum x", "Did you mean resume?"),
    ("agent.learning_rate=1.5", "outside its range, 0.001 to 1"),
    ("agent.learning_rate=nan", "outside its range"),
    ("agent.learning_rate=fast", "must be a number"),
    ("-m agent.discount=0.9,2", "outside its range"),
    ("seed=-1", "seed=-1 is not allowed"),
    ("seed=true", "should be a number"),
    ("variants=0", "variants=0 is not allowed"),
    ("budget=3", "budget"),
    ("budget.minutes=inf", "finite"),
    ("budget.env_steps=10", "cannot pay for the baseline"),
    ("seed=1,2", "Add -m"),
    ("-m seed=range(100000)", "10,000 studies"),
    ("-m seed=interval(0,1)", "list of values"),
    ("-m seed=1,2 hydra.sweep.subdir=x", "a folder of its own"),
    ("seed", "neither a command nor key=value"),
    ("seed=1 oops", "not an override"),
    ("notes=[a", "cannot be read"),
    ("notes=" + "[" * 500, "levels deep"),
    ("task=${nothing}", "task"),
    ("--sed", "--help"),
    ("tune=[agent.discont]", "Did you mean agent.discount?"),
    ("objective.metric=scor", "Did you mean score?"),
    ("objective.metric=trap_rate", "needs a direction"),
    ("guardrails.length.margin=1", "guardrails.length.goal has no value"),
    ("gate.looks=[16,8]", "rising"),
    ("env=gym", "env.id"),
    ("env=gym env.id=CartPole-v1 rewards=weighted", "rewards=native"),
    ("env=frozenlake rewards=weighted rewards.sense=0", "no sense signal"),
    ("proposer=llm llm=openai", "OPENAI_API_KEY"),
    ("proposer=llm llm=scripted llm.replies=nowhere.json", "nowhere.json"),
    ("proposer=llm llm=openai llm.model=odd llm.api_key=sk-made-up-key budget.usd=1", "price"),
    ("start=nowhere", "nowhere"),
    ("tracking.uri=./mlruns", "sqlite"),
    ("llm.apikey=sk-made-up-key", "llm.api_key"),
    ("llm=openai llm.api_base=http://me:sk-made-up-key@127.0.0.1", "key or password"),
    ("resume nowhere", "not a study folder"),
    ("compare .", "no study"),
    ("sync", "needs a folder"),
]


@pytest.mark.parametrize(("line", "message"), CASES, ids=[line[:40] for line, _ in CASES])
def test_one_message_status_2_and_nothing_written(line, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    words = line.split()
    default = [] if "proposer=llm" in words or "=" not in line else ["proposer=random"]
    assert main([*words, *default]) == 2
    error = capsys.readouterr().err
    assert message in error
    assert "Traceback" not in error and "sk-made-up-key" not in error
    assert len(error.splitlines()) <= 4
    assert list(tmp_path.iterdir()) == []


@given(st.text("ab '\"\\,=[]{}$é"))
def test_quoted_text_comes_back_from_hydra_unchanged(text):
    assert OverridesParser.create().parse_overrides([f"key={quote(text)}"])[0].value() == text
