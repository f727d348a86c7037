"""Reading the JSON that a script printed among its other output."""

from collections.abc import Collection
from pathlib import Path

from llmrl.core.errors import BadInput
from llmrl.storage.tables import MAX_BYTES
from llmrl.trainers.script.log_text import tail
from llmrl.trainers.script.objects import find_records
from llmrl.trainers.script.records import log_of
from llmrl.trainers.script.series import Log

STDOUT = "stdout.txt"


def read(path: Path, wanted: Collection[str], running: bool) -> Log:
    records, _ = find_records(tail(path, MAX_BYTES))
    if not records:
        raise BadInput(
            'It printed no line of JSON, such as {"score": 1.5}.\n'
            "If its metrics are in a file, set agent.results."
        )
    return log_of(records, wanted, whole_lists=True)
