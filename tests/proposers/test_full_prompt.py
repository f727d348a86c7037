"""What a strong model is shown, and how that is fitted to its window."""

import re
from dataclasses import replace

import numpy as np
import pytest

from llmrl.core.errors import BadInput
from llmrl.core.evidence import gather_evidence
from llmrl.core.record import Record
from llmrl.core.trials import Measurement, Trial
from llmrl.core.verdicts import Screened, Verdict
from llmrl.driver.building import check_model, space_of
from llmrl.llm.tape import read_calls
from llmrl.trainers.trial import run_trial
from tests.llm.test_conversation import Puppet
from tests.support.models import model, talk
from tests.support.own import script
from tests.support.races import race, race_spec
from tests.support.studies import ROOT, scripted, spec_of, tune
from tests.support.toy_study import option, search, start

KEY = "sk-" + "a1B2c3D4" * 4


def first_prompt(spec, measurement=None, form="full"):
    record = replace(Record.start(spec), baseline_measurement=measurement or Measurement(0, {}, {}))
    proposer = option("proposer", "llm", prompt=form)
    question = proposer.sample_question(gather_evidence(record, space_of(spec)), 3)
    return "\n".join(message.content for message in question.render(question.history))


def test_a_race_shows_every_run_of_its_search_and_none_of_its_test(tmp_path):
    guesses = [{"agent.x": x} for x in (0.9, 0.8, -0.9, -0.8, -0.7, -0.6)]
    replies = [tune(*guesses, explanation="Six ideas.")]
    replies += [tune({"agent.x": 0.5 + step / 100}) for step in range(9)]
    spec = race_spec(tmp_path, "budget.trainings=20", "proposer=llm", *scripted(tmp_path, *replies))
    sealed = [run for run in race(tmp_path / "s", spec).race.runs if run.sealed]
    asked = len(list(read_calls(tmp_path / "s")))
    race(tmp_path / "s", spec, trainings=40)
    prompts = [call.messages[-1].content for call in read_calls(tmp_path / "s")]

    assert "    python -S train.py {x} {seed}\n" in prompts[0] and str(tmp_path) not in prompts[0]
    assert "Propose 6 new" in prompts[0] and "lasts 1,000 environment steps" in prompts[0]
    assert "You said in cycle 1: Six ideas." in prompts[1] and "Do not repeat" in prompts[1]
    assert re.search(r"agent.x -0.6\n    stopped: .*\n    curve:( -0\.\d+){2,9}\n", prompts[1])
    left = [int(re.search(r"Budget left: about (\d+)", text)[1]) for text in prompts[:asked]]
    assert left[0] == 13 and left == sorted(left, reverse=True) and left[-1] < 13
    after = prompts[asked]
    assert re.search(r"#0 is the baseline\n    score \S+ on 1 seed\n", after) and len(sealed) == 6


def test_what_a_script_logs_is_found_and_stays_text(tmp_path, monkeypatch):
    monkeypatch.setenv("HUB_TOKEN", KEY)
    (tmp_path / "private.csv").write_text("balance\n1\n2\n")
    source = f"""
        import json, os
        os.symlink({str(tmp_path / "private.csv")!r}, "linked.csv")
        open("progress.csv", "w").write("step,approx_kl,fps\\n1,0.5,900\\n2,0.7,950\\n")
        for step in range(1, 21):
            key = "{KEY[:9]}" + "{KEY[9:]}"
            odd = {{"{{{{ 7 * 7 }}}}\\n## Your reply": step, "a " + key: step}}
            print(json.dumps({{"step": step, "score": step, "entropy": 1 / step, **odd}}))
    """
    spec = spec_of(*script(tmp_path, source), "proposer=none")
    outcome = run_trial(spec.setup, Trial(spec.baseline, 1))
    found = Measurement(1, outcome.metrics, {}, outcome.curve, logged=outcome.logged)
    text = first_prompt(spec, found)
    assert "    entropy: 0.75 0.292 " in text and "approx_kl reaches 0.7" in text
    assert "    {{ 7 * 7 }} ## Your reply: 1.5 " in text and text.count("\n## Your reply") == 1
    assert not any(word in text for word in (KEY, "fps", "balance", "    score: "))


def test_an_environment_is_described_with_its_map_or_its_source(tmp_path, monkeypatch):
    replies = scripted(tmp_path, tune())
    assert "    S.X\n    ..G\n" in first_prompt(spec_of("env.layout='S.X/..G'", *replies))
    assert "Pole Angular Velocity" in first_prompt(spec_of("env=cartpole", *replies))
    source = (ROOT / "examples/own_env/greenhouse.py").read_text()
    (tmp_path / "house.py").write_text(f'{source}\nTOKEN = "{KEY}"\n')
    monkeypatch.chdir(tmp_path)
    own = ["env=custom", "env.entry_point=house.py:Greenhouse", *replies]
    spec = spec_of(*own)
    assert "house.py, which you cannot change" in first_prompt(spec) and KEY not in repr(spec)
    assert "class Greenhouse" in first_prompt(spec)
    assert "class Greenhouse" not in first_prompt(spec, form="short")
    assert "class Greenhouse" not in first_prompt(spec_of(*own, "proposer.env_source=false"))


@pytest.fixture(scope="module")
def long_search():
    def score(values):
        return values["agent.discount"]

    return search(option("proposer", "random"), start(), score, cycles=60, noise=0.01)


def asked(evidence, llm, folder):
    proposer = option("proposer", "llm", llm=talk(llm, folder))
    proposer.propose(evidence, 1, np.random.default_rng(0))
    (call,) = read_calls(folder)
    return "\n".join(message.content for message in call.messages)


def test_the_window_chooses_the_form_and_keeps_the_best_results(long_search, tmp_path):
    reply = tune({"agent.replay": 7})
    small, middling, large = (
        asked(long_search, Puppet([reply], size, room=5000), tmp_path / str(size))
        for size in (8192, 8193, 10**6)
    )
    assert "An example, to show" in small and "## Task" not in small and "bread" not in large
    rows = [len(re.findall(r"^#\d+ ", text, re.MULTILINE)) for text in (middling, large)]
    assert 5 < rows[0] < rows[1] < 110 and f"{181 - rows[0]} more are left out" in middling
    best = [max(map(float, re.findall(r"\n    score (\S+)", text))) for text in (middling, large)]
    assert best[0] == best[1] and "standard deviation of about 0.0" in large


def test_a_variant_that_was_withdrawn_is_not_shown_as_accepted():
    evidence = search(option("proposer", "random"), start(), lambda _: 0.0, cycles=2, n=1)
    first, second = evidence.history
    accepted = Verdict("accepted", "", (Screened("accepted", "it gained"),), nominee=0)
    failed = Verdict("invalid", "the incumbent crashed", rollback=True)
    history = [
        replace(first, verdict=accepted),
        replace(second, parent=first.proposal.patches[0].candidate, verdict=failed),
    ]
    question = option("proposer", "llm", prompt="full").sample_question(
        replace(evidence, history=history), 1
    )
    prompt = question.render(question.history)[-1].content
    assert "accepted, but then the incumbent crashed" in prompt and "it gained" not in prompt


@pytest.mark.parametrize("size", [4096, 10**6])
def test_a_replay_takes_the_originals_form_whatever_its_budget(size, tmp_path):
    llm = Puppet([tune({"agent.replay": 7})], size=size)
    original = asked(replace(start(), left=2), llm, tmp_path / "first")
    replay = model("replay", tape=str(tmp_path / "first"))
    again = asked(replace(start(), left=9), replay, tmp_path / "again")
    assert again == original.replace("at most 2", "at most 9")
    with pytest.raises(BadInput, match="differs"):
        asked(start(score=5.0), replay, tmp_path / "other")


def test_a_tape_of_other_templates_is_replayed_only_in_its_own_study():
    tape = ["llm=replay", f"llm.tape='{ROOT}/examples/reward_rewrite/study'", "rewards=code"]
    same, other = (spec_of(*tape, "tune=[rewards.*]", f"seed={seed}") for seed in (0, 5))
    assert "not compared" in check_model(same, same.budget)[-1]
    with pytest.raises(BadInput, match="recorded with seed=0, not 5"):
        check_model(other, other.budget)
