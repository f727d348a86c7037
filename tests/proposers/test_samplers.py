from dataclasses import replace
from statistics import fmean, median

import numpy as np
import pytest

from llmrl.core.candidates import SALT
from llmrl.core.errors import BadInput
from llmrl.core.knobs import Knob
from llmrl.core.trials import Failure
from llmrl.core.verdicts import Objective
from llmrl.proposers import tpe
from llmrl.proposers.sampler import observations
from tests.support.toy_study import option, outcome, search, start

CENTRE = {f"agent.x{index}": best for index, best in enumerate([0.8, 0.2, 0.7, 0.35, 0.6])}


def cube():
    knobs = [Knob(name, "A side of the cube.", low=0, high=1) for name in CENTRE]
    return start(knobs, dict.fromkeys(CENTRE, 0.0))


def distance(values):
    return sum((values[name] - best) ** 2 for name, best in CENTRE.items())


def late_variants(evidence):
    return [p.candidate.values for cycle in evidence.history[-6:] for p in cycle.proposal.patches]


def final_distance(name):
    proposer = option("proposer", name)
    ends = [search(proposer, cube(), lambda v: -distance(v), 24, s, noise=0.003) for s in range(4)]
    return fmean(distance(evidence.incumbent.values) for evidence in ends)


@pytest.mark.parametrize("name", ["tpe", "cmaes"])
def test_it_beats_random_search_on_a_noisy_bowl(name):
    assert final_distance(name) < final_distance("random") / 2


@pytest.mark.parametrize("name", ["tpe", "cmaes"])
def test_it_can_minimize(name):
    evidence = replace(cube(), objective=Objective("score", "minimize"))
    evidence = search(option("proposer", name), evidence, distance, 20)
    assert median(map(distance, late_variants(evidence))) < 0.3  # at random it is 0.6


@pytest.mark.parametrize("name", ["tpe", "cmaes"])
@pytest.mark.parametrize("trouble", [Failure("exception", "Boom."), outcome(9.0, trap_rate=1.0)])
def test_it_turns_away_from_failures_and_broken_guardrails(name, trouble):
    def function(values):
        # Every true score is negative, so a failure that counted as zero would look best.
        return trouble if values["agent.x1"] > 0.4 else -1 - distance(values)

    evidence = search(option("proposer", name), cube(), function, 20)
    assert fmean(values["agent.x1"] > 0.4 for values in late_variants(evidence)) < 0.35
    for seen in observations(evidence).values():
        assert (seen.merit is None) == (seen.candidate.values["agent.x1"] > 0.4)


def test_a_generation_spans_whole_cycles():
    evidence = search(option("proposer", "cmaes", population=6), cube(), distance, 5, n=4)
    assert [cycle.proposal.explanation.split()[1] for cycle in evidence.history] == list("11223")


@pytest.mark.parametrize(("where", "expected"), [("centre", 0.5), ("baseline", 0.0)])
def test_cmaes_starts_where_it_is_told(where, expected):
    proposer = option("proposer", "cmaes", start=where, sigma=0.01)
    for patch in proposer.propose(cube(), 3, np.random.default_rng(0)).patches:
        assert list(patch.candidate.values.values()) == pytest.approx([expected] * 5, abs=0.05)


def test_tpe_is_rebuilt_from_a_bounded_part_of_a_long_study(monkeypatch):
    monkeypatch.setattr(tpe, "_BEST", 2)
    monkeypatch.setattr(tpe, "_LATEST", 5)
    evidence = search(option("proposer", "random"), cube(), lambda v: -distance(v), 8)
    seen, kept = list(observations(evidence).values()), tpe._remembered(evidence)
    assert len(kept) == 7 and kept[2:] == seen[-5:]
    assert max(seen, key=lambda each: each.merit) in kept


def test_tpe_is_quiet(capfd, recwarn):
    search(option("proposer", "tpe"), cube(), distance, 3)
    assert capfd.readouterr() == ("", "") and not recwarn.list


def test_a_placebo_changes_only_the_salt():
    proposal = option("proposer", "placebo").propose(start(), 10, np.random.default_rng(0))
    assert [set(patch.changes) for patch in proposal.patches] == [{SALT}] * 10


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("tpe", "startup", -1),
        ("cmaes", "population", 1),
        ("cmaes", "sigma", 0.0),
        ("hybrid", "every", 0),
        ("hybrid", "history", -1),
        ("hybrid_random", "moves", 0),
        ("llm", "changes", 0),
        ("llm", "history", -1),
    ],
)
def test_a_meaningless_setting_is_named(name, key, value):
    with pytest.raises(BadInput, match=f"proposer.{key}="):
        option("proposer", name, **{key: value})
