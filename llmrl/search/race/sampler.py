"""The next settings to explore."""

from collections.abc import Sequence

from numpy.random import Generator

from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadValue
from llmrl.core.knobs import Value
from llmrl.core.space import Space
from llmrl.search.race.runs import BASELINE, Run


def suggest(space: Space, runs: Sequence[Run], rng: Generator) -> dict[str, Value] | None:
    """A value for every knob, allowed by `space` and not yet in `runs`; None if none is found.

    `runs` must hold a run of the baseline, in any state.
    """
    baseline = Candidate(next(run.values for run in runs if run.candidate == BASELINE))
    knobs = [knob for knob in space.tunable(baseline).values() if knob.is_scalar]
    for _ in range(100):
        drawn = {knob.name: knob.from_unit(rng.random()) for knob in knobs}
        try:
            values = dict(space.candidate({**baseline.values, **drawn}).values)
        except BadValue:
            continue
        if all(run.values != values for run in runs):
            return values
    return None
