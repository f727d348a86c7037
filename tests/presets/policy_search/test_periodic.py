from dataclasses import replace

import numpy as np

from llmrl.core.budget import Budget
from llmrl.core.events import BudgetRaised
from llmrl.core.trials import Outcome
from llmrl.presets.policy_search.state import ScreensState
from llmrl.search.journal import Journal
from tests.support.policies import BALANCER, script, search, spec_of

POOR = [0, 0, 0, 0, 0, 0, 0, 0, 1, 0]


def test_cycles_only_screen_and_the_best_seen_is_confirmed_before_the_test(tmp_path):
    replies = script(tmp_path, BALANCER, POOR)
    record = search(tmp_path, spec_of("budget.cycles=2", "proposer.warmup=0", *replies))
    assert [cycle.parent for cycle in record.cycles] == [record.spec.baseline] * 2
    assert [cycle.verdict.variants[0].measurement.seeds for cycle in record.cycles] == [20, 4]
    (found,) = ScreensState.of(record).confirmations
    assert (found.after_cycle, found.cycle, found.kind, found.final) == (2, 1, "accepted", True)
    assert [cycle.verdict.kind for cycle in record.cycles] == ["accepted", "rejected"]
    assert record.test.best_id == ScreensState.of(record).best_screen(record)[0].id


def test_luck_on_the_screen_is_seldom_accepted(tmp_path):
    def noise(setup, trial):
        rng = np.random.default_rng([trial.seed, int(trial.candidate.id, 16)])
        return Outcome({"score": rng.normal()}, 1)

    settings = ["budget.cycles=12", "gate.screen_seeds=4", "gate.final_looks=[8]", "test_seeds=2"]
    spec = spec_of("proposer=random", *settings)
    records = [
        search(tmp_path / str(s), replace(spec, seed=s), play=noise) for s in range(100, 140)
    ]
    assert (
        np.mean(
            [ScreensState.of(record).best_screen(record)[1].metrics["score"] for record in records]
        )
        > 0.5
    )
    assert sum(len(ScreensState.of(record).confirmations) for record in records) > 30
    assert sum(len(record.accepted) - 1 for record in records) <= 3


def test_confirmations_recur_and_a_raised_cap_reopens_the_search(tmp_path):
    settings = ["gate.every=100", "gate.looks=[8]", "budget.episodes=300"]
    spec = spec_of("proposer=random", "env=navigation", *settings)
    first = search(tmp_path, spec)
    assert not ScreensState.of(first).confirmations[0].final
    assert "budget.episodes=300" in first.stopped.reason
    Journal(tmp_path, spec).add(BudgetRaised(Budget(cycles=8000, episodes=400)))
    second = search(tmp_path, spec)
    assert first.episodes < second.episodes <= 400 and len(second.tests) == 2


def test_a_cap_on_steps_pays_for_the_warm_up_and_the_last_confirmation(tmp_path):
    cap = (20 + 20 + 3 + 16 + 40) * 500
    settings = [f"budget.env_steps={cap}", "gate.final_looks=[8]", *script(tmp_path, BALANCER)]
    record = search(tmp_path, spec_of(*settings))
    assert len(ScreensState.of(record).warmup) == 3 and len(record.accepted) == 2
    assert record.spent.env_steps <= cap
