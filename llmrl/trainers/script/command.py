"""A script's command. It is split into arguments before any value goes in, and meets no shell.

- `{NAME}`: a hyperparameter's value. Booleans are `true` and `false`, and an argument that comes
  out empty is dropped.
- `{seed}`: the training's seed, below 2^31.
- `{dir}`: a new folder for its output. That is its copy of the project, or with
  `agent.workdir=project` an empty folder beside that.
- `{project}`: its copy of the folder in which you ran llmrl, which is also on the `PYTHONPATH`.
- `{python}`: the Python that runs llmrl. Plain `python` is the one on your `PATH`.
- `{steps}`: `training.steps`, which lets `budget.env_steps` cap the study.
- `{env:NAME}`: a key, read from that variable or the project's `.env` as the training starts.

The command may also be a list of arguments. In YAML, quote it if it begins with `{`. Choices reach
the script as you typed them, except that a negative number such as `-1e3` is written out in full,
as argparse would take it for a flag.

| In the command | `[64, 64]` | `null` | Inactive |
|---|---|---|---|
| `--net {net}` | `--net 64 64` | left out, with its flag | left out, with its flag |
| `--net={net}` | `--net=[64,64]` | left out | left out |
| `net={net}`, for Hydra | `net=[64,64]` | `net=null` | left out |
| inside other text | `[64,64]` | `null` | the baseline's value |
| a whole value of `agent.variables` | `[64,64]` | not set | not set |

For tyro, which takes the word, write the choice as `None`. For `--hidden 32,32`, write each choice
as text: `choices: ["16,16", "32,32"]`. A list may hold flags: `choices: [[], [--use-sde,
--sde-sample-freq, 4]]`.
"""

import json
import re
import shlex
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from pathlib import Path

from llmrl.core.errors import BadInput
from llmrl.core.text import shorten
from llmrl.keys.patterns import is_secret
from llmrl.keys.variables import VARIABLE, read_variable

_PLACEHOLDER = re.compile(r"\{([A-Za-z_]\w*)\}")
_FILLED = re.compile(f"{_PLACEHOLDER.pattern}|{VARIABLE.pattern}")
_SHELL_WORD = re.compile(r"\|\|?|&&?|;|\d?>>?.*|<")
_FLAG = re.compile(r"--?[A-Za-z][\w.-]*")
_SETTING = re.compile(rf"([\w./@+-]+[=:])?{_PLACEHOLDER.pattern}")  # an argument that is one value
_PROGRAMS = (".py", ".sh", ".jl", ".r", ".js")


def arguments(template: object, setting: str) -> list[str]:
    """The arguments, with the program's path made absolute: it will run in another folder."""
    try:
        listed = isinstance(template, list)
        words = [*map(str, template)] if listed else shlex.split(str(template).replace("\\\n", " "))  # type: ignore[call-overload]
    except ValueError as error:
        raise BadInput(
            f"{setting} cannot be split into arguments ({error}).\nCheck its quotes."
        ) from None
    if not words:
        raise BadInput(f"{setting} is empty.\nWrite it as you would type it.")
    if re.match(r"\w+=", words[0]):
        raise BadInput(f"{setting} begins with a variable.\nPut it in agent.variables.")
    if not listed and (word := next(filter(_SHELL_WORD.fullmatch, words), None)):
        raise BadInput(
            f"{setting} holds `{shorten(word, 20)}`, and no shell reads it.\n"
            "Put such steps in a script of their own. Output is saved without being asked."
        )
    if not placeholders(words[:1]):
        words[0] = _program(words[0], setting)
    script = next((n for n, word in enumerate(words) if word.lower().endswith(_PROGRAMS)), 0)
    if script and not placeholders([words[script]]) and not words[script].startswith("-"):
        path = Path(words[script]).expanduser().absolute()
        if path.is_file():
            words[script] = str(path)
        elif script == 1:
            raise BadInput(
                f"{setting}: there is no file {path}.\n"
                "Give its path from the folder in which you run llmrl."
            )
    return words


def joined(words: Iterable[str]) -> str:
    """A command that splits into these arguments. Placeholders get no quotes."""
    plain = re.compile(r"[\w@%+=:,./{}$~-]+")
    return " ".join(word if plain.fullmatch(word) else shlex.quote(word) for word in words)


def named_values(words: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    """For each argument: the flag or name that it gives a value to, its `NAME=`, and the value."""
    for before, word in zip(["", *words], words, strict=False):
        after_flag = _FLAG.fullmatch(before) and not is_flag(word)
        found = re.match(r"[+-]{0,2}[A-Za-z_][\w./@-]*=(?=[^=])", word)
        if found and not (after_flag and (" " in word or is_secret(before, word))):
            yield found[0][:-1], found[0], word[found.end() :]
        else:
            yield before if after_flag else "", "", word


def placeholders(words: Iterable[str]) -> set[str]:
    return {name for word in words for name in _PLACEHOLDER.findall(word)}


def is_flag(value: object) -> bool:
    """Whether this argument, or the first of these, is a flag and not a value."""
    first = value[0] if isinstance(value, list | tuple) and value else value
    return isinstance(first, str) and bool(re.match(r"--?[^\d.]", first))


def filled(
    words: Sequence[str],
    values: Mapping[str, object],
    keys: bool = True,
    inactive: Collection[str] = (),
) -> list[str]:
    """The arguments to run. A list that stands alone becomes several, and an empty value none.

    A null or an inactive knob is left out with its flag. Only `NAME={knob}` and its like, which
    a flag's parser does not read, are told `null`.
    """
    done: list[str] = []
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        prefix, name = found.groups() if (found := _SETTING.fullmatch(word)) else (None, None)
        value = values[name] if name else word
        unset = name in inactive or (value is None and (not prefix or is_flag(prefix)))
        if unset and (prefix or value in ("", [], ()) or is_flag(value)):
            continue
        # One of a flag's several values cannot be left out, as in `--betas {first} {second}`.
        if unset and _FLAG.fullmatch(before) and not _is_value(after, values):
            done.pop()
        elif name and not prefix and isinstance(value, list | tuple):
            done += map(_written, value)
        elif (text := fill(word, values, keys)) or not word:
            done.append(text)
    return done


def _is_value(word: str, values: Mapping[str, object]) -> bool:
    """Whether the word is a number, as it is typed or as a knob."""
    found = _PLACEHOLDER.fullmatch(word)
    return bool(re.fullmatch(r"-?[\d.][\d.eE+-]*", _written(values[found[1]]) if found else word))


def fill(word: str, values: Mapping[str, object], keys: bool = True) -> str:
    """With `keys`, `{env:NAME}` is read from the environment, or the project's .env."""

    def value(found: re.Match[str]) -> str:
        if found[1]:
            return _written(values[found[1]])
        return read_variable(found[2], Path(str(values.get("project", "."))))

    return (_FILLED if keys else _PLACEHOLDER).sub(value, word)


def _written(value: object) -> str:
    if isinstance(value, float):  # argparse takes -1e-05 for a flag
        return format(Decimal(repr(value)), "f")
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_written, value))}]"
    return json.dumps(value) if value is None or isinstance(value, bool) else str(value)


def _program(name: str, setting: str) -> str:
    path = str(Path(name).expanduser())
    if found := shutil.which(path if name.startswith("~") else name):
        return str(Path(found).absolute())
    fix = "Check its name, or give its path."
    if name.startswith("python"):
        fix = "Write {python} for the Python that runs llmrl, or give another's path."
    elif name.endswith(".py"):
        fix = f"Write python {shorten(name, 60)}."
    raise BadInput(f"{setting}: {shorten(name, 60)} is not a program that can be run.\n{fix}")
