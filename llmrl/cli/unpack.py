"""`llmrl unpack`: the files that a report carries, written where its commands expect them."""

from pathlib import Path

from llmrl.core.errors import BadInput
from llmrl.report.console.printing import say
from llmrl.report.html.attachments import attached
from llmrl.storage.files import read_text


def unpack(report: Path) -> None:
    files = attached(read_text(report, "unpack", limit=2**30))
    if not files:
        raise BadInput(f"{report} holds no files.\nGive an HTML file that llmrl report wrote.")
    for path, content in files.items():
        if path.exists() and not (path.is_file() and path.read_bytes() == content):
            raise BadInput(
                f"{path} is there already, and differs. Nothing was written.\n"
                f"Move {path.parts[0]} out of the way."
            )
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        say(str(path))
