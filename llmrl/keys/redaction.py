"""The keys that this process knows of, so that they stay out of files, messages and prompts."""

import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from dotenv.parser import parse_stream

from llmrl.keys.patterns import MASK as MASK
from llmrl.keys.patterns import is_maskable, is_secret, secret_spans

# A key given as `llm.api_key=...` moves here before Hydra sees the command line.
KEY_VARIABLE = "LLMRL_API_KEY"
DOTENV = ".env"

_SECRET_FILE = re.compile(
    r"\.env([._-].*|rc)?|.*\.(env|pem|key|p12|pfx|ppk|token|secrets?)"
    r"|[._]netrc|\.(pgpass|pypirc|npmrc|s3cfg|git-credentials)|kaggle\.json"
    r"|id_(rsa|dsa|ecdsa|ed25519)[\w-]*|\.?credentials.*|\.?secrets?\..*"
    r"|(client_secret|service[_-]account).*\.json"
    r"|(.*[._-])?(api_?keys?|key|token|secrets?|password|credentials)(\.(txt|json|ya?ml|toml))?",
    re.IGNORECASE,
)
_READ = 1_000_000  # bytes of a file in which keys are looked for
_remembered: set[str] = set()


def is_secret_file(name: str) -> bool:
    """Whether a file with this name is one in which people keep keys."""
    return bool(_SECRET_FILE.fullmatch(Path(name).name))


def holds_secret(text: str) -> bool:
    """Whether the text holds a known key, or something that is recognisably one."""
    return any(secret_spans(text)) or _without(text, known_keys()) != text


def secrets_in(name: str, value: str) -> list[str]:
    """The keys in the value of a flag, variable or setting: all of it, or parts of it."""
    if is_secret(name, value):
        return [value]
    known = [key for key in known_keys() if _without(value, {key}) != value]
    found = {*known, *(value[start:end] for start, end in secret_spans(value))}
    return sorted(found, key=len, reverse=True)


def remember_secret(value: str) -> None:
    """Mask a key that did not come from the environment."""
    if is_maskable(value):
        _remembered.add(value)


def remember_secrets_in(paths: Iterable[Path]) -> None:
    """Mask the keys in these files. One that cannot be read gives a script no key either."""
    for path in paths:
        text = _read(path)
        found = [*_recognised(text), *(_in_key_file(text) if is_secret_file(path.name) else ())]
        _remembered.update(filter(is_maskable, found))


def read_dotenv(folder: Path) -> dict[str, str]:
    """The variables in a folder's .env file, if it has one."""
    return _assignments(_read(folder / DOTENV))


def redact(text: str) -> str:
    """Mask every known key, and all that is recognisably one."""
    return _redact(text, known_keys())


def redact_data(data: Any) -> Any:
    """`redact` for every string inside JSON data."""
    known = known_keys()

    def masked(item: Any) -> Any:
        if isinstance(item, str):
            return _redact(item, known)
        if isinstance(item, Mapping):
            return {key: masked(value) for key, value in item.items()}
        return [*map(masked, item)] if isinstance(item, list | tuple) else item

    return masked(data)


def _redact(text: str, known: set[str]) -> str:
    text, pieces, done = _without(text, known), [], 0
    for start, end in sorted(secret_spans(text)):
        if start >= done:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def _without(text: str, secrets: set[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        if secret.isdigit():  # the same digits may be part of a score
            text = re.sub(rf"(?<![\d.]){secret}(?!\.?\d)", MASK, text)
        else:
            text = text.replace(secret, MASK)
    return text


def known_keys() -> set[str]:
    """The keys in the environment and the working folder's .env, and those remembered.

    Each is there as JSON spells it, too.
    """
    with suppress(OSError):
        status = Path(DOTENV).stat()
        _remember_dotenv(Path(DOTENV).absolute(), status.st_mtime_ns, status.st_size)
    keys = _remembered | _in_environment(tuple(os.environb.items()))
    return keys | {json.dumps(key)[1:-1] for key in keys if not key.isalnum()}


@lru_cache(maxsize=1)
def _remember_dotenv(path: Path, *_version: int) -> None:
    remember_secrets_in([path])


@lru_cache(maxsize=1)
def _in_environment(variables: tuple[tuple[bytes, bytes], ...]) -> set[str]:
    """Every string that is shown or stored is masked, and the variables seldom change."""
    found = (key for pair in variables for key in _in_variable(*map(os.fsdecode, pair)))
    return set(filter(is_maskable, found))


def _in_variable(name: str, value: str) -> Iterator[str]:
    if is_secret(name, value := value.strip()):
        yield value
        yield from (part for part in value.split(",") if is_secret("key", part))  # a list of keys
    yield from _recognised(value)


def _recognised(text: str) -> Iterator[str]:
    for start, end in secret_spans(text):
        yield from (text[start:end], unquote(text[start:end]))


def _in_key_file(text: str) -> Iterator[str]:
    """In such a file, a value need not have a telling name."""
    for name, value in _assignments(text).items():
        yield from _in_variable(name, value)
    yield from re.findall(r"\bpassword[ \t]+([^\s=:]\S*)", text)  # .netrc
    yield from re.findall(r"(?m)^[^:\s]+:[\d*]+:[^:\s]+:[^:\s]+:(\S+)", text)  # .pgpass
    alone = re.findall(r"(?m)^[ \t]*([\w+/.-]+|[A-Za-z\d+/]{20,}=+)[ \t\r]*$", text)
    long = re.findall(r"""[=:][ "']*([A-Za-z\d]{32,})(?![^\s"'])""", text)
    yield from (value for value in alone + long if is_secret("key", value))


def _assignments(text: str) -> dict[str, str]:
    """`dotenv_values` would print a warning for each line that is no assignment."""
    lines = parse_stream(io.StringIO(text))
    return {line.key: line.value for line in lines if line.key and line.value is not None}


def _read(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():  # .env may be a virtual environment
            with path.open("rb") as file:
                return file.read(_READ).decode("utf-8-sig", "replace")
    return ""
