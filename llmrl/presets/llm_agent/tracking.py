"""What MLflow shows of a model as the agent: a study, a child for each run, and the report.

- `MODEL plays ENV` is a study, with the means over its runs as `test.*`, `random.*` and
  `q_learning.*`, and `summary.json`. Its `test.gain` is over random play.
- Each of the model's runs is a child, `run N`, with each player's metrics and `curve.*`, every step
  and reply in `steps.csv`, and the last prompt. The last call is also a trace.
- `report: ...` has the report's files, and its table as `findings.txt` and `findings.csv`.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, astuple
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from statistics import fmean

from llmrl.core import events
from llmrl.core.codec import decode, encode
from llmrl.core.record import Record
from llmrl.core.text import count, digest, duration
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
from llmrl.report.formatting import csv_text, figure, spending
from llmrl.report.mlflow import artifacts, description, names
from llmrl.report.mlflow.runs import DESCRIPTION_TAG, Point, Run, View, identity, safe_run
from llmrl.report.mlflow.sweep_view import Group, final_view, group_of
from llmrl.report.mlflow.tracking import BackgroundTracker

_COUNTERS = {"episodes"}  # which MLflow would chart as if they measured the play
_CURVE_POINTS = 50
_ASKED_ALONE = "The sweep's own description allows for how many models and tasks were compared."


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

    @cached_property
    def _group(self) -> Group | None:
        return group_of(next(iter(self._folders.values())))

    def _views(self, running: bool) -> Iterator[View]:
        for study, record in list(self._latest.items()):
            sent = self._sent.get(study)
            if sent is not record or not running:
                skip = [run.number for run in whole_runs(sent)] if sent else []
                yield from study_views(record, self._folders[study], self._group, running, skip)
                self._sent[study] = record
        if self._report and not running:
            yield self._report
        if self._group and not running:
            yield final_view(self._group.home, players_report)

    def _forget(self) -> None:
        self._sent = {}


def study_views(
    record: Record,
    folder: Path,
    group: Group | None,
    running: bool = False,
    skip: Sequence[int] = (),
) -> Iterator[View]:
    """A view for each whole run that is not in `skip`, so that one is held at a time."""
    spec, parent = record.spec, _study_run(record, folder, group, running)
    about = spec.study_id, spec.tracking.experiment, parent
    sweep = group.view if group else None
    unsent = [run for run in whole_runs(record) if run.number not in skip]
    for run in unsent:
        child, last = _child(record, run, run_folder(folder, run.number))
        calls = {run.number: decode(Call, redact_data(encode(last)))}
        yield View(*about, [child], calls, sweep=sweep)
    summary = [path for path in [folder / "summary.json"] if record.finished and path.is_file()]
    if summary or not unsent:
        yield View(*about, files=summary, sweep=sweep)


def report_view(studies: Sequence[Study], folder: Path, files: Sequence[Path]) -> View:
    """The report is a run of its own, as it spans the studies."""
    records, found = [record for _, record in studies], standings(sort_runs(studies)[0])
    spec, models = records[0].spec, list(dict.fromkeys(record.spec.model for record in records))
    envs = list(dict.fromkeys(map(env_name, records)))
    name, report = digest([record.spec.study_id for record in records]), players_report(studies)
    run = safe_run(
        "report",
        f"report: {', '.join(envs)}",
        "FINISHED",
        {"experiment": spec.choices.get("experiment"), "models": models, "envs": envs},
        {
            "kind": "report",
            "folder": str(folder),
            DESCRIPTION_TAG: description.describe_report(report),
        },
        {},
        {"findings.txt": artifacts.readable(report.text()), "findings.csv": _findings_csv(found)},
    )
    sweep = group.view if (group := group_of(studies[0][0])) else None
    return View(name, spec.tracking.experiment, run, files=files, sweep=sweep)


def _study_run(record: Record, folder: Path, group: Group | None, running: bool) -> Run:
    """A metric's step is the number of runs that it is the mean of."""
    spec, whole = record.spec, whole_runs(record)
    points: dict[Point, float] = {}
    for role in whole[0].metrics if record.finished and whole else ():
        found = [run.metrics[role] for run in whole_runs(record, role)]
        for name in {name for metrics in found for name in metrics} - _COUNTERS:
            mean = fmean(metrics[name] for metrics in found if name in metrics)
            points[f"{'test' if role == MODEL else role}.{name}", len(found)] = mean
    if record.finished:
        spent = {**asdict(record.spent), "minutes": record.seconds / 60}
        points |= {(f"spent.{name}", len(whole)): value for name, value in spent.items()}
    result, notes = "The runs are not finished, so there is no result yet.", []
    if record.finished and whole:
        model = next(each for each in standings(sort_runs([(folder, record)])[0]) if each.is_model)
        result = _result(model)
        notes = [_ASKED_ALONE] * bool(group and model.over_random)
        notes.append(f"It took {duration(record.seconds)}: {spending(record.spent, 'run')}.")
        if finding := model.over_random:
            gain = zip(("gain", "gain_low", "gain_high"), astuple(finding.interval), strict=True)
            points |= {(f"test.{name}", len(whole)): value for name, value in gain}
    blocks = [description.heading(result), *map(description.paragraph, notes)]
    tags = {
        "kind": "study",
        "folder": str(folder),
        "overrides": " ".join(spec.overrides),
        "budget": names.budget_words(record),
        "result": result,
        "changes": "none: the gain is over random play",
        "stop_reason": record.stopped.reason if record.stopped else "",
        DESCRIPTION_TAG: description.join(blocks),
    }
    settings = {k: v for k, v in flat("agent", spec.setup.agent).items() if k != "agent.type"}
    lead = f"{spec.model} plays {env_name(record)}"
    sizes = {"training.steps": run_length(spec), "test_seeds": spec.test_seeds}
    return safe_run(
        "study",
        names.study_name(spec, lead, group.varied if group else ()),
        "FINISHED" if record.finished else "RUNNING" if running else "KILLED",
        identity(record) | settings | sizes | {"objective": names.objective_words(spec)},
        tags,
        points,
        {},
        record.seconds,
    )


def _result(model: Standing) -> str:
    said = (
        f"{model.player} scored {figure(model.score)} on {model.env} in {count(model.runs, 'run')}"
    )
    if model.over_random is None:
        return f"{said}, which is too few to compare it with random play."
    gain = model.over_random.interval
    open_ = ", which includes zero" * (gain.low <= 0 <= gain.high)
    return (
        f"{said}, a gain of {figure(gain.mean, '+')} over random play "
        f"(95% interval {figure(gain.low)} to {figure(gain.high)}){open_}."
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
    texts = artifacts.exchange_files([last]) | {"steps.csv": csv_text(table)}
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
