"""Showing a study in segments: its rows, and the files that its folder and MLflow both hold."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path
from typing import Any

from llmrl.core import events
from llmrl.core.budget import Budget
from llmrl.core.candidates import Candidate, describe_changes
from llmrl.core.code import tuned_source
from llmrl.core.monitor import Episode, Monitor, Segment, summary
from llmrl.core.options import Exports
from llmrl.core.record import Cycle, Record
from llmrl.core.spec import Spec
from llmrl.core.text import count
from llmrl.core.trials import Measurement
from llmrl.core.watcher import Watcher
from llmrl.presets.online_shaping.preset import AGENT_SOURCE, Segments
from llmrl.presets.online_shaping.state import SegmentState, Trained, WarmStarted, schedule
from llmrl.report.formatting import csv_text, safe
from llmrl.report.mlflow.runs import Point
from llmrl.report.study_text import figures
from llmrl.report.views import Rows, Views
from llmrl.runtime.components import build, component_class, with_values
from llmrl.search.journal import Journal
from llmrl.storage.files import write_text

SEGMENT_FORMAT = 1
LOOP_SUMMARY = "loop_summary.json"


class SegmentViews(Views):
    def plan_rows(self, spec: Spec, budget: Budget) -> Rows:
        segments, each = Segments.of(spec.setup), count(*spec.setup.training.length)
        origin = "a scripted planner's demonstrations" if segments.demonstrations else "scratch"
        planned = f"{segments.test_length(budget)} of {each} each"
        return [("segments", f"{planned}, from {segments.checkpoint or origin}")]

    def event_rows(self, event: events.Event, record: Record) -> Rows | None:
        match event:
            case WarmStarted(measurement):
                return [("warm start", figures(record.spec, measurement.metrics))]
            case Trained(segment):
                number = len(_segments(record))
                return [(f"segment {number}", figures(record.spec, segment.metrics))]
            case events.BaselineMeasured():  # which is the first segment
                return []
        return None

    def facts(self, record: Record) -> Rows:
        segments = count(Segments.of(record.spec.setup).test_length(record.budget), "segment")
        words = (
            f"One agent trains on for up to {segments} of that length, and changes are made "
            "between them. A variant is judged by training the next segment from the same "
            "checkpoint, with and without it. The final test trains all the segments again: once "
            "with the accepted changes at the same points, and once with none."
        )
        if record.test and record.test.warm_start:
            words += " All seeds begin from one warm start, so the interval leaves out its luck."
        return [("segments", words)]

    def changes(self, record: Record) -> list[str]:
        """Each change that was kept, with the segment from which it held."""
        return [
            f"from segment {number}: {describe_changes(old, new)}"
            for number, (old, new) in enumerate(pairwise(schedule(record)), start=2)
            if old != new
        ]

    @contextmanager
    def live_files(self, folder: Path, journal: Journal) -> Iterator[list[Path]]:
        files, paths = SegmentFiles(folder), list[Path]()
        journal.watchers.append(files)
        yield paths
        paths += files.write(journal.record)

    def points(self, record: Record) -> dict[Point, float]:
        """Steps are segments, and 0 is the warm start."""
        state = SegmentState.of(record)
        found = {number: each.metrics for number, each in enumerate(state.segments, start=1)}
        found |= {0: state.warm_start.metrics} if state.warm_start else {}
        return {
            (f"segment.{name}", number): value
            for number, metrics in found.items()
            for name, value in metrics.items()
        }

    def texts(self, record: Record, skip: int) -> dict[str, str]:
        return segment_texts(record, first=skip + 1)


class SegmentFiles(Watcher):
    """Keeps the folder's files current. They are views, written whole from the record."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def event(self, event: events.Event, record: Record) -> None:
        if isinstance(event, Trained | events.Judged):
            self.write(record, first=len(_segments(record)))

    def write(self, record: Record, first: int = 1) -> list[Path]:
        for path, text in segment_texts(record, first).items():
            write_text(self._folder / path, safe(text))
        return [self._folder / LOOP_SUMMARY, self._folder / "segments"] if _segments(record) else []


def segment_texts(record: Record, first: int = 1) -> dict[str, str]:
    """The loop's summary and the files of each segment from `first` on, by their paths."""
    texts = {LOOP_SUMMARY: _json(_loop(record))} if _segments(record) else {}
    for number in range(max(first, 1), len(_segments(record)) + 1):
        folder = f"segments/seg_{number:02}"
        files = _training_files(record, number, folder)
        if number <= len(record.cycles):
            files |= _patch_files(record, record.cycles[number - 1])
        texts |= {f"{folder}/{name}": text for name, text in files.items()}
    return texts


def _segments(record: Record) -> tuple[Segment, ...]:
    return SegmentState.of(record).segments


def _training_files(record: Record, number: int, folder: str) -> dict[str, str]:
    spec, segment = record.spec, _segments(record)[number - 1]
    monitor = _monitor(record, segment)
    config = {"segment": number, "training": asdict(spec.setup.training)}
    for group in ("env", "agent", "rewards"):
        section = with_values(getattr(spec.setup, group), group, segment.candidate)
        config[group] = {key: value for key, value in sorted(section.items()) if key != "text"}
    env = spec.choices.get("env", "custom")
    return {
        "config.json": _json(config),
        "monitor.csv": _monitor_text(segment.episodes, list(monitor.flags), env),
        "run_summary.json": _json({**summary(monitor), "monitor_csv": f"{folder}/monitor.csv"}),
        **_spec_file(record, "rewards.yaml", segment.candidate),
        **_code_file("agent.py", segment.candidate),
    }


def _patch_files(record: Record, cycle: Cycle) -> dict[str, str]:
    """Of several variants, these files tell of the nominee, or else of the first."""
    verdict, files = cycle.verdict, {}
    index = verdict.nominee or 0
    if cycle.proposal.patches:
        patch = cycle.proposal.patches[index]
        files["patch.json"] = _json(
            {
                "constants": patch.changes,
                "explanation": patch.explanation,
                "author": patch.author,
                "model": record.spec.model,
            }
        )
        files["diff.json"] = json.dumps(_diff(cycle.parent, patch.candidate), indent=2) + "\n"
        files |= _spec_file(record, "patched_rewards.yaml", patch.candidate)
        files |= _code_file("patched_agent.py", patch.candidate)
    if verdict.kind != "accepted":
        tried = verdict.variants[index].measurement if verdict.variants else None
        files["reject_reason.txt"] = f"{verdict.reason}\n"
        files["reject.json"] = _json(
            {
                "verdict": verdict.kind,
                "reject_reason": verdict.reason,
                "old_metrics": _metrics(verdict.incumbent),
                "new_metrics": _metrics(tried),
                "confirmed_gain": asdict(verdict.gain) if verdict.gain else None,
            }
        )
    return files


def _loop(record: Record) -> dict[str, Any]:
    spec, test = record.spec, record.test
    segments = [
        {
            "segment": number,
            "changed": _diff(spec.baseline, segment.candidate),
            "training": summary(_monitor(record, segment)),
            "evaluation": segment.metrics,
        }
        for number, segment in enumerate(_segments(record), start=1)
    ]
    for entry, cycle in zip(segments, record.cycles, strict=False):
        patches = [_diff(cycle.parent, patch.candidate) for patch in cycle.proposal.patches]
        entry |= {"patches": patches, "verdict": cycle.verdict.kind, "reason": cycle.verdict.reason}
    sealed = test and {
        "seeds": test.best.seeds,
        "segments": test.segments,
        "warm_start": _metrics(test.warm_start),
        "fixed": test.baseline.metrics,
        "schedule": test.tested.metrics,
        "gain": asdict(test.tested_gain),
    }
    return {
        "proposer": spec.choices.get("proposer"),
        "model": spec.model,
        "segment_steps": spec.setup.training.steps,
        "changed": _diff(spec.baseline, record.incumbent),
        "segments": segments,
        "sealed_test": sealed,
    }


def _spec_file(record: Record, name: str, candidate: Candidate) -> dict[str, str]:
    rewards = record.spec.setup.rewards
    if not issubclass(component_class(rewards), Exports):
        return {}
    return {name: build(with_values(rewards, "rewards", candidate)).exported()[1]}


def _code_file(name: str, candidate: Candidate) -> dict[str, str]:
    values = candidate.values
    return {name: tuned_source(AGENT_SOURCE, values)} if AGENT_SOURCE in values else {}


def _monitor(record: Record, segment: Segment) -> Monitor:
    return Monitor.of(segment.episodes, record.spec.problem.metrics)


def _diff(old: Candidate, new: Candidate) -> dict[str, Any]:
    changes = sorted(new.changes_from(old).items())
    return {name: {"old": old.values.get(name), "new": value} for name, value in changes}


def _metrics(measurement: Measurement | None) -> Mapping[str, float] | None:
    return measurement.metrics if measurement else None


def _json(data: Mapping[str, Any]) -> str:
    return json.dumps({"format": SEGMENT_FORMAT, **data}, indent=2) + "\n"


def _monitor_text(episodes: Sequence[Episode], flags: Sequence[str], env: str) -> str:
    """A monitor file. Its clock starts with the segment, and the episode cut short is left out."""
    rows = [
        [episode.reward, episode.length, episode.seconds, *(getattr(episode, f) for f in flags)]
        for episode in episodes
    ]
    head = json.dumps({"t_start": 0.0, "env_id": env})
    return f"#{head}\n{csv_text([['r', 'l', 't', *flags], *rows])}"
