"""A model behind an API, reached through LiteLLM."""

import ipaddress
import json
import math
import re
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from llmrl.core.errors import BadInput, Halt, LlmrlError, NoKey, check_range, suggest
from llmrl.core.text import shorten
from llmrl.core.watcher import Watcher
from llmrl.llm.catalog import Entry, estimate_tokens, given_price, list_price, look_up, provider_of
from llmrl.llm.causes import OPTIONAL, Cause, cause_of
from llmrl.llm.interface import (
    LLM,
    SMALL_WINDOW,
    Adjusted,
    Message,
    Reply,
    Request,
    TooLong,
    Unanswered,
)
from llmrl.llm.keys import VARIABLES, find_key
from llmrl.llm.room import Room
from llmrl.llm.transport import RequestError, load_litellm, send, translated

OLLAMA_WINDOW = 4096
_LEAST_THINKING = 1024  # that Anthropic takes as a budget
_LONGEST_PAUSE = 15.0
_MESSAGE_TOKENS, _TEMPLATE_TOKENS = 8, 48  # what a chat template adds, each and once
_TOOL_TOKENS = 700  # Anthropic's own instructions, which come with a schema

_SELF_HOSTED = ("ollama", "hosted_vllm", "lm_studio", "llamafile")  # LiteLLM's names
_PRIVATE_DOMAINS = (".localhost", ".local", ".internal", ".lan", ".svc")
_OLLAMA_PREFIX = re.compile(r"ollama(_chat)?[:/]")
_URL = re.compile(r"https?://(\[[\da-fA-F:]+\]|[\w.-]+)(:\d{1,5})?(/[^\s?#]*)?")
_PARTS = ("temperature", "reasoning_effort")  # the user's own, which LiteLLM may drop


@dataclass
class _Learned:
    """The optional parts that the server refused, and whether it wants the model's other name."""

    refused: set[str] = field(default_factory=set)
    renamed: bool = False
    warnings: set[str] = field(default_factory=set)
    watcher: Watcher = field(default_factory=Watcher)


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
        given_price(self.usd_per_million_input, self.usd_per_million_output)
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

    def attach(self, watcher: Watcher) -> None:
        self._learned.watcher = watcher

    def window(self) -> int | None:
        return self._room.window

    def is_small(self) -> bool:
        return (self._room.first_window or math.inf) <= SMALL_WINDOW

    def window_setting(self) -> str:
        return "llm.num_ctx"

    def window_advice(self, needed: int) -> str:
        if (limit := self._room.per_minute) is None:
            return super().window_advice(needed)
        shorter = f", or set llm.num_ctx={min(limit, SMALL_WINDOW)} for shorter prompts"
        raised = f"Have it raised to {needed:,}{shorter * (not self.is_small())}."
        return f"That is the account's limit of tokens per minute. {raised}"

    def reply_room(self) -> int:
        return self._room.reply

    def make_room(self, cut: Reply) -> bool:
        return self._room.widen(cut)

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
        arguments = self._as_taken(self._arguments(request))
        try:
            return self._reply(send(arguments, seconds), request)
        except RequestError as fault:
            cause = cause_of(fault)
            if cause in ("cut", "malformed", "filtered"):
                return self._reply_in(fault, cause, request)
            raise self._adjusted(fault, cause, arguments) or self._error(fault, cause) from None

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
    def _learned(self) -> _Learned:
        return _Learned()

    @cached_property
    def _room(self) -> Room:
        ollama, effort, entry = self._route[0] == "ollama", self.reasoning_effort, self._entry
        return Room(
            self.num_ctx or (OLLAMA_WINDOW if ollama else entry.get("max_input_tokens")),
            grows=ollama and not self.num_ctx,
            thinks=effort != "none" and bool(effort or entry.get("supports_reasoning")),
            max_tokens=self.max_tokens,
            most_reply=int(entry.get("max_output_tokens") or 0) or None,
        )

    @property
    def _served_names(self) -> list[str]:
        """Likeliest first. On another server, as vLLM, `openai/` may be a part of the name."""
        provider, model = self._route
        whole = (self.model or "").strip()
        if not (self.api_base and provider == "openai" and whole.startswith("openai/")):
            return [model]
        return [whole, model] if self.provider and not self._entry else [model, whole]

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
        if rates := given_price(self.usd_per_million_input, self.usd_per_million_output):
            return rates
        return (0.0, 0.0) if self._route[0] == "ollama" else list_price(self._entry, prompt_tokens)

    def _takes(self, schema: Mapping[str, Any] | None) -> bool:
        """A model that nothing is known of is tried, and can refuse."""
        able = not self._entry or self._entry.get("supports_response_schema", False)
        return schema is not None and self.structured_output and bool(able)

    def _arguments(self, request: Request) -> dict[str, Any]:
        provider, refused = self._route[0], self._learned.refused
        model = self._served_names[self._learned.renamed]
        room = request.max_tokens or self.reply_room()
        arguments: dict[str, Any] = {
            "model": f"{provider}/{model}",
            "messages": [asdict(message) for message in request.messages],
            "api_base": self.api_base,
            "api_key": self._key[0] if self._key else "none" if provider in VARIABLES else None,
            "max_tokens": room,
            "max_completion_tokens": room if "max_tokens" in refused else None,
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
        return {k: v for k, v in arguments.items() if v is not None and k not in refused}

    def _as_taken(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Report the settings that LiteLLM will drop, and keep thinking within the reply's room."""
        if not arguments.keys() & _PARTS:
            return arguments
        sent = translated(arguments, *_PARTS)
        for part in filter(arguments.__contains__, _PARTS):
            others = translated(arguments, *(other for other in _PARTS if other != part))
            if others == sent and arguments[part] != "none":
                self._warn(f"llm.{part} is left out: LiteLLM does not send it to {self.name}.")
        thinking, room = sent.get("thinking"), arguments.get("max_tokens", math.inf)
        if (
            not isinstance(thinking, dict)
            or thinking.get("budget_tokens", 0) <= room - _LEAST_THINKING
        ):
            return arguments
        del arguments["reasoning_effort"]
        if room < 2 * _LEAST_THINKING:
            self._warn(
                f"llm.reasoning_effort is left out: a reply of {room:,} tokens cannot think."
            )
            return arguments
        self._warn("llm.reasoning_effort is held to half of the reply's tokens.")
        return {**arguments, "thinking": {**thinking, "budget_tokens": room // 2}}

    def _warn(self, text: str) -> None:
        if text not in self._learned.warnings:
            self._learned.warnings.add(text)
            self._learned.watcher.warn(text)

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

    def _reply_in(self, fault: RequestError, cause: Cause, request: Request) -> Reply:
        """An error that stands for a bad reply. It has no usage, so what may be billed counts."""
        prompt = self.count_tokens(request.messages) + self.overhead(request.schema)
        written = 0 if cause == "filtered" else request.max_tokens or self.reply_room()
        usd = self.price(prompt, written) or 0.0
        if cause == "filtered":
            return Reply(fault.message, "", "refused", prompt, written, usd)
        if cause == "cut" or fault.generated.startswith("max completion tokens reached"):
            return Reply("", fault.message, "length", prompt, written, usd)
        return Reply(fault.generated, fault.message, "stop", prompt, written, usd)

    def _adjusted(
        self, fault: RequestError, cause: Cause, arguments: Mapping[str, Any]
    ) -> Adjusted | None:
        """If the next request can avoid this refusal."""
        learned, said = self._learned, fault.message
        room = arguments.get("max_tokens") or arguments["max_completion_tokens"]
        if cause == "per_minute" and (found := re.search(r"Limit:? ([1-9]\d{2,})", said)):
            if (limit := int(found[1])) != self._room.per_minute:
                self._room.per_minute = limit
                return Adjusted(
                    f"Requests are kept to the limit of {limit:,} tokens a minute. {said}"
                )
        elif cause == "reply_limit":
            allowed = [n for n in map(int, re.findall(r"\b\d{4,}\b", said)) if 0 < n < room]
            if allowed:
                self._room.most_reply = max(allowed)
                return Adjusted(f"Replies are kept to {max(allowed):,} tokens. {said}")
        elif cause == "model" and len(self._served_names) > 1 and not learned.renamed:
            learned.renamed = True
            return Adjusted(f"The server is asked for {self._served_names[1]} instead. {said}")
        elif cause == "other" and fault.status in (400, 422):
            for part, complaint in OPTIONAL.items():
                if part in arguments and complaint.search(said):
                    learned.refused.add(part)
                    return Adjusted(f"{self.name} does not take {part}, so it is left out. {said}")
        return None

    def _error(self, fault: RequestError, cause: Cause) -> LlmrlError:
        status, said, ollama = fault.status, fault.message, self._route[0] == "ollama"
        if cause == "no_credit":
            return Halt(f"{self.name}: {said}\nAdd credit to the account, then resume the study.")
        if cause == "quota" or (cause == "per_minute" and not self._room.per_minute):
            return Halt(
                f"{self.name}: {said}\nResume the study once that limit is raised or renewed."
            )
        if cause in ("too_long", "per_minute"):
            counted = re.search(r"(?:request \(|resulted in |too long: |count \()(\d+)", said)
            return TooLong(said, int(counted[1]) if counted else None)
        if cause == "outage":
            hint = ". Is `ollama serve` running?" if ollama and "cannot connect" in said else ""
            return Unanswered(said + hint, wait=fault.wait, billed=fault.billed)
        if cause == "key":
            # The server's words are left out, as they often hold a part of the key.
            what = f"the key from {self._key[1]}" if self._key else "a request with no API key"
            return BadInput(
                f"{self.name} refused {what} (HTTP {status}).\nGive a valid key for this provider."
            )
        pull = f"Run `ollama pull {self._route[1]}`, or check" if ollama else "Check"
        fix = {
            "model": f"{pull} llm.model, and llm.api_base if it is set.",
            "reply_limit": "Lower llm.max_tokens.",
        }.get(cause, "Check llm.model and the other llm settings.")
        fix = "Check that the API key may use this model." if status == 403 else fix
        return BadInput(f"{self.name} refused the request. {said}\n{fix}")
