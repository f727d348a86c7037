"""What is done to the command line before Hydra sees it."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llmrl.config.config_folder import check_folder
from llmrl.config.secrets import TAKES_VARIABLES, refuse_keys, without_keys
from llmrl.core.errors import BadInput, LlmrlError
from llmrl.core.overrides import PROJECT_SCHEME, quote, split, unquote
from llmrl.core.type_names import SCRIPT
from llmrl.keys.masked_output import masked_output
from llmrl.keys.redaction import KEY_VARIABLE, MASK, redact, remember_secret
from llmrl.keys.variables import HELD, VARIABLE
from llmrl.report.mlflow.uri import TRACKING_VARIABLE

MAX_OVERRIDE = 200_000
_MAX_DEPTH = 20


def prepare(overrides: Iterable[str], config_dir: str | None = None) -> list[str]:
    """Take keys out, and spell short forms as Hydra needs them."""
    prepared = []
    for override in overrides:
        _check_size(override)
        prepared += _without_secret(override)
    if config_dir is not None:
        folder = check_folder(config_dir)
        prepared.append(f"hydra.searchpath=[{quote(f'{PROJECT_SCHEME}://{folder}')}]")
    return spell_out(prepared)


@contextmanager
def keys_for_one_study() -> Iterator[None]:
    """Undo what `prepare` sets, or a later study in this process might send a key elsewhere."""
    before = _our_keys()
    try:
        with masked_output():
            yield
    except LlmrlError as error:
        error.args = (redact(str(error)),)
        raise
    finally:
        remember_secret(os.environ.get(KEY_VARIABLE, ""))
        for name in _our_keys():
            del os.environ[name]
        os.environ.update(before)


def _our_keys() -> dict[str, str]:
    ours = re.compile(f"{KEY_VARIABLE}|{TRACKING_VARIABLE}|{HELD.pattern}")
    return {name: value for name, value in os.environ.items() if ours.fullmatch(name)}


def spell_out(overrides: Sequence[str]) -> list[str]:
    """`llm=ollama:NAME` and `llm=provider/model` choose an option and its model at once."""
    spelt = []
    chosen = any(split(override)[0] == "llm" for override in overrides)
    for override in overrides:
        key, value = split(override)
        model = unquote(value)
        if key == "llm.model" and model.startswith("ollama:") and not chosen:
            key = "llm"
        if key == "llm" and re.fullmatch(r"[^,(){}\[\]]+[:/][^,(){}\[\]]+", model):
            option = "ollama" if model.startswith("ollama:") else "litellm"
            spelt += [f"llm={option}", f"llm.model={quote(model.removeprefix('ollama:'))}"]
        elif key == "llm.command" and not re.fullmatch(r"(['\"]).*\1|\[.*\]|null", value, re.S):
            spelt.append(f"{key}={quote(value)}")  # Hydra would refuse its quotes and commas
        else:
            spelt.append(override)
    return spelt


def _check_size(override: str) -> None:
    key, value = split(override)
    depth = deepest = 0
    for character in value if value == unquote(value) else "":
        depth += (character in "[{(") - (character in "]})")
        deepest = max(deepest, depth)
    if len(override) > MAX_OVERRIDE or max(deepest, key.count(".")) > _MAX_DEPTH:
        raise BadInput(
            f"The override of {key[:60]} is over {MAX_OVERRIDE:,} characters or "
            f"{_MAX_DEPTH} levels deep.\nPut long values in a file."
        )


def _without_secret(override: str) -> list[str]:
    key, value = split(override)
    if key == "llm.api_key":
        variable = re.fullmatch(r"\$\{oc\.env:(\w+)\}", unquote(value))
        os.environ[KEY_VARIABLE] = os.environ.get(variable[1], "") if variable else unquote(value)
        return []
    if key == "tracking.uri" and MASK not in value and (masked := redact(value)) != value:
        os.environ[TRACKING_VARIABLE] = unquote(value)
        return [f"{key}={quote(unquote(masked))}"]
    if VARIABLE.fullmatch(value):  # Hydra would take it for a map
        return [f"{override.partition('=')[0]}={quote(value)}"]
    if key in ("env", "rewards", "agent") or TAKES_VARIABLES.fullmatch(key):
        return [_with_placeholders(override)]
    refuse_keys(key, unquote(value))
    return [override]


def _with_placeholders(override: str) -> str:
    """An override with `{env:NAME}` for each key, in every value of a sweep."""
    key, value = split(override)
    if not TAKES_VARIABLES.fullmatch(key) and not value.startswith("{"):
        return override  # it chooses an option

    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.core.override_parser.types import Override
    from hydra.errors import HydraException

    from llmrl.config.verbatim import Spelling

    parse = OverridesParser.create().parse_overrides
    try:
        parse([override])
    except HydraException:
        without_keys(unquote(value), key)  # so that the error that follows is masked
        return override
    parsed = parse([Spelling.of({"type": SCRIPT}).quoted(override)])[0]
    if parsed.is_sweep_override():
        given: list[Any] = [*map(Override._convert_value, getattr(parsed.value(), "list", ()))]
    else:
        given = [parsed.value()]
    safe = [without_keys(each, key) for each in given]
    if safe == given:
        return override
    return f"{override.partition('=')[0]}={','.join(map(_written, safe))}"


def _written(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_written(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_written, value))}]"
    return quote(value) if isinstance(value, str) else "null" if value is None else str(value)
