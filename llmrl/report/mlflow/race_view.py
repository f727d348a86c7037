"""A race in MLflow: a run for each training as it ends, each question, and each final test."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict

from llmrl.core.candidates import describe_changes, unified_diff
from llmrl.core.race import TrainingRun
from llmrl.core.record import Cycle, Record
from llmrl.llm.interface import Call
from llmrl.report import race_text, study_text, verdict_text
from llmrl.report.mlflow import artifacts
from llmrl.report.mlflow.runs import Point, Run, identity, safe_run

_VERDICTS = {"complete": "explored", "failed": "invalid"}


def race_runs(record: Record, asked: Mapping[int, Sequence[Call]]) -> Iterator[Run]:
    """Each is whole when it is first shown, as the store never rewrites one."""
    said = {c.number: artifacts.exchange_files(asked.get(c.number, [])) for c in record.cycles}
    answered = record.cycles[: len(record.cycles) - bool(record.race.asking)]
    yield from (_question(record, c, said[c.number]) for c in answered if said[c.number])
    ended = (run for run in record.race.runs if run.state != "running")
    yield from (_training(record, run, said) for run in ended if not record.race.is_hidden(run))
    yield from _verdicts(record)


def race_points(record: Record) -> dict[Point, float]:
    """Steps are the numbers of runs."""
    metric = record.spec.objective.metric
    return {
        (f"search.{metric}", run.number): run.outcome.metrics[metric]
        for run in record.race.runs
        if run.outcome and not run.sealed
    }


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
    texts |= artifacts.failure_files(run.failure)
    points: dict[Point, float] = {("trainings", 0): run.cost}
    points |= {(name, 0): v for name, v in run.outcome.metrics.items()} if run.outcome else {}
    for index, point in enumerate(run.curve, start=1):
        place = index * run.points // len(run.curve) if point.step is None else point.step
        points["curve", place] = point.score
    role = f"test {'best variant' if found else 'baseline'}" if run.sealed else kind
    if record.spec.sides:
        role = "B" if found else "A (baseline)"
    name = f"run {run.number} {role}" + f" {run.state}" * (run.state != "complete")
    status = "FINISHED" if run.outcome else "FAILED" if run.failure else "KILLED"
    return safe_run(f"run.{run.number}", name, status, params, tags, points, texts, run.seconds)


def _verdicts(record: Record) -> Iterator[Run]:
    for number, (plan, test) in enumerate(zip(record.race.tests, record.tests, strict=False), 1):
        if found := study_text.origin(record, plan.finalist):
            tags = {
                "kind": "confirmation",
                "verdict": test.verdict,
                "reason": verdict_text.plain(test.note),
                "author": found[1].author,
                "changes": describe_changes(record.spec.baseline, plan.finalist),
                "candidate": plan.finalist.id,
            }
            yield safe_run(
                f"test.{number}",
                f"final test: {test.verdict}",
                "FINISHED",
                {**identity(record), "cycle": found[0].number, **plan.finalist.values},
                {name: text for name, text in tags.items() if text},
                {(f"confirm.gain_{name}", 0): v for name, v in asdict(test.tested_gain).items()},
                {"patch.diff.txt": unified_diff(record.spec.baseline, plan.finalist)},
            )
