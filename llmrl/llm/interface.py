"""What every model offers, and what is asked of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from llmrl.core.watching import Watcher

T = TypeVar("T")


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant"]
    content: str


@dataclass(frozen=True)
class Request:
    """`number` counts the study's earlier replies. `schema` is the reply's JSON schema.

    `max_tokens` bounds the reply and `seconds` the call, where they are set.
    """

    messages: tuple[Message, ...]
    schema: Mapping[str, Any] | None = None
    seed: int = 0
    number: int = 0
    max_tokens: int | None = None
    seconds: float | None = None


@dataclass(frozen=True)
class Reply:
    """`text` is whole and as written. `reasoning` is what the provider sent beside it."""

    text: str
    reasoning: str = ""
    finish: Literal["stop", "length", "refused"] = "stop"
    prompt_tokens: int = 0
    reply_tokens: int = 0
    usd: float = 0.0


@dataclass(frozen=True)
class Call:
    """One exchange on the tape. `attempt` counts from 1 within a cycle's question.

    `started` is Unix time.
    """

    cycle: int
    attempt: int
    model: str
    messages: tuple[Message, ...]
    reply: Reply
    started: float
    seconds: float


@dataclass(frozen=True)
class Question(Generic[T]):
    """Something to ask a model until its answer can be used.

    `render(k)` gives the prompt with `k` of its `history` items, so it can be trimmed to fit.
    `parse` raises `BadReply` with words that tell the model what to mend.
    """

    cycle: int
    render: Callable[[int], tuple[Message, ...]]
    history: int
    parse: Callable[[str], T]
    schema: Mapping[str, Any] | None = None
    seed: int = 0


class LLM(ABC):
    """The base of the dataclasses behind conf/llm. Building one loads and contacts nothing."""

    @property
    @abstractmethod
    def name(self) -> str:
        """What results name as their model. A script or a replay says that it is one."""

    @abstractmethod
    def complete(self, request: Request) -> Reply:
        """Make exactly one attempt."""

    def check(self) -> list[str]:
        """Raise `BadInput` for a missing key, file or model. Returns lines for the plan."""
        return []

    def attach(self, watcher: Watcher) -> None:  # noqa: B027
        """Take the watcher that hears of downloads, progress and waiting."""

    def window(self) -> int | None:
        """The tokens that prompt and reply must fit in, if that is known."""
        return None

    def reply_room(self) -> int:
        """The most tokens that a reply may take."""
        return 0

    def count_tokens(self, messages: tuple[Message, ...]) -> int:
        """The prompt's tokens: exact, or else an estimate that errs high."""
        return 0

    def price(self, prompt_tokens: int, reply_tokens: int) -> float | None:
        """Dollars for a call, or None if the price is not known."""
        return 0.0
