"""The tape: every request of a study, what came back and what it cost.

There are three kinds of record. A `call` is a prompt with its reply, and a `failure` is a request
that got none. A `hold` is the worst case of a paid request, written before it is sent. The next
call or failure replaces it, so a hold that is left alone was in flight at a kill, and is charged.

In format 2, a call may have `same`: its first message begins with that many characters of the
previous call's, which are left out. Otherwise a history that grows by the step would fill the disk.
"""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

from llmrl.core.budget import Spent
from llmrl.core.errors import BadInput
from llmrl.core.text import digest
from llmrl.keys.redaction import redact_data
from llmrl.llm.interface import Call, Message, Reply
from llmrl.storage.logfile import LogFile

TAPE = "tape.jsonl"
RUNS = "runs"
FORMAT = 1
COMPACT_FORMAT = 2


class Taped(NamedTuple):
    """What a resumed study needs of a call. `prompt` is a fingerprint."""

    reply: Reply
    prompt: str
    history: int
    quoted: int


class Tape:
    """Opening one reads and checks the whole file, and writes nothing."""

    def __init__(self, folder: Path, compact: bool = False) -> None:
        self.taped: dict[tuple[int, int], Taped] = {}
        self._log = _log(folder, COMPACT_FORMAT if compact else FORMAT)
        self._compact, self._opening = compact, ""
        self._settled = self._held = Spent()
        for record in _records(self._log):
            self._fold(record)

    @property
    def spent(self) -> Spent:
        return self._settled + self._held

    def hold(self, cycle: int, attempt: int, worst: Spent) -> None:
        self._append("hold", cycle=cycle, attempt=attempt, tokens=worst.tokens, usd=worst.usd)

    def failure(self, cycle: int, attempt: int, cost: Spent, error: str) -> None:
        self._append(
            "failure", cycle=cycle, attempt=attempt, tokens=cost.tokens, usd=cost.usd, error=error
        )

    def call(self, call: Call) -> None:
        fields = asdict(call)
        if self._compact:
            first = fields["messages"][0]
            fields["same"] = _shared(self._opening, first["content"])
            first["content"] = first["content"][fields["same"] :]
        self._append("call", **fields)

    def _append(self, kind: str, **fields: object) -> None:
        record = {"kind": kind, **redact_data(fields)}
        self._log.path.parent.mkdir(parents=True, exist_ok=True)
        self._log.append(record)
        self._fold(_decode(record, self._opening))

    def _fold(self, record: "Call | _Charge") -> None:
        if isinstance(record, Call):
            reply, self._opening = replace(record.reply, reasoning=""), _opening(record)
            self.taped[record.cycle, record.attempt] = Taped(
                reply, fingerprint(record.messages), record.history, record.quoted
            )
            tokens = reply.prompt_tokens + reply.reply_tokens
            record = _Charge(Spent(llm_calls=1, tokens=tokens, usd=reply.usd), held=False)
        if record.held:
            self._settled, self._held = self.spent, record.cost
        else:
            self._settled, self._held = self._settled + record.cost, Spent()


def run_folder(study: Path, number: int) -> Path:
    """Where a study that holds many conversations keeps the tape of each."""
    return study / RUNS / str(number)


def read_calls(folder: Path) -> Iterator[Call]:
    """`llmrl.llm.tape.read_calls(folder)` yields each call that a study recorded in `tape.jsonl`.

    A call has its `cycle`, `attempt`, `model`, `messages`, `reply` and `seconds`. They come in
    order, one in memory at a time, and a study that asked no model has none.
    """
    return (record for record in _records(_log(folder)) if isinstance(record, Call))


def fingerprint(messages: tuple[Message, ...]) -> str:
    """A short name for a prompt."""
    return digest([[message.role, message.content] for message in messages])


class _Charge(NamedTuple):
    cost: Spent
    held: bool


def _log(folder: Path, version: int = FORMAT) -> LogFile:
    return LogFile(Path(folder) / TAPE, "tape", version, newest=COMPACT_FORMAT)


def _opening(call: Call) -> str:
    return call.messages[0].content if call.messages else ""


def _shared(old: str, new: str) -> int:
    """The length of the start that they have in common."""
    lengths = range(1, min(len(old), len(new)) + 1)
    return bisect_left(lengths, True, key=lambda length: not new.startswith(old[:length]))


def _records(log: LogFile) -> Iterator[Call | _Charge]:
    opening = ""
    for line, data in enumerate(log.read(), start=2):
        try:
            record = _decode(data, opening)
        except (LookupError, TypeError):
            raise BadInput(
                f"{log.path}, line {line} is not a recorded call. Nothing was changed.\n"
                "Restore the file from a copy."
            ) from None
        opening = _opening(record) if isinstance(record, Call) else opening
        yield record


def _decode(data: Any, opening: str) -> Call | _Charge:
    if data["kind"] != "call":
        held = {"hold": True, "failure": False}[data["kind"]]
        return _Charge(Spent(llm_calls=1, tokens=data["tokens"], usd=data["usd"]), held)
    fields = {name: value for name, value in data.items() if name not in ("kind", "same")}
    messages = [Message(**message) for message in data["messages"]]
    if same := data.get("same"):
        messages[0] = replace(messages[0], content=opening[:same] + messages[0].content)
    fields["messages"] = tuple(messages)
    fields["reply"] = Reply(**data["reply"])
    return Call(**fields)
