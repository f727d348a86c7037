"""For `llmrl init`: from a command as it is typed to a template with knobs, and with no keys."""

import os
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from llmrl.cli.fixed_flags import reason_to_fix
from llmrl.config.secrets import TypedKeys
from llmrl.core.errors import BadInput
from llmrl.keys.patterns import secrecy
from llmrl.keys.variables import placeholder
from llmrl.trainers.script.command import arguments, joined, named_values

_NUMBER = re.compile(r"-?(\d[\d_]*\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_FRACTION = re.compile(r"-?(\d*\.\d+|\d+(\.\d*)?e-\d+)", re.IGNORECASE)
_INPUT = re.compile(r"(^|_)(load|resume|restore|init|pretrained|input|in|from|data\w*|cache)(_|$)")
_OUTPUT = re.compile(
    r"(^|_)(o|out|output|save|log|logging|result|metric|tensorboard|tb|video|monitor)s?"
    r"(dir|file|path)?(_|$)|(run|work|exp|experiment|checkpoint|ckpt|wandb)s?_?(dir|folder)$"
)
_INPUT_OR_OUTPUT = re.compile(r"model|checkpoint|ckpt")


@dataclass
class Template:
    """`knobs` has each knob's flag and value, and `fixed` the flags left closed, by reason."""

    words: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    knobs: dict[str, tuple[str, str]] = field(default_factory=dict)
    fixed: dict[str, list[str]] = field(default_factory=dict)

    @property
    def command(self) -> str:
        return joined(self.words)


def template_of(typed: str, keys: TypedKeys) -> Template:
    """A flag with a fraction becomes a knob. A whole number may be a budget, and is left alone."""
    try:
        words = shlex.split(typed.replace("\\\n", " "))
    except ValueError as error:
        raise BadInput(
            f"The command cannot be split into arguments ({error}).\nCheck its quotes."
        ) from None
    words = [start + _from_the_shell(name, value) for name, start, value in named_values(words)]
    words = keys.taken_out_of_command(words)
    template = Template()
    while words and (found := re.fullmatch(r"(\w+)=(.*)", words[0], re.DOTALL)):
        template.variables[found[1]] = _in_the_trials_folder(found[1], found[2])
        del words[0]
    for flag, start, value in named_values(_runnable(words)):
        template.words.append(start + _argument(template, flag, value))
    return template


def _from_the_shell(name: str, value: str) -> str:
    """No shell reads the command, so `--token $NAME` needs a placeholder."""
    named = re.fullmatch(r"\$\{?([A-Z_]\w*)\}?", value)
    return placeholder(named[1]) if named and secrecy(name) != "no" else value


def _runnable(words: list[str]) -> list[str]:
    words = ["python", *words] if words and words[0].endswith(".py") else words
    try:
        arguments(shlex.join(words), "The command")
    except BadInput:
        if words[:1] not in (["python"], ["python3"]):
            raise
        words = ["{python}", *words[1:]]
        arguments(shlex.join(words), "The command")
    return words


def _argument(template: Template, flag: str, value: str) -> str:
    name = re.sub(r"\W+", "_", flag).strip("_")
    if name.lower().endswith("seed") and value.isdigit():
        return "{seed}"
    if not (name and _NUMBER.fullmatch(value)):
        return _in_the_trials_folder(name, value)
    fraction = bool(_FRACTION.fullmatch(value))
    if reason := reason_to_fix(flag, whole=not fraction):
        template.fixed.setdefault(reason, []).append(flag)
    elif fraction and name.isidentifier():
        template.knobs[name] = (flag, value)
        return f"{{{name}}}"
    return value


def _in_the_trials_folder(name: str, value: str) -> str:
    """Trials that wrote to one absolute path would overwrite, and read, each other's results."""
    if not value.startswith(("/", "~/")) or value.startswith("/dev/null"):
        return value
    name, path = name.lower(), Path(value).expanduser()
    written = _OUTPUT.search(name) or (_INPUT_OR_OUTPUT.search(name) and not path.exists())
    if _INPUT.search(name) or not written:
        return os.path.expanduser(value)  # noqa: PTH111  (as the shell did; Path drops a last /)
    return "{dir}" if path.is_dir() else f"{{dir}}/{path.name}"  # it may expect its folder to exist
