"""`{env:NAME}` stands for a key in a setting, so that the setting can be stored and shown."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from llmrl.core.errors import BadInput
from llmrl.keys.redaction import DOTENV, read_dotenv, remember_secret, secrets_in

VARIABLE = re.compile(r"\{env:([A-Za-z_]\w*)\}")
HELD = re.compile(r"LLMRL_(\w+)_SECRET")


def placeholder(name: str) -> str:
    return f"{{env:{name}}}"


def variable_for(name: str) -> str:
    """The variable to suggest for a flag or setting: HF_TOKEN for `--hf-token`."""
    return re.sub(r"\W+", "_", name, flags=re.ASCII).lstrip("_0123456789").upper() or "API_KEY"


def hold(name: str, key: str) -> None:
    """Give `{env:NAME}` a value here and in workers. NAME stays unset, or LiteLLM might use it."""
    os.environ[f"LLMRL_{name}_SECRET"] = key


def variables(project: Path = Path()) -> dict[str, str]:
    """The keys that are held, over the environment, over the project's .env."""
    exported, held = {}, {}
    for name, value in os.environ.items():
        if found := HELD.fullmatch(name):
            held[found[1]] = value
        elif value and not name.startswith("LLMRL_"):
            exported[name] = value
    return read_dotenv(project) | exported | held


def read_variable(name: str, project: Path) -> str:
    """The value of `{env:NAME}`. A key is masked from now on."""
    if not (value := variables(project).get(name)):
        raise BadInput(
            f"{placeholder(name)} has no value.\nExport {name}, or set it in {project / DOTENV}."
        )
    for secret in secrets_in(name, value) + secrets_in("key", value):
        remember_secret(secret)
    return value


def with_variables(data: Any, project: Path) -> Any:
    """JSON data with each `{env:NAME}` filled in."""
    if isinstance(data, str):
        return VARIABLE.sub(lambda found: read_variable(found[1], project), data)
    if isinstance(data, Mapping):
        return {key: with_variables(value, project) for key, value in data.items()}
    if isinstance(data, list):
        return [with_variables(item, project) for item in data]
    return data
