"""What every proposer in conf/proposer must do."""

import itertools
import subprocess
import sys
from dataclasses import fields, replace

import numpy as np
import pytest

from llmrl.core.candidates import SALT, Proposal
from llmrl.core.codec import decode, encode
from llmrl.core.errors import BadInput, BadValue
from llmrl.core.knobs import Knob
from llmrl.core.trials import Failure
from tests.support import toy_study
from tests.support.toy_study import all_judged, option, scripted, search, start, tune

NAMES = sorted(path.stem for path in (toy_study.CONF / "proposer").glob("*.yaml"))
NAMES.remove("policy_search")  # it moves a vector: see tests/presets/policy_search
NAMES.remove("guide")  # it moves its own knobs: see tests/presets/language/test_guide.py
NAMES.remove("sampler")  # a race never asks it: see tests/search/race
SEARCHERS = [name for name in NAMES if getattr(option("proposer", name), "searches", True)]
TUNERS = [name for name in SEARCHERS if name != "placebo"]
SAMPLERS = [name for name in TUNERS if name != "llm"]


@pytest.fixture
def make(tmp_path):
    """Builds a proposer. Its model, if it asks one, moves one knob to new values."""
    folders = (tmp_path / str(number) for number in itertools.count())

    def make(name, knob="agent.learning_rate", values=None):
        values = values or [[0.2 + 0.03 * call + 0.01 * k for k in range(3)] for call in range(12)]
        replies = [tune(*({knob: value} for value in call)) for call in values]
        return option("proposer", name, llm=scripted(next(folders), *replies))

    return make


def score(values):
    return values["agent.discount"] - abs(values["agent.learning_rate"] - 0.3)


def rng(seed=0):
    return np.random.default_rng(seed)


@pytest.mark.parametrize("name", SEARCHERS)
@pytest.mark.parametrize("n", [1, 3])
def test_variants_are_distinct_allowed_patches_to_the_incumbent(make, name, n):
    evidence = search(make(name), start(), score, cycles=5, n=n)
    assert len(evidence.history) == 5
    for cycle in evidence.history:
        patches = cycle.proposal.patches
        assert len({patch.candidate.id for patch in patches} - {cycle.parent.id}) == n
        for patch in patches:
            assert patch.parent == cycle.parent.id and patch.author and patch.explanation
            assert patch.changes == patch.candidate.changes_from(cycle.parent)
            assert set(patch.changes) <= {SALT, *evidence.space.tunable(cycle.parent)}
            evidence.space.candidate(patch.candidate.values)


@pytest.mark.parametrize("name", SEARCHERS)
def test_a_new_proposer_repeats_a_cycle_from_the_stored_history(make, name):
    evidence = search(make(name), start(), score, cycles=4)
    stored = [replace(c, proposal=decode(Proposal, encode(c.proposal))) for c in evidence.history]
    values = [[0.91, 0.92, 0.93]] * 2
    first = make(name, values=values).propose(evidence, 3, rng())
    second = make(name, values=values).propose(replace(evidence, history=stored), 3, rng())
    assert first == second


@pytest.mark.parametrize("name", SAMPLERS)
def test_a_small_space_is_used_up_with_no_repeat(make, name):
    evidence = start(tune=("agent.replay",))
    proposer, tried = make(name, "agent.replay", [[8]] * 3), []
    while not (proposal := proposer.propose(evidence, 3, rng(evidence.cycle))).stop:
        tried += [patch.changes["agent.replay"] for patch in proposal.patches]
        evidence = all_judged(evidence, proposal, "rejected" if evidence.cycle % 2 else "invalid")
    assert sorted(tried) == list(range(1, 9))
    assert proposal.explanation


@pytest.mark.parametrize("name", TUNERS)
def test_an_inconclusive_variant_may_be_tried_again(make, name):
    evidence = start(tune=("agent.double_q",))
    proposer = make(name, "agent.double_q", [[True]] * 2)
    first = proposer.propose(evidence, 3, rng())
    second = proposer.propose(all_judged(evidence, first, "inconclusive"), 3, rng())
    assert [patch.changes for patch in second.patches] == [{"agent.double_q": True}]


@pytest.mark.parametrize("name", SAMPLERS)
def test_samplers_keep_to_the_rule_and_outlive_failures(make, name):
    def rule(candidate):
        if candidate.values["agent.discount"] < 0.5:
            raise BadValue("Too short-sighted.")

    def fragile(values):
        return 0.0 if values == toy_study.VALUES else Failure("exception", "It broke.")

    evidence = search(make(name), start(rule=rule), fragile, cycles=5)
    patches = [patch for cycle in evidence.history for patch in cycle.proposal.patches]
    assert len(patches) == 15
    assert min(patch.candidate.values["agent.discount"] for patch in patches) >= 0.5


@pytest.mark.parametrize("name", SAMPLERS)
def test_samplers_move_the_knobs_that_code_declares_and_not_the_code(make, name):
    evidence = toy_study.start_with_code(tune=("rewards.source", "rewards.bonus"))
    proposal = make(name, "rewards.bonus").propose(evidence, 3, rng())
    assert [set(patch.changes) for patch in proposal.patches] == [{"rewards.bonus"}] * 3


@pytest.mark.parametrize("name", TUNERS)
def test_nothing_to_tune_is_refused(make, name):
    knobs = [Knob("agent.notes", "Words.", "text"), Knob("env.slip", "Slip.", low=0, high=1)]
    open_knobs = ("rewards.*",) if name == "llm" else ("agent.*",)
    evidence = start(knobs, {"agent.notes": "", "env.slip": 0.0}, open_knobs)
    with pytest.raises(BadInput, match="tune="):
        make(name).check(evidence.space, evidence.baseline)
    make(name).check(start().space, start().baseline)


@pytest.mark.parametrize("name", NAMES)
def test_those_that_ask_a_model_can_say_what_it_will_cost(name):
    proposer = option("proposer", name)
    asks = "llm" in {field.name for field in fields(proposer)}
    assert asks == (name in ("llm", "hybrid"))
    if asks:
        assert proposer.calls(0) == 0 < proposer.calls(7) <= 7
        assert "Cross the lake." in proposer.sample_question(start(), 3).render(0)[-1].content


def test_importing_a_proposer_loads_no_heavy_library():
    modules = {type(option("proposer", name)).__module__ for name in NAMES}
    heavy = {"optuna", "cmaes", "torch"}
    code = f"import sys, {', '.join(modules)}; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
