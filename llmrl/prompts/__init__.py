"""The Jinja templates of every prompt, and a user's own in place of them."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from llmrl.core.code import is_python, normalized
from llmrl.core.errors import BadInput, suggest
from llmrl.core.text import digest, show

if TYPE_CHECKING:
    from jinja2 import Environment

_FOLDERS = [Path(__file__).parent, *sorted(Path(__file__).parents[1].glob("presets/*/prompts"))]
_BLOCK = re.compile(r"\{%-? *block +(\w+)")
# Those of the study under way come last. A context variable would miss the study's threads.
_in_use: list[tuple[tuple[str, str], ...]] = [()]


@contextmanager
def replaced_by(own: Mapping[str, str]) -> Iterator[None]:
    """Render these texts in place of the files of their names."""
    _in_use.append(tuple(own.items()))
    try:
        yield
    finally:
        _in_use.pop()


def shipped_templates() -> list[str]:
    return sorted(path.name for path in _shipped())


@cache
def wording() -> str:
    """Names this version's templates for tuning, so that a replay can tell another's."""
    return digest([path.read_text("utf-8") for path in sorted(_FOLDERS[0].glob("*.jinja"))])


def _shipped() -> list[Path]:
    return [path for folder in _FOLDERS for path in folder.glob("*.jinja")]


def check_template(text: str, path: Path) -> None:
    """Refuse what would fail later, or silently change nothing."""
    from jinja2 import TemplateSyntaxError

    parent = re.search(r"""\{%-? *extends +["']([^"']+)""", text)
    if parent and parent[1] == path.name:
        raise BadInput(f"{path} extends itself.\nFor llmrl's own, write llmrl/{path.name}.")
    if parent and parent[1].startswith("llmrl/"):
        known = {name for file in _shipped() for name in _BLOCK.findall(file.read_text("utf-8"))}
        for name in sorted(set(_BLOCK.findall(text)) - known):
            raise BadInput(f"{path}: llmrl's prompts have no block {name}. {suggest(name, known)}")
    try:
        _environment(()).compile(text)
    except TemplateSyntaxError as error:
        raise BadInput(f"{path}, line {error.lineno}: {error.message}\nMend it there.") from None


def render(template: str, **values: object) -> str:
    """Fill in a template. The values are never read as templates themselves."""
    own = _in_use[-1]
    try:
        return _environment(own).get_template(f"{template}.jinja").render(**values).strip()
    except Exception as error:  # a template's expressions raise whatever Python's do
        if not own:
            raise
        raise BadInput(
            f"With your {', '.join(dict(own))}, the prompt {template}.jinja fails: {error}.\n"
            f"It may use {', '.join(values) or 'no variables'}, and extend llmrl/{template}.jinja."
        ) from None


@lru_cache(maxsize=4)
def _environment(own: tuple[tuple[str, str], ...]) -> "Environment":
    import jinja2

    shipped = jinja2.FileSystemLoader(_FOLDERS)
    loaders = [jinja2.DictLoader(dict(own)), shipped, jinja2.PrefixLoader({"llmrl": shipped})]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"show": show, "literal": _literal, "figure": _figure, "fenced": _fenced}
    environment.filters["number"] = _number
    return environment


def _literal(value: object) -> str:
    """A value whole, as a reply would write it."""
    return json.dumps(value, ensure_ascii=False)


def _figure(number: float) -> str:
    """A measured number, with no more digits than a model can use."""
    return f"{number:.0f}" if 10 <= abs(number) < 1e9 else f"{number + 0.0:.2g}"


def _number(number: float) -> str:
    """One digit more than a figure, which a strong model can use."""
    return f"{number:.0f}" if 100 <= abs(number) < 1e6 else f"{number + 0.0:.3g}"


def _fenced(source: str, path: str = "") -> str:
    """A file's text in a fence that nothing inside it can close."""
    source = normalized(source)
    language = "python" if not path or is_python(path) else path.rpartition(".")[2]
    ticks = max(["``", *re.findall("`+", source)], key=len) + "`"
    return f"{ticks}{language}\n{source.rstrip()}\n{ticks}"
