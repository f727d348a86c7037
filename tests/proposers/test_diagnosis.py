"""The diagnosis, its remedies, and the proposer that follows them."""

from dataclasses import replace

import numpy as np
import pytest

from llmrl.core.knobs import Knob
from llmrl.core.patch_limits import PatchLimits
from llmrl.core.trials import Measurement
from llmrl.proposers.diagnosis import diagnose
from llmrl.proposers.roles import role_of
from tests.support.toy_study import all_judged, option, start

RISING = np.linspace(0, 100, 20)
LEVELLING = np.minimum(3 * RISING, 100)
COLLAPSING = np.concatenate([RISING[::2], [100, 90, 50, 20], [10] * 6])
FLAT = np.full(20, 20.0)
SCRIPT = {
    "lr": 0.001,
    "update_epochs": 4,
    "entropy_coef": 0.01,
    "ctrl_cost_weight": 0.5,
    "foo": 0.5,
}
KNOBS = [Knob(f"agent.{name}", "", low=0.0001, high=10, scale="log") for name in SCRIPT]


def trained(curve, terms=None, base=None, **logged):
    evidence = base or start(KNOBS, {f"agent.{name}": value for name, value in SCRIPT.items()})
    series = {name: tuple(values) for name, values in logged.items()}
    metrics = {"score": float(curve[-1])}
    found = Measurement(1, metrics, {}, tuple(map(float, curve)), terms=terms or {}, logged=series)
    return replace(evidence, measurement=found, baseline_measurement=found)


def names(evidence):
    return [symptom.name for symptom in diagnose(evidence)]


@pytest.mark.parametrize("offset", [0, -500])
@pytest.mark.parametrize(
    ("curve", "name"),
    [(RISING, "learning"), (LEVELLING, "stalled"), (COLLAPSING, "collapse"), (FLAT, "flat")],
)
def test_a_noisy_curve_is_named_by_its_shape(curve, name, offset):
    noises = np.random.default_rng(0).normal(0, 4, (100, 20))
    found = [names(trained(curve + offset + noise)) for noise in noises]
    assert found.count([name]) >= 90


def test_a_score_to_minimize_is_learning_when_it_falls():
    evidence = trained(-RISING)
    lower = replace(evidence, objective=replace(evidence.objective, goal="minimize"))
    assert names(evidence) == ["collapse"] and names(lower) == ["learning"]


@pytest.mark.parametrize(
    ("curve", "logged", "found"),
    [
        (LEVELLING, {"entropy_loss": [-0.69, -0.1, -0.01, -0.01]}, ["entropy_gone"]),
        (LEVELLING, {"entropy": [0.69, 0.6, 0.5, 0.4]}, []),
        (LEVELLING, {"approx_kl": [0.01, 0.2, 0.1]}, ["large_updates"]),
        (LEVELLING, {"approx_kl": [0.01, 0.01], "clipfrac": [0.1, 0.1]}, []),
        (RISING, {"approx_kl": [0.0001, 0.0002]}, ["small_updates"]),
        (RISING, {"explained_variance": [0.0, 0.02]}, ["poor_critic"]),
        (COLLAPSING, {"qf1_loss": [1, 2, 50, 9000]}, ["diverging"]),
        (RISING, {"qf1_loss": [1, 2, 50, 9000]}, []),
        (RISING, {"reward_ctrl": [-90, -80], "reward_goal": [1, 2]}, ["drowning"]),
        (RISING, {"reward_ctrl": [-1, -1], "reward_goal": [90, 99]}, []),
        (RISING, {"success_rate": [0.1] * 10}, ["reward_hacking"]),
        (RISING, {"success_rate": RISING[::2] / 200}, []),
    ],
)
def test_the_other_series_are_read_by_their_usual_names(curve, logged, found):
    assert names(trained(curve, **logged))[1:] == found


def test_a_training_reward_that_rises_alone_is_named():
    terms = {"task": (5.0, 5.0, 5.0, 5.0), "bonus": (1.0, 4.0, 8.0, 12.0)}
    assert names(trained(FLAT, terms)) == ["flat", "reward_hacking"]
    assert names(trained(RISING, terms)) == ["learning"]


def test_without_a_curve_the_logged_return_serves_and_without_either_nothing_is_said():
    evidence = trained(FLAT, ep_rew_mean=RISING[::2])
    evidence = replace(evidence, measurement=replace(evidence.measurement, curve=()))
    assert names(evidence) == ["learning"] and names(start()) == []


@pytest.mark.parametrize(
    ("knob", "role"),
    [
        ("agent.actor_lr", ("step_size", 1)),
        ("agent.discount", ("discount", 1)),
        ("agent.target_network_frequency", ("target_speed", -1)),
        ("agent.end_e", ("late_exploring", 1)),
        ("envs/dock.py:crash_penalty", ("penalty", 1)),
        ("rewards.goal", ("task", 1)),
        ("rewards.approach_dist", (None, 1)),
        ("rewards.distance_weight", ("progress", 1)),
        ("agent.turn_cost", (None, 1)),
        ("env.train_extra_traps", (None, 1)),
    ],
)
def test_a_knobs_role_is_told_from_its_name(knob, role):
    assert role_of(knob)[:2] == role


def rules(evidence, n=3):
    return option("proposer", "rules").propose(evidence, n, np.random.default_rng(0))


def moves(patch):
    return {
        n.removeprefix("agent."): v > SCRIPT[n.removeprefix("agent.")]
        for n, v in patch.changes.items()
    }


def test_the_rules_move_each_knob_the_way_of_its_remedy():
    proposal = rules(trained(COLLAPSING, reward_ctrl=[-90, -80], reward_goal=[1, 2]))
    assert moves(proposal.patches[0]) == {"lr": False, "ctrl_cost_weight": False}
    assert "collapses" in proposal.explanation and "reward_ctrl" in proposal.explanation
    patches = rules(trained(RISING), 6).patches
    assert {move for p in patches for move in moves(p).items()} == {
        ("lr", True),
        ("update_epochs", True),
    }


def test_in_a_race_the_rules_spend_no_training_on_a_near_copy():
    evidence = replace(trained(COLLAPSING), trainings=20)
    knob = evidence.space.knobs_of(evidence.incumbent)["agent.lr"]
    places = sorted(knob.to_unit(p.changes["agent.lr"]) for p in rules(evidence, 6).patches)
    assert places and all(np.diff(places) >= 0.1)


def test_a_remedy_that_failed_is_dropped_and_a_race_then_goes_on_with_its_sampler():
    evidence = replace(trained(COLLAPSING), trainings=20)
    evidence = all_judged(evidence, rules(evidence), "explored")
    proposal = rules(evidence)
    assert not proposal.patches and not proposal.stop
    assert "guess" in rules(replace(evidence, trainings=None)).explanation


def test_the_rules_keep_to_a_patchs_limits_and_stop_at_the_optimum():
    evidence = trained(RISING)
    limited = replace(evidence, space=replace(evidence.space, limits=PatchLimits(2, {}, 0.2)))
    assert moves(rules(limited).patches[0]) == {"lr": True, "update_epochs": True}
    assert rules(replace(evidence, problem=replace(evidence.problem, optimum=101))).stop


def diagnosis(evidence, form):
    question = option("proposer", "llm", prompt=form).sample_question(evidence, 3)
    return question.render(question.history)[-1].content.partition("Diagnosis")[2].split("\n\n")[0]


def test_only_a_small_model_is_offered_remedies_and_those_are_new_in_each_cycle():
    evidence = trained(RISING)
    assert "still learning" in diagnosis(evidence, "full") and "agent." not in diagnosis(
        evidence, "full"
    )
    assert "raise agent.update_epochs or agent.lr." in diagnosis(evidence, "short")
    later = diagnosis(all_judged(evidence, rules(evidence, 6), "rejected"), "short")
    assert "did not help" in later and "agent.entropy_coef" in later
    assert "still learning" not in later and "agent.lr" not in later
