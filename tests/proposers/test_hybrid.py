import json
from statistics import fmean

import numpy as np
import pytest

from llmrl.core.errors import BadReply
from llmrl.core.knobs import Knob
from llmrl.proposers.hybrid import parse_advice
from tests.support.toy_study import option, scripted, search, start, tune


def advise(*moves):
    return {"action": "advise", "explanation": "It is slow.", "moves": list(moves)}


def hybrid(folder, *replies):
    return option("proposer", "hybrid", llm=scripted(folder, *replies))


def advised(evidence):
    return [p for cycle in evidence.history for p in cycle.proposal.patches if p.advice]


def test_advice_is_followed_and_credited_until_the_next_call(tmp_path):
    proposer = hybrid(
        tmp_path,
        advise({"lower": "rewards.trap"}, {"set": "agent.double_q", "to": True}),
        advise({"raise": "agent.replay"}),
    )
    evidence = search(proposer, start(), lambda values: 0.0, cycles=6)
    assert proposer.llm.spent.llm_calls == proposer.calls(6) == 2
    first = evidence.history[0].proposal.patches[0]
    assert first.advice == "rewards.trap below -2, agent.double_q true"
    assert (first.author, first.explanation) == ("llm+tpe", "It is slow.")
    assert first.changes["rewards.trap"] < -2 and first.changes["agent.double_q"] is True
    for cycle in evidence.history:
        assert {patch.author for patch in cycle.proposal.patches} == {"llm+tpe", "tpe"}
    for patch in advised(evidence):
        assert all(name in patch.advice for name in patch.changes)


def test_a_tuning_reply_is_advice_to_look_around_its_values(tmp_path):
    proposer = hybrid(tmp_path, tune({"rewards.trap": -10}, {"rewards.trap": -14}))
    patches = advised(search(proposer, start(), lambda values: 0.0, cycles=3))
    assert {patch.advice for patch in patches} == {"rewards.trap near -10 or near -14"}
    assert all(-16.2 < patch.changes["rewards.trap"] < -7.8 for patch in patches)


def test_the_model_may_stop(tmp_path):
    proposer = hybrid(tmp_path, {"action": "stop", "explanation": "Enough."})
    proposal = proposer.propose(start(), 3, np.random.default_rng(0))
    assert proposal.stop and proposal.explanation == "Enough."


def test_tpe_goes_on_alone_without_a_usable_reply(tmp_path):
    evidence = search(hybrid(tmp_path, *["Hello."] * 10), start(), lambda values: 0.0, cycles=2)
    assert [p.author for c in evidence.history for p in c.proposal.patches] == ["tpe"] * 6
    assert "without advice" in evidence.history[0].proposal.explanation


def test_the_model_sees_the_samplers_guess():
    evidence = search(option("proposer", "hybrid_random"), start(), lambda v: 0.0, cycles=3)
    assert (
        "best guess: agent."
        in option("proposer", "hybrid").sample_question(evidence, 3).render(0)[-1].content
    )


def test_random_advice_is_never_credited_to_a_model():
    evidence = search(option("proposer", "hybrid_random"), start(), lambda v: 0.0, cycles=4)
    assert {patch.author for patch in advised(evidence)} == {"random+tpe"}


def test_good_advice_helps_and_poor_advice_costs_little(tmp_path):
    names = [f"agent.x{index}" for index in range(8)]
    cube = start(
        [Knob(name, "A side.", low=0, high=1) for name in names], dict.fromkeys(names, 0.3)
    )

    def score(values):
        return -sum((values[name] - (0.8 if name < names[3] else 0.3)) ** 2 for name in names)

    def gain(make):
        ends = [search(make(seed), cube, score, cycles=9, seed=seed) for seed in range(5)]
        return fmean(score(end.incumbent.values) - score(end.baseline.values) for end in ends)

    def told(way):
        replies = [advise(*({way: name} for name in names[:3]))] * 30
        return lambda seed: hybrid(tmp_path / f"{way}{seed}", *replies)

    alone = gain(lambda seed: option("proposer", "tpe"))
    assert gain(told("raise")) > alone
    assert gain(told("lower")) > 0.7 * alone > 0


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (advise({"lower": "agent.replay"}), "cannot lower agent.replay"),
        (advise({"raise": "agent.double_q"}), "false or true"),
        (advise({"raise": "env.slip"}), "cannot be moved"),
        (advise({"set": "agent.discount", "to": 2}), "outside its range"),
        (advise(), "at least one knob"),
    ],
)
def test_bad_advice_goes_back_with_the_reason(reply, reason):
    with pytest.raises(BadReply, match=reason):
        parse_advice(json.dumps(reply), start())
