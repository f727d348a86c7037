"""What qualifies a study's claim, for the report and MLflow alike."""

from llmrl.core.record import Record
from llmrl.report import race_text, study_text
from llmrl.report.verdict_text import plain
from llmrl.report.views import Rows


def claim_notes(record: Record) -> list[str]:
    """None before the final test."""
    if record.test is None:
        return []
    rows = [*study_text.preset_results(record), *race_text.result_rows(record)]
    return [*filter(None, [plain(record.test.note), study_text.retries(record)]), *as_lines(rows)]


def as_lines(rows: Rows) -> list[str]:
    return [f"{head.capitalize()}: {body}" for head, body in rows]
