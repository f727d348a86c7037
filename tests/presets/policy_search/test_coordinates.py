import numpy as np
import pytest

from llmrl.core.knobs import Knob
from llmrl.presets.policy_search.coordinates import LinearCoordinates

CENTRE, STEPS = np.array([-0.5, 0.02]), np.array([0.3, 1.0, 0.1])


def outputs(rows, observations):
    return observations @ rows[:-1] + rows[-1]


@pytest.mark.parametrize("argmax", [True, False])
def test_folding_back_changes_no_action(argmax):
    rng = np.random.default_rng(0)
    coordinates = LinearCoordinates(
        Knob("agent.params", "", "vector", -6, 6, size=9), argmax, CENTRE, STEPS
    )
    point, seen = rng.normal(size=9), rng.normal(size=(200, 2))
    meant = outputs(point.reshape(3, 3) * STEPS[:, None], seen - CENTRE)
    for policy in (
        coordinates.policy(point),
        coordinates.policy(coordinates.point(coordinates.policy(point))),
    ):
        played = outputs(np.reshape(policy, (3, 3)), seen)
        if argmax:
            assert (played.argmax(axis=1) == meant.argmax(axis=1)).all()
            assert max(policy) == pytest.approx(6)
        else:
            assert played == pytest.approx(meant)
