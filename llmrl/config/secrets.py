"""Keeping keys out of the settings, which are saved with a study, logged and printed."""

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from llmrl.core.errors import BadInput
from llmrl.keys.patterns import secrecy
from llmrl.keys.redaction import redact, redact_data, remember_secret, secrets_in
from llmrl.keys.variables import (
    VARIABLE,
    hold,
    placeholder,
    variable_for,
    variables,
)
from llmrl.report.mlflow.uri import TRACKING_VARIABLE
from llmrl.trainers.script.command import joined, named_values

TAKES_VARIABLES = re.compile(
    r"(agent\.(command|evaluate|variables)|(env|rewards|agent)\.kwargs)(\..*)?"
)

_COMMANDS = ("agent.command", "agent.evaluate")
_MASKED = re.compile(r"task|notes|.*\.meaning")  # these still work when masked


@dataclass
class TypedKeys:
    """The keys that were typed, by the variable that now stands for each."""

    values: dict[str, str] = field(default_factory=dict)

    def taken_out(self, name: str, data: Any) -> Any:
        """The value of this flag, variable or argument, with `{env:NAME}` for each key in it."""
        if isinstance(data, Mapping):
            return {key: self.taken_out(str(key), value) for key, value in data.items()}
        if isinstance(data, list):
            return [self.taken_out(name, item) for item in data]
        text = str(data)
        keys = secrets_in(name, text) if isinstance(data, str | int) else []
        for key in keys:
            remember_secret(key)
        if keys and (text in keys or text in variables().values()):
            return self._stand_in(variable_for(name), text)
        for key in keys:
            # A weak password may be a word that also stands elsewhere, as in postgres://.
            where = rf"(?<=:){re.escape(key)}(?=@)" if f":{key}@" in text else re.escape(key)
            data = re.sub(where, self._stand_in(variable_for(f"{name}_secret"), key), data)
        return data

    def taken_out_of_command(self, command: Any) -> Any:
        """A command with no key in it stays exactly as it was written."""
        if isinstance(command, list):
            words = [*map(str, command)]
        else:
            try:
                words = shlex.split(str(command).replace("\\\n", " "))
            except ValueError:  # its quotes are refused later
                return redact(command)
        safe = [start + self.taken_out(name, value) for name, start, value in named_values(words)]
        return command if safe == words else safe if isinstance(command, list) else joined(safe)

    @property
    def unset(self) -> dict[str, str]:
        """The variables that the user has yet to set."""
        have = variables()
        return {name: key for name, key in self.values.items() if have.get(name) != key}

    def _stand_in(self, wanted: str, key: str) -> str:
        """A variable that holds the key already, or else one that holds nothing."""
        have = variables() | self.values
        numbered = (wanted, *(f"{wanted}_{n}" for n in range(2, len(have) + 3)))
        holding = (name for name in (wanted, *have) if have.get(name) == key)
        name = next(holding, None) or next(name for name in numbered if name not in have)
        self.values[name] = key
        return placeholder(name)


def without_keys(data: Any, setting: str = "") -> Any:
    """The settings as they may be stored.

    A key for the user's code becomes `{env:NAME}`, and is held for this run. Raises `BadInput` for
    one in a setting that can take neither that nor a mask.
    """
    if _MASKED.fullmatch(setting):
        return redact_data(data)
    if isinstance(data, Mapping):
        # YAML takes an {env:NAME} with no quotes for a map.
        if [*data.values()] in ([None], [""]) and VARIABLE.fullmatch(text := f"{{{min(data)}}}"):
            return text
        if setting.startswith("agent.variables.") and [*data] == ["env"]:  # and so does Hydra
            return placeholder(data["env"])
        return {k: without_keys(v, f"{setting}.{k}".lstrip(".")) for k, v in data.items()}
    if setting == "tracking.uri" and isinstance(data, str):
        if "${" in data or redact(data) == data:  # an interpolation comes here again, resolved
            return data
        os.environ.setdefault(TRACKING_VARIABLE, data)
        return redact(data)
    if isinstance(data, list):
        is_command = setting in _COMMANDS
        data = [i if is_command and isinstance(i, str) else without_keys(i, setting) for i in data]
    if TAKES_VARIABLES.fullmatch(setting):
        return _held(data, setting)
    if not setting.startswith("hydra.launcher.ray."):  # Ray's own password, which no file gets
        refuse_keys(setting, data)
    return data


def refuse_keys(setting: str, value: object) -> None:
    """Raise `BadInput`, with the way to give it instead, if this setting's value holds a key."""
    name = setting.rpartition(".")[2]
    name = name if secrecy(name) == "yes" else ""  # `key` is a word of ours too
    if not (isinstance(value, str | int) and (found := secrets_in(name, str(value)))):
        return
    for key in found:
        remember_secret(key)
    fix = "Your own code can read it from an environment variable."
    if setting.startswith("llm."):
        fix = "Give a model's key as the override llm.api_key, or in llm.api_key_file."
    raise BadInput(
        f"{setting} holds a key or password, and settings are saved with the study.\n"
        f"Take it out. {fix}"
    )


def _held(data: Any, setting: str) -> Any:
    keys = TypedKeys()
    if setting in _COMMANDS:
        data = keys.taken_out_of_command(data)
    else:
        data = keys.taken_out(setting.rpartition(".")[2], data)
    for name, key in keys.unset.items():
        hold(name, key)
    return data
