"""The files that a study's runs carry in MLflow, by their paths there."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from llmrl.core.candidates import Candidate, describe_changes, unified_diff
from llmrl.core.diffs import file_patch
from llmrl.core.record import Cycle, Record
from llmrl.core.spec import Spec
from llmrl.core.text import count
from llmrl.core.verdicts import Objective
from llmrl.llm.interface import Call
from llmrl.report import study_text, verdict_text
from llmrl.report.formatting import csv_text
from llmrl.report.views import handed_on_files


def legal_name(name: str) -> str:
    """A name that MLflow takes for a param, a metric or a file."""
    return re.sub(r"[^\w.-]|^\.", "_", name, flags=re.ASCII)[:240] or "_"


def study_texts(record: Record) -> dict[str, str]:
    texts = {"cycles.csv": _cycle_table(record)} if record.cycles else {}
    if record.test:
        lines = [
            study_text.claim(record),
            verdict_text.plain(record.test.note),
            record.ablation_note,
        ]
        lines += [f"{part.knob}: {study_text.contribution(part)}" for part in record.ablation]
        texts["result.txt"] = "".join(f"{line}\n" for line in lines if line)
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
            "screen": count(variant.measurement.seeds, "seed") if variant.measurement else "",
            "reason": verdict_text.reason(verdict, aim, number - 1),
            "flags": ", ".join(study_text.FLAGS[flag] for flag in variant.flags),
        }
        lines += [
            "",
            f"variant {number}, by {patch.author}: {verdict_text.name(verdict, number - 1)}",
        ]
        lines += [f"  {name}: {text}" for name, text in details.items() if text]
    return "\n".join(lines) + "\n"


def final_files(spec: Spec, folder: Path) -> list[Path]:
    names = ("summary.json", "best.json", "best.patch", "curves.png", "policy.png")
    usual = [folder / name for name in names if (folder / name).is_file()]
    return [*usual, *handed_on_files(spec, folder), *sorted(folder.glob("best_*.*"))]
