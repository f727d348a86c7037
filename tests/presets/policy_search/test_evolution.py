from types import SimpleNamespace

import numpy as np

from llmrl.core.knobs import Knob
from llmrl.presets.policy_search.evolution import MEMO_FORMAT, Evolution, Settings

ZEROS, ADVICE = (0.0, 0.0, 0.0), (-5.0, -5.0, -5.0)


def measured(vector, score, seeds):
    """What a policy sees depends on the policy, so advice could shift the normalisation."""
    seen = SimpleNamespace(mean=np.array(vector[:2]) / 10, variance=np.full(2, 0.5))
    return SimpleNamespace(
        seeds=seeds, metrics={"score": score}, spread={"score": 1.0}, observations=seen
    )


def start(adviser):
    evidence = SimpleNamespace(
        baseline=SimpleNamespace(values={"agent.params": ZEROS}),
        baseline_measurement=measured(ZEROS, 0.0, 20),
        problem=SimpleNamespace(optimum=None, observation_space="Box", action_space="Box"),
        objective=SimpleNamespace(metric="score", sign=1),
        space=SimpleNamespace(knobs=[Knob("agent.params", "", "vector", -6, 6, size=3)]),
    )
    return Evolution(evidence, Settings(None, 1.0, True, None, adviser, 10_000), 0)


def play(search, score, episodes, memo_format=MEMO_FORMAT):
    """The steps that so many more episodes take."""
    steps = []
    while episodes > 0:
        steps.append(step := search.step)
        vector, seeds = step.vector or ADVICE, min(step.seeds, 20)
        episodes -= seeds
        patch = SimpleNamespace(candidate=SimpleNamespace(values={"agent.params": vector}))
        variant = SimpleNamespace(measurement=measured(vector, score(vector), seeds))
        memo = {"format": memo_format, "point": step.point}
        search.read(
            SimpleNamespace(
                number=len(steps),
                proposal=SimpleNamespace(patches=[patch], memo=memo),
                verdict=SimpleNamespace(variants=[variant]),
            )
        )
    return steps


def slope(vector):
    return 100 * vector[1]


def with_peak(height):
    """The slope, and a hill around the advice that is too far off for CMA-ES to find."""

    def score(vector):
        distance = np.abs(np.subtract(vector, ADVICE)).sum()
        return max(slope(vector), height * (1 - distance / 4))

    return score


def test_poor_advice_costs_one_screen_and_changes_nothing_else():
    asked, *rest = play(start("llm"), slope, 1020)
    assert asked.author == "llm" and rest == play(start(""), slope, 1000)


def test_advice_that_leads_only_at_first_is_recommended_then_but_never_followed():
    search, score = start("llm"), with_peak(300)
    steps = play(search, score, 70)
    assert search.favourite.vector == ADVICE
    steps += play(search, score, 600)
    assert search.favourite.merit() > 300
    assert {step.author for step in steps[1:]} == {"cmaes"}


def test_advice_that_stays_ahead_is_refined():
    search = start("llm")
    steps = play(search, with_peak(5000), 400)
    assert steps[-1].author == "llm+cmaes" and search.favourite.merit() == 5000


def test_a_hybrid_of_the_first_format_starts_again_but_plain_cmaes_goes_on():
    assert {step.author for step in play(start("llm"), slope, 100, memo_format=1)} == {"llm"}
    assert play(start(""), slope, 100, memo_format=1) == play(start(""), slope, 100)


def test_progress_is_recommended_after_a_close_contest_has_spent_the_finalists_share():
    search = start("")
    steps = play(search, lambda vector: 0.01 * vector[1], 330)
    assert all(step.seeds >= 20 for step in steps[-14:])
    play(search, slope, 400)
    assert search.favourite.merit() > 100
