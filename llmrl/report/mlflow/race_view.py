"""A race in MLflow: a run for each training as it ends, each question, and each sealed test."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace

from llmrl.core.candidates import describe_changes, unified_diff
from llmrl.core.race import TrainingRun
from llmrl.core.record import Cycle, Record
from llmrl.llm.interface import Call
from llmrl.report import race_text, study_text, verdict_text
from llmrl.report.mlflow import artifacts
from llmrl.report.mlflow.view import Point, Run, View, identity, safe_run

_VERDICTS = {"complete": "explored", "failed": "invalid"}


def with_race(view: View, record: Record, calls: Sequence[Call]) -> View:
    """Each child is whole when it is first shown, as the store never rewrites one."""
    if not record.spec.is_race:
        return view
    said = {
        cycle.number: artifacts.exchange([call for call in calls if call.cycle == cycle.number])
        for cycle in record.cycles
    }
    answered = record.cycles[: len(record.cycles) - bool(record.race.asking)]
    ended = [run for run in record.race.runs if run.state != "running"]
    children = [
        *(_question(record, cycle, said[cycle.number]) for cycle in answered if said[cycle.number]),
        *(_training(record, run, said) for run in ended),
        *_verdicts(record),
    ]
    metric = record.spec.objective.metric
    points = {
        (f"search.{metric}", run.number): float(f"{run.outcome.metrics[metric]:.6g}")
        for run in ended
        if run.outcome and not run.sealed
    }
    parent = replace(view.parent, points={**view.parent.points, **points})
    return replace(view, parent=parent, children=children)


def _question(record: Record, cycle: Cycle, texts: dict[str, str]) -> Run:
    params = identity(record) | {"cycle": cycle.number}
    tags = {"kind": "cycle", "explanation": cycle.proposal.explanation}
    return safe_run(str(cycle.number), f"cycle {cycle.number}", "FINISHED", params, tags, {}, texts)


def _training(record: Record, run: TrainingRun, said: dict[int, dict[str, str]]) -> Run:
    baseline, found = record.spec.baseline, study_text.origin(record, run.candidate)
    kind = "test" if run.sealed else "variant" if found else "baseline"
    params = {**identity(record), **run.candidate.values}
    tags = {
        "kind": kind,
        "verdict": _VERDICTS.get(run.state, run.state) if kind == "variant" else run.state,
        "reason": race_text.result(record, run),
        "candidate": run.candidate.id,
    }
    texts = artifacts.sources(record, run.candidate)
    if found:
        cycle, patch = found
        params["cycle"] = cycle.number
        tags |= {"author": patch.author, "changes": describe_changes(baseline, run.candidate)}
        texts["patch.diff.txt"] = unified_diff(baseline, run.candidate)
        texts |= said[cycle.number] if "llm" in patch.author.split("+") else {}
    if run.failure:
        texts["failure.txt"] = f"{run.failure.kind}: {run.failure.message}"
    points: dict[Point, float] = {("trainings", 0): run.cost}
    points |= {(name, 0): v for name, v in run.outcome.metrics.items()} if run.outcome else {}
    for index, point in enumerate(run.curve, start=1):
        place = index * run.points // len(run.curve) if point.step is None else point.step
        points["curve", place] = point.score
    role = f"test {'finalist' if found else 'baseline'}" if run.sealed else kind
    name = f"run {run.number} {role}" + f" {run.state}" * (run.state != "complete")
    status = "FINISHED" if run.outcome else "FAILED" if run.failure else "KILLED"
    return safe_run(f"run.{run.number}", name, status, params, tags, points, texts)


def _verdicts(record: Record) -> Iterator[Run]:
    for number, (plan, test) in enumerate(zip(record.race.tests, record.tests, strict=False), 1):
        if found := study_text.origin(record, plan.finalist):
            tags = {
                "kind": "confirmation",
                "verdict": test.verdict,
                "reason": verdict_text.plain(test.note),
                "author": found[1].author,
                "candidate": plan.finalist.id,
            }
            yield safe_run(
                f"test.{number}",
                f"finalist on sealed seeds: {test.verdict}",
                "FINISHED",
                {**identity(record), "cycle": found[0].number, **plan.finalist.values},
                {name: text for name, text in tags.items() if text},
                {(f"confirm.gain_{name}", 0): v for name, v in asdict(test.tested_gain).items()},
                {"patch.diff.txt": unified_diff(record.spec.baseline, plan.finalist)},
            )
