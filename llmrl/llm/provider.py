"""A model behind an API, reached through LiteLLM."""

import ipaddress
import json
import math
import re
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from llmrl.core.errors import BadInput, Halt, LlmrlError, NoKey, check_range, suggest
from llmrl.core.text import shorten
from llmrl.llm.catalog import Entry, estimate_tokens, list_price, look_up, provider_of
from llmrl.llm.interface import LLM, Adjusted, Message, Reply, Request, TooLong, Unanswered
from llmrl.llm.keys import VARIABLES, find_key
from llmrl.llm.transport import Fault, load_litellm, send

OLLAMA_WINDOW = 4096
_USUAL_REPLY_ROOM = 8192
_LONGEST_PAUSE = 15.0
_MESSAGE_TOKENS, _TEMPLATE_TOKENS = 8, 48  # what a chat template adds, each and once
_TOOL_TOKENS = 700  # Anthropic's own instructions, which come with a schema

_SELF_HOSTED = ("ollama", "hosted_vllm", "lm_studio", "llamafile")  # LiteLLM's names
_PRIVATE_DOMAINS = (".localhost", ".local", ".internal", ".lan", ".svc")
_OLLAMA_PREFIX = re.compile(r"ollama(_chat)?[:/]")
_URL = re.compile(r"https?://(\[[\da-fA-F:]+\]|[\w.-]+)(:\d{1,5})?(/[^\s?#]*)?")
_TOO_LONG = re.compile(
    r"context[ _](length|size|window|limit)|(prompt|input) is too long|input token count", re.I
)
_FILTERED = re.compile(r"content[ _](management )?(filter|policy)|invalid_prompt", re.I)
# The parts that a request can do without, and how a server's complaint names each.
_OPTIONAL = {
    "response_format": re.compile(r"schema|format|grammar|json mode|tool_choice|tools\.", re.I),
    "max_tokens": re.compile(r"use .?max_completion_tokens", re.I),
    "temperature": re.compile(r"temperature"),
    "seed": re.compile(r"\bseed\b"),
}


@dataclass(frozen=True)
class Provider(LLM):
    """`provider` is LiteLLM's name for it, or None when `model` is written as provider/model."""

    provider: str | None
    model: str | None
    api_base: str | None
    api_key_file: Path | None
    num_ctx: int | None
    max_tokens: int | None
    temperature: float | None
    reasoning_effort: str | None
    structured_output: bool
    timeout: float
    retries: int
    backoff: float
    usd_per_million_input: float | None
    usd_per_million_output: float | None

    def __post_init__(self) -> None:
        check_range("llm.num_ctx", self.num_ctx, 1)
        check_range("llm.max_tokens", self.max_tokens, 1, 10_000_000)
        check_range("llm.temperature", self.temperature, 0, 2)
        check_range("llm.timeout", self.timeout, 0.001, 86_400)
        check_range("llm.retries", self.retries, 0, 100)
        check_range("llm.backoff", self.backoff, 0, _LONGEST_PAUSE)
        check_range("llm.usd_per_million_input", self.usd_per_million_input, 0, 1_000_000)
        check_range("llm.usd_per_million_output", self.usd_per_million_output, 0, 1_000_000)
        if (self.usd_per_million_input is None) != (self.usd_per_million_output is None):
            raise BadInput(
                "The model has half a price.\n"
                "Set both llm.usd_per_million_input and llm.usd_per_million_output."
            )
        # The value is not quoted, as it may hold a key.
        if self.api_base is not None and not _URL.fullmatch(self.api_base):
            raise BadInput(
                "llm.api_base is not a plain URL.\nWrite it like http://localhost:8000/v1, with no "
                "password or query. A key goes in llm.api_key_file."
            )

    @property
    def name(self) -> str:
        return "/".join(self._route)

    def check(self) -> list[str]:
        provider, key = self._route[0], self._key
        if provider not in (*VARIABLES, "ollama"):
            self._check_other(provider)
        window, price = self.window(), self._rates(0)
        facts = [f"a window of {window:,} tokens" if window else "no known window"]
        if price is None:
            facts.append("no known price")
        elif any(price):
            facts.append(f"${price[0] * 1e6:g} in and ${price[1] * 1e6:g} out per million tokens")
        if key:
            facts.append(f"the key from {key[1]}")
        where = f" at {self.api_base}" if self.api_base else ""
        return [f"{self.name}{where} has {', '.join(facts)}."]

    def window(self) -> int | None:
        if self._route[0] == "ollama":
            return self.num_ctx or OLLAMA_WINDOW
        return self.num_ctx or self._entry.get("max_input_tokens")

    def window_setting(self) -> str:
        return "llm.num_ctx"

    def reply_room(self) -> int:
        quarter = math.ceil((self.window() or 4 * _USUAL_REPLY_ROOM) / 4)
        room = self.max_tokens or min(quarter, _USUAL_REPLY_ROOM)
        return int(min(room, self._entry.get("max_output_tokens") or room))

    def count_tokens(self, messages: tuple[Message, ...]) -> int:
        sizes = (estimate_tokens(message.content) + _MESSAGE_TOKENS for message in messages)
        return _TEMPLATE_TOKENS + sum(sizes)

    def overhead(self, schema: Mapping[str, Any] | None) -> int:
        if not self._takes(schema) or self._route[0] == "ollama":  # there it is only a grammar
            return 0
        return estimate_tokens(json.dumps(schema)) + _TOOL_TOKENS * ("claude" in self.name)

    def price(self, prompt_tokens: int, reply_tokens: int) -> float | None:
        rates = self._rates(prompt_tokens)
        return None if rates is None else prompt_tokens * rates[0] + reply_tokens * rates[1]

    def is_self_hosted(self) -> bool:
        """Judged by how the server's address is written. Nothing is looked up."""
        if self.api_base is None:
            return self._route[0] in _SELF_HOSTED
        host = urlsplit(self.api_base).hostname or ""
        try:
            return not ipaddress.ip_address(host).is_global
        except ValueError:
            return "." not in host or host.endswith(_PRIVATE_DOMAINS)

    def pauses(self) -> list[float]:
        return [min(self.backoff * 2**retry, _LONGEST_PAUSE) for retry in range(self.retries)]

    def concurrent(self) -> bool:
        return True

    def complete(self, request: Request) -> Reply:
        started = time.monotonic()
        load_litellm()
        seconds = self.timeout
        if request.seconds is not None:
            seconds = min(seconds, request.seconds - (time.monotonic() - started))
            if seconds <= 0:
                raise Unanswered("no time was left to send it")
        arguments = self._arguments(request)
        try:
            return self._reply(send(arguments, seconds), request)
        except Fault as fault:
            if fault.status == 400 and _FILTERED.search(fault.message):
                return Reply(fault.message, finish="refused")
            raise self._error(fault, arguments) from None

    @cached_property
    def _route(self) -> tuple[str, str]:
        """The provider, and its own name for the model."""
        model = (self.model or "").strip()
        provider: str | None
        if prefix := _OLLAMA_PREFIX.match(model):
            provider, model = "ollama", model[prefix.end() :]
        elif self.provider:
            provider, model = self.provider, model.removeprefix(f"{self.provider}/")
        elif "/" in model:
            provider, _, model = model.partition("/")
        else:
            provider = "gemini" if model.startswith("gemini") else provider_of(model)
        if provider == "ollama" and not model:
            raise BadInput("llm.model is not set.\nGive a name that `ollama list` shows.")
        if not provider or not model:
            raise BadInput(
                f"llm.model={shorten(self.model or 'null', 80)} does not name a provider's model.\n"
                "Write it as PROVIDER/MODEL, such as mistral/mistral-small-latest."
            )
        return provider, model

    @cached_property
    def _entry(self) -> Entry:
        return {} if self._route[0] == "ollama" else look_up(*self._route)

    @cached_property
    def _key(self) -> tuple[str, str] | None:
        provider = self._route[0]
        key = find_key(provider, self.api_key_file)
        own_server = self.api_base is not None and not self._entry  # such as vLLM
        if key is None and provider in VARIABLES and not own_server:
            raise self._no_key(VARIABLES[provider][0])
        return key

    @cached_property
    def _refused(self) -> set[str]:
        """The optional parts that this server has turned down."""
        return set()

    def _no_key(self, variable: str) -> NoKey:
        return NoKey(
            f"{self.name} needs an API key, and {variable} is not set.\n"
            "Set it, or name a file that holds the key with llm.api_key_file=FILE."
        )

    def _check_other(self, provider: str) -> None:
        litellm = load_litellm()
        known = [getattr(entry, "value", entry) for entry in litellm.provider_list]
        if provider not in known:
            raise BadInput(
                f"LiteLLM has no provider {shorten(provider, 60)}.\n{suggest(provider, known)} "
                "A model from Hugging Face runs with llm=local llm.model=NAME."
            )
        if self._key is None and self.api_base is None:
            missing = litellm.validate_environment(model=self.name)["missing_keys"]
            if keys := [name for name in missing if name.endswith("_API_KEY")]:
                raise self._no_key(keys[0])

    def _rates(self, prompt_tokens: int) -> tuple[float, float] | None:
        if self.usd_per_million_input is not None and self.usd_per_million_output is not None:
            return self.usd_per_million_input / 1e6, self.usd_per_million_output / 1e6
        return (0.0, 0.0) if self._route[0] == "ollama" else list_price(self._entry, prompt_tokens)

    def _takes(self, schema: Mapping[str, Any] | None) -> bool:
        """A model that nothing is known of is tried, and can refuse."""
        able = not self._entry or self._entry.get("supports_response_schema", False)
        return schema is not None and self.structured_output and bool(able)

    def _arguments(self, request: Request) -> dict[str, Any]:
        provider, model = self._route
        room = request.max_tokens or self.reply_room()
        arguments: dict[str, Any] = {
            "model": self.name,
            "messages": [asdict(message) for message in request.messages],
            "api_base": self.api_base,
            "api_key": self._key[0] if self._key else "none" if provider in VARIABLES else None,
            "max_tokens": room,
            "max_completion_tokens": room if "max_tokens" in self._refused else None,
            "temperature": self.temperature,
            "reasoning_effort": self.reasoning_effort,
            "seed": request.seed,
        }
        if self._takes(request.schema):
            # OpenAI's strict mode forbids optional properties, and a patch is made of them.
            schema = {"name": "reply", "schema": json.loads(json.dumps(request.schema))}
            arguments["response_format"] = {
                "type": "json_schema",
                "json_schema": {**schema, "strict": False},
            }
        if provider == "ollama":
            arguments["model"] = f"ollama_chat/{model}"
            arguments["num_ctx"] = self.window()
            # Without these, Ollama drops the start of a long prompt and says nothing.
            arguments["extra_body"] = {"truncate": False, "shift": False}
        return {k: v for k, v in arguments.items() if v is not None and k not in self._refused}

    def _reply(self, response: Any, request: Request) -> Reply:
        if not response.choices:
            raise Unanswered("the server's response holds no reply", billed=True)
        choice, usage = response.choices[0], getattr(response, "usage", None)
        message = choice.message
        extra = getattr(message, "provider_specific_fields", None) or {}
        refusal = getattr(message, "refusal", None) or extra.get("refusal")
        text = message.content or refusal or ""
        reasoning = getattr(message, "reasoning_content", None) or ""
        finish: Literal["stop", "length", "refused"] = "stop"
        if refusal or choice.finish_reason == "content_filter":
            finish = "refused"
        elif choice.finish_reason == "length":
            finish = "length"
        prompt, reply = getattr(usage, "prompt_tokens", 0), getattr(usage, "completion_tokens", 0)
        if not prompt:  # a server that does not count is not free
            prompt = self.count_tokens(request.messages) + self.overhead(request.schema)
            reply = min(estimate_tokens(reasoning + text), request.max_tokens or self.reply_room())
        elif self._route[0] == "ollama" and prompt >= (self.window() or math.inf):
            cut = TooLong("Ollama cut the prompt to its window.")  # too old to know `truncate`
            cut.billed = True
            raise cut
        return Reply(text, reasoning, finish, prompt, reply, self.price(prompt, reply) or 0.0)

    def _error(self, fault: Fault, arguments: Mapping[str, Any]) -> LlmrlError:
        status, said, ollama = fault.status, fault.message, self._route[0] == "ollama"
        if status == 402 or "insufficient_quota" in said or "credit balance" in said:
            return Halt(f"{self.name}: {said}\nAdd credit to the account, then resume the study.")
        if status in (400, 413, 422, 500) and (status == 413 or _TOO_LONG.search(said)):
            counted = re.search(r"(?:request \(|resulted in |too long: |count \()(\d+)", said)
            return TooLong(said, int(counted[1]) if counted else None)
        if status is None or status in (408, 409, 425, 429) or status >= 500:
            hint = ". Is `ollama serve` running?" if ollama and "cannot connect" in said else ""
            return Unanswered(said + hint, wait=fault.wait, billed=fault.billed)
        if status == 401 or re.search(r"API.key (is )?(not valid|invalid|expired)", said, re.I):
            # The server's words are left out, as they often hold a part of the key.
            what = f"the key from {self._key[1]}" if self._key else "a request with no API key"
            return BadInput(
                f"{self.name} refused {what} (HTTP {status}).\nGive a valid key for this provider."
            )
        if status in (400, 422):
            for part, complaint in _OPTIONAL.items():
                if part in arguments and complaint.search(said):
                    self._refused.add(part)
                    return Adjusted(f"{self.name} does not take {part}, so it is left out. {said}")
        fix = {
            403: "Check that the API key may use this model.",
            404: f"Run `ollama pull {self._route[1]}`, or check llm.model and llm.api_base."
            if ollama
            else "Check llm.model, and llm.api_base if it is set.",
        }.get(status, "Check llm.model and the other llm settings.")
        return BadInput(f"{self.name} refused the request. {said}\n{fix}")
