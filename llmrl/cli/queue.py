"""`llmrl queue`: adding a variant of the user's own to a study that is under way."""

from pathlib import Path

from llmrl.cli.steering import steer
from llmrl.config.variant import read_variant
from llmrl.core.errors import BadInput
from llmrl.driver.steering import send_variant
from llmrl.search.folder import read_spec


def queue(folder: Path, overrides: list[str], baseline: bool) -> None:
    if not all("=" in override for override in overrides):
        raise BadInput("A variant is written as KEY=VALUE ...\nSee llmrl queue --help.")

    def send(study: Path) -> str:
        return send_variant(study, read_variant(overrides, read_spec(study)), baseline)

    steer(folder, send)
