"""The files that a study's runs carry in MLflow, by their paths there."""

import json
import re
import textwrap
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from llmrl.core.candidates import Candidate, describe_changes, unified_diff
from llmrl.core.diffs import file_patch
from llmrl.core.record import Cycle, Record
from llmrl.core.spec import Spec
from llmrl.core.text import count
from llmrl.core.trials import Failure
from llmrl.core.verdicts import Objective
from llmrl.llm.interface import Call
from llmrl.report import request_text, study_text, verdict_text
from llmrl.report.claim_notes import as_lines, claim_notes
from llmrl.report.formatting import csv_text, safe
from llmrl.report.views import handed_on_files

_WIDTH = 72  # characters that the viewer has room for on a laptop, beside MLflow's side panels


def legal_name(name: str) -> str:
    """A name that MLflow takes for a param, a metric or a file."""
    return re.sub(r"[^\w.-]|^\.", "_", name, flags=re.ASCII)[:240] or "_"


def readable(text: str) -> str:
    """With long lines broken, as the UI's viewer would scroll sideways. Keys are masked first."""
    lines = []
    for line in safe(text).split("\n"):
        indent = " " * min(len(line) - len(line.lstrip()) + 2, _WIDTH // 2) * line.startswith(" ")
        wrapper = textwrap.TextWrapper(_WIDTH, subsequent_indent=indent, break_on_hyphens=False)
        lines.append(line if len(line) <= _WIDTH else wrapper.fill(line))
    return "\n".join(lines)


def result_lines(record: Record) -> list[str]:
    """The claim, and then all that qualifies it, such as what the user did along the way."""
    requests = as_lines(request_text.request_rows(record))
    return [study_text.claim(record), *claim_notes(record), *requests]


def study_texts(record: Record) -> dict[str, str]:
    texts = {"cycles.csv": _cycle_table(record)} if record.cycles else {}
    if record.test:
        changes = describe_changes(record.spec.baseline, record.incumbent)
        blocks = [*result_lines(record), changes and f"Changes: {changes}", record.ablation_note]
        if parts := [f"  {part.knob}: {study_text.contribution(part)}" for part in record.ablation]:
            blocks.append("\n".join(["What is lost when each change alone is undone:", *parts]))
        texts["result.txt"] = readable("\n\n".join(filter(None, blocks)) + "\n")
        if diff := unified_diff(record.spec.baseline, record.incumbent):
            texts["best.diff.txt"] = diff
    return texts


def _cycle_table(record: Record) -> str:
    aim, metric = record.spec.objective, record.spec.objective.metric
    rows: list[list[Any]] = [["cycle", "variant", "verdict", metric, "changes", "reason"]]
    for cycle in record.cycles:
        pairs = list(zip(cycle.proposal.patches, cycle.verdict.variants, strict=False))
        for number, (patch, variant) in enumerate(pairs, start=1):
            value = round(variant.measurement.metrics[metric], 6) if variant.measurement else ""
            changes = describe_changes(cycle.parent, patch.candidate)
            name = verdict_text.name(cycle.verdict, number - 1)
            reason = verdict_text.reason(cycle.verdict, aim, number - 1)
            rows.append([cycle.number, number, name, value, changes, reason])
        if not pairs:
            reason = verdict_text.reason(cycle.verdict, aim)
            rows.append([cycle.number, "", cycle.verdict.kind, "", "", reason])
    return csv_text(rows)


def sources(record: Record, candidate: Candidate) -> dict[str, str]:
    code = [knob.name for knob in record.spec.knobs if knob.kind == "code"]
    spec = record.spec
    texts = {f"{legal_name(n)}.py": str(candidate.values[n]) for n in code if n not in spec.edited}
    if patch := file_patch(spec.edited, spec.setup.edited_files(candidate)):
        texts["files.patch.txt"] = patch  # MLflow shows a file only if it knows the suffix
    return texts


def exchange(calls: Sequence[Call]) -> dict[str, str]:
    """A cycle's last prompt and reply, with any earlier attempts in a folder."""
    texts = {}
    for number, call in enumerate(calls, start=1):
        prefix = "" if number == len(calls) else f"attempts/{number}-"
        turns = (f"[{message.role}]\n{message.content}\n" for message in call.messages)
        texts[f"{prefix}prompt.txt"] = "\n".join(turns)
        texts[f"{prefix}reply.txt"] = call.reply.text or "(empty)"
        if call.reply.reasoning:
            texts[f"{prefix}reasoning.txt"] = call.reply.reasoning
    return texts


def exchange_files(calls: Sequence[Call]) -> dict[str, str]:
    return {path: laid_out(text) for path, text in exchange(calls).items()}


def laid_out(text: str) -> str:
    """A prompt or a reply, for reading. Long JSON gets a line for each key and line of code."""
    if max(map(len, text.split("\n"))) > _WIDTH:
        with suppress(ValueError, RecursionError):
            text = safe(json.dumps(json.loads(text), indent=2, ensure_ascii=False))
            text = re.sub(r"\\.", lambda found: found[0] + "\n" * (found[0] == "\\n"), text)
    return readable(text)


def failure_files(failure: Failure | None) -> dict[str, str]:
    return {"failure.txt": readable(f"{failure.kind}: {failure.message}")} if failure else {}


def cycle_text(cycle: Cycle, aim: Objective) -> str:
    verdict, proposal = cycle.verdict, cycle.proposal
    lines = [
        f"cycle {cycle.number}: {verdict_text.name(verdict)}",
        verdict_text.reason(verdict, aim),
    ]
    if proposal.explanation:
        lines += ["", f"explanation: {proposal.explanation}"]
    pairs = zip(proposal.patches, verdict.variants, strict=False)
    for number, (patch, variant) in enumerate(pairs, start=1):
        own = patch.explanation if patch.explanation != proposal.explanation else ""
        details = {
            "changes": describe_changes(cycle.parent, patch.candidate),
            "explanation": own,
            "advice": patch.advice,
            "screening": count(variant.measurement.seeds, "seed") if variant.measurement else "",
            "reason": verdict_text.reason(verdict, aim, number - 1),
            "flags": ", ".join(study_text.FLAGS[flag] for flag in variant.flags),
        }
        lines += [
            "",
            f"variant {number}, by {patch.author}: {verdict_text.name(verdict, number - 1)}",
        ]
        lines += [f"  {name}: {text}" for name, text in details.items() if text]
    return readable("\n".join(lines) + "\n")


def final_files(spec: Spec, folder: Path) -> list[Path]:
    names = ("summary.json", "best.json", "best.patch", "curves.png", "policy.png")
    usual = [folder / name for name in names if (folder / name).is_file()]
    return [*usual, *handed_on_files(spec, folder), *sorted(folder.glob("best_*.*"))]
