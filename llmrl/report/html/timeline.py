"""The search as the report tells it: each cycle, with its variants and its prompts."""

from collections.abc import Sequence
from typing import Any

from llmrl.core.candidates import describe_changes
from llmrl.core.record import Cycle, Record
from llmrl.core.text import count
from llmrl.llm.interface import INEXACT, Call
from llmrl.report import study_text, verdict_text
from llmrl.report.formatting import figure, safe
from llmrl.report.html import sections
from llmrl.report.mlflow import artifacts
from llmrl.report.views import Rows, has_many_cycles

_MOST_CYCLES = 40  # of a study that are told in full
_LONGEST_TEXT = 30_000
_VERDICTS = {
    "accepted": "It did better on fresh seeds, and was kept.",
    "rejected": "It was no better, or it broke a guardrail.",
    "inconclusive": "It was retested on fresh seeds, and the result could be noise.",
    verdict_text.NOT_RETESTED: "It looked better at first, but was never tried on fresh seeds.",
    "explored": "It was trained to the end, but was not chosen for the final test.",
    "stopped": "Its training was stopped early, as its learning curve was clearly behind.",
    "untried": "It was proposed, but has no result.",
    "invalid": "It failed to run, or the reply could not be used.",
}


def shown_cycles(record: Record) -> list[Cycle]:
    """Of a long search: those that were confirmed, the first and the last."""
    if record.spec.sides:
        return []
    judged = [cycle for cycle in record.cycles if cycle.verdict.gain]
    judged.sort(key=lambda cycle: cycle.verdict.kind != "accepted")
    wanted = [*judged, *record.cycles[:5], *record.cycles[::-1]]
    chosen = list({cycle.number: cycle for cycle in wanted}.values())[:_MOST_CYCLES]
    return sorted(chosen, key=lambda cycle: cycle.number)


def procedure(record: Record) -> str:
    variants = count(record.variants_proposed, "variant")
    tried = f"The search had {variants} in {count(len(record.cycles), 'cycle')} of proposals."
    if record.spec.is_race:
        how = (
            "Each was trained on one seed, and could be stopped early if it was clearly behind. "
            "The leaders got more seeds, and the best went to the final test."
        )
    elif has_many_cycles(record.spec):
        how = "Each was screened on a few seeds. At times the best seen was retested on fresh ones."
    else:
        how = (
            "In each cycle they were screened on a few seeds, and the most promising was retested "
            "against the current best on fresh seeds, and kept only if it passed."
        )
    return f"{tried} {how} The scores here guided that choice, so the highest are partly luck."


def legend(cycles: Sequence[dict[str, Any]]) -> Rows:
    used = {each["verdict"] for cycle in cycles for each in (cycle, *cycle["variants"])}
    return [(name, words) for name, words in _VERDICTS.items() if name in used]


def cycle_entry(record: Record, cycle: Cycle, calls: Sequence[Call]) -> dict[str, Any]:
    """A race judges no cycle as a whole."""
    spec, verdict, whole = record.spec, cycle.verdict, not record.spec.is_race
    start = "the baseline" if cycle.parent == spec.baseline else "the best variant at that time"
    variants = [_variant(record, cycle, index) for index in range(len(verdict.variants))]
    has_one = verdict.nominee is not None or len(variants) == 1
    return {
        "number": cycle.number,
        "verdict": verdict_text.name(verdict) if whole else "",
        "changes": variants[verdict.nominee or 0]["changes"] if whole and has_one else "",
        "reason": verdict_text.reason(verdict, spec.objective) if whole else "",
        "explanation": cycle.proposal.explanation,
        "author": "The user" if cycle.is_users else "The proposer",
        "flags": [
            f"#{variant['number']}: {study_text.FLAGS[flag]}"
            for variant, entry in zip(variants, verdict.variants, strict=True)
            for flag in entry.flags
        ],
        "start": start,
        "variants": variants,
        "exchange": exchange(calls),
    }


def _variant(record: Record, cycle: Cycle, index: int) -> dict[str, Any]:
    spec, patch, entry = record.spec, cycle.proposal.patches[index], cycle.verdict.variants[index]
    own = patch.explanation if patch.explanation != cycle.proposal.explanation else ""
    found = entry.measurement
    return {
        "number": record.variant_number(patch.candidate),
        "changes": describe_changes(cycle.parent, patch.candidate),
        "author": study_text.credit(spec, patch.author),
        "said": " ".join(filter(None, [own, patch.advice])),
        "score": figure(found.metrics[spec.objective.metric]) if found else "-",
        "verdict": verdict_text.name(cycle.verdict, index),
        "reason": verdict_text.reason(cycle.verdict, spec.objective, index),
        "diff": sections.diff(record, cycle.parent, patch.candidate),
        "failure": entry.failure.message if entry.failure else "",
    }


def exchange(calls: Sequence[Call]) -> dict[str, str]:
    texts = {}
    # An inexact replay keeps the recorded prompts, whose results are not this study's.
    origin = " of the study that was replayed" * any(call.wording == INEXACT for call in calls)
    for name, text in artifacts.exchange(calls).items():
        attempt, _, part = name.removesuffix(".txt").removeprefix("attempts/").rpartition("-")
        text = safe(text)  # before it is cut, as a cut key would not be recognised
        if len(text) > _LONGEST_TEXT:
            text = f"{text[:_LONGEST_TEXT]}\n[cut here: the study's tape.jsonl has the rest]"
        texts[f"The {part}{origin}" + f", attempt {attempt}" * bool(attempt)] = text
    return texts
