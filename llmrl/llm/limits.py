"""Each request is fitted to the model's window and the study's caps before it is sent.

To make a prompt fit, llmrl drops history, then shortens the bad reply that it quotes, and then
leaves less room for the reply. If that is not enough, it sends nothing, and names a window that
would hold the rest of the study.

The worst case of a request, which is its prompt and the longest reply, must fit `budget.llm_calls`,
`budget.tokens` and `budget.usd`. Near a cap the reply's limit shrinks. When too little is left, the
search ends and the final test runs.

| Request | Counts as a call | Tokens and dollars |
|---|---|---|
| answered | yes | as the provider counts them |
| turned away, as with a 429, or never connected | yes | none |
| timed out, dropped, or in flight at a kill | yes | its worst case, as it may have been billed |
| already recorded, on a resume | no | none |

Dollars are LiteLLM's list prices, with no discount for caching. A server that adds a long prompt of
its own, or ignores `max_tokens`, can pass a cap on the last call. `llm=manual` and `llm=scripted`
count calls but no tokens.
"""

import math
import threading
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, TypeVar

from llmrl.core.budget import Budget, Spent
from llmrl.core.errors import BadInput, OutOfBudget
from llmrl.llm.interface import LLM, Message, Question

T = TypeVar("T")

# Characters of a bad reply that go back to the model: normally, and when room is short.
FULL_QUOTE, SHORT_QUOTE = 12_000, 200

_ITEM_TOKENS = 200  # assumed for a history item until there is one to measure
_REPAIR_TOKENS = 512
_LEAST_REPLY = 256
_ENOUGH_REPLY = 1024

# The messages with so many history items, and so many characters of the last reply.
Compose = Callable[[int, int], tuple[Message, ...]]


@dataclass(frozen=True)
class Prompt:
    """`tokens` is the messages' size, and `room` the most that the reply may add."""

    messages: tuple[Message, ...]
    history: int
    quoted: int
    tokens: int
    room: int


def suited_to(llm: LLM, question: Question[T]) -> Question[T]:
    """The short question for a small model, and the short schema for one that is charged for it."""
    if question.short and llm.is_small():
        question = question.short
    if question.short_schema is None or not llm.overhead(question.schema):
        return question
    return replace(question, schema=question.short_schema)


def fit_window(
    llm: LLM, question: Question[Any], compose: Compose, budget: Budget, scale: float = 1.0
) -> Prompt:
    """The fullest prompt that leaves room for a reply. `scale` corrects a low token estimate.

    History goes first, then the quoted reply, then some of the reply's room.
    """
    window, room, overhead = llm.window(), llm.reply_room(), llm.overhead(question.schema)

    @cache
    def size(history: int, quoted: int) -> int:
        return math.ceil((llm.count_tokens(compose(history, quoted)) + overhead) * scale)

    def prompt(history: int, quoted: int, room: int) -> Prompt:
        return Prompt(compose(history, quoted), history, quoted, size(history, quoted), room)

    if window is None or size(question.history, FULL_QUOTE) + room <= window:
        return prompt(question.history, FULL_QUOTE, room)
    for quoted in (FULL_QUOTE, SHORT_QUOTE):
        sizes = range(question.history + 1)
        if fitting := bisect_right(sizes, window - room, key=lambda k: size(k, quoted)):
            return prompt(fitting - 1, quoted, room)
    bare = size(0, SHORT_QUOTE)
    if bare + least_room(room) <= window:
        return prompt(0, SHORT_QUOTE, window - bare)

    full = size(question.history, SHORT_QUOTE)
    growth = (full - bare) / question.history if question.history else _ITEM_TOKENS
    longest = full + growth * max(budget.cycles - question.cycle, 0) + _REPAIR_TOKENS
    needed = longest + max(room, longest / 3)  # by default a reply gets a quarter of the window
    raise BadInput(
        f"The prompt for cycle {question.cycle} takes about {bare:,} tokens with no history, and "
        f"its reply up to {room:,}. The window of {llm.name} is {window:,}, so it was not sent.\n"
        + llm.window_advice(math.ceil(needed / 1024) * 1024)
    )


def fit_caps(llm: LLM, prompt: Prompt, budget: Budget, spent: Spent) -> int:
    """The longest reply that the caps can pay for. Raises `OutOfBudget` if that is too short."""
    if budget.llm_calls is not None and spent.llm_calls >= budget.llm_calls:
        raise OutOfBudget(f"budget.llm_calls={budget.llm_calls} is used up.", "llm_calls")

    def passed(room: int) -> str:
        total = spent + worst_case(llm, prompt.tokens, room)
        if budget.tokens is not None and total.tokens > budget.tokens:
            return "tokens"
        if budget.usd is not None and total.usd > budget.usd:
            return "usd"
        return ""

    if budget.usd is not None and llm.price(prompt.tokens, prompt.room) is None:
        raise BadInput(
            f"budget.usd cannot be enforced, because {llm.name} has no known price.\n"
            "Set llm.usd_per_million_input and llm.usd_per_million_output."
        )
    if not passed(prompt.room):
        return prompt.room
    if cap := passed(least_room(prompt.room)):
        said = f"{budget.tokens} ({spent.tokens:,} are spent)"
        said = f"{budget.usd:g} (${spent.usd:.4f} is spent)" if cap == "usd" else said
        raise OutOfBudget(f"The next call to the model could pass budget.{cap}={said}.", cap)
    return bisect_right(range(prompt.room + 1), False, key=lambda room: bool(passed(room))) - 1


def worst_case(llm: LLM, prompt_tokens: int, room: int) -> Spent:
    """What one request costs if its reply fills its room."""
    usd = llm.price(prompt_tokens, room) or 0.0
    return Spent(llm_calls=1, tokens=prompt_tokens + room, usd=usd)


def least_room(room: int) -> int:
    """With less than this, a reply would most likely be paid for and cut off."""
    return min(room, max(room // 4, _LEAST_REPLY), _ENOUGH_REPLY)


class RequestBudget:
    """A request's worst case is set aside until it ends, so requests at once cannot pass a cap."""

    def __init__(self, budget: Budget, spent: Spent, in_flight: int = 1) -> None:
        self.spent = spent
        self._budget, self._in_flight = budget, in_flight
        self._held: list[Spent] = []
        self._tried = False
        self._changed = threading.Condition()

    @contextmanager
    def reserved(self, llm: LLM, prompt: Prompt, taped: Callable[[], Spent]) -> Iterator[int]:
        """Wait for a request's turn, and give the tokens that its reply may take.

        `taped` is the asker's own total, and what that grows by is charged. Raises `OutOfBudget`.
        """
        with self._changed:
            while (room := self._room(llm, prompt)) is None:
                self._changed.wait()
            worst = worst_case(llm, prompt.tokens, room)
            self._held.append(worst)
        before = taped()
        try:
            yield room
        finally:
            with self._changed:
                self._held.remove(worst)
                self._tried = True
                self.spent += taped() - before
                self._changed.notify_all()

    def _room(self, llm: LLM, prompt: Prompt) -> int | None:
        """None means wait: what others hold will mostly come back."""
        if not self._held:
            return fit_caps(llm, prompt, self._budget, self.spent)
        # The very first request goes alone, as threads that import LiteLLM together can fail.
        if len(self._held) >= self._in_flight or not self._tried:
            return None
        try:
            room = fit_caps(llm, prompt, self._budget, sum(self._held, self.spent))
        except OutOfBudget:
            return None
        return room if room == prompt.room else None
