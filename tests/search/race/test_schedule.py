from dataclasses import replace

import pytest

from llmrl.core.errors import BadValue
from llmrl.core.knobs import Knob
from llmrl.core.space import Space
from llmrl.search.race.runs import BASELINE, Run
from llmrl.search.race.schedule import (
    Done,
    Explore,
    Repeat,
    Wait,
    finalist,
    next_step,
    proposals_wanted,
)
from llmrl.search.race.split import Split, split

# No two candidates are alike, so only a candidate's own runs speak for it.
SPACE = Space((Knob("name", "", "text"),))
SHARES = Split(baseline=1, explore=20, race=4, test_seeds=4)


def scored(**scores):
    return [
        Run(name, {"name": name}, seed, "complete", score=score, cost=1.0)
        for name, own in scores.items()
        for seed, score in enumerate(own)
    ]


def test_every_budget_is_shared_out_whole():
    for trainings in range(6, 1001):
        shares = split(trainings)
        assert shares.search + shares.test == trainings
        assert shares.explore >= 1 and shares.race >= 0 and shares.test_seeds >= 2
    with pytest.raises(BadValue, match="at least 6"):
        split(5)


def test_the_baseline_comes_first_then_exploring_then_the_race():
    runs = scored(baseline=[0.0], a=[1.0], b=[0.1], c=[0.2])
    assert next_step([], SHARES, 25, SPACE) == Repeat(BASELINE)
    assert next_step(runs, SHARES, 5, SPACE) == Explore()
    assert next_step(runs, SHARES, 4.9, SPACE) == Repeat("a")
    assert next_step(runs, SHARES, 20, SPACE, can_explore=False) == Repeat("a")
    assert next_step(runs, SHARES, 0.9, SPACE) == Done()
    assert next_step([*runs, Run("d", {"name": "d"})], SHARES, 0.9, SPACE) == Wait()


def test_parallel_repeats_go_to_more_than_one_close_leader():
    runs = scored(baseline=[0.0], a=[1.0], b=[0.99], c=[0.1], d=[0.2], e=[0.3], f=[0.4], g=[0.5])
    for left in range(4, 0, -1):
        name = next_step(runs, SHARES, left, SPACE).candidate
        runs.append(Run(name, {"name": name}, sum(run.candidate == name for run in runs)))
    assert {run.candidate for run in runs[-4:]} == {"a", "b"}


def test_a_steady_leader_beats_one_lucky_run():
    others = {name: [0.1 * index] for index, name in enumerate("cdefgh")}
    runs = scored(baseline=[0.0], lucky=[1.05], steady=[1.15, 0.85, 1.1, 0.9], **others)
    assert finalist(runs, SPACE) == "steady"


def test_an_edit_that_only_ties_with_earlier_code_is_not_preferred():
    runs = scored(baseline=[0.0, 0.1], first=[1.0], poor=[0.3, 0.5], more=[1.0, 1.0, 1.0])
    assert finalist(runs, SPACE) == "more"
    edited = [replace(run, code=run.candidate * (run.candidate != BASELINE)) for run in runs]
    assert finalist(edited, SPACE) == "first"
    assert finalist([*edited, replace(edited[2], seed=1, score=0.5)], SPACE) == "more"


def test_the_finalist_is_a_variant_that_finished_within_the_guardrails():
    base, best, second = scored(baseline=[9.0], a=[2.0], b=[1.0])
    assert finalist([base, best, second], SPACE) == "a"
    assert finalist([base, replace(best, feasible=False), second], SPACE) == "b"
    crashed = replace(best, seed=1, state="failed", score=None)
    assert finalist([base, best, second, crashed], SPACE) == "b"
    assert finalist([base, best, crashed], SPACE) == "a"
    assert finalist([base, replace(best, state="stopped", score=None)], SPACE) is None


def test_advice_that_leads_is_asked_for_sooner_and_more():
    def wanted(advice, others):
        own = scored(baseline=[0.5], **{f"s{index}": [0.5] for index in range(others)})
        guesses = [replace(run, advised=True) for run in scored(a=[advice], b=[0], c=[0], d=[0])]
        return proposals_wanted(own + guesses, SHARES, asked=1)

    assert proposals_wanted([], SHARES, asked=0) == 6
    assert [wanted(advice=1.0, others=0), wanted(advice=1.0, others=3)] == [0, 3]
    assert [wanted(advice=0.0, others=5), wanted(advice=0.0, others=15)] == [0, 1]
