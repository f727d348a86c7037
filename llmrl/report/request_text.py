"""What the user asked of a study while it ran, and what came of each request."""

from collections.abc import Sequence

from llmrl.core.candidates import USER, describe_changes
from llmrl.core.events import Requested
from llmrl.core.record import Record
from llmrl.core.requests import UserRequest
from llmrl.report import verdict_text
from llmrl.report.formatting import safe

_HEADS = {"note": "user note", "variant": "user queued", "finish": "user asked"}


def request_rows(record: Record, unread: Sequence[UserRequest] = ()) -> list[tuple[str, str]]:
    """A heading and a sentence for each. The `unread` are still in the study's inbox."""
    tried = (
        f"#{record.variant_number(patch.candidate)}, {verdict_text.name(cycle.verdict, index)}: "
        + verdict_text.reason(cycle.verdict, record.spec.objective, index)
        for cycle in record.cycles
        for index, patch in enumerate(cycle.proposal.patches)
        if patch.author == USER
    )
    rows = []
    for each in record.requests:
        head, words = request_row(record, each.request)
        if each.request.kind == "note":
            heard = _reached_model(record, each)
            late = "the model was not asked again" if record.stopped else "for the next prompt"
            words += f" ({f'in the prompts from cycle {each.cycle} on' if heard else late})"
        elif each.request.kind == "variant":
            late = "the search ended before it was judged" if record.stopped else "no result yet"
            words += f" ({safe(next(tried, late))})"
        rows.append((head, words))
    waiting = (request_row(record, request) for request in unread)
    return [*rows, *((head, f"{words} (not yet read by the study)") for head, words in waiting)]


def request_row(record: Record, request: UserRequest) -> tuple[str, str]:
    words = f'"{request.text}"' if request.text else "to end the search and run the final test"
    if request.variant:
        words = describe_changes(record.spec.baseline, request.variant) or "the baseline"
    return _HEADS[request.kind], safe(words)


def _reached_model(record: Record, note: Requested) -> bool:
    if record.spec.is_race:
        return any(cycle >= note.cycle for cycle in record.race.asked)
    if len(record.cycles) < note.cycle - 1:
        return False
    before = record.cycles[note.cycle - 2].spent.llm_calls if note.cycle > 1 else 0
    return record.spent.llm_calls > before
