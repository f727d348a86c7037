"""Keeping keys out of the settings, which are saved with a study, logged and printed."""

import os
import re
import shlex
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from llmrl.core.errors import BadInput
from llmrl.keys.patterns import secrecy
from llmrl.keys.redaction import redact_data, remember_secret, secrets_in
from llmrl.keys.variables import VARIABLE, placeholder, variable_for, with_variables
from llmrl.trainers.script.command import named_values

if TYPE_CHECKING:
    from llmrl.core.trials import Setup

_COMMANDS = ("command", "evaluate")
_TAKES_VARIABLES = re.compile(r"(agent\.(command|evaluate|variables)|\w+\.kwargs)(\..*)?")
_MASKED = re.compile(r"task|notes|tracking\.uri|.*\.meaning")  # these still work when masked


def without_keys(data: Any, read: Collection[str] = (), setting: str = "") -> Any:
    """The settings as they may be stored. Raises `BadInput` for a key that is written in one.

    `read` names the variables that the config reads with `${oc.env:NAME}`. A key that came from
    one of those becomes `{env:NAME}`.
    """
    if _MASKED.fullmatch(setting):
        return redact_data(data)
    takes_variables = bool(_TAKES_VARIABLES.fullmatch(setting))
    if isinstance(data, Mapping):
        # YAML takes an {env:NAME} with no quotes for a map.
        if [*data.values()] == [None] and VARIABLE.fullmatch(text := f"{{{next(iter(data))}}}"):
            return text
        return {k: without_keys(v, read, f"{setting}.{k}".lstrip(".")) for k, v in data.items()}
    if isinstance(data, list):
        data = [without_keys(item, read, setting) for item in data]
    elif isinstance(data, str) and takes_variables:
        for variable in read:
            value = os.environ.get(variable)
            if value and any(key in value or value in key for _, key in _keys(setting, data)):
                data = data.replace(value, placeholder(variable))
    refuse_keys(setting, data)
    return data


def refuse_keys(setting: str, value: object) -> None:
    """Raise `BadInput`, with the way to give it instead, if this setting's value holds a key."""
    if not (found := _keys(setting, value)):
        return
    for _, key in found:
        remember_secret(key)
    fix = "Take it out. Your own code can read it from an environment variable."
    if setting.startswith("llm."):
        fix = "Take it out. Give a model's key as the override llm.api_key, or in llm.api_key_file."
    elif _TAKES_VARIABLES.fullmatch(setting):
        name = variable_for(found[0][0])
        fix = f"Write {placeholder(name)} in the key's place, and export {name} or set it in .env."
    raise BadInput(
        f"{setting} holds a key or password, and settings are saved with the study.\n{fix}"
    )


def check_variables(setup: "Setup") -> None:
    """Raise `BadInput` for an `{env:NAME}` with no value, which would fail every trial."""
    for section in (setup.env, setup.rewards, setup.agent):
        with_variables(section.get("kwargs"), Path.cwd())
    if setup.is_script:
        told = [setup.agent[name] for name in (*_COMMANDS, "variables")]
        with_variables(told, Path(setup.agent["project"]))


def _keys(setting: str, value: Any) -> list[tuple[str, str]]:
    """Each key in a setting's value, after the name under which it is given."""
    name = setting.rpartition(".")[2]
    if setting in (f"agent.{each}" for each in _COMMANDS):
        words = [*map(str, value)] if isinstance(value, list) else str(value).split()
        with suppress(ValueError):  # its quotes are checked later
            words = shlex.split(value) if isinstance(value, str) else words
        pairs = [(flag, given) for flag, _, given in named_values(words)]
    elif isinstance(value, str | int):
        theirs = ".kwargs" in setting or ".variables" in setting  # `key` is a word of ours too
        pairs = [(name if theirs or secrecy(name) == "yes" else "", str(value))]
    else:
        return []
    return [
        (flag if key == given else f"{flag}_secret", key)
        for flag, given in pairs
        for key in secrets_in(flag, given)
    ]
