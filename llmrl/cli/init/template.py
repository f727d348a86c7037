"""From a command as it is typed to a template with a seed, knobs and no keys."""

import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from llmrl.cli.init.help_text import Option
from llmrl.config.secrets import TypedKeys
from llmrl.core.errors import BadInput
from llmrl.keys.patterns import secrecy
from llmrl.keys.variables import placeholder
from llmrl.trainers.script.command import arguments, joined, named_values

NUMBER = re.compile(r"-?(\d[\d_]*\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_SEED = re.compile(r"((random|rng|global|manual|torch|np|numpy|env|train|run|master)_?)?seed")
_SEEDS = re.compile(rf"{_SEED.pattern}(s|_list)")
_INPUT = re.compile(r"(^|_)(load|resume|restore|init|pretrained|input|in|from|data\w*|cache)(_|$)")
_OUTPUT = re.compile(
    r"(^|_)(o|out|output|save|log|logging|result|metric|tensorboard|tb|video|monitor)s?"
    r"(dir|file|path)?(_|$)|(run|work|exp|experiment|checkpoint|ckpt|wandb)s?_?(dir|folder)$"
)
_INPUT_OR_OUTPUT = re.compile(r"model|checkpoint|ckpt")
_MANAGERS = ("uv", "poetry", "pdm", "pipenv")


class Argument(NamedTuple):
    """An option with its value in this command. `places` are the words that give it, if typed."""

    option: Option
    value: str
    places: range = range(0)

    @property
    def name(self) -> str:
        """Its own name in snake case, without the groups that it is in."""
        return snake_case(self.option.flag.rpartition(".")[2])


@dataclass
class Template:
    """`fixed` has the typed flags that are left closed, by reason."""

    words: list[str]
    variables: dict[str, str]
    options: list[Option] = field(default_factory=list)
    knobs: dict[str, dict[str, Any]] = field(default_factory=dict)
    fixed: dict[str, list[str]] = field(default_factory=dict)

    @property
    def command(self) -> str:
        return joined(self.words)

    @property
    def seeded(self) -> bool:
        return any("{seed}" in word for word in (*self.words, *self.variables.values()))

    def arguments(self) -> list[Argument]:
        """What was typed, and then the defaults of the other options."""
        known = {_spelling(flag): option for option in self.options for flag in option.flags}
        typed = {}
        for place, (flag, start, value) in enumerate(named_values(self.words)):
            if flag and flag != "-m":
                option, end = known.get(_spelling(flag), Option((flag,))), place + 1
                while not start and all(map(NUMBER.fullmatch, [*self.words, ""][place : end + 1])):
                    value, end = f"{value} {self.words[end]}", end + 1
                typed[option] = Argument(option, value, range(place, end))
        others = (each for each in self.options if each not in typed and each.default is not None)
        return [*typed.values(), *(Argument(each, str(each.default)) for each in others)]

    def give(self, option: Option, value: str) -> None:
        """In place of what was typed for it, or else as a further argument."""
        places = next((each.places for each in self.arguments() if each.option == option), None)
        if places:
            start = [*named_values(self.words)][places.start][1]
            self.words[places.start : places.stop] = [start + value]
        elif option.flag.startswith("-"):
            self.words += [option.flag, value]
        else:  # Hydra takes no flag between two overrides
            overrides = [n for n, word in enumerate(self.words) if re.match(r"[+~\w][^ ]*=", word)]
            self.words.insert(max(overrides, default=len(self.words)) + 1, f"{option.flag}={value}")

    def take(self, *flags: str) -> list[str]:
        """Remove a flag, and return its values."""
        values: list[str] = []
        while places := [n for n, word in enumerate(self.words) if word.split("=")[0] in flags]:
            word, values = self.words.pop(place := places[0]), []
            while "=" not in word and not re.match(r"--?[^\d.]", [*self.words, "--end"][place]):
                values.append(self.words.pop(place))
            values += word.split("=", 1)[1:]
        return values


def template_of(typed: str, keys: TypedKeys) -> Template:
    """The command as it would run, with its keys taken out."""
    try:
        words = shlex.split(typed.replace("\\\n", " "))
    except ValueError as error:
        raise BadInput(
            f"The command cannot be split into arguments ({error}).\nCheck its quotes."
        ) from None
    words = [start + _from_the_shell(name, value) for name, start, value in named_values(words)]
    words = keys.taken_out_of_command(words)
    variables = {}
    while words and (found := re.fullmatch(r"(\w+)=(.*)", words[0], re.DOTALL)):
        variables[found[1]] = _in_the_trials_folder(found[1], found[2])
        del words[0]
    words = [start + _in_the_trials_folder(name, v) for name, start, v in named_values(words)]
    return Template(_runnable(words), variables)


def separate_trials(template: Template) -> None:
    """Give each trial its own seed, and its own place for what the script writes by default."""
    for name, value in template.variables.items():
        if _SEED.fullmatch(name.lower()) and value.isdigit():
            template.variables[name] = "{seed}"
    given = {each.option: each for each in template.arguments()}
    for option in {**given, **dict.fromkeys(template.options)}:
        argument = given.get(option, Argument(option, "None"))
        if _is_seed(argument):
            template.give(option, "{seed}")
        elif "{dir}" in (moved := _in_the_trials_folder(option.flag, argument.value)):
            template.give(option, moved)


def snake_case(name: str) -> str:
    return "_".join(re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+", name)).lower()


def _is_seed(argument: Argument) -> bool:
    if _SEEDS.fullmatch(argument.name):  # `--seeds 5` may say how many
        is_list = argument.option.takes_several or argument.name.endswith("list")
        seeds = r"\d+([ ,]\d+)*" if is_list else r"0|\d+([ ,]\d+)+"
        return bool(re.fullmatch(seeds, argument.value))
    if argument.places:
        return argument.name.endswith("seed") and bool(re.fullmatch(r"-?\d+", argument.value))
    is_number = re.fullmatch(r"-?\d+|None|\?\?\?", argument.value)
    of_a_test = re.search("eval|test", argument.option.flag)
    return bool(is_number and _SEED.fullmatch(argument.name) and not of_a_test)


def _spelling(flag: str) -> str:
    """tyro takes `--learning_rate` for `--learning-rate`, and Hydra `++lr` for `lr`."""
    return flag.lstrip("+").replace("_", "-")


def _from_the_shell(name: str, value: str) -> str:
    """No shell reads the command, so `--token $NAME` needs a placeholder."""
    named = re.fullmatch(r"\$\{?([A-Z_]\w*)\}?", value)
    return placeholder(named[1]) if named and secrecy(name) != "no" else value


def _runnable(words: list[str]) -> list[str]:
    words = _without_manager(words)
    words = ["python", *words] if words and words[0].endswith(".py") else words
    try:
        arguments(shlex.join(words), "The command")
    except BadInput:
        if words[:1] not in (["python"], ["python3"]):
            raise
        words = ["{python}", *words[1:]]
        arguments(shlex.join(words), "The command")
    return words


def _without_manager(words: Sequence[str]) -> list[str]:
    """In a trial's copy of the project, `uv run` would install that copy into the user's venv."""
    if len(words) > 2 and words[0] in _MANAGERS and words[1] == "run" and words[2][:1] != "-":
        with suppress(OSError, subprocess.CalledProcessError):
            asked = [*words[:2], "python", "-c", "import sys; print(sys.executable)"]
            python = Path(subprocess.check_output(asked, text=True).strip().rpartition("\n")[2])
            python = python.relative_to(Path.cwd()) if Path.cwd() in python.parents else python
            if words[2].endswith(".py"):
                return [str(python), *words[2:]]
            return [str(python.with_name(words[2])), *words[3:]]
    return [*words]


def _in_the_trials_folder(name: str, value: str) -> str:
    """Trials that wrote to one absolute path would overwrite, and read, each other's results."""
    if not value.startswith(("/", "~/")) or value.startswith("/dev/null"):
        return value
    name, path = snake_case(name), Path(value).expanduser()
    written = _OUTPUT.search(name) or (_INPUT_OR_OUTPUT.search(name) and not path.exists())
    if _INPUT.search(name) or not written:
        return os.path.expanduser(value)  # noqa: PTH111  (as the shell did; Path drops a last /)
    return "{dir}" if path.is_dir() else f"{{dir}}/{path.name}"  # it may expect its folder to exist
