"""Settings as text: Hydra's `key=value` overrides, which a study keeps, and dotted keys."""

import re
from collections.abc import Mapping
from typing import Any

PROJECT_SCHEME = "project"  # of a user's folder in Hydra's search path


def split(override: str) -> tuple[str, str]:
    """An override's key, without its prefix, and its value."""
    key, _, value = override.partition("=")
    return key.strip().lstrip("+~"), value


def quote(text: str) -> str:
    """Text as an override's value, which Hydra's grammar gives back unchanged."""
    escaped = re.sub(r"(\\*)('|\Z)", lambda m: m[1] * 2 + ("\\'" if m[2] else ""), text)
    return f"'{escaped}'"


def one_value(key: str, text: str) -> str:
    """How to type a value that has commas, which Hydra takes for a sweep."""
    return f"For one value, write \"{key}='{text}'\" if it is text, or {key}=[{text}] for a list"


def unquote(value: str) -> str:
    quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
    return value[1:-1] if quoted else value


def dotted_keys(data: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings by their full keys."""
    flat: dict[str, Any] = {}
    for key, value in data.items():
        if isinstance(value, Mapping) and value:
            flat |= dotted_keys(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat
