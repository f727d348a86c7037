import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadInput
from llmrl.core.events import Requested
from llmrl.core.requests import UserRequest
from llmrl.core.verdicts import Objective
from llmrl.report import ranking
from llmrl.report.comparison import compare
from llmrl.report.ranking import differences, rank
from tests.support.records import BASELINE, finished, fold, make_spec, measured, search_events

pytestmark = pytest.mark.pictures

NOISE = [0.1, -0.1, 0.05, 0.0, -0.05]


def arm(proposer, scores, first_seed=100, **spec):
    return [
        (Path(f"{proposer}-{seed}"), finished(make_spec(proposer, seed=seed, **spec), score=score))
        for seed, score in enumerate(scores, start=first_seed)
    ]


def only(studies):
    (comparison,), _ = rank(studies)
    return comparison


def test_a_clear_lead_is_named_in_the_table_and_the_files(tmp_path, capsys):
    studies = arm("random", NOISE) + arm("llm", [1 - x for x in NOISE], model="=1+1 $\\x{$")
    compare([*studies, (Path("half-done"), fold(search_events()))], tmp_path)
    out = capsys.readouterr().out
    assert "On gridworld, llm is clearly ahead of random." in out
    assert "half-done is left out: it is not finished." in out
    best, worst = csv.DictReader((tmp_path / "comparison.csv").read_text().splitlines())
    assert (best["arm"], best["studies"], float(best["mean"])) == ("llm", "5", pytest.approx(1))
    assert best["model"].startswith("'=")
    assert float(worst["low"]) < 0 == float(worst["probability_of_improvement"])
    (pair,) = csv.DictReader((tmp_path / "differences.csv").read_text().splitlines())
    assert (pair["first"], pair["clear"]) == ("llm", "True")
    assert (tmp_path / "comparison.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("studies", [1, 4])
def test_few_studies_name_no_winner_however_wide_the_gap(studies):
    comparison = only(arm("random", NOISE[:studies]) + arm("tpe", [9.0] * studies))
    assert comparison.sentence.startswith("Too few studies to tell")


@pytest.mark.parametrize(("kind", "told"), [("note", True), ("variant", True), ("finish", False)])
def test_studies_that_the_user_steered_are_counted_in_the_conclusion(kind, told):
    studies = arm("random", NOISE) + arm("llm", NOISE)
    for _, record in studies[-2:]:
        record.apply(Requested(UserRequest(kind), 1, 0), 0)
    assert ("queued variants (2 of 5 with llm)" in only(studies).sentence) == told


def test_a_seed_run_twice_counts_once():
    (comparison,), left_out = rank(arm("tpe", [1.0]) * 5)
    assert len(comparison.arms[0].scores) == 1
    assert len(left_out) == 4


def test_environments_and_objectives_are_never_pooled():
    other = Objective("trap_rate", "minimize")
    studies = arm("tpe", [1.0]) + arm("tpe", [2.0], env="lake") + arm("tpe", [3.0], objective=other)
    assert [comparison.problem for comparison in rank(studies)[0]] == [
        "gridworld objective.metric=score",
        "lake",
        "gridworld objective.metric=trap_rate",
    ]


def test_arms_are_named_by_what_sets_them_apart():
    farsighted = Candidate({**BASELINE.values, "agent.discount": 0.5})
    studies = arm("tpe", [4.0]) + arm("tpe", [3.0], baseline=farsighted)
    studies += arm("llm", [2.0], model="small") + arm("llm", [1.0], model="large")
    assert [each.name for each in only(studies).arms] == [
        "tpe agent.discount=0.9",
        "tpe agent.discount=0.5",
        "llm model=small",
        "llm model=large",
    ]


def test_a_study_that_was_resumed_with_a_longer_timeout_stays_in_its_arm():
    hasty, patient = ({"type": "scripted", "timeout": seconds} for seconds in (300, 900))
    studies = arm("llm", [1.0, 2.0], llm=hasty) + arm("llm", [3.0], first_seed=102, llm=patient)
    assert [(each.name, len(each.scores)) for each in only(studies).arms] == [("llm", 3)]


def test_lower_wins_when_the_goal_is_to_minimize():
    goal = {"objective": Objective("score", "minimize")}
    comparison = only(arm("tpe", [1 - x for x in NOISE], **goal) + arm("random", NOISE, **goal))
    assert "random is clearly ahead of tpe" in comparison.sentence


def test_shared_seeds_are_paired():
    luck = [0.0, 5.0, -4.0, 9.0, 2.0]
    ahead = [1 + a + b for a, b in zip(luck, NOISE, strict=True)]
    assert only(arm("random", luck) + arm("tpe", ahead)).differences[0].clear
    assert not only(arm("random", luck) + arm("tpe", ahead, first_seed=200)).differences[0].clear


def test_the_budget_curve_scores_a_winner_on_the_next_screen():
    record = finished()
    second = record.cycles[1]
    record.cycles[1] = replace(second, verdict=replace(second.verdict, incumbent=measured(0.7)))
    assert only([(Path(), record)]).arms[0].curves == (((0, -2.0), (40_000, 0.7), (40_000, 1.0)),)


def test_with_nothing_finished_there_is_nothing_to_compare(tmp_path):
    with pytest.raises(BadInput, match="no finished study"):
        compare([(tmp_path, fold(search_events()))], tmp_path)


def test_a_folder_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(BadInput, match=r"Cannot write to .*file.*\n.*--out"):
        compare(arm("tpe", [1.0]), tmp_path / "file")


@pytest.mark.parametrize("plateaus", [False, True])
def test_identical_arms_seldom_get_a_winner(plateaus):
    rng, claims, repeats = np.random.default_rng(100), 0, 400
    for _ in range(repeats):
        scores = rng.normal(size=(4, 5)) + plateaus * 30 * rng.integers(2, size=(4, 5))
        pairs = differences({str(i): dict(enumerate(row)) for i, row in enumerate(scores)})
        claims += any(pair.clear for pair in pairs)
    assert claims / repeats < 0.07  # 5%, and two standard errors


def test_an_interval_from_five_studies_covers_the_truth():
    samples = np.random.default_rng(100).normal(size=(600, 5))
    intervals = map(ranking.mean_interval, samples)
    assert 0.93 < np.mean([each.low <= 0 <= each.high for each in intervals]) < 0.98


def test_the_robust_statistics():
    assert ranking.interquartile_mean([100, 1, 2, 3, -50]) == 2
    assert ranking.probability_of_improvement([1, 3], [1, 2]) == 0.625
