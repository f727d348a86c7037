"""The Jinja templates of every prompt."""

import json
import re
from functools import cache
from typing import TYPE_CHECKING

from llmrl.core.text import show

if TYPE_CHECKING:
    from jinja2 import Environment


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("llmrl", "prompts"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"show": show, "literal": _literal, "figure": _figure, "fenced": _fenced}
    return environment


def _literal(value: object) -> str:
    """A value whole, as a reply would write it."""
    return json.dumps(value, ensure_ascii=False)


def _figure(number: float) -> str:
    """A measured number, with no more digits than a model can use."""
    return f"{number:.0f}" if 10 <= abs(number) < 1e9 else f"{number + 0.0:.2g}"


def _fenced(source: str) -> str:
    """Python in a fence that nothing inside it can close."""
    ticks = max(["``", *re.findall("`+", source)], key=len) + "`"
    return f"{ticks}python\n{source.rstrip()}\n{ticks}"


def render(template: str, **values: object) -> str:
    """Fill in a template. The values are never read as templates themselves."""
    return _environment().get_template(f"{template}.jinja").render(**values).strip()
