"""A script's options, from its `--help`, as argparse, tyro, click, absl or Hydra prints it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from llmrl.core.errors import BadInput
from llmrl.storage.yaml_files import parse_yaml

_DECORATION = re.compile(r"\x1b\[[\d;]*m|[│┃]")
_ENTRY = re.compile(
    r"^( {0,8})(?:\* +)?(--?[A-Za-z].*(?:\n(?:\1 {2,}(?! ?-).*|\1 {9,}.*| *$))*)", re.M
)
_FLAG = re.compile(r"(?<![\w\[-])--?[A-Za-z][\w.-]*")
_DEFAULT = re.compile(r"\(default[:=]? *([^()]*|\([^()]*\))\)|\[default: *(.*?)[;\]]", re.I)
_CHOICES = re.compile(r"\{([\w.-]+(?:,[\w.-]+)+)\}|[\[<]([\w.-]+(?:\|[\w.-]+)+)[\]>]")
_END = r"(-?\d+(?:\.\d+)?(?:e-?\d+)?)"
_BOUNDS = re.compile(rf"(?:\[|; )(?:{_END}<=?)?x(?:<=?{_END}|>=?{_END})[;\]]")  # click's
_TYPE = re.compile(r"^(:|<\w+>|FLOAT|INTEGER)|\((a number|an integer)\)")  # absl's and Typer's
_HYDRA_CONFIG = re.compile(r"^== Config ==\n.*\n\n((?s:.*?))(?:^Powered by Hydra|\Z)", re.M)


@dataclass(frozen=True)
class Option:
    """`flags` are its spellings, or Hydra's dotted key. `default` is as it would be typed."""

    flags: tuple[str, ...]
    default: str | None = None
    description: str = ""
    takes_fractions: bool = False
    choices: tuple[str, ...] = ()
    bounds: tuple[float, float] = (float("-inf"), float("inf"))
    takes_several: bool = False

    @property
    def flag(self) -> str:
        return max(self.flags, key=len)


def options_in(text: str) -> list[Option]:
    text = _DECORATION.sub("", text)
    if config := _HYDRA_CONFIG.search(text):
        return hydra_options(config[1])
    return [_option(entry[2]) for entry in _ENTRY.finditer(text)]


def hydra_options(config: str) -> list[Option]:
    """Those of a config as Hydra prints it. An interpolation follows its source, so is none."""
    try:
        data = parse_yaml(config, "The script's config")
    except BadInput:
        return []
    return [
        Option((key,), _typed(value), takes_fractions=True)
        for key, value in leaves(data)
        if "${" not in str(value) and re.fullmatch(r"[\w.]+", key)
    ]


def leaves(data: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in data.items() if isinstance(data, Mapping) else ():
        if isinstance(value, Mapping):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _typed(value: Any) -> str:
    return f"[{','.join(map(str, value))}]" if isinstance(value, list) else str(value)


def _option(entry: str) -> Option:
    first = re.sub(r"^(--\S+) +(-\w)\b", r"\1, \2", entry)  # Typer has a column for short flags
    head = re.split(r"  |: |\n", first)[0]
    text = " ".join(entry.split())
    defaults = [a or b for a, b in _DEFAULT.findall(text)]
    default = defaults[-1].strip("'\" ") if defaults else None
    choices = _CHOICES.search(entry.partition("\n")[0].partition("(")[0])
    low, high, above = bounds.groups() if (bounds := _BOUNDS.search(text)) else (None,) * 3
    return Option(
        flags=tuple(_FLAG.findall(head)),
        default=default,
        description=_DEFAULT.sub(
            "", _TYPE.sub("", " ".join(first.removeprefix(head).split()))
        ).strip(),
        takes_fractions=bool(re.search(r"\bFLOAT\b|<float|\(a number\)", text)),
        choices=tuple(re.split("[,|]", choices[1] or choices[2])) if choices else (),
        bounds=(float(low or above or "-inf"), float(high or "inf")),
        takes_several="...]" in head,
    )
