"""Studies as one HTML page that needs nothing else, and runs no script."""

import base64
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from llmrl.core.candidates import Candidate, describe_changes, unified_diff
from llmrl.core.record import Cycle, Record
from llmrl.core.text import duration
from llmrl.llm.interface import Call
from llmrl.report import race_text, study_text
from llmrl.report.comparison import Report
from llmrl.report.formatting import figure, safe, spending
from llmrl.report.mlflow import artifacts
from llmrl.report.views import Views

MARK = '<meta name="generator" content="llmrl'

_MOST_CYCLES = 40  # of a study that are told in full
_LONGEST_TEXT = 30_000


class Picture(NamedTuple):
    caption: str
    address: str

    @classmethod
    def of(cls, path: Path, caption: str) -> "Picture":
        return cls(caption, _address(path.read_bytes(), f"image/{path.suffix[1:]}"))


@dataclass(frozen=True)
class Chapter:
    """One study. `shown` has the agent before and after, and `texts` stands in where it cannot."""

    name: str
    record: Record
    calls: Mapping[int, Sequence[Call]]
    commands: Mapping[str, str]
    curves: Sequence[Picture] = ()
    shown: Sequence[Picture] = ()
    texts: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Overview:
    """What is said of several studies together. With a `title`, it is shown even for one."""

    report: Report
    pictures: Sequence[Picture] = ()
    title: str = ""
    commands: Mapping[str, str] = field(default_factory=dict)


def told_cycles(record: Record) -> list[Cycle]:
    """Of a long search: those that were confirmed, the first and the last."""
    judged = [cycle for cycle in record.cycles if cycle.verdict.gain]
    judged.sort(key=lambda cycle: cycle.verdict.kind != "accepted")
    wanted = [*judged, *record.cycles[:5], *record.cycles[::-1]]
    chosen = list({cycle.number: cycle for cycle in wanted}.values())[:_MOST_CYCLES]
    return sorted(chosen, key=lambda cycle: cycle.number)


def page(chapters: Sequence[Chapter], overview: Overview, version: str) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("llmrl.report.html", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: safe(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html.jinja").render(
        studies=[_study(chapter) for chapter in chapters],
        overview=overview,
        version=version,
    )


def _study(chapter: Chapter) -> dict[str, Any]:
    record, spec, test = chapter.record, chapter.record.spec, chapter.record.test
    table = artifacts.study_texts(record).get("cycles.csv")
    tone = ""
    if test and record.incumbent != spec.baseline:
        tone = "accepted" if test.gain.low > 0 else "inconclusive"
    return {
        **vars(chapter),
        "task": spec.task,
        "claim": study_text.claim(record),
        "tone": tone,
        "notes": _notes(record),
        "metrics": study_text.sealed_table(record, test) if test else [],
        "diff": _diff(*(_as_run(record, each) for each in (spec.baseline, record.incumbent))),
        "changes": study_text.preset_changes(record),
        "ablation": [(part.knob, study_text.contribution(part)) for part in record.ablation],
        "cycles": [
            _cycle(record, each, chapter.calls.get(each.number, ())) for each in told_cycles(record)
        ],
        "untold": max(len(record.cycles) - _MOST_CYCLES, 0),
        "csv": _address(table.encode("utf-8-sig"), "text/csv") if table else "",
        "stopped": _stopped(record, chapter.calls.get(len(record.cycles) + 1, ())),
        "facts": _facts(record),
    }


def _notes(record: Record) -> list[str]:
    """What stands beneath the claim."""
    if (test := record.test) is None:
        return []
    notes = [test.note, study_text.retries(record), record.ablation_note]
    notes += [f"{head.capitalize()}: {body}" for head, body in study_text.preset_results(record)]
    notes += [f"{head.capitalize()}: {body}" for head, body in race_text.result_rows(record)]
    if record.spec.setup.edited_files(record.incumbent) != record.spec.edited:
        notes.append(
            "The edits are in the study's best.patch, for git apply in the project's folder."
        )
    return [note for note in notes if note]


def _as_run(record: Record, candidate: Candidate) -> Candidate:
    """With each file's tuned constants in its text, as best.patch has them."""
    files = record.spec.setup.edited_files(candidate)
    values = {n: v for n, v in candidate.values.items() if n.rpartition(":")[0] not in files}
    return Candidate(values | files)


def _diff(old: Candidate, new: Candidate) -> list[str]:
    """A plain value takes two lines. Code and maps are compared line by line."""
    lines = []
    for name, value in new.changes_from(old).items():
        sides = {"-": old.values, "+": new.values}
        if isinstance(value, str) and "\n" in value:
            only = (Candidate({name: side.get(name, "")}) for side in sides.values())
            lines += unified_diff(*only).splitlines()
        else:
            lines += [
                f"{sign} {name}: {json.dumps(side[name])}"
                for sign, side in sides.items()
                if name in side
            ]
    return lines


def _cycle(record: Record, cycle: Cycle, calls: Sequence[Call]) -> dict[str, Any]:
    metric, variants = record.spec.objective.metric, []
    for patch, entry in zip(cycle.proposal.patches, cycle.verdict.variants, strict=False):
        rewritten = any("\n" in value for value in patch.changes.values() if isinstance(value, str))
        own = patch.explanation if patch.explanation != cycle.proposal.explanation else ""
        variants.append(
            {
                "changes": describe_changes(cycle.parent, patch.candidate),
                "author": study_text.credit(record.spec, patch.author),
                "said": " ".join(filter(None, [own, patch.advice])),
                "screen": figure(entry.measurement.metrics[metric]) if entry.measurement else "-",
                "verdict": entry.verdict,
                "reason": entry.reason,
                "diff": _diff(cycle.parent, patch.candidate) if rewritten else [],
                "failure": entry.failure.message if entry.failure else "",
            }
        )
    return {
        "number": cycle.number,
        "verdict": cycle.verdict.kind,
        "changes": study_text.nominee_changes(cycle),
        "reason": cycle.verdict.reason,
        "explanation": cycle.proposal.explanation,
        "flags": study_text.flag_notes(cycle),
        "metric": metric,
        "variants": variants,
        "exchange": _exchange(calls),
    }


def _stopped(record: Record, calls: Sequence[Call]) -> dict[str, Any] | None:
    if record.stopped is None or study_text.is_demo(record):
        return None
    return {"reason": record.stopped.reason, "exchange": _exchange(calls)}


def _exchange(calls: Sequence[Call]) -> dict[str, str]:
    texts = {}
    for name, text in artifacts.exchange(calls).items():
        attempt, _, part = name.removesuffix(".txt").removeprefix("attempts/").rpartition("-")
        text = safe(text)  # before it is cut, as a cut key would not be recognised
        if len(text) > _LONGEST_TEXT:
            text = f"{text[:_LONGEST_TEXT]}\n[cut here: tape.jsonl has the rest]"
        texts[f"{part}, attempt {attempt}" if attempt else part] = text
    return texts


def _facts(record: Record) -> list[tuple[str, str]]:
    spec = record.spec
    groups = (
        ("agent", "gate")
        if spec.setup.is_script
        else ("experiment", "env", "agent", "rewards", "gate")
    )
    chosen = [f"{group}={spec.choices[group]}" for group in groups if group in spec.choices]
    return [
        ("spent", f"{spending(record.spent)}, {duration(record.seconds)}"),
        ("proposer", study_text.author(spec).removeprefix("proposer=")),
        ("objective", f"{spec.objective.goal} {spec.objective.metric}"),
        ("setup", " ".join([*chosen, f"seed={spec.seed}"])),
        *(study_text.script_rows(spec) if spec.setup.is_script else ()),
        *(row for views in Views.all(spec.setup) for row in views.facts(record)),
    ]


def _address(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
