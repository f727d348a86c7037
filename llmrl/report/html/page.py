"""Studies as one HTML page that needs nothing else, and runs no script."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from llmrl.core.record import Record
from llmrl.keys.patterns import MASK
from llmrl.llm.interface import Call
from llmrl.llm.tape import TAPE
from llmrl.report import study_text, verdict_text
from llmrl.report.claim_notes import claim_notes
from llmrl.report.comparison import Report
from llmrl.report.formatting import safe
from llmrl.report.html import sections, timeline
from llmrl.report.html.attachments import SETTINGS, SIDES_PATCH, address, home
from llmrl.report.html.instructions import Step
from llmrl.report.mlflow import artifacts
from llmrl.report.views import Rows
from llmrl.search.journal import JOURNAL

MARK = '<meta name="generator" content="llmrl'

_BYTES = "application/octet-stream"
_WIDE = 800  # pixels, of a picture that a phone could not read if it were shrunk to fit


class Picture(NamedTuple):
    caption: str
    address: str
    wide: bool

    @classmethod
    def of(cls, path: Path, caption: str) -> "Picture":
        content, kind = path.read_bytes(), path.suffix[1:]
        wide = kind == "png" and int.from_bytes(content[16:20]) > _WIDE
        return cls(caption, address(content, f"image/{kind}"), wide)


@dataclass(frozen=True)
class Chapter:
    """One study. `shown` has the agent before and after, and `texts` stands in where it cannot.

    `steps` repeat it, from the `files` that the page carries and whatever else it `needs`.
    `options` says, by config group, what its choice is. `evaluation` has that command's code.
    """

    name: str
    record: Record
    calls: Mapping[int, Sequence[Call]]
    steps: Sequence[Step]
    files: Mapping[str, str]
    needs: Sequence[str]
    options: Mapping[str, str]
    evaluation: Mapping[str, str]
    curves: Sequence[Picture] = ()
    shown: Sequence[Picture] = ()
    texts: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Overview:
    """What is said of several studies together. With a `title`, it is shown even for one."""

    report: Report
    about: str
    pictures: Sequence[Picture] = ()
    title: str = ""
    question: Rows = field(default_factory=list)
    cost: Rows = field(default_factory=list)
    steps: Sequence[Step] = ()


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
        studies=[_study(chapter) for chapter in chapters], overview=overview, version=version
    )


def _study(chapter: Chapter) -> dict[str, Any]:
    record, spec, files = chapter.record, chapter.record.spec, chapter.files
    copied = [text for name, text in files.items() if name not in (TAPE, JOURNAL, SETTINGS)]
    copied += [safe(step.command) for step in chapter.steps]
    return {
        **vars(chapter),
        "task": spec.task,
        "is_ab": bool(spec.sides),
        "searched": not (spec.sides or study_text.is_demo(record)),
        "claim": study_text.claim(record),
        "metric": spec.objective.metric,
        "question": sections.question(record, chapter.options),
        "changes": _changes(record, files),
        "test": _test(record),
        "guardrails": sections.guardrails(record),
        "rejections": sections.guardrail_rejections(record),
        "cost": sections.cost(record),
        "own_code": bool(spec.setup.is_script or spec.files or spec.sides),
        "home": home(spec),
        "links": {name: address(text.encode(), _BYTES) for name, text in files.items()},
        "config": {n: text for n, text in files.items() if n.startswith(("conf/", SETTINGS))},
        "mask": MASK if any(MASK in text for text in copied) else "",
        "search": _search(record, chapter.calls),
    }


def _changes(record: Record, files: Mapping[str, str]) -> dict[str, Any]:
    spec, new = record.spec, sections.tested(record)
    heading, kept = "What changed", new == record.incumbent
    if spec.sides:
        heading = "How B differs from A"
        lines = files.get(SIDES_PATCH, "").splitlines()
    else:
        lines = sections.diff(record, spec.baseline, new)
        if not record.test:
            heading = "The best so far, which is unproven"
        elif not kept:
            heading = "What was tested, and not kept"
    explained = bool(record.test and kept and not spec.sides and new != spec.baseline)
    return {
        "heading": heading,
        "files": spec.sides.files if spec.sides else (),
        "schedule": study_text.preset_changes(record),
        "settings": sections.settings(record),
        "has_constants": any(":" in name for name in new.changes_from(spec.baseline)),
        "diff": lines,
        "reasons": sections.reasons(record),
        "unchanged": sections.unchanged(record),
        "ablation": sections.ablation(record) if explained else ("", []),
    }


def _test(record: Record) -> dict[str, Any] | None:
    if (test := record.test) is None:
        return None
    changed = sections.tested(record) != record.spec.baseline
    return {
        "tone": test.verdict if changed else "",
        "notes": claim_notes(record),
        "method": sections.method(record, test),
        "each_seed": sections.each_seed(record),
        "metrics": sections.metrics(record, test),
    }


def _search(record: Record, calls: Mapping[int, Sequence[Call]]) -> dict[str, Any]:
    cycles = [
        timeline.cycle_entry(record, cycle, calls.get(cycle.number, ()))
        for cycle in timeline.shown_cycles(record)
    ]
    table = artifacts.study_texts(record).get("cycles.csv")
    return {
        "procedure": timeline.procedure(record),
        "is_race": record.spec.is_race,
        "cycles": cycles,
        "legend": timeline.legend(cycles),
        "untold": len(record.cycles) - len(cycles),
        "csv": address(table.encode("utf-8-sig"), "text/csv") if table else "",
        "stopped": verdict_text.plain(record.stopped.reason) if record.stopped else "",
        "last_exchange": timeline.exchange(calls.get(len(record.cycles) + 1, ())),
    }
