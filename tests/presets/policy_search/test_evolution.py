from types import SimpleNamespace

import numpy as np

from llmrl.core.knobs import Knob
from llmrl.presets.policy_search.evolution import Evolution, Plan

ZEROS, NO_BETTER = (0.0, 0.0, 0.0), (0.1, 0.0, 0.0)


def measured(vector, seeds):
    """A slope along the second weight. The advice leads by too little for a quick contest."""
    score = 100 * vector[1] + 0.1 * (vector == NO_BETTER)
    seen = SimpleNamespace(mean=np.zeros(2), variance=np.ones(2))
    return SimpleNamespace(
        seeds=seeds, metrics={"score": score}, spread={"score": 1.0}, observations=seen
    )


def test_progress_is_recommended_after_a_close_contest_has_spent_the_finalists_share():
    evidence = SimpleNamespace(
        baseline=SimpleNamespace(values={"agent.params": ZEROS}),
        baseline_measurement=measured(ZEROS, 20),
        problem=SimpleNamespace(optimum=None, observation_space="Box", action_space="Box"),
        objective=SimpleNamespace(metric="score", sign=1),
        space=SimpleNamespace(knobs=[Knob("agent.params", "", "vector", -6, 6, size=3)]),
    )
    search, episodes = Evolution(evidence, Plan(None, 1.0, True, None, "llm", 10_000), 0), []
    while sum(episodes) < 700:
        vector = search.step.vector or NO_BETTER
        episodes.append(min(search.step.seeds, 20))
        patch = SimpleNamespace(candidate=SimpleNamespace(values={"agent.params": vector}))
        variant = SimpleNamespace(measurement=measured(vector, episodes[-1]))
        search.read(
            SimpleNamespace(
                number=len(episodes),
                proposal=SimpleNamespace(patches=[patch], memo={"point": search.step.point}),
                verdict=SimpleNamespace(variants=[variant]),
            )
        )
    assert episodes[:15] == [20] * 15
    assert search.finals.favourite.merit() > 100
