"""`llmrl finish`: ending a study's search, so that its final test runs now."""

from pathlib import Path

from llmrl.cli.steering import steer
from llmrl.driver.steering import send_finish


def finish(folder: Path) -> None:
    steer(folder, send_finish)
