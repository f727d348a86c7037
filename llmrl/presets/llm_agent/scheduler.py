"""Playing the runs of one study or many, under one set of caps and one limit on requests.

A run spends its time waiting for a model, so runs are threads of one process and need no launcher.
Models that gain nothing from that take turns in the calling thread, one model after another.
"""

import re
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from llmrl.core import events
from llmrl.core.budget import Budget, Spent
from llmrl.core.errors import Halt, LlmrlError, OutOfBudget, TrialError
from llmrl.core.text import count
from llmrl.core.watcher import Watcher
from llmrl.llm.conversation import Conversation
from llmrl.llm.interface import LLM
from llmrl.llm.limits import Purse
from llmrl.llm.tape import Tape, run_folder
from llmrl.presets.llm_agent.preset import Played, run_length, steps_per_run, whole_runs
from llmrl.presets.llm_agent.run import RunInPlay
from llmrl.search.journal import Journal

_GRACE_SECONDS = 3.0  # for replies that are paid for to reach their tapes after an interrupt
_REPEAT_SECONDS = 60.0


@dataclass(frozen=True, eq=False)
class Entrant:
    """One model in one environment. Studies of the same model share its `llm`.

    `run_cost` is an estimate, by which runs wait for each other when a cap is near.
    """

    label: str
    folder: Path
    journal: Journal
    llm: LLM
    run_cost: Spent = field(default_factory=Spent)


class _Job(NamedTuple):
    entrant: Entrant
    number: int


class Schedule:
    """The caller holds the studies' locks. Journals and the watcher hear one thread at a time."""

    def __init__(
        self, entrants: Sequence[Entrant], budget: Budget, in_flight: int, watcher: Watcher
    ) -> None:
        self._entrants, self._budget, self._in_flight = entrants, budget, in_flight
        self._watcher = watcher
        self._lock, self._leaving = threading.RLock(), threading.Event()
        self._quiet = _QuietWatcher(watcher, self._lock)
        self._in_play: list[_Job] = []
        self._run_ended = threading.Condition(self._lock)
        self._errors: dict[object, Exception] = {}  # by the entrant or the model that it ends
        self._capped: dict[object, OutOfBudget] = {}  # likewise
        seconds = max(entrant.journal.record.seconds for entrant in entrants)
        for entrant in entrants:
            entrant.journal.catch_up(seconds)
        records = [entrant.journal.record for entrant in entrants]
        whole = [run for record in records for run in whole_runs(record)]
        self._steps = sum(run.steps for run in whole)
        self._all_steps = sum(
            record.spec.test_seeds * run_length(record.spec) for record in records
        )
        left = [job for entrant in entrants for job in _jobs_left(entrant)]
        taped = (Tape(run_folder(job.entrant.folder, job.number)).spent for job in left)
        spent = sum([*(run.spent for run in whole), *taped], Spent())
        self._purse = Purse(budget, spent, in_flight)
        self._env_steps = spent.env_steps
        self._jobs = [job for job in left if job.entrant.journal.record.stopped is None]

    def play(self) -> list[LlmrlError]:
        """Take every study to its end or to a cap. Returns what stopped those that did neither."""
        # The first run of everything comes first, so that a cap leaves a grid that can be read.
        jobs = sorted(self._jobs, key=lambda job: job.number)
        together = deque(job for job in jobs if job.entrant.llm.concurrent())
        models = [id(entrant.llm) for entrant in self._entrants]
        alone = [job for job in jobs if not job.entrant.llm.concurrent()]
        alone.sort(key=lambda job: models.index(id(job.entrant.llm)))
        threads = [
            threading.Thread(target=self._work, args=(together,), daemon=True)
            for _ in range(min(self._in_flight, len(together)))
        ]
        try:
            for thread in threads:
                thread.start()
            self._work(deque(alone))
            for thread in threads:
                thread.join()
        except BaseException as error:
            self._leave(threads, error)
            raise
        for entrant in self._entrants:
            self._conclude(entrant)
        for failure in self._errors.values():
            if not isinstance(failure, LlmrlError):
                raise failure
        return [error for error in self._errors.values() if isinstance(error, LlmrlError)]

    def _work(self, jobs: deque[_Job]) -> None:
        while job := self._take(jobs):
            entrant = job.entrant
            try:
                self._play(entrant, job.number)
            except TrialError as error:
                self._errors.setdefault(entrant, Halt(f"{entrant.label}: {error}"))
            except LlmrlError as error:
                self._errors.setdefault(id(entrant.llm), error)
            except Exception as error:  # raised again by `play`, as a thread cannot
                self._errors.setdefault(entrant, error)
            finally:
                with self._lock:
                    self._in_play.remove(job)
                    self._run_ended.notify_all()

    def _take(self, jobs: deque[_Job]) -> _Job | None:
        """The next run that may begin, with its environment steps set aside."""
        with self._lock:
            while jobs:
                if self._in_play and self._may_pass_a_cap(jobs[0]):
                    self._run_ended.wait()
                    continue
                job = jobs.popleft()
                if self._is_halted(job.entrant) or id(job.entrant.llm) in self._capped:
                    continue
                steps, cap = steps_per_run(job.entrant.journal.record.spec), self._budget.env_steps
                if cap is None or self._env_steps + steps <= cap:
                    self._env_steps += steps
                    self._in_play.append(job)
                    return job
                self._capped[job.entrant] = OutOfBudget(
                    f"Another run would pass budget.env_steps={cap}.", "env_steps"
                )
        return None

    def _may_pass_a_cap(self, job: _Job) -> bool:
        """Runs that share the last of a budget would all be cut short, and count for nothing."""
        needed = sum((each.entrant.run_cost for each in (*self._in_play, job)), self._purse.spent)
        caps = {name: getattr(self._budget, name) for name in ("llm_calls", "tokens", "usd")}
        return any(cap is not None and getattr(needed, name) > cap for name, cap in caps.items())

    def _is_halted(self, entrant: Entrant) -> bool:
        return self._leaving.is_set() or entrant in self._errors or id(entrant.llm) in self._errors

    def _play(self, entrant: Entrant, number: int) -> None:
        llm, folder = entrant.llm.for_run(number), run_folder(entrant.folder, number)
        conversation = Conversation(
            llm, folder, self._budget, self._quiet, self._seconds_left, self._purse
        )
        run = RunInPlay(entrant.folder, entrant.journal.record.spec, number, conversation)
        try:
            with closing(run.steps()) as steps:
                for _ in steps:
                    if self._is_halted(entrant):
                        return
                    with self._lock:
                        self._steps += 1
                        self._watcher.progress("steps", self._steps, self._all_steps)
        except OutOfBudget as error:
            self._capped.setdefault(id(entrant.llm), error)
            if not conversation.spent.llm_calls:
                return
        played = Played(run.close())
        with self._lock:
            if not self._leaving.is_set():
                entrant.journal.add(played)

    def _seconds_left(self) -> float | None:
        minutes = self._budget.minutes
        return None if minutes is None else minutes * 60 - self._entrants[0].journal.seconds

    def _conclude(self, entrant: Entrant) -> None:
        journal, record = entrant.journal, entrant.journal.record
        done = not _jobs_left(entrant)
        if not done and record.stopped is None and self._is_halted(entrant):
            journal.add(events.Paused("an error"))
            return
        if record.stopped is None:
            cap = self._capped.get(entrant) or self._capped.get(id(entrant.llm))
            reason = f"{count(record.spec.test_seeds, 'run')} were played" if done else str(cap)
            asked = replace(record.spent, trials=0, env_steps=0)
            journal.add(events.Stopped(reason, done, asked, cap.cap if cap and not done else ""))
        if not record.finished:
            journal.add(events.Finished(()))

    def _leave(self, threads: Sequence[threading.Thread], error: BaseException) -> None:
        self._leaving.set()
        with self._lock, suppress(OSError):  # the disk may be what failed
            for entrant in self._entrants:
                entrant.journal.add(events.Paused(type(error).__name__))
        deadline = time.monotonic() + _GRACE_SECONDS
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join(max(deadline - time.monotonic(), 0))


def _jobs_left(entrant: Entrant) -> list[_Job]:
    record = entrant.journal.record
    whole = {run.number for run in whole_runs(record)}
    return [_Job(entrant, n) for n in range(1, record.spec.test_seeds + 1) if n not in whole]


class _QuietWatcher(Watcher):
    """What is worth hearing of thousands of calls: not each token, nor the same retry again."""

    def __init__(self, watcher: Watcher, lock: threading.RLock) -> None:
        self._watcher, self._lock = watcher, lock
        self._said: dict[str, float] = {}

    def progress(self, activity: str, done: int = 0, total: int = 0) -> None:
        with self._lock:
            self._watcher.progress(activity, done, total)

    def detail(self, activity: str, done: int = 0, total: int = 0) -> None:
        pass

    def warn(self, text: str) -> None:
        alike, now = re.sub(r"[\d.]+", "", text)[:60], time.monotonic()
        with self._lock:
            if alike not in self._said or now - self._said[alike] >= _REPEAT_SECONDS:
                self._said[alike] = now
                self._watcher.notice(text)

    def notice(self, text: str) -> None:
        with self._lock:
            self._watcher.notice(text)
