"""`llm=local` runs a Hugging Face chat model inside llmrl's process.

It must be a causal language model that transformers supports, with safetensors or PyTorch weights.
Code in its repository is never run. A gated model needs `HF_TOKEN`, and a GGUF file needs
`llm=ollama`. If the chat template has no system role, the system text joins the user's turn, and a
model with no template gets a plain transcript. Thinking is switched off where that is possible.

Decoding follows the reply's JSON schema, with its ranges and choices. A number ends after 6
significant digits, or 16 for an integer, unless its range needs more. A reply that reaches
`llm.max_tokens` counts as a failed attempt.

`int8` runs the linear layers in ONNX Runtime, with its telemetry off, and rounds weights and inputs
to 8 bits in groups of 128. In `float32` the default model needs over 6 GB. Studies in one process
share the weights, and the start that a prompt shares with the last one is not read again.

A reply depends on the request, its seed and the settings, and never on earlier calls, nor with
`int8` on `llm.threads`. Another processor or version of torch may round differently, so use
`llm=replay` to repeat a study elsewhere.
"""

import math
import re
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from llmrl.core.errors import BadInput, OutOfBudget, check_range
from llmrl.core.text import shorten
from llmrl.core.watcher import Watcher
from llmrl.llm.interface import LLM, Message, Reply, Request
from llmrl.llm.local import hub


@dataclass(frozen=True)
class LocalModel(LLM):
    model: str
    temperature: float
    max_tokens: int
    context: int
    device: str
    precision: Literal["auto", "int8", "bfloat16", "float16", "float32"]
    threads: int | None

    def __post_init__(self) -> None:
        if not 0 <= self.temperature < math.inf:
            raise BadInput(
                f"llm.temperature={self.temperature} is not a temperature.\n"
                "Choose 0 or more; 0 always takes the likeliest token."
            )
        for key in ("max_tokens", "context", "threads"):
            check_range(f"llm.{key}", getattr(self, key), 1)
        if self.max_tokens >= self.context:
            raise BadInput(
                f"llm.max_tokens={self.max_tokens} leaves no room for a prompt in "
                f"llm.context={self.context}.\nLower the first, or raise the second."
            )
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", self.device):
            raise BadInput(
                f"llm.device={shorten(self.device)} is not a device.\n"
                "Choose auto, cpu, cuda, cuda:N or mps."
            )
        if self.precision == "int8" and self.device not in ("auto", "cpu"):
            raise BadInput(
                f"llm.precision=int8 runs on the CPU only, not on llm.device={self.device}.\n"
                "Set one of them to auto."
            )
        self.attach(Watcher())

    @property
    def name(self) -> str:
        return self.model

    def attach(self, watcher: Watcher) -> None:
        vars(self)["_watcher"] = watcher  # not a setting, so not a frozen field

    def check(self) -> list[str]:
        return [f"{self.model} runs in this process; {hub.describe(self.model)}."]

    def window(self) -> int:
        return min(self.context, hub.positions(self.model) or self.context)

    def reply_room(self) -> int:
        return self.max_tokens

    def count_tokens(self, messages: tuple[Message, ...]) -> int:
        from llmrl.llm.local.chat import load_chat

        return len(load_chat(self._folder()).encode(messages))

    def complete(self, request: Request) -> Reply:
        from llmrl.llm.local.chat import load_chat
        from llmrl.llm.local.decoding import Grammar, write
        from llmrl.llm.local.network import Report, borrow

        started = time.monotonic()
        watcher: Watcher = vars(self)["_watcher"]

        def tell(show: Report, activity: str, done: int = 0, total: int = 0) -> None:
            if request.seconds is not None and time.monotonic() - started >= request.seconds:
                raise OutOfBudget(
                    f"The time budget ran out while waiting for {self.model}.", "minutes"
                )
            show(activity, done, total)

        loading, report = partial(tell, watcher.progress), partial(tell, watcher.detail)

        folder = self._folder()
        chat = load_chat(folder)
        prompt, window = chat.encode(request.messages), self.window()
        if len(prompt) >= window:
            fix = "Raise llm.context" if window == self.context else "Choose another llm.model"
            raise BadInput(
                f"The prompt has {len(prompt):,} tokens, and {self.model} has room for "
                f"{window:,} with its reply.\n{fix}, or shorten the prompt."
            )
        limit = min(self.max_tokens, window - len(prompt))
        if request.max_tokens is not None:
            limit = min(limit, request.max_tokens)
        grammar, chances = Grammar(chat, request.schema, request.pattern), list[float]()
        with borrow(folder, self.device, self.precision, window, self.threads, loading) as network:
            network.read(prompt, report)
            tokens, ended = write(
                network, grammar, prompt, limit, self.temperature, request.seed, report, chances
            )
        return Reply(
            text=chat.decode(tokens),
            finish="stop" if ended else "length",
            prompt_tokens=len(prompt),
            reply_tokens=len(tokens),
            chance=round(math.prod(chances), 4),
        )

    def _folder(self) -> Path:
        return hub.fetch(self.model, vars(self)["_watcher"])
