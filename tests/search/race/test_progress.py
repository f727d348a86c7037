from dataclasses import replace

import pytest

from llmrl.core.race import TrainingRun
from llmrl.core.trials import CurvePoint, Outcome
from llmrl.search.race.progress import Length
from tests.support.races import race_spec


def logged(candidate, points, seconds, complete=True):
    curve = tuple(CurvePoint(None, seconds * (n + 1) / points, 0.0) for n in range(points))
    run = replace(TrainingRun(1, candidate, 0, False, 0), curve=curve, points=points)
    outcome = Outcome({"score": 0.0}, 0) if complete else None
    return replace(
        run, seconds=seconds, outcome=outcome, state="complete" if complete else "stopped"
    )


@pytest.mark.parametrize(("other_points", "share"), [(80, 0.75), (50, 0.3)])
def test_with_no_steps_lines_count_only_if_every_training_logs_as_many(
    tmp_path, other_points, share
):
    spec = race_spec(tmp_path)
    knob = next(iter(spec.baseline.values))
    variant = replace(spec.baseline, values={**spec.baseline.values, knob: 0.123})
    # The baseline's first run was slow, as on a cold or busy machine.
    length = Length.of(spec, [logged(spec.baseline, 80, 10), logged(variant, other_points, 4)])
    stopped = logged(variant, 60, 3, complete=False)
    assert length.cost(stopped) == pytest.approx(share)
    assert length.shares(stopped)[-1] == pytest.approx(share)
