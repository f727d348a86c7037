"""The files of a study in segments, as the folder and MLflow both hold them."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from llmrl.core import events
from llmrl.core.candidates import Candidate
from llmrl.core.monitor import Monitor, summary
from llmrl.core.record import Cycle, Record
from llmrl.core.segments import Segment
from llmrl.core.trials import Measurement
from llmrl.core.watcher import Watcher
from llmrl.report.formatting import safe
from llmrl.report.monitor import monitor_text
from llmrl.runtime.components import build, component_class, with_values
from llmrl.storage.files import write_text

SEGMENT_FORMAT = 1
LOOP_SUMMARY = "loop_summary.json"


class SegmentFiles(Watcher):
    """Keeps the folder's files current. They are views, written whole from the record."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def event(self, event: events.Event, record: Record) -> None:
        if isinstance(event, events.Trained | events.Judged):
            self.write(record, first=len(record.segments))

    def write(self, record: Record, first: int = 1) -> list[Path]:
        for path, text in segment_texts(record, first).items():
            write_text(self._folder / path, safe(text))
        return [self._folder / LOOP_SUMMARY, self._folder / "segments"] if record.segments else []


def segment_texts(record: Record, first: int = 1) -> dict[str, str]:
    """The loop's summary and the files of each segment from `first` on, by their paths."""
    texts = {LOOP_SUMMARY: _json(_loop(record))} if record.segments else {}
    for number in range(max(first, 1), len(record.segments) + 1):
        folder = f"segments/seg_{number:02}"
        files = _training_files(record, number, folder)
        if number <= len(record.cycles):
            files |= _patch_files(record, record.cycles[number - 1])
        texts |= {f"{folder}/{name}": text for name, text in files.items()}
    return texts


def _training_files(record: Record, number: int, folder: str) -> dict[str, str]:
    spec, segment = record.spec, record.segments[number - 1]
    monitor = _monitor(record, segment)
    config = {"segment": number, "training": asdict(spec.setup.training)}
    for group in ("env", "agent", "rewards"):
        section = with_values(getattr(spec.setup, group), group, segment.candidate)
        config[group] = {key: value for key, value in sorted(section.items()) if key != "text"}
    env = spec.choices.get("env", "custom")
    return {
        "config.json": _json(config),
        "monitor.csv": monitor_text(segment.episodes, list(monitor.flags), env),
        "run_summary.json": _json({**summary(monitor), "monitor_csv": f"{folder}/monitor.csv"}),
        **_spec_file(record, "rewards.yaml", segment.candidate),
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
        for number, segment in enumerate(record.segments, start=1)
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
    if not hasattr(component_class(rewards), "exported"):
        return {}
    return {name: build(with_values(rewards, "rewards", candidate)).exported()[1]}


def _monitor(record: Record, segment: Segment) -> Monitor:
    return Monitor.of(segment.episodes, record.spec.problem.metrics)


def _diff(old: Candidate, new: Candidate) -> dict[str, Any]:
    changes = sorted(new.changes_from(old).items())
    return {name: {"old": old.values.get(name), "new": value} for name, value in changes}


def _metrics(measurement: Measurement | None) -> Mapping[str, float] | None:
    return measurement.metrics if measurement else None


def _json(data: Mapping[str, Any]) -> str:
    return json.dumps({"format": SEGMENT_FORMAT, **data}, indent=2) + "\n"
