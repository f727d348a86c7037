"""Writing a config's text, and checking it as a study would."""

import json
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from llmrl.config.api import checked_spec
from llmrl.config.options import PROJECT_FILE
from llmrl.config.overrides import keys_for_one_study
from llmrl.config.secrets import TypedKeys
from llmrl.core.spec import Spec
from llmrl.keys.variables import VARIABLE, hold, variables

BUDGET = """
budget:
  trainings: 40  # all that the study may train, the test of the winner included. It sets gate=race
"""


def inline(data: object) -> str:
    """On one line, as YAML and OmegaConf read it back."""
    if isinstance(data, Mapping):
        return "{" + ", ".join(f"{inline(k)}: {inline(v)}" for k, v in data.items()) + "}"
    if isinstance(data, list | tuple):
        return f"[{', '.join(map(inline, data))}]"
    if not isinstance(data, str):
        return json.dumps(data)
    plain = re.fullmatch(r"(?i)(?!(on|off|yes|no|true|false|null)$)[a-z_][\w./]*(:\w+)?", data)
    return data if plain else json.dumps(data.replace("${", "\\${"), ensure_ascii=False)


@contextmanager
def holding(keys: TypedKeys) -> Iterator[None]:
    """The keys that were typed have their values meanwhile."""
    with keys_for_one_study():
        for name, key in keys.unset.items():
            hold(name, key)
        yield


def spec_of(text: str) -> Spec:
    """Raises `BadInput` for a config that a study would refuse, whatever its proposer."""
    with keys_for_one_study(), tempfile.TemporaryDirectory(prefix="llmrl-") as folder:
        for name in {*VARIABLE.findall(text)} - variables().keys():
            hold(name, "yet-to-be-exported")
        Path(folder, PROJECT_FILE).write_text(text, "utf-8")
        return checked_spec(["proposer=none"], folder)
