"""What every model offers, and what is asked of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar

from llmrl.core.errors import LlmrlError
from llmrl.core.watcher import Watcher

T = TypeVar("T")

ATTEMPTS = 10
SMALL_WINDOW = 8192  # tokens
INEXACT = "inexact"  # the `wording` of a call that was replayed without comparing its prompt


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant"]
    content: str


def as_one_text(messages: tuple[Message, ...]) -> str:
    """Complete in itself, so it works in a new chat as well as in the last one."""
    if all(message.role != "assistant" for message in messages):
        return "\n\n".join(message.content.strip() for message in messages) + "\n"
    turns = "".join(f"\n[{message.role}]\n{message.content.strip()}\n" for message in messages)
    return f"Below is a conversation. Write only the assistant's next reply.\n{turns}"


@dataclass(frozen=True)
class Request:
    """`number` counts the study's earlier replies. `schema` is the reply's JSON schema.

    `max_tokens` bounds the reply and `seconds` the call, where they are set. A reply with no schema
    may have a regular expression as its `pattern`, to which only a local model can be held.
    """

    messages: tuple[Message, ...]
    schema: Mapping[str, Any] | None = None
    seed: int = 0
    number: int = 0
    max_tokens: int | None = None
    seconds: float | None = None
    pattern: str | None = None


@dataclass(frozen=True)
class Reply:
    """`text` is whole and as written. `reasoning` is what the provider sent beside it.

    `chance` is how likely the model finds this reply among those allowed, where that is known.
    """

    text: str
    reasoning: str = ""
    finish: Literal["stop", "length", "refused"] = "stop"
    prompt_tokens: int = 0
    reply_tokens: int = 0
    usd: float = 0.0
    chance: float | None = field(default=None, compare=False)  # its last digits vary by machine


@dataclass(frozen=True)
class Call:
    """One exchange on the tape. `attempt` counts from 1 within a cycle's question.

    `started` is Unix time. `history` and `quoted` say how the prompt was trimmed: the history
    items that it holds, and the most characters of the last reply that it repeats. `small`
    is whether the model was, and `wording` is the question's.
    """

    cycle: int
    attempt: int
    model: str
    messages: tuple[Message, ...]
    reply: Reply
    started: float
    seconds: float
    history: int = 0
    quoted: int = 0
    small: bool = False
    wording: str = ""


@dataclass(frozen=True)
class Question(Generic[T]):
    """Something to ask a model until its answer can be used.

    `render(k)` gives the prompt with `k` of its `history` items, so it can be trimmed to fit.
    `parse` raises `BadReply` with words that tell the model what to mend. `short_schema` is a
    looser one, for providers that count the schema as part of the prompt. A small model is asked
    the `short` question instead. `wording` names the version of llmrl's templates.
    """

    cycle: int
    render: Callable[[int], tuple[Message, ...]]
    history: int
    parse: Callable[[str], T]
    schema: Mapping[str, Any] | None = None
    seed: int = 0
    short_schema: Mapping[str, Any] | None = None
    attempts: int = ATTEMPTS
    short: "Question[T] | None" = None
    wording: str = ""
    pattern: str | None = None


class Unanswered(LlmrlError):
    """A request got no reply, and another try may get one.

    `wait` is the pause that the provider asked for. `billed` means that it may charge even so.
    """

    def __init__(self, message: str, *, wait: float | None = None, billed: bool = False) -> None:
        super().__init__(message)
        self.wait = wait
        self.billed = billed


class TooLong(Unanswered):
    """The server refused a prompt as too long. `tokens` is its own count, if it gave one."""

    def __init__(self, message: str, tokens: int | None = None) -> None:
        super().__init__(message, wait=0.0)
        self.tokens = tokens


class Adjusted(Unanswered):
    """The server refused a part of the request, which is changed or left out from now on."""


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

    def is_small(self) -> bool:
        """Whether it gets the short form of a question."""
        window = self.window()
        return window is not None and window <= SMALL_WINDOW

    def window_setting(self) -> str:
        """The setting that enlarges the window, for messages."""
        return "llm.context"

    def window_advice(self, needed: int) -> str:
        """What to do when the window is too small, and `needed` tokens would be enough."""
        return (
            f"Set {self.window_setting()}={needed}, which should hold the rest of the study, or "
            "choose a model with a window that large."
        )

    def reply_room(self) -> int:
        """The most tokens that a reply may take."""
        return 0

    def make_room(self, cut: Reply) -> bool:
        """Allow longer replies from now on than this one, which was cut off. False if it cannot."""
        return False

    def count_tokens(self, messages: tuple[Message, ...]) -> int:
        """The prompt's tokens: exact, or else an estimate that errs high."""
        return 0

    def price(self, prompt_tokens: int, reply_tokens: int) -> float | None:
        """Dollars for a call, or None if the price is not known."""
        return 0.0

    def is_self_hosted(self) -> bool:
        """Whether it runs on the user's own machines, so that no price means no bill."""
        return False

    def overhead(self, schema: Mapping[str, Any] | None) -> int:
        """The most tokens that the provider adds to a prompt for this schema."""
        return 0

    def pauses(self) -> list[float]:
        """The seconds to wait before each retry of an `Unanswered` request."""
        return []

    def recorded(self, number: int) -> Call | None:
        """The call that will answer request `number`, if this is a replay."""
        return None

    def concurrent(self) -> bool:
        """Whether several threads gain by asking at once."""
        return False

    def for_run(self, number: int) -> "LLM":
        """The model for one of a study's runs, each of which has a folder and a tape."""
        return self
