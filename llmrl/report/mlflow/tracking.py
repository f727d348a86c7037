"""Keeping MLflow current. It is a view of the journal, and never holds a study up."""

import shlex
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Self

from llmrl.core import events
from llmrl.core.errors import Halt
from llmrl.core.record import Record
from llmrl.core.watcher import Watcher
from llmrl.llm.tape import read_calls
from llmrl.report.formatting import safe
from llmrl.report.mlflow.relay import Relay, StoreError, StoreSilent
from llmrl.report.mlflow.runs import View
from llmrl.report.mlflow.sweep_view import Group, final_view, group_of, running_view
from llmrl.report.mlflow.view import MANY_CYCLES, build_view

# All in seconds. Patience is how long a store may stay silent.
_PATIENCE, _PATIENCE_AT_EXIT = 30.0, 10.0
_WAIT_AT_EXIT, _WAIT_ON_ERROR = 120.0, 4.0
_PAUSE, _PAUSE_AFTER_FAILURE = 2.0, 60.0
_CPU_SHARE = 0.05


def sync(record: Record, folder: Path, uri: str) -> str:
    """Make MLflow show the study as it stands, with no duplicates. Returns the id of its run."""
    calls, group = list(read_calls(folder)), group_of(folder)
    return send([build_view(record, folder.absolute(), calls, group=group)], uri)


def send(views: Iterable[View], uri: str) -> str:
    """Write the views now. Returns the id of the last one's run."""
    relay = Relay(uri)
    try:
        return [relay.write(view, lambda: _PATIENCE) for view in views][-1]
    except StoreError as error:
        raise Halt(
            f"MLflow at {safe(uri)} cannot be written to: {error}.\n"
            "The study's folder is whole. Check the store, and run the command again."
        ) from None
    finally:
        relay.close()


class BackgroundTracker(Watcher, ABC):
    """Sends views from a background thread, and the last ones on leaving."""

    def __init__(self, folder: Path, uri: str, notify: Watcher) -> None:
        self._folder, self._uri, self._notify = folder.absolute(), uri, notify
        self._news, self._leaving = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._keep_current, daemon=True)
        self._relay: Relay | None = None
        self._problem = ""
        self._woken = self._warned = self._abandoned = False

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._leaving.set()
        self._news.set()
        try:
            self._notify.progress("writing to MLflow")
            self._thread.join(_WAIT_ON_ERROR if error_type else _WAIT_AT_EXIT)
        finally:
            self._notify.progress("")
            if self._thread.is_alive():
                self._abandoned, self._problem = True, "there was no time to finish"
            self._warn()
            self._disconnect()

    @abstractmethod
    def _views(self, running: bool) -> Iterator[View]:
        """What the store has yet to be given. Each is written before the next is asked for."""

    def _forget(self) -> None:
        """Take nothing as sent."""

    def _wake(self) -> None:
        self._woken = True
        self._news.set()

    def _keep_current(self) -> None:
        while True:
            self._news.wait()
            self._news.clear()
            last = self._leaving.is_set()
            if not self._woken or self._abandoned:
                return
            began, clock = time.thread_time(), time.monotonic()
            try:
                self._send(running=not last)
                self._problem = ""
            except Exception as error:  # nothing that goes wrong with a view may stop a study
                self._problem = str(error) or type(error).__name__
                self._disconnect()
                # A store that has just used up our patience would only do so again.
                last = last or (self._leaving.is_set() and isinstance(error, StoreSilent))
            if last:
                return
            # A long study takes longer to lay out, and that time comes out of its training.
            pause = max(_PAUSE, (time.thread_time() - began) / _CPU_SHARE)
            pause -= time.monotonic() - clock  # a store that is behind gets no rest
            if self._leaving.wait(_PAUSE_AFTER_FAILURE if self._problem else pause):
                self._news.set()

    def _send(self, running: bool) -> None:
        relay = self._relay = self._relay or Relay(self._uri)
        for view in self._views(running):
            relay.write(view, lambda: _PATIENCE_AT_EXIT if self._leaving.is_set() else _PATIENCE)

    def _disconnect(self) -> None:
        relay, self._relay = self._relay, None
        self._forget()
        if relay:
            relay.close()

    def _warn(self) -> None:
        if self._problem and not self._warned:
            self._warned = True
            self._notify.notice(
                f"MLflow at {safe(self._uri)} is behind: {self._problem}. Nothing is lost. "
                f"To catch up: llmrl sync {shlex.quote(str(self._folder))}"
            )


class Tracker(BackgroundTracker):
    """Keeps one study current, and sends its final files on leaving."""

    def __init__(self, folder: Path, uri: str, notify: Watcher) -> None:
        super().__init__(folder, uri, notify)
        self._latest: Record | None = None
        self._sent_cycles = self._sent_calls = 0
        self._copied = 0.0

    def event(self, event: events.Event, record: Record) -> None:
        # A sampler's cycles take a millisecond, which is less than a long record takes to copy.
        routine = isinstance(event, events.TrialsRun) or (
            isinstance(event, events.Proposed | events.Judged)
            and len(record.cycles) > MANY_CYCLES
            and time.monotonic() - self._copied < _PAUSE
        )
        if self._latest is None or not routine:
            self.show(record)
        self._warn()

    def show(self, record: Record) -> None:
        self._latest, self._copied = record.snapshot(), time.monotonic()
        self._wake()

    @cached_property
    def _group(self) -> Group | None:
        return group_of(self._folder)

    def _views(self, running: bool) -> Iterator[View]:
        record, calls = self._latest, list(read_calls(self._folder))
        assert record is not None
        yield build_view(
            record,
            self._folder,
            calls,
            group=self._group,
            running=running,
            skip_cycles=self._sent_cycles,
            skip_calls=self._sent_calls,
        )
        self._sent_cycles, self._sent_calls = len(record.cycles), len(calls)

    def _forget(self) -> None:
        self._sent_cycles = self._sent_calls = 0


class SweepTracker(BackgroundTracker):
    """Shows a sweep as running, and on leaving compares its studies, which track themselves."""

    def __enter__(self) -> Self:
        self._wake()
        return super().__enter__()

    def _views(self, running: bool) -> Iterator[View]:
        yield running_view(self._folder) if running else final_view(self._folder)
