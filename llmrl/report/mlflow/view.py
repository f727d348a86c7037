"""What MLflow shows of a study: its own run, and a child for the baseline and each variant."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from llmrl.core.candidates import Candidate, describe_changes, unified_diff
from llmrl.core.codec import decode, encode
from llmrl.core.record import Cycle, Record
from llmrl.core.trials import Measurement
from llmrl.keys.redaction import redact_data
from llmrl.llm.interface import Call
from llmrl.report import study_text, verdict_text
from llmrl.report.formatting import safe_line
from llmrl.report.mlflow import artifacts, names
from llmrl.report.mlflow.description import describe_study, is_proven
from llmrl.report.mlflow.race_view import race_points, race_runs
from llmrl.report.mlflow.runs import (
    BEST_PREFIX,
    DESCRIPTION_TAG,
    Point,
    Run,
    View,
    identity,
    measured_points,
    param_text,
    safe_run,
)
from llmrl.report.mlflow.sweep_view import Group
from llmrl.report.views import Views, has_many_cycles

# In a study planned for more cycles than this, only retested variants get runs of their own.
MANY_CYCLES = 100


def build_view(
    record: Record,
    folder: Path,
    calls: Sequence[Call],
    *,
    group: Group | None = None,
    running: bool = False,
    skip_cycles: int = 0,
    skip_calls: int = 0,
) -> View:
    """The study as it stands, less the first cycles and calls, which MLflow already has."""
    spec = record.spec
    asked: dict[int, list[Call]] = {}
    for call in calls:
        asked.setdefault(call.cycle, []).append(call)
    children = list(race_runs(record, asked) if spec.is_race else _baseline_runs(record))
    texts = artifacts.study_texts(record)

    def files_of(cycle: Cycle) -> dict[str, str]:
        return artifacts.exchange_files(asked.get(cycle.number, [])) | {
            "verdict.txt": artifacts.cycle_text(cycle, record.spec.objective)
        }

    many = has_many_cycles(spec)
    for cycle in [] if spec.is_race else record.cycles[skip_cycles:]:
        if not many or _has_few_cycles(record, cycle):
            children += _cycle_runs(record, cycle, files_of(cycle))
    for views in Views.all(spec.setup):
        texts |= views.texts(record, skip_cycles)
        children += views.runs(record, skip_cycles, files_of)
    children += [] if spec.is_race else _test_runs(record)
    if record.stopped and (last := asked.get(len(record.cycles) + 1)):
        ending = artifacts.exchange_files(last)
        ending["reason.txt"] = artifacts.readable(record.stopped.reason)
        texts |= {f"stop/{name}": text for name, text in ending.items()}
    status = "RUNNING" if running else "FINISHED" if record.finished else "KILLED"
    parent = safe_run(
        "study",
        _study_name(record, group),
        status,
        identity(record) | _study_params(record),
        _study_tags(record, folder),
        _study_points(record),
        texts,
        record.seconds,
    )
    new_calls = {
        place: decode(Call, redact_data(encode(calls[place])))
        for place in range(skip_calls, len(calls))
    }
    final = [] if running or not record.finished else artifacts.final_files(spec, folder)
    sweep = group.view if group else None
    return View(spec.study_id, spec.tracking.experiment, parent, children, new_calls, final, sweep)


def _study_name(record: Record, group: Group | None) -> str:
    spec = record.spec
    method = (
        f"{spec.sides.b} against {spec.sides.a}" if spec.sides else study_text.proposer_of(spec)
    )
    lead = f"{names.subject(record)} {safe_line(method, 80)}"
    return names.study_name(spec, lead, group.varied if group else ())


def _study_params(record: Record) -> dict[str, object]:
    spec = record.spec
    length, unit = spec.setup.training.length
    return {
        **{f"baseline.{name}": value for name, value in spec.baseline.values.items()},
        "objective": names.objective_words(spec),
        "variants": spec.variants,
        **({f"training.{unit}s": length} if spec.counts_steps else {}),
        "test_seeds": spec.test_seeds,
    }


def _study_tags(record: Record, folder: Path) -> dict[str, str]:
    changes = describe_changes(record.spec.baseline, record.incumbent)
    best = record.incumbent.values if record.test else {}
    return {
        "kind": "study",
        "folder": str(folder),
        "overrides": " ".join(record.spec.overrides),
        "budget": names.budget_words(record),
        "result": study_text.claim(record),
        "changes": f"unproven: {changes}" if changes and not is_proven(record) else changes,
        "stop_reason": verdict_text.plain(record.stopped.reason) if record.stopped else "",
        **{BEST_PREFIX + name: param_text(value) for name, value in best.items()},
        DESCRIPTION_TAG: describe_study(record),
    }


def _study_points(record: Record) -> dict[Point, float]:
    """Steps are cycles, and 0 is the baseline."""
    points = race_points(record)

    def add(prefix: str, values: Mapping[str, float], step: int) -> None:
        points.update({(f"{prefix}.{name}", step): value for name, value in values.items()})

    def add_key_metrics(measurement: Measurement | None, step: int) -> None:
        if measurement:
            names = study_text.key_metrics(record.spec, measurement)
            add("incumbent", {name: measurement.metrics[name] for name in names}, step)

    if not record.spec.is_race:  # which has no current best until its test
        add_key_metrics(record.baseline_measurement, 0)
    accepted = 0
    for cycle in [] if record.spec.is_race or has_many_cycles(record.spec) else record.cycles:
        verdict, won = cycle.verdict, cycle.verdict.kind == "accepted"
        accepted += won
        add_key_metrics(verdict.confirmed if won else verdict.incumbent, cycle.number)
        add("search", {"accepted": accepted, **asdict(cycle.spent)}, cycle.number)
        if verdict.gain:
            add("search", {"nominee_gain": verdict.gain.mean}, cycle.number)
    for number, test in enumerate(record.tests):
        if record.spec.is_race:  # several of its tests may follow the same cycle
            test = replace(test, after_cycle=number)
        if test.warm_start:
            add("test_warm_start", test.warm_start.metrics, test.after_cycle)
        add("test", test.best.metrics, test.after_cycle)
        add("test_baseline", test.baseline.metrics, test.after_cycle)
        gain = {"gain": test.gain.mean, "gain_low": test.gain.low, "gain_high": test.gain.high}
        add("test", gain, test.after_cycle)
        if test.finalist:
            lost = {**test.finalist.measurement.metrics, "gain": test.finalist.gain.mean}
            add("test_finalist", lost, test.after_cycle)
    for views in Views.all(record.spec.setup):
        points |= views.points(record)
    if record.finished:
        spent = {**asdict(record.spent), "minutes": record.seconds / 60}
        add("spent", spent, len(record.race.runs) or len(record.cycles))
    return points


def _has_few_cycles(record: Record, cycle: Cycle) -> bool:
    return record.spec.budget.cycles <= MANY_CYCLES and cycle.number <= MANY_CYCLES


def _cycle_runs(record: Record, cycle: Cycle, shared: Mapping[str, str]) -> Iterator[Run]:
    verdict, patches = cycle.verdict, cycle.proposal.patches
    every = _has_few_cycles(record, cycle)
    params = identity(record) | {"cycle": cycle.number}
    if every and not (patches and verdict.variants):
        tags = {
            "kind": "cycle",
            "verdict": verdict.kind,
            "reason": verdict_text.plain(verdict.reason),
        }
        name = f"cycle {cycle.number} {verdict.kind}"
        yield safe_run(str(cycle.number), name, "FINISHED", params, tags, {}, shared)
    for index, (patch, variant) in enumerate(zip(patches, verdict.variants, strict=False)):
        nominated = index == verdict.nominee
        if not (every or nominated):
            continue
        tags = {
            "kind": "variant",
            "verdict": verdict_text.name(verdict, index),
            "reason": verdict_text.reason(verdict, record.spec.objective, index),
            "changes": describe_changes(cycle.parent, patch.candidate),
            "author": patch.author,
            "advice": patch.advice,
            "flags": ", ".join(variant.flags),
            "candidate": patch.candidate.id,
        }
        points = measured_points(record, variant.measurement) if variant.measurement else {}
        if variant.gain is not None:
            points["screen_gain", 0] = variant.gain
        if nominated and verdict.gain:
            points |= {(f"confirm.gain_{k}", 0): v for k, v in asdict(verdict.gain).items()}
        texts = {**shared, "patch.diff.txt": unified_diff(cycle.parent, patch.candidate)}
        texts |= artifacts.sources(record, patch.candidate)
        texts |= artifacts.failure_files(variant.failure)
        yield safe_run(
            f"{cycle.number}.{index + 1}",
            f"cycle {cycle.number}.{index + 1} {tags['verdict']}",
            "FAILED" if variant.failure else "FINISHED",
            {**params, **patch.candidate.values},
            {name: text for name, text in tags.items() if text},
            points,
            texts,
        )


def _baseline_runs(record: Record) -> Iterator[Run]:
    if measurement := record.baseline_measurement:
        yield _measured_run(record, "baseline", "baseline", record.spec.baseline, measurement)


def _test_runs(record: Record) -> Iterator[Run]:
    """Both sides of the final test, whose curves come from the same seeds."""
    if not (test := record.test):
        return
    number, baseline = len(record.tests), record.spec.baseline
    tested = test.finalist.candidate if test.finalist else record.incumbent
    sides = {"baseline": (baseline, test.baseline)}
    if tested != baseline:
        sides["best variant"] = tested, test.tested
    title = f"final test {number}" if number > 1 else "final test"
    for side, (candidate, measurement) in sides.items():
        yield _measured_run(
            record, "test", f"{title}: {side}", candidate, measurement, test.segments
        )


def _measured_run(
    record: Record,
    kind: str,
    name: str,
    candidate: Candidate,
    measurement: Measurement,
    segments: int = 1,
) -> Run:
    tags = {
        "kind": kind,
        "reason": study_text.glance(record.spec, measurement),
        "changes": describe_changes(record.spec.baseline, candidate),
        "candidate": candidate.id,
    }
    return safe_run(
        name,
        name,
        "FINISHED",
        {**identity(record), **candidate.values},
        {tag: text for tag, text in tags.items() if text},
        measured_points(record, measurement, segments),
        artifacts.sources(record, candidate),
    )
