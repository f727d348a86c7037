"""What MLflow is given: runs as plain data that holds no key."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from llmrl.core.record import Record
from llmrl.core.text import show
from llmrl.core.trials import Measurement
from llmrl.llm.interface import Call
from llmrl.report.formatting import safe, safe_line
from llmrl.report.mlflow.artifacts import legal_name
from llmrl.report.views import Views

Point = tuple[str, int]  # a metric's name and step

DESCRIPTION_TAG = "mlflow.note.content"
BEST_PREFIX = "best."  # of tags, since a resumed study may find another best and a param is fixed


@dataclass(frozen=True)
class Run:
    """`key` names the run within its study. `texts` maps an artifact's path to its content.

    `seconds` is how long the work took, where that is known.
    """

    key: str
    name: str
    status: str
    params: Mapping[str, str] = field(default_factory=dict)
    tags: Mapping[str, str] = field(default_factory=dict)
    points: Mapping[Point, float] = field(default_factory=dict)
    texts: Mapping[str, str] = field(default_factory=dict)
    seconds: float | None = None


@dataclass(frozen=True)
class View:
    """`calls` maps a place on the tape to its call. The study is nested under `sweep`'s run."""

    study_id: str
    experiment: str
    parent: Run
    children: Sequence[Run] = ()
    calls: Mapping[int, Call] = field(default_factory=dict)
    files: Sequence[Path] = ()
    sweep: "View | None" = None


def safe_run(
    key: str,
    name: str,
    status: str,
    params: Mapping[str, object],
    tags: Mapping[str, str],
    points: Mapping[Point, float],
    texts: Mapping[str, str],
    seconds: float | None = None,
) -> Run:
    """A run that is safe to show, and within MLflow's limits on names and lengths."""
    return Run(
        key,
        safe_line(name, 200),
        status,
        {legal_name(name): param_text(value) for name, value in params.items()},
        {legal_name(name): safe(text)[:4000] for name, text in tags.items()},
        {(legal_name(name), step): _metric(value) for (name, step), value in points.items()},
        {path: safe(text) for path, text in texts.items()},
        seconds,
    )


def _metric(value: float) -> float:
    """Rounded, as the UI's table prints every digit."""
    return float(value if isinstance(value, int) else f"{value:.6g}")


def param_text(value: object) -> str:
    if isinstance(value, str):
        return show(value) if "\n" in value else safe_line(value, 2000)
    return safe_line(json.dumps(value), 2000)


def identity(record: Record) -> dict[str, object]:
    """The params that tell studies apart. Variants carry them too, so one filter finds both."""
    spec = record.spec
    groups = ("env", "agent", "rewards", "proposer", "gate", "experiment")
    chosen = {group: spec.choices[group] for group in groups if group in spec.choices}
    return {**chosen, "model": spec.model or "none", "seed": spec.seed}


def measured_points(
    record: Record, measurement: Measurement, segments: int = 1
) -> dict[Point, float]:
    points = {(name, 0): value for name, value in measurement.metrics.items()}
    points["training_reward", 0] = measurement.training_reward
    length, slices = segments * record.spec.setup.training.length[0], len(measurement.curve)
    for index, score in enumerate(measurement.curve, start=1):
        points["curve", index * max(length, slices) // slices] = score
    for views in Views.all(record.spec.setup):
        points |= views.variant_points(record, measurement)
    return points
