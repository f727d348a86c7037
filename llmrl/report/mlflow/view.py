"""What MLflow shows of a study, as plain data that holds no key."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from llmrl.core.candidates import describe_changes, unified_diff
from llmrl.core.codec import decode, encode
from llmrl.core.record import Cycle, Record
from llmrl.core.text import show
from llmrl.core.trials import Measurement
from llmrl.keys.redaction import redact_data
from llmrl.llm.interface import Call
from llmrl.report import study_text, verdict_text
from llmrl.report.formatting import safe, safe_line
from llmrl.report.mlflow import artifacts
from llmrl.report.mlflow.artifacts import legal_name
from llmrl.report.views import Views, has_many_cycles

# In a study planned for more cycles than this, only nominees get runs of their own.
MANY_CYCLES = 100

Point = tuple[str, int]  # a metric's name and step


@dataclass(frozen=True)
class Run:
    """`key` names the run within its study. `texts` maps an artifact's path to its content."""

    key: str
    name: str
    status: str
    params: Mapping[str, str] = field(default_factory=dict)
    tags: Mapping[str, str] = field(default_factory=dict)
    points: Mapping[Point, float] = field(default_factory=dict)
    texts: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class View:
    """`calls` maps a place on the tape to its call."""

    study_id: str
    experiment: str
    parent: Run
    children: Sequence[Run]
    calls: Mapping[int, Call]
    files: Sequence[Path]


def build_view(
    record: Record,
    folder: Path,
    calls: Sequence[Call],
    *,
    running: bool = False,
    skip_cycles: int = 0,
    skip_calls: int = 0,
) -> View:
    """The study as it stands, less the first cycles and calls, which MLflow already has."""
    spec = record.spec
    asked: dict[int, list[Call]] = {}
    for call in calls:
        asked.setdefault(call.cycle, []).append(call)
    children: list[Run] = []
    texts = artifacts.study_texts(record)

    def files_of(cycle: Cycle) -> dict[str, str]:
        return artifacts.exchange(asked.get(cycle.number, [])) | {
            "verdict.txt": artifacts.cycle_text(cycle, record.spec.objective)
        }

    many = has_many_cycles(spec)
    for cycle in [] if spec.is_race else record.cycles[skip_cycles:]:
        if not many or _has_few_cycles(record, cycle):
            children += _cycle_runs(record, cycle, files_of(cycle))
    for views in Views.all(spec.setup):
        texts |= views.texts(record, skip_cycles)
        children += views.runs(record, skip_cycles, files_of)
    if record.stopped and (last := asked.get(len(record.cycles) + 1)):
        ending = artifacts.exchange(last) | {"reason.txt": record.stopped.reason}
        texts |= {f"stop/{name}": text for name, text in ending.items()}
    status = "RUNNING" if running else "FINISHED" if record.finished else "KILLED"
    parent = safe_run(
        "study",
        f"{study_text.proposer_of(spec)} seed={spec.seed} {spec.choices.get('env', '')}",
        status,
        identity(record) | _study_params(record),
        _study_tags(record, folder),
        _study_points(record),
        texts,
    )
    new_calls = {
        place: decode(Call, redact_data(encode(calls[place])))
        for place in range(skip_calls, len(calls))
    }
    final = [] if running or not record.finished else artifacts.final_files(spec, folder)
    return View(spec.study_id, spec.tracking.experiment, parent, children, new_calls, final)


def safe_run(
    key: str,
    name: str,
    status: str,
    params: Mapping[str, object],
    tags: Mapping[str, str],
    points: Mapping[Point, float],
    texts: Mapping[str, str],
) -> Run:
    """A run that is safe to show, and within MLflow's limits on names and lengths."""
    return Run(
        key,
        safe_line(name, 200),
        status,
        {legal_name(name): _param(value) for name, value in params.items()},
        {name: safe(text)[:4000] for name, text in tags.items()},
        {(legal_name(name), step): _metric(value) for (name, step), value in points.items()},
        {path: safe(text) for path, text in texts.items()},
    )


def _metric(value: float) -> float:
    """Rounded, as the UI's table prints every digit."""
    return float(value if isinstance(value, int) else f"{value:.6g}")


def _param(value: object) -> str:
    if isinstance(value, str):
        return show(value) if "\n" in value else safe_line(value, 2000)
    return safe_line(json.dumps(value), 2000)


def identity(record: Record) -> dict[str, object]:
    """The params that tell arms apart. Variants carry them too, so that one filter finds both."""
    spec = record.spec
    groups = ("env", "agent", "rewards", "proposer", "gate", "experiment")
    chosen = {group: spec.choices[group] for group in groups if group in spec.choices}
    return {**chosen, "model": spec.model or "none", "seed": spec.seed}


def _study_params(record: Record) -> dict[str, object]:
    spec = record.spec
    length, unit = spec.setup.training.length
    return {
        **spec.baseline.values,
        "objective": f"{spec.objective.goal} {spec.objective.metric}",
        "variants": spec.variants,
        **({f"training.{unit}s": length} if spec.counts_steps else {}),
        "test_seeds": spec.test_seeds,
    }


def _study_tags(record: Record, folder: Path) -> dict[str, str]:
    return {
        "kind": "study",
        "folder": str(folder),
        "overrides": " ".join(record.spec.overrides),
        "result": study_text.claim(record),
        "changes": describe_changes(record.spec.baseline, record.incumbent),
        "stop_reason": record.stopped.reason if record.stopped else "",
    }


def _study_points(record: Record) -> dict[Point, float]:
    """Steps are cycles, and 0 is the baseline."""
    points: dict[Point, float] = {}

    def add(prefix: str, values: Mapping[str, float], step: int) -> None:
        points.update({(f"{prefix}.{name}", step): value for name, value in values.items()})

    def add_key_metrics(measurement: Measurement | None, step: int) -> None:
        if measurement:
            names = study_text.key_metrics(record.spec, measurement)
            add("incumbent", {name: measurement.metrics[name] for name in names}, step)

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
        add("spent", asdict(record.spent), len(record.race.runs) or len(record.cycles))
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
        if variant.failure:
            texts["failure.txt"] = f"{variant.failure.kind}: {variant.failure.message}"
        yield safe_run(
            f"{cycle.number}.{index + 1}",
            f"cycle {cycle.number}.{index + 1} {tags['verdict']}",
            "FAILED" if variant.failure else "FINISHED",
            {**params, **patch.candidate.values},
            {name: text for name, text in tags.items() if text},
            points,
            texts,
        )


def measured_points(record: Record, measurement: Measurement) -> dict[Point, float]:
    points = {(name, 0): value for name, value in measurement.metrics.items()}
    points["training_reward", 0] = measurement.training_reward
    length, slices = record.spec.setup.training.length[0], len(measurement.curve)
    for index, score in enumerate(measurement.curve, start=1):
        points["curve", index * length // slices] = score
    for views in Views.all(record.spec.setup):
        points |= views.variant_points(record, measurement)
    return points
