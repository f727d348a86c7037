"""How the user's requests reach a study whose journal only the study's own process may write.

`llmrl note`, `queue` and `finish` append to requests.jsonl. The study copies each line into its
journal, so the journal's count of them says where to go on after a kill.
"""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from llmrl.core.codec import decode, encode
from llmrl.core.events import Requested
from llmrl.core.record import Record
from llmrl.core.requests import UserRequest
from llmrl.search.journal import read_events
from llmrl.storage.logfile import LogFile

REQUESTS_FORMAT = 1


class Inbox:
    """A study that replays the one in the folder `replayed` gets that one's requests too."""

    def __init__(self, folder: Path, replayed: Path | None = None) -> None:
        self._file = LogFile(folder / "requests.jsonl", "requests", REQUESTS_FORMAT)
        self._sent: list[UserRequest] = []
        self._version: tuple[int, int] | None = None
        self._recorded = read_events(replayed, Requested) if replayed else []

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Held to send, and to end the search, so that no request slips in behind that end."""
        with self._file.path.with_name(".requests.lock").open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def send(self, request: UserRequest) -> None:
        """The caller holds the lock."""
        LogFile(self._file.path, "requests", REQUESTS_FORMAT).append(encode(request))

    def unread(self, record: Record) -> list[UserRequest]:
        """Those that were sent, and are not in the journal yet."""
        if self._file.path.exists():
            stat = self._file.path.stat()
            if (version := (stat.st_size, stat.st_mtime_ns)) != self._version:
                self._sent = [decode(UserRequest, entry) for entry in self._file.read()]
                self._version = version
        return self._sent[sum(not each.replayed for each in record.requests) :]

    def arrivals(self, record: Record, cycle: int) -> list[Requested]:
        """The events that the journal lacks. `cycle` is the next whose proposer is yet unasked."""
        step = len(record.race.runs) + record.spent.trials
        later = self._recorded[sum(each.replayed for each in record.requests) :]
        due = (each for each in later if (each.cycle, each.step) <= (cycle, step))
        return [
            *(Requested(each.request, each.cycle, each.step, replayed=True) for each in due),
            *(Requested(request, cycle, step) for request in self.unread(record)),
        ]
