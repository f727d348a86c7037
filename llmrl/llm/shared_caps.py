"""Caps and a limit on requests in flight, for conversations in any number of threads."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from llmrl.core.budget import Budget, Spent
from llmrl.core.errors import OutOfBudget
from llmrl.llm.guard import Prompt, fit_caps, worst_case
from llmrl.llm.interface import LLM


class Purse:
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
