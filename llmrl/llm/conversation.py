"""A reply that cannot be used goes back to the model with the reason, for up to 10 attempts.

Only the last bad reply is quoted, so prompts do not grow. Each reply is recorded before it is
parsed, so a resumed study never pays for it again. A schema helps, but is never trusted. Hosted
models are charged for it, so they get a short one with no ranges, and OpenAI's strict mode is not
used, because it forbids optional properties.
"""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from time import sleep
from typing import Any, TypeVar

from llmrl.core.budget import Budget, Spent
from llmrl.core.errors import BadInput, BadReply, Halt, LlmrlError, NoValidReply, OutOfBudget
from llmrl.core.text import count, digest, shorten
from llmrl.core.watcher import Watcher
from llmrl.keys.redaction import redact
from llmrl.llm.interface import (
    LLM,
    Adjusted,
    Call,
    Message,
    Question,
    Reply,
    Request,
    TooLong,
    Unanswered,
)
from llmrl.llm.limits import (
    SHORT_QUOTE,
    Compose,
    Prompt,
    RequestBudget,
    fit_window,
    suited_to,
    worst_case,
)
from llmrl.llm.parsing import ends_unfinished, strip_reasoning
from llmrl.llm.tape import Tape, fingerprint

T = TypeVar("T")

_LONGEST_WAIT = 300.0  # a provider that asks for more is having an outage
_ERROR_CHARACTERS = 3000
_MOST_CUTS = 3  # replies that are all thinking, at a limit that cannot rise


class Conversation:
    """A study's exchanges with its model. A cycle asks one question.

    With a `shared_budget`, it is one of many, and asks at every step of an agent. Then its tape
    is compact, and no line is shown for a reply.
    """

    def __init__(
        self,
        llm: LLM,
        folder: Path,
        budget: Budget,
        watcher: Watcher,
        seconds_left: Callable[[], float | None],
        shared_budget: RequestBudget | None = None,
    ) -> None:
        self._llm = llm
        self._tape = Tape(folder, compact=shared_budget is not None)
        self._request_budget = shared_budget or RequestBudget(budget, self._tape.spent)
        self._shared, self._quiet = shared_budget is not None, False
        self._budget = budget
        self._watcher = watcher
        self._seconds_left = seconds_left
        # The study's own look at a parsed answer. Like the parser, it raises `BadReply`.
        self.review: Callable[[Any], None] = lambda _: None
        llm.attach(watcher)

    @property
    def spent(self) -> Spent:
        """The calls, tokens and dollars of the whole tape, failed requests included."""
        return self._tape.spent

    def holds_to(self, schema: Mapping[str, Any]) -> bool:
        """Whether this schema would cost no tokens, as where it only steers the decoding."""
        return not self._llm.overhead(schema)

    def history_shown(self, cycle: int) -> int:
        """The history items in the first prompt of a cycle that has been asked."""
        return self._tape.taped[cycle, 1].history

    def chance(self, cycle: int) -> float | None:
        """How likely the model found its last reply in that cycle, if it can tell."""
        last = max(attempt for own, attempt in self._tape.taped if own == cycle)
        return self._tape.taped[cycle, last].reply.chance

    def was_asked(self, cycle: int) -> bool:
        return (cycle, 1) in self._tape.taped

    def was_sent_back(self, cycle: int) -> bool:
        return (cycle, 2) in self._tape.taped

    def ask(self, question: Question[T], quiet: bool = False) -> T:
        """The first answer that `question.parse` accepts. Taped replies are used first.

        With `quiet`, no line is shown for a reply.
        Raises `NoValidReply` after the last attempt, `OutOfBudget` at a cap, `Halt` in an outage,
        and `BadInput` for a wrong key, a wrong model or a prompt that cannot fit.
        """
        question = suited_to(self._llm, question)
        if quiet != self._quiet:
            self._quiet = quiet
            self._llm.attach(_WithoutDetail(self._watcher) if quiet else self._watcher)
        reply, error, cuts = None, "", 0
        for attempt in range(1, question.attempts + 1):
            reply = self._reply(question, attempt, _composer(question, attempt, reply, error))
            try:
                answer = _understand(question, reply)
                self.review(answer)
                return answer
            except BadReply as bad:
                error = _clean(str(bad))
                self._on_reply(
                    f"reply {attempt} of {question.attempts} cannot be used: {shorten(error, 160)}"
                )
            if reply.finish == "length" and self._llm.make_room(reply):
                self._on_reply(f"replies may now take {self._llm.reply_room():,} tokens")
            elif reply.finish == "length" and not strip_reasoning(reply.text).strip():
                cuts += 1
            if cuts >= _MOST_CUTS and not self._is_recorded(question.cycle, attempt + 1):
                error = (
                    "It was all thinking. Raise llm.max_tokens and the window, or lower "
                    "llm.reasoning_effort."
                )
                break
        raise NoValidReply(
            f"No reply could be used in {count(attempt, 'attempt')}. "
            f"The last: {shorten(error, 300)}"
        )

    def _is_recorded(self, cycle: int, attempt: int) -> bool:
        """On this study's tape, or next on the one that it replays."""
        with suppress(OutOfBudget):
            call = self._llm.recorded(len(self._tape.taped))
            if call and (call.cycle, call.attempt) == (cycle, attempt):
                return True
        return (cycle, attempt) in self._tape.taped

    def _reply(self, question: Question[Any], attempt: int, compose: Compose) -> Reply:
        key = (question.cycle, attempt)
        if taped := self._tape.taped.get(key):
            history = min(taped.history, question.history)
            if fingerprint(compose(history, taped.quoted)) != taped.prompt:
                self._watcher.warn(
                    f"The prompt for cycle {question.cycle}, attempt {attempt} has changed since "
                    "it was recorded. Its recorded reply is used."
                )
        else:
            self._call(question, attempt, compose)
        # Always the tape's copy, with keys masked, so that a resumed study reads the same text.
        return self._tape.taped[key].reply

    def _call(self, question: Question[Any], attempt: int, compose: Compose) -> None:
        """Send until a reply is on the tape."""
        pauses, scale, retry = self._llm.pauses(), 1.0, 0
        while True:
            prompt = self._prompt(question, compose, scale)
            try:
                with self._request_budget.reserved(self._llm, prompt, lambda: self.spent) as room:
                    return self._send(question, attempt, replace(prompt, room=room))
            except TooLong as error:
                window = self._llm.window()
                if window is None or not prompt.tokens:
                    raise BadInput(
                        f"The prompt is too long for {self._llm.name}: {error}\n"
                        f"Give the model's window as {self._llm.window_setting()}."
                    ) from None
                # The estimate was low. Raise it so far that this prompt cannot fit again.
                scale *= max(max(error.tokens or 0, window) / prompt.tokens, 1.1)
                self._watcher.warn("The server finds the prompt too long, so it is trimmed.")
            except Adjusted as error:
                self._watcher.notice(shorten(redact(str(error)), 300))
            except Unanswered as error:
                problem = shorten(redact(str(error)), 300)
                if retry == len(pauses) or (error.wait or 0) > _LONGEST_WAIT:
                    self._check_time()
                    asked = f" It asks for a pause of {error.wait:,.0f} s." if error.wait else ""
                    raise Halt(
                        f"{self._llm.name} gave no reply to {count(retry + 1, 'request')}: "
                        f"{problem}{asked}\nResume the study when the model answers again."
                    ) from None
                pause = max(pauses[retry], error.wait or 0)
                retry += 1
                self._check_time(pause)
                self._watcher.warn(f"retry {retry} of {len(pauses)} in {pause:g} s: {problem}")
                sleep(pause)

    def _prompt(self, question: Question[Any], compose: Compose, scale: float) -> Prompt:
        if call := self._llm.recorded(len(self._tape.taped)):
            history = min(call.history, question.history)
            tokens = call.reply.prompt_tokens + call.reply.reply_tokens
            messages = compose(history, call.quoted)
            if call.wording != question.wording:  # the tape keeps what the model really saw
                messages = call.messages
            return Prompt(messages, history, call.quoted, tokens, 0)
        return fit_window(self._llm, question, compose, self._budget, scale)

    def _send(self, question: Question[Any], attempt: int, prompt: Prompt) -> None:
        llm, cycle = self._llm, question.cycle
        seed = question.seed if attempt == 1 else int(digest([question.seed, attempt]), 16) % 2**31
        request = Request(
            messages=prompt.messages,
            schema=question.schema,
            pattern=question.pattern,
            seed=seed,
            number=len(self._tape.taped),
            max_tokens=prompt.room or None,
            seconds=self._check_time(),
        )
        worst = worst_case(llm, prompt.tokens, prompt.room)
        paid = llm.price(1000, 1000) != 0
        if paid:
            self._tape.hold(cycle, attempt, worst)
        started, clock = time.time(), time.monotonic()
        try:
            reply = llm.complete(request)
        except LlmrlError as error:
            if paid or isinstance(error, Unanswered):
                billed = isinstance(error, Unanswered) and error.billed
                self._tape.failure(cycle, attempt, worst if billed else Spent(), str(error))
            raise
        reply = replace(reply, text=_clean(reply.text), reasoning=_clean(reply.reasoning))
        seconds = round(time.monotonic() - clock, 3)
        call = Call(cycle, attempt, llm.name, prompt.messages, reply, started, seconds)
        call = replace(call, history=prompt.history, quoted=prompt.quoted, small=llm.is_small())
        self._tape.call(replace(call, wording=(llm.recorded(request.number) or question).wording))
        if reply.prompt_tokens or reply.reply_tokens:
            whole = prompt.history if llm.window() is None else question.history
            self._on_reply(_usage(reply, llm.window(), prompt.history, whole))

    def _on_reply(self, line: str) -> None:
        if not (self._quiet or self._shared):
            self._watcher.notice(line)

    def _check_time(self, needed: float = 0.0) -> float | None:
        left = self._seconds_left()
        if left is not None and left <= needed:
            raise OutOfBudget("budget.minutes leaves no time to wait for the model.", "minutes")
        return left


class _WithoutDetail(Watcher):
    """Leaves the progress line to the asker while the model reads and writes."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher

    def progress(self, activity: str, done: int = 0, total: int = 0) -> None:
        self._watcher.progress(activity, done, total)

    def detail(self, activity: str, done: int = 0, total: int = 0) -> None:
        pass

    def notice(self, text: str) -> None:
        self._watcher.notice(text)

    def warn(self, text: str) -> None:
        self._watcher.warn(text)


def _composer(question: Question[Any], attempt: int, last: Reply | None, error: str) -> Compose:
    """Only the last bad reply goes back, so the tenth prompt is no longer than the second."""

    def compose(history: int, quoted: int) -> tuple[Message, ...]:
        messages = question.render(history)
        if last is not None:
            limit = quoted if last.finish == "stop" else SHORT_QUOTE
            feedback = (
                f"That reply cannot be used. {_clip(error, _ERROR_CHARACTERS)}\n"
                f"This is attempt {attempt} of {question.attempts}, with "
                f"{question.attempts - attempt} left after it. "
                "Send the whole reply again, corrected."
            )
            said = _clip(strip_reasoning(last.text), limit) or "(no answer)"
            messages = (*messages, Message("assistant", said), Message("user", feedback))
        return tuple(Message(message.role, _clean(message.content)) for message in messages)

    return compose


def _understand(question: Question[T], reply: Reply) -> T:
    if reply.finish == "refused":
        raise BadReply("It was refused or filtered. Answer the task above in the form it asks for.")
    if reply.finish == "length":
        if reply.text.strip() and not ends_unfinished(reply.text):
            try:
                return question.parse(reply.text)
            except BadReply:
                pass
        raise BadReply("It was cut off at the token limit. Think less, and keep the answer short.")
    if not reply.text.strip():
        raise BadReply("It was empty.")
    return question.parse(reply.text)


def _usage(reply: Reply, window: int | None, shown: int, history: int) -> str:
    line = f"{reply.prompt_tokens:,} prompt + {reply.reply_tokens:,} reply tokens"
    if window:
        share = (reply.prompt_tokens + reply.reply_tokens) / window
        line += f", {share:.0%} of the {window:,}-token window"
    if reply.usd:
        line += f", ${reply.usd:.4f}"
    if shown < history:
        line += f"; history trimmed to {shown} of {history}"
    return line


def _clean(text: str) -> str:
    """Without keys, and without lone surrogates, which cannot be sent or printed."""
    return redact(text).encode(errors="replace").decode()


def _clip(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[...]\n{text[len(text) - limit // 2 :]}"
