"""The two files that follow a study of many cheap cycles as it runs."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

from llmrl.core import events
from llmrl.core.record import Cycle, Record
from llmrl.core.text import count
from llmrl.core.trials import Measurement
from llmrl.core.watcher import Watcher
from llmrl.presets.policy_search.state import ScreensState
from llmrl.report import study_text
from llmrl.report.formatting import csv_text, safe_line
from llmrl.report.plots import BLUE, GREEN, GREY, RED, drawing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LOG, PLOT = "overall_log.csv", "training_progress.png"

_COLUMNS = [
    "iteration", "seconds", "llm_calls", "total_episodes", "total_steps", "episodes", "score",
    "best_seen", "author", "values",
]  # fmt: skip
_PAUSE = 2.0  # seconds between two drawings, at least
_TIME_SHARE = 0.03  # of the study, at most


class LiveFiles(Watcher):
    """The log gains a row each cycle. The plot is drawn now and then, and once more on leaving."""

    def __init__(self, folder: Path, record: Record) -> None:
        self.paths = [folder / LOG, folder / PLOT]
        self._record = record
        self._next_drawing = 0.0
        self._leader: Measurement | None = None

    def __enter__(self) -> Self:
        rows = [row for cycle in self._record.cycles for row in self._rows(cycle)]
        self.paths[0].write_text(csv_text([_COLUMNS, *rows]), encoding="utf-8")
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None:
            save_progress(self._record, self.paths[1])

    def event(self, event: events.Event, record: Record) -> None:
        if not isinstance(event, events.Judged):
            return
        with self.paths[0].open("a", encoding="utf-8") as log:
            log.write(csv_text(self._rows(record.cycles[-1])))
        if time.monotonic() >= self._next_drawing:
            import matplotlib.figure  # noqa: F401  # its import is no measure of a drawing's cost

            began = time.monotonic()
            save_progress(record, self.paths[1])
            self._next_drawing = began + max(_PAUSE, (time.monotonic() - began) / _TIME_SHARE)

    def _rows(self, cycle: Cycle) -> list[Sequence[object]]:
        metric, spent = self._record.spec.objective.metric, cycle.spent
        totals = [cycle.number, cycle.seconds, spent.llm_calls, cycle.episodes, spent.env_steps]
        if cycle.verdict.leader is not None:
            self._leader = cycle.verdict.variants[cycle.verdict.leader].measurement
        leader = self._leader or self._record.baseline_measurement
        best = round(leader.metrics[metric], 6) if leader else ""
        rows: list[Sequence[object]] = []
        for patch, variant in zip(cycle.proposal.patches, cycle.verdict.variants, strict=True):
            found = variant.measurement
            result = [found.seeds, round(found.metrics[metric], 6)] if found else ["", ""]
            values = "; ".join(_compact(value) for value in patch.candidate.values.values())
            rows.append([*totals, *result, best, patch.author, values])
        return rows or [[*totals, "", "", best, "", ""]]


def _compact(value: object) -> str:
    return f"[{','.join(f'{v:.15g}' for v in value)}]" if isinstance(value, tuple) else str(value)


def save_progress(record: Record, path: Path) -> None:
    """Every screen, the best seen, each confirmation, and the sealed score once there is one."""
    spec, metric = record.spec, record.spec.objective.metric
    assert record.baseline_measurement is not None
    best = [(0, record.baseline_measurement.metrics[metric])]
    sampled: list[tuple[int, float]] = []
    written: list[tuple[int, float]] = []
    accepted = []
    for cycle in record.cycles:
        pairs = zip(cycle.proposal.patches, cycle.verdict.variants, strict=True)
        for index, (patch, variant) in enumerate(pairs):
            if variant.measurement:
                point = (cycle.number, variant.measurement.metrics[metric])
                (written if patch.author == "llm" else sampled).append(point)
                if index == cycle.verdict.leader:
                    best.append(point)
    best.append((len(record.cycles), best[-1][1]))
    for found in ScreensState.of(record).confirmations:
        if found.kind == "accepted" and found.confirmed:
            accepted.append((found.after_cycle, found.confirmed.metrics[metric]))
    sealed = [(len(record.cycles), record.test.best.metrics[metric])] if record.test else []
    dots = {"marker": ".", "ls": ""}
    faint = {"ms": 3, "alpha": 0.35, **dots}
    with drawing(path, 6, 4.8) as figure:
        axes = figure.subplots()
        for points, style in (
            (sampled, {"label": "sampled, often on few episodes", "color": GREY, **faint}),
            (written, {"label": "the model's", "color": RED, "ms": 7, **dots}),
            (best, {"label": "best seen", "color": BLUE, "drawstyle": "steps-post"}),
            (accepted, {"label": "confirmed", "color": GREEN, "marker": "^", "ms": 12, "ls": ""}),
            (sealed, {"label": "final test", "color": "black", "marker": "*", "ms": 8, "ls": ""}),
        ):
            if points:
                axes.plot(*zip(*points, strict=True), **style)  # type: ignore[arg-type]
        axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        title = f"{spec.choices.get('env', '')}, {study_text.author(spec)}"
        axes.set(title=safe_line(title, 100), xlabel="iteration", ylabel=metric)
        _leave_out_the_worst(axes, sorted(score for _, score in sampled + written), best, record)
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=3)


def _leave_out_the_worst(
    axes: "Axes", scores: list[float], best: list[tuple[int, float]], record: Record
) -> None:
    """A few disasters would flatten all that matters into one line."""
    if not scores or record.spec.objective.goal != "maximize":
        return
    start, top = best[0][1], max(scores[-1], best[-1][1])
    floor = max(min(scores[len(scores) // 10], start), start - 2 * max(top - start, abs(start)))
    if scores[0] < floor - (top - floor) < floor:
        axes.set_ylim(floor - (top - floor) / 20, top + (top - floor) / 20)
        hidden = sum(score < axes.get_ylim()[0] for score in scores)
        axes.set_xlabel(f"iteration ({count(hidden, 'lower score')} not shown)")
