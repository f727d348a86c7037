"""Finding keys, so that they can be kept out of files, messages and child processes."""

import os
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

MASK = "[redacted]"
# A key given as `llm.api_key=...` moves here before Hydra sees the command line.
KEY_VARIABLE = "LLMRL_API_KEY"

_SECRET_NAME = re.compile(
    r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)(_ID)?$", re.IGNORECASE
)
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)[^/\s]+(@)")
_SHORTEST = 8  # masking a shorter value would mangle ordinary words
_remembered: set[str] = set()


def is_secret_name(name: str) -> bool:
    """Whether a variable or setting with this name holds a secret."""
    return bool(_SECRET_NAME.search(name))


def remember_secret(value: str) -> None:
    """Mask a key that did not come from the environment."""
    _remembered.add(value)


def redact(text: str) -> str:
    """Mask every known key, and the password of every URL."""
    known = _remembered | {os.getenv(name, "") for name in _secret_names(tuple(os.environb))}
    for secret in sorted(known, key=len, reverse=True):
        if len(secret) >= _SHORTEST:
            text = text.replace(secret, MASK)
    return _URL_PASSWORD.sub(rf"\1{MASK}\2", text)


@lru_cache(maxsize=1)
def _secret_names(variables: tuple[bytes, ...]) -> list[str]:
    """Every string that is shown or stored is masked, and the variables seldom change."""
    return [name for name in map(os.fsdecode, variables) if is_secret_name(name)]


def redact_data(data: Any) -> Any:
    """`redact` for every string inside JSON data."""
    if isinstance(data, str):
        return redact(data)
    if isinstance(data, Mapping):
        return {key: redact_data(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [redact_data(item) for item in data]
    return data
