"""Replies that no live model writes: an earlier study's, or a list in a file."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

from llmrl.core.errors import BadInput, OutOfBudget
from llmrl.core.text import count, printable, shorten
from llmrl.llm.interface import INEXACT, LLM, Call, Message, Reply, Request
from llmrl.llm.tape import RUNS, TAPE, read_calls, run_folder
from llmrl.storage.files import read_json

_DIFF_LINES, _DIFF_WIDTH = 40, 240
# A study that was extended began with another budget than its replay has.
_BUDGET = re.compile(r"^Budget left: .*", re.MULTILINE)


@dataclass
class _Cursor:
    calls: Iterator[Call]
    number: int = -1
    call: Call | None = None


@dataclass(frozen=True)
class Replay(LLM):
    """`llm=replay` gives an earlier study's replies, and trims the history as that study did.

    A prompt that differs from the recorded one is an error, which shows the difference. With
    `llm.exact=false`, or where another version of llmrl worded the prompts, only the seed, the
    task, `tune` and the options are compared. The search ends where the recording does. Calls and
    tokens count as they did, and dollars do not. A study that was extended after its final test
    replays as one unbroken study, so its later tests use other seeds.
    """

    tape: Path | None = None
    exact: bool = True

    @cached_property
    def name(self) -> str:
        first = next(self._all_calls(), None)
        if first is None:
            raise BadInput(
                f"llm.tape: {self.folder} has no {TAPE} with a reply on it.\n"
                "Give the folder of a study that asked a model."
            )
        return f"replay of {first.model.removeprefix('replay of ')}"

    def check(self) -> list[str]:
        calls = sum(1 for _ in self._all_calls())
        return [f"The {self.name} has {count(calls, 'call')}, from {self.folder}."]

    def is_small(self) -> bool:
        return any(call.small for call in islice(self._all_calls(), 1))

    def compares_prompts(self, wording: str) -> bool:
        return self.exact and all(call.wording == wording for call in islice(self._all_calls(), 1))

    def for_run(self, number: int) -> "Replay":
        return replace(self, tape=run_folder(self.folder, number))

    def recorded(self, number: int) -> Call:
        cursor = self._cursor
        if number < cursor.number:
            cursor.calls, cursor.number = read_calls(self.folder), -1
        while cursor.number < number:
            cursor.call, cursor.number = next(cursor.calls, None), cursor.number + 1
        if cursor.call is None:
            raise OutOfBudget(f"The recorded replies end after {count(number, 'call')}.")
        # A study keeps the taped prompt of a call whose wording is not its own.
        return cursor.call if self.exact else replace(cursor.call, wording=INEXACT)

    def complete(self, request: Request) -> Reply:
        call = self.recorded(request.number)
        if _compared(call.messages) != _compared(request.messages):
            raise BadInput(
                f"The prompt for cycle {call.cycle}, attempt {call.attempt} differs from the one "
                f"recorded in {self.folder}:\n{_difference(call.messages, request.messages)}\n"
                "Replay with the original study's settings, or choose a live model. If only "
                "measured numbers differ, add llm.exact=false."
            )
        return replace(call.reply, usd=0.0)

    def _all_calls(self) -> Iterator[Call]:
        for folder in (self.folder, *sorted((self.folder / RUNS).glob("*/"))):
            yield from read_calls(folder)

    @cached_property
    def folder(self) -> Path:
        if self.tape is None:
            raise BadInput("llm=replay needs llm.tape=DIR.\nGive an earlier study's folder.")
        path = Path(self.tape).expanduser()
        return path.parent if path.name == TAPE else path

    @cached_property
    def _cursor(self) -> _Cursor:
        return _Cursor(read_calls(self.folder))


def _compared(prompt: tuple[Message, ...]) -> list[tuple[str, str]]:
    return [(message.role, _BUDGET.sub("", message.content)) for message in prompt]


def _difference(taped: tuple[Message, ...], now: tuple[Message, ...]) -> str:
    before, after = (
        [line for message in prompt for line in f"[{message.role}]\n{message.content}".split("\n")]
        for prompt in (taped, now)
    )
    lines = list(difflib.unified_diff(before, after, "taped", "now", n=1, lineterm=""))
    shown = [line[:_DIFF_WIDTH] if line[0] == " " else line for line in lines[:_DIFF_LINES]]
    if len(lines) > _DIFF_LINES:
        shown.append(f"... and {count(len(lines) - _DIFF_LINES, 'more line')}")
    return printable("\n".join(shown))


@dataclass(frozen=True)
class Scripted(LLM):
    """`llm=scripted` gives the strings of a JSON list in order, whatever the prompt says.

    A bad reply uses up one entry, and the search ends when they run out.
    """

    replies: Path | None = None

    @property
    def name(self) -> str:
        return "scripted replies (no model)"

    def check(self) -> list[str]:
        return [f"Replies are read from {self.replies}, which holds {len(self._script):,}."]

    def complete(self, request: Request) -> Reply:
        if request.number >= len(self._script):
            raise OutOfBudget(f"The scripted replies are used up ({len(self._script):,} given).")
        return Reply(self._script[request.number])

    @cached_property
    def _script(self) -> list[str]:
        if self.replies is None:
            raise BadInput(
                "llm=scripted has no replies.\nAdd llm.replies=FILE, a JSON list of strings."
            )
        script = read_json(Path(self.replies), "llm.replies")
        fix = r'Write a JSON list of strings, such as ["{\"action\": \"stop\"}"].'
        if not isinstance(script, list):
            raise BadInput(f"llm.replies: {self.replies} does not hold a list.\n{fix}")
        for number, reply in enumerate(script, start=1):
            if not isinstance(reply, str):
                raise BadInput(
                    f"llm.replies: entry {number} of {self.replies} is not a string, but "
                    f"{shorten(repr(reply), 60)}.\n{fix}"
                )
        return script
