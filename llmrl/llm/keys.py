"""Finding a provider's key. No message here ever holds one."""

import os
import re
from contextlib import suppress
from pathlib import Path

from llmrl.core.errors import BadInput
from llmrl.keys.redaction import KEY_VARIABLE, redact, remember_secret
from llmrl.storage.files import read_text

VARIABLES = {
    "openai": ("OPENAI_API_KEY",),
    "anthropic": ("ANTHROPIC_API_KEY",),
    "gemini": ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
}

_ASSIGNMENT = re.compile(r"(?:export\s+)?([A-Z][A-Z0-9]*_[A-Z0-9_]*)\s*=\s*([^=\s]\S*)(?:\s+#.*)?")


def find_key(provider: str, file: Path | None) -> tuple[str, str] | None:
    """The key and where it came from: the command line, else the file, else the usual variable."""
    usual = VARIABLES.get(provider, (f"{provider.upper()}_API_KEY",))
    if key := os.environ.get(KEY_VARIABLE, "").strip():
        return _checked(key, f"llm.api_key or {KEY_VARIABLE}")
    if file is not None:
        return _checked(_read(Path(file), usual), "llm.api_key_file")
    for name in usual:
        if key := os.environ.get(name, "").strip():
            return _checked(key, name)
    return None


def remember_keys_in(file: Path) -> None:
    """Mask whatever in a key file may be a key, in a process that asks no model."""
    with suppress(BadInput):
        for line in _lines(file):
            assigned = _ASSIGNMENT.fullmatch(line)
            remember_secret((assigned[2] if assigned else line).strip("\"'"))


def _lines(path: Path) -> list[str]:
    try:
        text = read_text(path, "llm.api_key_file", limit=100_000)
    except BadInput as error:
        raise BadInput(redact(str(error))) from None
    return [line for line in map(str.strip, text.splitlines()) if line and line[0] != "#"]


def _read(path: Path, names: tuple[str, ...]) -> str:
    """The key alone on a line, or the provider's line of a .env file."""
    if re.fullmatch(r"(sk-|AIza)[\w-]{8,}", path.name) and not path.exists():
        remember_secret(path.name)
        raise BadInput(
            "llm.api_key_file looks like a key, not a file.\nGive a path, or use llm.api_key=KEY."
        )
    lines = _lines(path)
    assigned = {found[1]: found[2] for found in map(_ASSIGNMENT.fullmatch, lines) if found}
    keys = [assigned[name] for name in names if name in assigned][:1] if assigned else lines
    if len(keys) != 1:
        raise BadInput(
            f"llm.api_key_file: {path} does not hold one key.\n"
            f"Put the key alone in it, or a line {names[0]}=KEY."
        )
    return keys[0].strip("\"'")


def _checked(key: str, source: str) -> tuple[str, str]:
    remember_secret(key)
    if not re.fullmatch(r"[!-~]+", key):
        raise BadInput(
            f"The key from {source} is empty, or holds a space or a character that no key has.\n"
            "Copy it again."
        )
    return key, source
