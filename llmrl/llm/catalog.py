"""What is known of a hosted model: its provider, window and list price.

The facts come from the table that ships inside LiteLLM. It is read as a file, because importing
LiteLLM takes seconds.
"""

import json
import re
from collections.abc import Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from llmrl.core.errors import BadInput, check_range

Entry = Mapping[str, Any]

_TABLE = "model_prices_and_context_window_backup.json"
_TIER = re.compile(r"(input|output)_cost_per_(?:reasoning_)?token(?:_above_(\d+)k_tokens)?")
# Tokenizers differ most on digits and symbols, so each of those counts as a token of its own.
_PIECE = re.compile(rb" ?(?:[A-Z]?[a-z]{1,5}|[A-Z]{1,2}|[!-/:-@\[-`{-~])| {1,4}|.", re.DOTALL)


def look_up(provider: str, model: str) -> Entry:
    """The model's entry, which is empty for an unknown model."""
    if entry := _table().get(f"{provider}/{model}"):
        return entry
    return _table()[model] if provider_of(model) == provider else {}


def provider_of(model: str) -> str | None:
    """Who serves a model that is named without a provider."""
    provider: str | None = _table().get(model, {}).get("litellm_provider")
    return provider


def list_price(entry: Entry, prompt_tokens: int) -> tuple[float, float] | None:
    """Dollars for one input and one output token, at the tier of a prompt this long."""
    rates: dict[str, float] = {}
    for name, rate in entry.items():
        if (tier := _TIER.fullmatch(name)) and prompt_tokens >= int(tier[2] or 0) * 1000:
            rates[tier[1]] = max(rates.get(tier[1], 0.0), rate or 0.0)
    # The table also writes zero where it does not know.
    return (rates["input"], rates["output"]) if len(rates) == 2 and any(rates.values()) else None


def given_price(read: float | None, written: float | None) -> tuple[float, float] | None:
    """As `list_price`, from the user's dollars for a million. Raises `BadInput`."""
    check_range("llm.usd_per_million_input", read, 0, 1_000_000)
    check_range("llm.usd_per_million_output", written, 0, 1_000_000)
    if (read is None) != (written is None):
        raise BadInput(
            "The model has half a price.\n"
            "Set both llm.usd_per_million_input and llm.usd_per_million_output."
        )
    return None if read is None or written is None else (read / 1e6, written / 1e6)


def estimate_tokens(text: str) -> int:
    """A count that errs high for prose, numbers, JSON and code, with no tokenizer to load."""
    return _PIECE.subn(b"", text.encode(errors="replace"))[1]


@cache
def _table() -> Mapping[str, Entry]:
    spec = find_spec("litellm")
    path = Path(spec.origin).with_name(_TABLE) if spec and spec.origin else None
    table: Mapping[str, Entry] = json.loads(path.read_bytes()) if path and path.exists() else {}
    return table
