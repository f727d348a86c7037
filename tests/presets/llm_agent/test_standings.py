from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from llmrl.core.budget import Spent
from llmrl.presets.llm_agent.preset import MODEL, RANDOM, Cell, Entry, PlayedRun
from llmrl.presets.llm_agent.standings import standings


def cell(leads, whole=True):
    def metrics(score):
        return {"score": score, "cumulative_reward": 0.0, "improvement": score}

    runs = [
        PlayedRun(n, n, 10, whole, {MODEL: metrics(lead), RANDOM: metrics(0.0)}, 0, 0, Spent())
        for n, lead in enumerate(leads)
    ]
    return Cell("a model", "an env", MODEL, tuple(Entry(Path(), run) for run in runs))


def test_an_interval_is_students_over_runs():
    leads = [1.0, 2.0, 4.0, 0.5]
    found = standings([cell(leads)])[0].over_random.interval
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_1samp(leads, 0).confidence_interval()
    )


def test_a_grid_of_players_that_only_guess_seldom_has_any_yes():
    rng = np.random.default_rng(0)
    grids = [standings([cell(rng.normal(size=10)) for _ in range(18)]) for _ in range(200)]
    answers = [{each.over_random.answer for each in grid} for grid in grids]
    assert sum("yes" in found for found in answers) <= 10
    assert sum("perhaps" in found for found in answers) > 40


def test_clear_leads_and_losses_are_named_but_three_equal_runs_prove_nothing():
    ahead = 5 + np.arange(10) / 10
    found = standings(
        [cell(ahead), cell(-ahead), cell([1.0] * 3), cell([9.0]), cell([1, 2], False)]
    )
    answers = [each.over_random and each.over_random.answer for each in found]
    assert answers == ["yes", "worse", "no", None]
