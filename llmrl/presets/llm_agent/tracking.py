"""What MLflow shows of a model as the agent: a study, a child for each run, and the report.

- `MODEL plays ENV` is a study, with the means over its runs as `test.*`, `random.*` and
  `q_learning.*`, and `summary.json`.
- Each of the model's runs is a child, `run N`, with each player's metrics and `curve.*`, every step
  and reply in `steps.csv`, and the last prompt. The last call is also a trace.
- `report: ...` has the report's files, and its table as `findings.txt` and `findings.csv`.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import accumulate
from pathlib import Path
from statistics import fmean

from llmrl.core import events
from llmrl.core.codec import decode, encode
from llmrl.core.record import Record
from llmrl.core.text import digest
from llmrl.core.watcher import Watcher
from llmrl.keys.redaction import redact_data
from llmrl.llm.interface import Call
from llmrl.llm.tape import read_calls, run_folder
from llmrl.presets.llm_agent.comparison import players_report
from llmrl.presets.llm_agent.preset import (
    MODEL,
    PlayedRun,
    Standing,
    Step,
    episode_returns,
    read_playthrough,
    run_length,
    whole_runs,
)
from llmrl.presets.llm_agent.standings import Study, sort_runs, standings
from llmrl.report.arms import env_name, flat
from llmrl.report.formatting import csv_text
from llmrl.report.mlflow import artifacts
from llmrl.report.mlflow.tracking import BackgroundTracker
from llmrl.report.mlflow.view import Point, Run, View, identity, safe_run

_COUNTERS = {"episodes"}  # which MLflow would chart as if they measured the play
_CURVE_POINTS = 50


class RunTracker(BackgroundTracker):
    """`folders` has each study's, by its id."""

    def __init__(self, home: Path, folders: Mapping[str, Path], uri: str, notify: Watcher) -> None:
        super().__init__(home, uri, notify)
        self._folders = folders
        self._latest: dict[str, Record] = {}
        self._sent: dict[str, Record] = {}
        self._report: View | None = None

    def event(self, event: events.Event, record: Record) -> None:
        self.show(record)
        self._warn()

    def show(self, record: Record) -> None:
        self._latest[record.spec.study_id] = record.snapshot()
        self._wake()

    def report(self, view: View) -> None:
        self._report = view

    def _views(self, running: bool) -> Iterator[View]:
        for study, record in list(self._latest.items()):
            sent = self._sent.get(study)
            if sent is not record or not running:
                skip = [run.number for run in whole_runs(sent)] if sent else []
                yield from study_views(record, self._folders[study], running, skip)
                self._sent[study] = record
        if self._report and not running:
            yield self._report

    def _forget(self) -> None:
        self._sent = {}


def study_views(
    record: Record, folder: Path, running: bool = False, skip: Sequence[int] = ()
) -> Iterator[View]:
    """A view for each whole run that is not in `skip`, so that one is held at a time."""
    spec, parent = record.spec, _study_run(record, folder, running)
    about = spec.study_id, spec.tracking.experiment, parent
    unsent = [run for run in whole_runs(record) if run.number not in skip]
    for run in unsent:
        child, last = _child(record, run, run_folder(folder, run.number))
        yield View(*about, [child], {run.number: decode(Call, redact_data(encode(last)))}, [])
    summary = [path for path in [folder / "summary.json"] if record.finished and path.is_file()]
    if summary or not unsent:
        yield View(*about, [], {}, summary)


def report_view(studies: Sequence[Study], folder: Path, files: Sequence[Path]) -> View:
    """The report is a run of its own, as it spans the studies."""
    records, found = [record for _, record in studies], standings(sort_runs(studies)[0])
    spec, models = records[0].spec, list(dict.fromkeys(record.spec.model for record in records))
    envs = list(dict.fromkeys(map(env_name, records)))
    run = safe_run(
        "report",
        f"report: {', '.join(envs)}",
        "FINISHED",
        {"experiment": spec.choices.get("experiment"), "models": models, "envs": envs},
        {"kind": "report", "folder": str(folder)},
        {},
        {"findings.txt": players_report(studies).text(), "findings.csv": _findings_csv(found)},
    )
    name = digest([record.spec.study_id for record in records])
    return View(name, spec.tracking.experiment, run, [], {}, files)


def _study_run(record: Record, folder: Path, running: bool) -> Run:
    """A metric's step is the number of runs that it is the mean of."""
    spec, whole = record.spec, whole_runs(record)
    points: dict[Point, float] = {}
    for role in whole[0].metrics if record.finished and whole else ():
        found = [run.metrics[role] for run in whole_runs(record, role)]
        for name in {name for metrics in found for name in metrics} - _COUNTERS:
            mean = fmean(metrics[name] for metrics in found if name in metrics)
            points[f"{'test' if role == MODEL else role}.{name}", len(found)] = mean
    if record.finished:
        points |= {(f"spent.{k}", len(whole)): v for k, v in asdict(record.spent).items()}
    tags = {
        "kind": "study",
        "folder": str(folder),
        "overrides": " ".join(spec.overrides),
        "stop_reason": record.stopped.reason if record.stopped else "",
    }
    settings = {k: v for k, v in flat("agent", spec.setup.agent).items() if k != "agent.type"}
    sizes = {"training.steps": run_length(spec), "test_seeds": spec.test_seeds}
    return safe_run(
        "study",
        f"{spec.model} plays {env_name(record)} seed={spec.seed}",
        "FINISHED" if record.finished else "RUNNING" if running else "KILLED",
        identity(record) | settings | sizes,
        tags,
        points,
        {},
    )


def _child(record: Record, run: PlayedRun, folder: Path) -> tuple[Run, Call]:
    """With the run's last call, whose prompt holds the history."""
    replies: dict[int, list[str]] = {}
    for last in read_calls(folder):
        replies.setdefault(last.cycle, []).append(last.reply.text)
    points: dict[Point, float] = {("repaired", 0): run.repaired, ("fallbacks", 0): run.fallbacks}
    table: list[list[object]] = [["player", "step", *Step._fields, "replies"]]
    for role, steps in read_playthrough(folder).players.items():
        prefix = "" if role == MODEL else f"{role}."
        points |= {(prefix + k, 0): v for k, v in run.metrics[role].items() if k not in _COUNTERS}
        totals = list(accumulate(step.reward for step in steps))
        points |= _curve(f"{prefix}curve.cumulative_reward", totals)
        points |= _curve(f"{prefix}curve.episode_return", episode_returns(steps))
        for number, step in enumerate(steps, start=1):
            said = " | ".join(replies.get(number, [])) if role == MODEL else ""
            table.append([role, number, *step, said])
    params = identity(record) | {"run": run.number, "run_seed": run.seed}
    texts = artifacts.exchange([last]) | {"steps.csv": csv_text(table)}
    name = f"run {run.number}"
    return safe_run(
        f"run.{run.number}", name, "FINISHED", params, {"kind": "run"}, points, texts
    ), last


def _curve(name: str, values: Sequence[float]) -> Mapping[Point, float]:
    stride = max(-(-len(values) // _CURVE_POINTS), 1)
    return {(name, place): values[place - 1] for place in range(len(values), 0, -stride)}


def _findings_csv(standings: Sequence[Standing]) -> str:
    rows: list[list[object]] = [["env", "player", "question", "answer", "mean", "low", "high"]]
    for each in standings:
        for question, found in (("beat random", each.over_random), ("improved", each.improvement)):
            if found:
                ends = [round(end, 6) for end in asdict(found.interval).values()]
                rows.append([each.env, each.player, question, found.answer, *ends])
    return csv_text(rows)
