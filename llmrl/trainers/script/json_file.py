"""Reading a JSON file, or a file with one object a line."""

from collections.abc import Collection
from pathlib import Path

from llmrl.core.errors import BadInput
from llmrl.storage.files import read_text
from llmrl.storage.tables import MAX_BYTES
from llmrl.trainers.script.objects import find_objects, flattened, parse
from llmrl.trainers.script.records import Record, log_of
from llmrl.trainers.script.series import Log


def read(path: Path, wanted: Collection[str], running: bool) -> Log:
    text = read_text(path, "agent.results", MAX_BYTES)
    try:
        return log_of([*flattened(parse(text))], wanted)
    except ValueError as error:
        objects = [*find_objects(text)]
        records = [record for *_, own in objects for record in own]
        if not records or text.lstrip().startswith("["):
            raise BadInput(
                f"{path} is not valid JSON ({error}).\nWrite one value, or one object a line."
            ) from None
    rest = text[objects[-1][1] :].strip()
    return log_of(records + [Record({}, "is not JSON")] * bool(rest), wanted)
