"""When a provider refuses a request, llmrl goes by its words, which say more than its status.

- A timeout, a 429, a 5xx or a dropped connection is retried, after `llm.backoff` or the server's
  `Retry-After`, whichever is longer.
- With no retries or credit left, at a daily quota, or at a `Retry-After` over 5 minutes, the study
  stops with status 1. `llmrl resume` goes on from there.
- A wrong key or model name stops the study at once, with status 2. On your own server,
  `openai/NAME` is tried with and without its prefix.
- A schema, seed, temperature or reasoning effort that is refused is left out from then on, as is
  a setting that LiteLLM will not pass on.
- If the prompt is too long, or over the account's tokens per minute, later requests are kept within
  the limit. Ollama is told to give that error, since it would cut the prompt silently.
- A 400 for a reply that is all thinking, or that fails the server's JSON check, counts as a reply
  that cannot be used.
"""

import re
from typing import Literal

from llmrl.llm.transport import RequestError

Cause = Literal[
    "no_credit", "quota", "per_minute", "cut", "malformed", "filtered", "too_long", "reply_limit",
    "outage", "key", "model", "other",
]  # fmt: skip

_REFUSED = (400, 422)
# The first that fits counts: the cause, its statuses, and the words that give it away.
_SIGNS: tuple[tuple[Cause, tuple[int, ...], str], ...] = (
    ("no_credit", (402,), ""),
    ("no_credit", (400, 403, 429), r"insufficient_quota|credit balance|billing_(hard|not|error)"),
    ("quota", (400, 403, 429), r"usage limit|spend(ing)? (limit|cap)|(?-i:PerDay)|-per-day"),
    ("per_minute", (413, 429), r"request too large.*(per min|TPM)"),
    ("cut", _REFUSED, r"could not finish the message|output limit was reached"),
    ("malformed", _REFUSED, r"json_validate_failed|output_parse_failed|tool_use_failed"),
    ("filtered", (400,), r"content[ _](management )?(filter|policy)|invalid_prompt"),
    ("too_long", (413,), ""),
    (
        "too_long",
        (*_REFUSED, 500),
        r"context[ _](length|size|window|limit)|(prompt|input) is too long|input token count",
    ),
    ("reply_limit", _REFUSED, r"max_\w*tokens.*(too large|at most|less than|maximum|range)"),
    ("key", (401,), ""),
    ("key", (400, 403), r"API.key (is )?(not valid|invalid|expired)"),
    ("model", (404,), ""),
    ("model", _REFUSED, r"model_not_found|(invalid|not a valid|unknown) model"),
)
# The parts that a request can do without, and how a server's complaint names each.
OPTIONAL = {
    "response_format": re.compile(
        r"schema|(?<!in)format|grammar|json mode|tool_choice|tools\.|m(in|ax)Items", re.I
    ),
    "max_tokens": re.compile(r"use .?max_completion_tokens", re.I),
    "temperature": re.compile(r"temperature"),
    "seed": re.compile(r"\bseed\b"),
    "reasoning_effort": re.compile(r"reasoning[_.]effort|support thinking|thinking.*not supported"),
}


def cause_of(fault: RequestError) -> Cause:
    for cause, statuses, words in _SIGNS:
        if fault.status in statuses and re.search(words, fault.message, re.I):
            return cause
    status = fault.status
    return (
        "outage" if status is None or status in (408, 409, 425, 429) or status >= 500 else "other"
    )
