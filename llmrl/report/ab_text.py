"""The answer of `llmrl ab`, in words and as data.

The JSON has `verdict`, `metric`, `a` and `b` (each with `side` and `mean`), `gain` (`mean`, `low`
and `high`; better is positive), `scored_by` (`shared`, `a` or `each`), `files`, `confidence`,
`seeds`, `trainings`, `note` and `folder`. That folder is a study, in whose `summary.json` A is the
`baseline` and B is `best`. Each side's snapshot and trials are in `sides/a` and `sides/b`.
"""

from dataclasses import asdict
from typing import Any

from llmrl.core.record import Record
from llmrl.core.text import count
from llmrl.core.verdicts import SealedTest
from llmrl.report.formatting import figure

SCORES_ITSELF = (
    "Each side scores itself, with files or settings that differ, so a gain may come from an "
    "easier task or another measure."
)


def verdict(record: Record, test: SealedTest) -> str:
    """`better`, `worse`, `same`, `unsettled` or `failed`, each said of B."""
    if test.best_id == record.spec.baseline.id:
        return "failed"
    if test.gain.high < 0:
        return "worse"
    if test.gain.low > 0:
        return "unsettled" if test.note else "better"  # the note is of a guardrail
    return "same" if record.stopped and record.stopped.final else "unsettled"


def claim(record: Record, test: SealedTest) -> str:
    sides, metric, gain = record.spec.sides, record.spec.objective.metric, test.gain
    assert sides is not None
    a, b, seeds = f"A ({sides.a})", f"B ({sides.b})", count(test.baseline.seeds, "seed")
    before, after = (figure(side.metrics[metric]) for side in (test.baseline, test.best))
    numbers = (
        f"{metric} went from {before} to {after} on {seeds} each, a gain of "
        f"{figure(gain.mean, '+')} ({100 * test.confidence:g}% interval {figure(gain.low)} to "
        f"{figure(gain.high)})"
    )
    open_ = (
        "is ahead of {}, but broke a guardrail"
        if gain.low > 0
        else "is not shown to differ from {}"
    )
    said = verdict(record, test)
    scoring = {"a": " Both were scored by A's evaluation.", "each": f" {SCORES_ITSELF}"}
    return {
        "better": f"{b} is better than {a}: {numbers}.",
        "worse": f"{b} is worse than {a}: {numbers}.",
        "same": f"{b} and {a} gave the very same {metric} on each of {seeds}.",
        "unsettled": f"{b} {open_.format(a)}: {numbers}.",
        "failed": f"{b} failed, so it cannot be compared with {a}.",
    }[said] + scoring.get(sides.scored_by, "") * (said != "failed")


def answer(record: Record) -> dict[str, Any]:
    """What `--json` prints."""
    sides, test, metric = record.spec.sides, record.test, record.spec.objective.metric
    assert sides is not None and test is not None
    failed = (said := verdict(record, test)) == "failed"
    return {
        "verdict": said,
        "metric": metric,
        "a": {"side": sides.a, "mean": test.baseline.metrics[metric]},
        "b": {"side": sides.b, "mean": None if failed else test.best.metrics[metric]},
        "gain": None if failed else asdict(test.gain),
        "scored_by": sides.scored_by,
        "files": list(sides.files),
        "confidence": test.confidence,
        "seeds": test.baseline.seeds,
        "trainings": record.spent.trainings,
        "note": test.note,
    }
