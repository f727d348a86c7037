"""`llmrl [-m] [KEY=VALUE ...]`: a new study or sweep, or one of Hydra's own flags."""

import os
import re

from llmrl.cli.parser import COMMANDS
from llmrl.config.api import ask_hydra, run_study, start_sweep
from llmrl.config.config_folder import warn_of_unused_project


def run(
    overrides: list[str], config_dir: str | None, multirun: bool, hydra_flags: list[str] | None
) -> None:
    if hydra_flags:
        if "--shell-completion" not in hydra_flags or _complete_command():
            ask_hydra(hydra_flags, overrides, config_dir)
        return
    warn_of_unused_project(config_dir)
    if multirun or "hydra.mode=MULTIRUN" in overrides:
        start_sweep(overrides, config_dir)
    else:
        run_study(overrides, config_dir)


def _complete_command() -> bool:
    """Hydra's tab completion knows no commands. Returns whether it has settings to offer."""
    if not (line := os.environ.get("COMP_LINE")):
        return True
    if begun := re.search(r"llmrl +([a-z]*)$", line):
        print(*(name for name in COMMANDS if name.startswith(begun[1])))
    os.environ["COMP_LINE"] = line = re.sub(r"(?<=llmrl) (check|ping)(?= )", "", line, count=1)
    return not re.search(r"llmrl +[a-z]+ ", line)  # the others take files, which the shell offers
