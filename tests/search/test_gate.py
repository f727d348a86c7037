"""The gates on made-up outcomes, where the truth is known. The benchmark uses real ones."""

from dataclasses import replace

import numpy as np
import pytest

from llmrl.core.candidates import Candidate
from llmrl.core.trials import WORST_QUARTILE, Failure, Outcome, summarize
from llmrl.core.verdicts import Guardrail, Objective
from llmrl.search.contest import Contest
from llmrl.search.gate import SequentialGate
from llmrl.search.statistics import Difference, look_levels, per_seed
from llmrl.search.threshold import ThresholdGate

GATE = SequentialGate(screen_seeds=8, looks=[8, 16, 32, 64], alpha=0.025, min_gain=0, futility=0.05)
SCORE = Objective("score", "maximize")
TRAPS = (Guardrail("trap_rate", "minimize", margin=0.05, limit=0.05),)


class World:
    """Each candidate's values are its true metrics. `fails` is (stage, replicate)."""

    def __init__(self, seed=0, noise=1.0):
        self.rng, self.noise, self.trials = np.random.default_rng(seed), noise, {}

    def __call__(self, stage, candidates, seeds, eval_episodes=None):
        rows = [[self.trial(c, stage, index) for index in range(seeds)] for c in candidates]
        return [next((r for r in row if isinstance(r, Failure)), row) for row in rows]

    def trial(self, candidate, stage, index):
        key, true = (candidate.id, stage, index), candidate.values
        if key not in self.trials:
            score = true.get(stage, true.get("score", 0.0)) + self.noise * self.rng.normal()
            metrics = {
                "score": score,
                **{n: true.get(n, 0.0) for n in ("trap_rate", "success_rate")},
            }
            failed = true.get("fails") == (stage, index)
            outcome = Outcome(metrics, 1, training_reward=score + true.get("bribe", 0.0))
            self.trials[key] = Failure("crash", "It crashed.") if failed else outcome
        return self.trials[key]

    def judge(self, *variants, gate=GATE, incumbent=None, objective=SCORE, guardrails=()):
        baseline = Candidate({"name": "baseline"})
        made = tuple(Candidate({"name": n, **values}) for n, values in enumerate(variants))
        holder = Candidate(incumbent) if incumbent else baseline
        rewritten = frozenset(c.id for c in made if "source" in c.values)
        return gate.judge(Contest(baseline, holder, made, objective, guardrails, self, rewritten))


def acceptance(cycles, *variants, **options):
    verdicts = [World(seed).judge(*variants, **options) for seed in range(cycles)]
    return np.mean([verdict.kind == "accepted" for verdict in verdicts])


def test_look_levels_spend_alpha_and_no_more():
    from scipy.special import ndtri

    levels = look_levels((8, 16, 32), 0.025)
    sums = np.random.default_rng(0).normal(size=(400_000, 4)).cumsum(axis=1)[:, [0, 1, 3]]
    crossed = (sums / np.sqrt([1, 2, 4]) > ndtri(1 - np.array(levels))).any(axis=1)
    assert crossed.mean() == pytest.approx(0.025, abs=0.001)
    assert look_levels((20,), 0.05) == pytest.approx((0.05,))


@pytest.mark.parametrize("objective", [SCORE, Objective(WORST_QUARTILE, "maximize")])
def test_noise_is_seldom_accepted(objective):
    assert acceptance(1000, {}, {}, {}, objective=objective) < 0.05


def test_a_gain_of_one_deviation_is_usually_accepted():
    assert acceptance(300, {"score": 1.0}, {}, {}) > 0.8


def test_a_lucky_screen_is_not_enough():
    assert acceptance(200, {"screen": 5.0}) < 0.06


def test_clear_wins_and_hopeless_variants_stop_at_the_first_look():
    assert World().judge({"score": 9.0}).confirmed.seeds == 8
    hopeless = World().judge({"screen": 9.0, "confirm": -3.0})
    assert (hopeless.kind, hopeless.confirmed.seeds) == ("rejected", 8)


def test_inconclusive_says_what_could_be_detected_and_how_many_seeds_would_do():
    verdicts = [World(seed).judge({"screen": 5.0, "confirm": 0.2}) for seed in range(20)]
    unsure = next(verdict for verdict in verdicts if verdict.kind == "inconclusive")
    assert unsure.gain.low < 0 < unsure.gain.mean
    assert "could detect a gain of" in unsure.reason and "seeds would show" in unsure.reason
    # The textbook sample size for half a standard deviation, at 80% power.
    assert Difference(0.5, 1.0, 8).seeds_to_show(0, 0.025) == 34


def test_gains_and_losses_that_cancel_leave_no_rounding_error():
    assert Difference.of([0.1, 0.2, 0.0], [0.0, 0.0, 0.3]).mean == 0


def test_a_real_gain_below_the_smallest_worthwhile_one_is_rejected():
    verdict = World(noise=0.01).judge({"score": 0.5}, gate=replace(GATE, min_gain=1.0))
    assert verdict.kind == "rejected" and "smallest worthwhile" in verdict.reason


def test_an_objective_can_be_minimized():
    verdict = World().judge(
        {"score": 5.0}, {"score": -5.0}, objective=Objective("score", "minimize")
    )
    assert (verdict.kind, verdict.nominee) == ("accepted", 1)
    assert verdict.gain.low > 0 and verdict.reason.startswith("score -")


def test_a_variant_that_breaks_a_guardrail_gives_way_to_one_that_keeps_it():
    verdict = World().judge({"score": 9.0, "trap_rate": 0.4}, {"score": 5.0}, guardrails=TRAPS)
    assert (verdict.kind, verdict.nominee) == ("accepted", 1)
    assert "trap rate rose from 0.00 to 0.40" in verdict.variants[0].reason


def test_small_losses_cannot_add_up():
    step = {"score": 5.0, "trap_rate": 0.04}
    assert World().judge(step, guardrails=TRAPS).kind == "accepted"
    second = World().judge({"score": 10.0, "trap_rate": 0.08}, incumbent=step, guardrails=TRAPS)
    assert second.kind == "rejected" and "since the baseline" in second.reason


@pytest.mark.parametrize("where", [("smoke", 0), ("screen", 7), ("confirm", 7)])
def test_one_failed_seed_disqualifies_a_variant(where):
    verdict = World().judge({"score": 100.0, "fails": where, "source": ""})
    assert verdict.kind == "invalid" and verdict.variants[0].failure.kind == "crash"


def test_an_incumbent_that_fails_is_rolled_back():
    verdict = World().judge({"score": 9.0}, incumbent={"fails": ("confirm", 3)})
    assert verdict.rollback and verdict.kind == "invalid"


def test_with_no_variance_the_sign_test_decides():
    assert World(noise=0).judge({"score": 0.01}).kind == "accepted"
    few = World(noise=0).judge({"score": 0.01}, gate=replace(GATE, looks=[3]))
    assert few.kind == "inconclusive" and "6 seeds" in few.reason
    same = World(noise=0).judge({})
    assert (same.kind, same.variants[0].flags) == ("rejected", ("no_effect",))
    assert World(noise=0).judge({"score": 0.1 + 0.2}, incumbent={"score": 0.3}).kind == "rejected"


def test_reward_hacking_needs_both_a_rising_reward_and_a_falling_score():
    verdict = World().judge({"score": -5.0, "bribe": 20.0}, {"score": -5.0}, {"bribe": 20.0})
    assert ["reward_hacking" in entry.flags for entry in verdict.variants] == [True, False, False]


def test_the_worst_quartile_is_the_mean_of_its_per_seed_values():
    (outcomes,) = World()("screen", [Candidate({})], 10)
    expected = summarize(outcomes).metrics[WORST_QUARTILE]
    assert np.mean(per_seed(outcomes, WORST_QUARTILE)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("variant", "kind"),
    [
        ({"success_rate": 0.1, "score": -1.0}, "accepted"),
        ({"success_rate": -0.1, "score": 9.0}, "rejected"),
        ({"success_rate": 0.1, "trap_rate": 0.1}, "rejected"),
        ({"score": 0.1}, "accepted"),
        ({"score": 0.09}, "rejected"),
    ],
)
def test_the_threshold_rule(variant, kind):
    assert World(noise=0).judge(variant, gate=ThresholdGate(1, 10, 0, 0.1, 0)).kind == kind


def test_a_clear_loser_leaves_the_screen_early():
    world = World(noise=0.1)
    verdict = world.judge({"score": -3.0}, {"score": 1.0}, gate=replace(GATE, first_seeds=2))
    assert [entry.measurement.seeds for entry in verdict.variants] == [2, 8]
    assert "dropped after 2 seeds" in verdict.variants[0].reason and verdict.kind == "accepted"
    assert sum(stage == "screen" for _, stage, _ in world.trials) == 8 + 2 + 8
