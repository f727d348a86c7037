import numpy as np
import pytest

from llmrl.search.race.runs import BASELINE, Run
from llmrl.search.race.sealed import compare, level, noise, smallest_gain


def outcomes(new, old, seeds, test=1, studies=1000):
    """`new` and `old` draw so many scores of an arm."""
    rng = np.random.default_rng(0)
    return [compare(new(rng, seeds), old(rng, seeds), test=test) for _ in range(studies)]


def normal(mean, deviation=1.0):
    return lambda rng, size: rng.normal(mean, deviation, size)


def bimodal(success):
    return lambda rng, size: (rng.random(size) < success) + rng.normal(0, 0.01, size)


def share(found, verdict):
    return np.mean([each.verdict == verdict for each in found])


@pytest.mark.parametrize("seeds", [3, 4, 6])
@pytest.mark.parametrize("arm", [normal(0), bimodal(0.5), bimodal(0.8)])
def test_equal_arms_are_seldom_told_apart(arm, seeds):
    assert share(outcomes(arm, arm, seeds), "gain") <= 0.035


def test_the_interval_covers_with_unequal_variances():
    found = outcomes(normal(2, 3), normal(0, 0.3), seeds=4)
    assert np.mean([each.gain.low <= 2 <= each.gain.high for each in found]) >= 0.93


def test_a_finalist_that_sometimes_collapses_is_not_oversold():
    found = outcomes(bimodal(0.8), normal(0, 0.01), seeds=4)
    assert np.mean([each.gain.low <= 0.8 for each in found]) >= 0.97


@pytest.mark.parametrize(("seeds", "test"), [(3, 1), (4, 1), (10, 1), (6, 3)])
def test_the_smallest_gain_is_proven_about_four_times_in_five(seeds, test):
    found = outcomes(normal(smallest_gain(1.0, seeds, test)), normal(0), seeds, test)
    assert 0.75 <= share(found, "gain") <= 0.92


def test_four_seeds_prove_a_gain_or_a_loss_of_three_deviations():
    assert share(outcomes(normal(3), normal(0), 4), "gain") >= 0.8
    assert share(outcomes(normal(-3), normal(0), 4), "loss") >= 0.8


def test_any_number_of_tests_share_five_percent():
    assert level(1) == 0.025 and sum(map(level, range(1, 50))) <= 0.05
    first, third = (compare([3, 4, 5], [0, 1, 1], test=test) for test in (1, 3))
    assert third.confidence == 0.9875 and third.gain.low < first.gain.low


def test_an_open_result_says_what_would_settle_it():
    found = compare([1.0, 3.0, 2.0], [0.0, 2.0, 1.0])
    assert found.verdict == "open"
    settled = outcomes(normal(1), normal(0), found.further_trainings // 2, test=2)
    assert share(settled, "gain") >= 0.75
    assert compare([1.0, 2.0], [2.0, 1.0]).further_trainings is None


def test_search_runs_widen_the_interval_but_never_move_it():
    new, old = [1.0, 1.1, 0.9], [0.0, 0.1, -0.1]
    alone = compare(new, old)
    for name, score in (("best", 5.0), (BASELINE, -5.0)):
        found = compare(new, old, [Run(name, {}, 0, "complete", score=score)], finalist="best")
        assert found.gain.mean == alone.gain.mean and found.gain.low < 0 < alone.gain.low
    assert compare(new, old, [Run("best", {}, 0, "complete", score=1.0)], finalist="best") == alone


def test_rounding_error_is_no_gain():
    assert compare([0.1 + 0.2] * 3, [0.3] * 3).verdict == "open"


def test_the_noise_comes_from_repeats_alone():
    scores = [("a", 0.0), ("b", 50.0), ("a", 2.0), ("b", 52.0)]
    runs = [Run(name, {}, 0, "complete", score=score) for name, score in scores]
    assert noise(runs[:3]) is None and noise(runs) == pytest.approx(2**0.5)
