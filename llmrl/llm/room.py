"""A hosted model's reply may take a quarter of the window, up to 8,192 tokens or 25,000 to reason.

A reply that is cut off is asked for again with twice the room, up to four times the default, and
later replies keep that room. An `llm.max_tokens` or `llm.num_ctx` that you set holds, and then
three replies that are all thinking end the cycle. A model that LiteLLM's table lacks has no known
window until you set `llm.num_ctx`.

Anthropic's thinking budget is lowered to fit the reply's room.
"""

import math
from dataclasses import dataclass

from llmrl.llm.catalog import estimate_tokens
from llmrl.llm.interface import Reply
from llmrl.llm.parsing import strip_reasoning

_USUAL, _THINKING = 8192, 25_000  # tokens of a reply; the second is OpenAI's advice


@dataclass
class Room:
    """`max_tokens` is the user's own limit on a reply, and `most_reply` the model's.

    A window that `grows`, as Ollama's can, gains what replies do. `per_minute` is the account's
    limit on tokens, once a request has passed it, and `needed` what cut replies have called for.
    """

    first_window: int | None
    grows: bool
    thinks: bool
    max_tokens: int | None
    most_reply: int | None
    per_minute: int | None = None
    needed: int = 0

    @property
    def window(self) -> int | None:
        window = self.first_window
        if window and self.grows:
            window += max(self.needed - self._first_reply, 0)
        return min(filter(None, (window, self.per_minute)), default=None)

    @property
    def reply(self) -> int:
        share = self.per_minute and self.per_minute // (2 if self.needed else 4)
        return min(filter(None, (max(self._first_reply, self.needed), self.most_reply, share)))

    def widen(self, cut: Reply) -> bool:
        """Whether replies now have more room. An endless answer gets less than thinking does."""
        if self.max_tokens:
            return False
        thought = estimate_tokens(strip_reasoning(cut.text)) < cut.reply_tokens / 2
        before, most = self.reply, max(4 * self._first_reply, _THINKING * thought)
        if self.first_window and not self.grows:
            most = min(most, self.first_window // 2)
        wanted = max(2 * cut.reply_tokens, _USUAL * thought)
        self.needed = max(self.needed, min(wanted, most))
        return self.reply > before

    @property
    def _first_reply(self) -> int:
        usual = _THINKING if self.thinks else _USUAL
        return self.max_tokens or min(math.ceil((self.first_window or 4 * usual) / 4), usual)
