import random
from dataclasses import replace

import pytest

from llmrl.search.race.curves import late_level, level
from llmrl.search.race.runs import BASELINE, Run
from llmrl.search.race.stopping import should_stop


def curve(final, delay=0.0, points=10, noise=0.0, rng=None):
    """Flat at 0 until `delay`, then rising to `final` within 30% of the training."""
    shares = [(index + 1) / points for index in range(points)]
    return [
        (share, final * min(max(share - delay, 0) / 0.3, 1) + (rng.gauss(0, noise) if noise else 0))
        for share in shares
    ]


def train(whole, final, runs, **fields):
    """The run as it ends, if it is asked about at each twentieth of its curve."""
    name, every = str(len(runs)), max(len(whole) // 20, 1)
    for seen in range(every, len(whole), every):
        if should_stop(
            Run(**{"candidate": name, "values": {}, **fields}, curve=whole[:seen]), runs
        ):
            return Run(name, {}, state="stopped", curve=whole[:seen], cost=whole[seen - 1][0])
    return Run(name, {}, state="complete", curve=whole, score=final, cost=1.0)


def search(trainings):
    runs = []
    for whole, final in trainings:
        runs.append(train(whole, final, runs))
    return runs


@pytest.fixture
def field():
    return [
        Run(str(final), {}, state="complete", curve=curve(final), score=final)
        for final in (0.9, 0.1, 1.0, 0.5, 0.2)
    ]


def test_curves_compare_only_between_runs_of_the_same_code(field):
    assert train(curve(0.15), 0.15, field, code="edited").state == "complete"
    edited = [replace(run, code="edited") for run in field]
    assert train(curve(0.15), 0.15, edited).state == "complete"
    assert train(curve(0.15), 0.15, edited, code="edited").state == "stopped"


def test_a_clear_loser_stops_a_fifth_of_the_way_and_a_contender_goes_on(field):
    assert train(curve(0.15), 0.15, field).cost == 0.2
    assert train(curve(0.92), 0.92, field).state == "complete"


@pytest.mark.parametrize("fields", [{"candidate": BASELINE}, {"seed": 1}])
def test_the_baseline_and_a_leaders_further_seeds_always_finish(field, fields):
    assert train(curve(0.15), 0.15, field, **fields).state == "complete"


def test_nothing_stops_without_a_curve_or_without_finished_runs_to_judge_by(field):
    assert not should_stop(Run("new", {}), field)
    assert train(curve(0.15), 0.15, field[:2]).state == "complete"
    blind = [Run(run.candidate, {}, state="complete", score=run.score) for run in field]
    assert train(curve(0.15), 0.15, blind).state == "complete"


@pytest.mark.parametrize("floor", [0.0, -200.0, 0.1, 1 / 3])
def test_a_tie_never_stops_however_the_curves_are_logged(floor):
    rng, trainings = random.Random(0), []
    for _ in range(30):
        final, points = rng.random(), rng.choice([10, 13, 37, 200])
        sparse = [(share, floor + score) for share, score in curve(final, 0.9, points)]
        trainings.append((sparse, floor + final))
    assert {run.state for run in search(trainings)} == {"complete"}


def test_a_run_unlike_any_that_finished_is_left_to_show_how_it_ends():
    early = [(curve(final), final) for final in (0.5, 0.7, 0.4, 0.6, 0.45, 0.65)]
    slow = [(curve(final, delay=0.6), final) for final in (1.0, 0.9, 1.1)]
    assert {run.state for run in search(early + slow)[-3:]} == {"complete"}


def test_a_steady_slow_learner_goes_on_and_a_run_that_has_levelled_off_stops():
    early = [(curve(final), final) for final in (0.5, 0.7, 0.4, 0.6, 0.45, 0.65)]
    steady = [(share, share) for share, _ in curve(0.0)]
    assert search([*early, (steady, 1.0)])[-1].state == "complete"
    assert search([*early, (curve(0.2), 0.2)])[-1].cost <= 0.5


def kept_and_cost(draw, studies=30, size=25):
    """The share of each study's three best that finished, and a run's mean cost."""
    kept = cost = 0
    for seed in range(studies):
        rng = random.Random(seed)
        trainings = [draw(rng) for _ in range(size)]
        runs = search(trainings)
        best = sorted(range(size), key=lambda index: -trainings[index][1])[:3]
        kept += sum(runs[index].state == "complete" for index in best) / 3
        cost += sum(run.cost for run in runs) / size
    return kept / studies, cost / studies


def test_curves_that_foretell_the_score_save_much_and_lose_little():
    def honest(rng):
        final = rng.random()
        return curve(final, noise=0.03, rng=rng), final

    kept, cost = kept_and_cost(honest)
    assert kept >= 0.95 and cost <= 0.7


def test_slow_starters_that_end_best_are_kept():
    def slow_is_best(rng):
        final = rng.random()
        return curve(0.3 + final, delay=0.6 * final, noise=0.02, rng=rng), final

    assert kept_and_cost(slow_is_best)[0] >= 0.9


def test_a_knob_that_merely_delays_learning_loses_few_of_the_best():
    def delayed(rng):
        final = rng.random()
        return curve(final, delay=rng.choice([0, 0.5]), noise=0.02, rng=rng), final

    assert kept_and_cost(delayed)[0] >= 0.85


def test_a_sparse_reward_found_late_is_kept():
    def sparse(rng):
        final = rng.random() * (rng.random() < 0.3)
        return curve(final, delay=rng.uniform(0.3, 0.7)), final

    assert kept_and_cost(sparse)[0] >= 0.85


def test_single_noisy_episodes_are_averaged(field):
    rng = random.Random(0)
    assert train(curve(1.0, points=10_000, noise=1.0, rng=rng), 1.0, field).state == "complete"
    assert train(curve(0.15, points=10_000, noise=1.0, rng=rng), 0.15, field).cost <= 0.4


def test_a_level_is_the_same_however_often_the_curve_is_logged():
    often, seldom = ([(i / n, 2 * i / n) for i in range(1, n + 1)] for n in (1000, 7))
    assert level(often, 0.5) == pytest.approx(level(seldom, 0.5)) == pytest.approx(0.85)


def test_the_end_of_a_curve_is_averaged_unless_it_is_still_rising():
    noisy = [(i / 10, 1.0 + 0.5 * (-1) ** i) for i in range(1, 11)]
    assert late_level(noisy) == pytest.approx(1.0, abs=0.1)
    assert late_level(curve(1.0, delay=0.7)) >= 0.9
