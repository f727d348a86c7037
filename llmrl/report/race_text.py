"""A race in words: its runs, its finalist, and what its test can and cannot tell."""

import math
import re

from llmrl.core.bounds import Bounds
from llmrl.core.candidates import USER, Candidate, Patch, largest_changes
from llmrl.core.race import PlannedTest, TrainingRun
from llmrl.core.record import Cycle, Record
from llmrl.core.text import count
from llmrl.core.trials import summarize
from llmrl.core.verdicts import SealedTest
from llmrl.report import study_text
from llmrl.report.formatting import figure, safe_line

_CHANGES_SHOWN = 3
_AFFORDABLE = 5  # times the trainings so far
_LONGER = 1.25  # times the baseline's steps


def result(record: Record, run: TrainingRun) -> str:
    """`score 0.412`, `stopped at 30%`, or why it has no result."""
    if run.outcome:
        return study_text.figures(record.spec, run.outcome.metrics)
    if run.state == "stopped":
        return f"stopped at {run.cost:.0%}"
    if run.failure is None:
        return "cut off"
    lines = run.failure.message.strip().splitlines()
    last = lines[-2:] if run.failure.kind in ("exit", "tests") else lines[-1:]  # its last words
    again = ", to be tried again" * (run.state == "retried")
    return f"failed ({run.failure.kind}){again}: {safe_line(' '.join(last), 160)}"


def subject(record: Record, run: TrainingRun) -> str:
    """What a run trained."""
    found = study_text.origin(record, run.candidate)
    if record.spec.sides:
        return f"{'B' if found else 'A'}, seed {run.seed + 1}"
    if run.sealed:
        return f"{'best variant' if found else 'baseline'}, held-out seed {run.seed + 1}"
    if not found:
        return f"baseline, seed {run.seed + 1}"
    if run.seed:
        return f"{_name(record, run.candidate)} again, seed {run.seed + 1}"
    knobs = {knob.name: knob for knob in record.spec.knobs}
    parent = _parent(record, *found)
    changes = largest_changes(parent, run.candidate, knobs, _CHANGES_SHOWN)
    changes = re.sub(r"(^|, )agent\.(?!py\b)", r"\1", changes)
    if parent != record.spec.baseline:
        changes = f"{_name(record, parent)} with {changes}"
    return f"{_name(record, run.candidate)} {found[1].author}: {changes}"


def _parent(record: Record, cycle: Cycle, patch: Patch) -> Candidate:
    """The sampler draws around the baseline, or around an edit, which need not be the leader."""
    spec, ran = record.spec, [run.candidate for run in record.race.runs if run.counts]
    if patch.author == USER:
        return spec.baseline
    if patch.author != "sampler":
        return cycle.parent if cycle.parent in ran else spec.baseline
    code = {knob.name for knob in spec.knobs if knob.kind == "code"}
    others = (each for each in (spec.baseline, *ran) if each != patch.candidate)
    alike = (each for each in others if code.isdisjoint(patch.candidate.changes_from(each)))
    return next(alike, spec.baseline)


def finalist(record: Record, test: PlannedTest) -> str:
    if test.finalist == record.spec.baseline:
        if not record.cycles:
            return "none, as no variant could be afforded. Resume with a larger budget."
        guarded = " within the guardrails" * bool(record.spec.guardrails)
        return f"none, as no variant trained to its end{guarded}"
    seen = study_text.glance(record.spec, summarize(record.race.outcomes(test.finalist)))
    return (
        f"{_name(record, test.finalist)}, with {seen}. Those runs chose it among the "
        f"variants, so it now meets the baseline on {count(test.seeds, 'held-out seed')}."
    )


def result_rows(record: Record) -> list[tuple[str, str]]:
    """What stands beneath a race's claim."""
    if not (record.race.tests and (test := record.test)):
        return []
    rows = []
    plan = record.race.tests[-1]
    if record.spec.sides and record.stopped and record.stopped.final:
        return []
    if test.baseline.seeds < plan.seeds and not (test.note or record.spec.sides):
        planned = count(plan.seeds, "seed")
        rows.append(
            ("test", f"Runs that failed or were cut off left too little for all {planned}.")
        )
    if words := _longer_training(record, plan.finalist):
        rows.append(("warning", words))
    gain = test.tested_gain
    if test.smallest_gain is not None and gain.low <= 0 <= gain.high:
        reach = f"This test could prove a gain of about {figure(test.smallest_gain)} or more."
        if test.smallest_gain > Bounds.of_test(record.spec, test).width:
            reach = "This test had too few seeds to be likely to prove even the largest gain."
        if gain.mean > 0:
            rows.append(("to settle", f"{reach} {_further_trainings(record, test)}."))
        else:
            rows.append(("test", reach))
    if earlier := len(record.tests) - 1:
        level = f"{100 * test.confidence:g}%"
        rows.append(
            ("tests", f"The interval is {level}, to allow for {count(earlier, 'earlier test')}.")
        )
    return rows


def _further_trainings(record: Record, test: SealedTest) -> str:
    more, spent = test.further_trainings, record.spent.trainings
    if not more or more > _AFFORDABLE * spent:
        return "A gain as small as this one would take many times this budget to prove"
    words = (
        f"As a rough guess from {count(test.baseline.seeds, 'seed')}, a true gain of this size "
        f"would take about {more} further trainings"
    )
    resume = f": resume with budget.trainings={math.ceil(spent + more)}"
    return words + resume * bool(record.budget.trainings)


def _longer_training(record: Record, finalist: Candidate) -> str:
    """An edit can buy its gain with more steps, which the user could have had without it."""
    baseline, runs = record.spec.baseline, [run for run in record.race.runs if run.outcome]
    old, new = (
        max((run.step or 0 for run in runs if run.candidate.id == side.id), default=0)
        for side in (baseline, finalist)
    )
    if record.spec.setup.same_files(finalist, baseline) or not 0 < _LONGER * old < new:
        return ""
    return f"The edited code trained for {new:,} steps, and the baseline for {old:,}."


def _name(record: Record, candidate: Candidate) -> str:
    """The prompt's name for it, which the model's explanations use."""
    return f"#{record.variant_number(candidate)}"
