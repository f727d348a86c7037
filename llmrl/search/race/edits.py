"""A race in which the model writes code: when it is asked, and which edit the sampler tunes.

The model is asked again as soon as most of its last variants have ended, or one has failed. It gets
about two thirds of the search while its variants lead, and else half. Of edits that tie, the
earliest leads, which keeps the patch short. Once four variants share the best score, the final test
gets up to twice its seeds. An edit is stopped early only against runs of the same code.
"""

from collections.abc import Sequence

from numpy.random import Generator

from llmrl.core.candidates import Candidate
from llmrl.core.knobs import Knob, Value
from llmrl.core.space import Space
from llmrl.search.race.runs import BASELINE, Run, advice_leads
from llmrl.search.race.split import Split
from llmrl.search.race.surrogate import Surrogate

_OPENING, _LATER = 4, 3  # variants in a reply
_HEAD_START = 6  # the trainings that the model's variants get before the sampler has its share
_CHANCES = 2  # the draws that new constants get, however their edit scored


def edits_wanted(
    runs: Sequence[Run], split: Split, answer: Sequence[str] | None, workers: int
) -> int:
    """How many variants to ask for now. `answer` has the ids of the last reply's, if there was one.

    Only the model can write the next edit, so it is asked as soon as it can learn from its last
    ones. It gets two thirds of the trainings while its variants lead, and else half.
    """
    left = max(int(split.search - split.race - sum(max(run.cost, _cost(run)) for run in runs)), 1)
    if answer is None:
        return min(max(_OPENING, workers - 1), max(split.explore // 2, 1))
    own = [run for run in runs if run.candidate in answer and not run.seed]
    if not any(run.state == "failed" for run in own):
        running = sum(run.state == "running" for run in own)
        if running and 2 * running >= len(own):
            return 0
    first = [run for run in runs if run.candidate != BASELINE and not run.seed]
    advised = sum(_cost(run) for run in first if run.advised)
    drawn = sum(_cost(run) for run in first if not run.advised)
    if advised > _HEAD_START + (1 + advice_leads(runs)) * drawn:
        return 0
    return min(max(_LATER, workers), left)


def edit_to_tune(
    space: Space, runs: Sequence[Run], rng: Generator
) -> tuple[Run, list[Knob]] | None:
    """A run with new code, and the knobs to draw around it. None leaves the baseline's code.

    A good reward with bad weights looks like a bad one. So an edit that declares constants has
    those tuned a few times even if it does not lead.
    """
    code = [knob.name for knob in space.knobs if knob.kind == "code"]
    baseline = next(run.values for run in runs if run.candidate == BASELINE)
    versions: dict[tuple[Value, ...], list[Run]] = {}
    for run in runs if code else ():
        if any(run.values[name] != baseline[name] for name in code):
            versions.setdefault(tuple(run.values[name] for name in code), []).append(run)
    ran = [run for run in runs if run.state in ("complete", "stopped")]
    if not any(run in ran for own in versions.values() for run in own):
        return None
    merit = Surrogate(space, runs).estimate()
    ran.sort(key=lambda run: (run.is_scored, merit.get(run.candidate, (-9.0,))[0]), reverse=True)
    leads = any(ran[0] in own for own in versions.values())
    for run in ran if not leads or rng.random() < 0.5 else ():
        own = versions.get(tuple(run.values[name] for name in code), [])
        if 0 < len({each.candidate for each in own}) <= _CHANCES:
            knobs = space.tunable(Candidate(run.values))
            if constants := [knob for name, knob in knobs.items() if name not in baseline]:
                return run, constants
    knobs = space.tunable(Candidate(ran[0].values))
    return (ran[0], [knob for knob in knobs.values() if knob.is_scalar]) if leads else None


def _cost(run: Run) -> float:
    """Rounded where it was timed, so that a replay asks its questions at the same points."""
    return {"stopped": run.cost, "failed": round(run.cost)}.get(run.state, 1.0)
