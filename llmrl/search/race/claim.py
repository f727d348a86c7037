"""From the runs of a race's sealed test to the study's claim."""

import math
from collections.abc import Sequence
from dataclasses import replace

from llmrl.core.candidates import Candidate
from llmrl.core.errors import Halt
from llmrl.core.events import VariantJudged
from llmrl.core.race import TrainingRun
from llmrl.core.record import Record
from llmrl.core.trials import summarize
from llmrl.core.verdicts import Finalist, Interval, SealedTest
from llmrl.search import phrases
from llmrl.search.race.budget import ablation_trainings
from llmrl.search.race.runs import Run
from llmrl.search.race.sealed import compare
from llmrl.search.race.standings import Standings, guardrail_words

_NO_GAIN = Interval(0.0, 0.0, 0.0)
_FEWEST_SEEDS = 2


def conclude(
    record: Record,
    finalist: Candidate,
    sealed: Sequence[TrainingRun],
    standings: Standings,
    search: Sequence[Run],
) -> SealedTest:
    """The baseline stands unless the finalist measures better and keeps within the guardrails."""
    spec, aim = record.spec, record.spec.objective
    sealed = sorted(sealed, key=lambda run: run.seed)
    old, new = (
        [run.outcome for run in sealed if run.outcome and run.candidate.id == arm.id]
        for arm in (spec.baseline, finalist)
    )
    failure = next((run.failure for run in sealed if run.failure), None)
    arms = [old] if failure or finalist == spec.baseline else [old, new]
    if missing := sum(max(_FEWEST_SEEDS - len(arm), 0) for arm in arms):
        raise _too_little_left(record, missing)
    if len(arms) > 1:  # a cap that cut the test short may have left one arm a seed ahead
        seeds = min(len(old), len(new))
        old, new = old[:seeds], new[:seeds]
    baseline = summarize(old)
    drawings = {"baseline": old[0].drawing, "best": old[0].drawing} if old[0].drawing else {}
    stands = SealedTest(
        len(record.cycles), spec.baseline.id, baseline, baseline, _NO_GAIN, drawings
    )
    if failure:
        words = phrases.failed(failure, "on a test seed")
        return replace(stands, note=f"The finalist {words} So the baseline stands.")
    if finalist == spec.baseline:
        return stands
    if rail := standings.broken_guardrail(new, old):
        words = guardrail_words(rail, new, old)
        return replace(stands, note=f"With the finalist, {words}. So the baseline stands.")
    scores = ([aim.sign * outcome.metrics[aim.metric] for outcome in arm] for arm in (new, old))
    found = compare(next(scores), next(scores), search, len(record.tests) + 1, finalist.id)
    stands = replace(
        stands,
        confidence=found.confidence,
        smallest_gain=found.smallest_gain,
        further_trainings=found.further_trainings,
    )
    if found.gain.mean < 0:
        return replace(stands, finalist=Finalist(finalist, summarize(new), found.gain))
    drawings = {**drawings, "best": new[0].drawing} if drawings else {}
    return replace(
        stands, best_id=finalist.id, best=summarize(new), gain=found.gain, drawings=drawings
    )


def finalist_verdict(
    record: Record, standings: Standings, finalist: Candidate, test: SealedTest
) -> VariantJudged | None:
    """The one verdict of a race that rests on proof. None if no variant reached the test."""
    gain = test.tested_gain
    reason = test.note or (
        f"in the sealed test it gained {gain.mean:+.4g} "
        f"({100 * test.confidence:g}% interval {gain.low:.4g} to {gain.high:.4g})"
    )
    for cycle in record.cycles:
        for index, patch in enumerate(cycle.proposal.patches):
            if patch.candidate.id == finalist.id:
                result = replace(standings.judge(finalist), verdict=test.verdict, reason=reason)
                return VariantJudged(cycle.number, index, result, gain)
    return None


def _too_little_left(record: Record, missing: int) -> Halt:
    budget, spent = record.budget, record.spent
    missing += ablation_trainings(record.spec)
    caps = [f"budget.trainings={math.ceil(spent.trainings + missing)}"] * bool(budget.trainings)
    steps = spent.env_steps + missing * max(run.env_steps for run in record.race.runs)
    caps += [f"budget.env_steps={max(steps, budget.env_steps)}"] if budget.env_steps else []
    return Halt(
        "Runs that failed or were cut off have used up the final test's share of the budget.\n"
        f"Resume with at least {' '.join(caps)}."
    )
