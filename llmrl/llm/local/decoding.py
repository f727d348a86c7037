"""Writing a reply token by token, within a JSON schema."""

import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from llguidance import LLMatcher

from llmrl.core.errors import BadInput, Halt
from llmrl.core.text import shorten
from llmrl.llm.local.chat import Chat
from llmrl.llm.local.network import Network, Report

_LIKE_JSON_DUMPS = {"item_separator": ", ", "key_separator": ": ", "whitespace_flexible": False}
_FORGIVING = {"coerce_one_of": True, "lenient": True}  # the reply's parser checks the rest
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_NUMBER = re.compile(r"(\d+)(?:\.(\d*))?(?:[eE][+-]?(\d*))?$")
_SIGNIFICANT, _LONGEST, _EXPONENT = 6, 16, 2  # digits
_BATCH = 4  # tokens that pass through nearly as fast as one


def number_is_full(text: str) -> bool:
    """Whether the start of a JSON document ends in a number that needs no more digits."""
    outside = _STRING.sub("_", text)
    number = None if '"' in outside else _NUMBER.search(outside)
    if number is None:
        return False
    whole, fraction, exponent = number.groups("")
    digits = whole + fraction
    precise = bool(fraction) and len(digits.lstrip("0")) >= _SIGNIFICANT
    return precise or len(digits) >= _LONGEST or len(exponent) >= _EXPONENT


class Grammar:
    """Which tokens may come next in a reply. Without a schema or a pattern, any may."""

    def __init__(
        self, chat: Chat, schema: Mapping[str, Any] | None, pattern: str | None = None
    ) -> None:
        self.ends = chat.ends
        self._chat = chat
        self._is_json = schema is not None
        try:
            if schema is None:
                source = LLMatcher.grammar_from_regex(pattern or "(?s:.*)")
            else:
                source = LLMatcher.grammar_from_json_schema(
                    json.dumps(schema, default=dict), overrides=_LIKE_JSON_DUMPS | _FORGIVING
                )
            self.matcher = LLMatcher(chat.vocabulary, source, log_level=0)
            problem = self.matcher.get_error()
        except ValueError as error:
            problem = str(error)
        if problem:
            raise BadInput(
                f"No reply can be written to the schema ({shorten(problem)}).\n"
                "Check the ranges and choices of the hyperparameters."
            )

    def allowed(self, reply: list[int]) -> Any:
        """The tokens that may follow `reply`, all of which has been taken."""
        mask = np.frombuffer(self.matcher.compute_logit_bias(), np.uint8) != 0
        mask[self.ends] = self.matcher.is_accepting()
        if self._is_json and number_is_full(self._chat.decode(reply)):
            ending = mask.copy()
            ending[self._chat.number_tokens] = False
            if ending.any():  # a narrow range may need more digits
                mask = ending
        self._check()
        return np.flatnonzero(mask)

    def take(self, tokens: list[int]) -> None:
        self.matcher.consume_tokens(tokens)
        self._check()

    def guess(self, tokens: list[int], count: int) -> list[int]:
        """Up to `count` likely next tokens: what must come, or what came last time."""
        matcher = self.matcher.deep_copy()
        ahead: list[int] = []
        while len(ahead) < count and not matcher.is_stopped():
            forced = self._chat.vocabulary.tokenize_bytes(matcher.compute_ff_bytes())
            options = forced[:1] + _repeats(tokens + ahead)
            token = next((one for one in options if matcher.try_consume_tokens([one])), None)
            if token is None:
                break
            ahead.append(token)
        return ahead

    def _check(self) -> None:
        if self.matcher.is_error():
            raise Halt(
                f"Decoding to the schema failed ({shorten(self.matcher.get_error())}).\n"
                "Tune fewer hyperparameters, or choose another llm."
            )


def write(
    network: Network,
    grammar: Grammar,
    prompt: list[int],
    limit: int,
    temperature: float,
    seed: int,
    report: Report,
    chances: list[float] | None = None,
) -> tuple[list[int], bool]:
    """The reply's tokens, and whether it ended by itself within `limit`.

    `chances` gets each chosen token's probability among those allowed, at a temperature of 1.
    """
    rng = np.random.default_rng(seed % 2**64)
    reply: list[int] = []

    def guess(new: int) -> list[int]:
        return grammar.guess(prompt + reply, min(-new % _BATCH, limit - len(reply)))

    while len(reply) < limit and not grammar.matcher.is_stopped():
        report("the model writes", len(reply), 0)
        tokens = grammar.matcher.compute_ff_tokens()[: limit - len(reply)]
        if not tokens:
            options = grammar.allowed(reply)
            if len(options) > 1:
                scores = network.scores(prompt + reply, guess)
                options = options[options < len(scores)]
                allowed = scores[options]
                options = options[[pick := _sample(allowed, temperature, rng)]]
                if chances is not None:
                    weights = np.exp(allowed.astype(np.float64) - allowed.max())
                    chances.append(float(weights[pick] / weights.sum()))
            tokens = [int(options[0])]
            if tokens[0] in grammar.ends:
                return reply, True
        grammar.take(tokens)
        reply += tokens
    return reply, bool(grammar.matcher.is_stopped())


def _sample(scores: Any, temperature: float, rng: np.random.Generator) -> int:
    if not np.isfinite(scores.max()):
        raise Halt("The model's scores are not finite.\nTry llm.precision=float32.")
    if temperature < 1e-6:
        return int(scores.argmax())
    weights = np.exp((scores.astype(np.float64) - scores.max()) / temperature)
    return int(rng.choice(len(weights), p=weights / weights.sum()))


def _repeats(tokens: list[int]) -> list[int]:
    """What followed the last 3, 2 and 1 tokens when they were last seen, in that order."""
    array = np.array(tokens)
    places = np.arange(3, len(array))
    found: list[int] = []
    for back in (1, 2, 3):
        places = places[array[places - back] == array[-min(back, len(array))]]
        found = array[places[-1:]].tolist() + found
    return found
