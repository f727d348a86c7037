"""`{env:NAME}` stands for a key in a setting, so that the setting can be stored and shown."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from llmrl.core.errors import BadInput
from llmrl.keys.redaction import DOTENV, read_dotenv, remember_secret, secrets_in

VARIABLE = re.compile(r"\{env:([A-Za-z_]\w*)\}")


def placeholder(name: str) -> str:
    return f"{{env:{name}}}"


def variable_for(name: str) -> str:
    """The variable to suggest for a flag or setting: HF_TOKEN for `--hf-token`."""
    return re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_0123456789").upper() or "API_KEY"


def read_variable(name: str, project: Path) -> str:
    """Its value in the environment, or else in the project's .env. A key is masked from now on."""
    if not (value := os.environ.get(name) or read_dotenv(project).get(name)):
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
