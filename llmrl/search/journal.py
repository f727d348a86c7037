"""The journal: a study's events on disk, and the record that they fold into."""

import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from llmrl.core.codec import decode, encode
from llmrl.core.errors import BadInput
from llmrl.core.events import SHARED, Event, Proposed
from llmrl.core.record import Record
from llmrl.core.spec import Spec
from llmrl.core.watcher import Watcher
from llmrl.storage.logfile import LogFile

JOURNAL = "journal.jsonl"
JOURNAL_FORMAT = 1
_SYNC_SECONDS = 1.0

E = TypeVar("E", bound=Event)


def read_events(folder: Path, kind: type[E]) -> list[E]:
    """Those of one kind, for which a folder needs no spec."""
    entries = (each for each in _file(folder).read() if each["event"] == kind.__name__)
    return [decode(kind, entry["fields"]) for entry in entries]


def write_events(folder: Path, events: Sequence[Event]) -> None:
    """A journal of these alone, for `read_events`."""
    file = _file(folder)
    for event in events:
        file.append({"event": type(event).__name__, "seconds": 0.0, "fields": encode(event)})


def _file(folder: Path) -> LogFile:
    return LogFile(folder / JOURNAL, "journal", JOURNAL_FORMAT)


class Journal:
    """Opening one reads it and writes nothing. Only the holder of the folder's lock may `add`."""

    def __init__(self, folder: Path, spec: Spec) -> None:
        self._file, self._folding = _file(folder), threading.Lock()
        self.record = Record.start(spec)
        self.watchers: list[Watcher] = []
        own = [kind for state in self.record.states for kind in state.own_events]
        kinds: dict[str, type[Event]] = {kind.__name__: kind for kind in (*SHARED, *own)}
        for line, entry in enumerate(self._file.read(), start=2):
            try:
                event = decode(kinds[entry["event"]], entry["fields"])
            except (KeyError, TypeError, ValueError):
                raise BadInput(
                    f"{self._file.path}, line {line}, holds an event that this llmrl does not "
                    "know. Nothing was changed.\nUpgrade llmrl to open it."
                ) from None
            self.record.apply(event, entry["seconds"])
        self._synced = self.record.seconds
        self._began = time.monotonic() - self.record.seconds

    @property
    def seconds(self) -> float:
        """The time that the study has run, over all its resumptions."""
        return time.monotonic() - self._began

    def seconds_left(self) -> float | None:
        """Of `budget.minutes`. None if there is no such cap."""
        minutes = self.record.budget.minutes
        return None if minutes is None else minutes * 60 - self.seconds

    def catch_up(self, seconds: float) -> None:
        """Count from this time, which is that of the studies that it runs beside."""
        self._began = time.monotonic() - seconds

    def snapshot(self) -> Record:
        """The record between two events, for another thread."""
        with self._folding:
            return self.record.snapshot()

    def add(self, event: Event) -> None:
        """Write the event, then fold it, then tell the watchers."""
        seconds = round(self.seconds, 3)
        fields = encode(event)
        entry = {"event": type(event).__name__, "seconds": seconds, "fields": fields}
        # A power cut may cost a sampler's last second, which resuming does again. A kill does not.
        proposal = event.proposal if isinstance(event, Proposed) else self.record.proposal
        durable = not (proposal and proposal.screening) or seconds - self._synced > _SYNC_SECONDS
        self._file.append(entry, durable=durable)
        self._synced = seconds if durable else self._synced
        with self._folding:
            self.record.apply(event, seconds)
        for watcher in self.watchers:
            watcher.event(event, self.record)
