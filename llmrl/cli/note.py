"""`llmrl note`: adding a note for the model to a study that is under way."""

from pathlib import Path

from llmrl.cli.steering import steer
from llmrl.driver.steering import send_note


def note(folder: Path, words: list[str]) -> None:
    steer(folder, lambda study: send_note(study, " ".join(words)))
