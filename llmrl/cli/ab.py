"""`llmrl ab A B`: is B better than A?"""

import contextlib
import json
import os
import sys

from llmrl.config.ab import run_ab
from llmrl.config.config_folder import warn_of_unused_project
from llmrl.report import ab_text
from llmrl.search.folder import read_study


def ab(
    a: str,
    b: str,
    overrides: list[str],
    config_dir: str | None,
    multirun: bool,
    as_json: bool,
    own_evaluation: bool,
) -> None:
    warn_of_unused_project(config_dir)
    if multirun and not any(each.startswith("gate.workers=") for each in overrides):
        overrides = [*overrides, f"gate.workers={os.cpu_count() or 1}"]
    with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
        folder = run_ab(a, b, overrides, config_dir, own_evaluation)
    if as_json:
        print(json.dumps({**ab_text.answer(read_study(folder)), "folder": str(folder)}, indent=2))
