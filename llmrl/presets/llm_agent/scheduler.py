"""Playing the runs of one study or many, under one set of caps and one limit on requests.

A run spends its time waiting for a model, so runs are threads of one process and need no launcher.
Local models take turns, and each is loaded once. A model that fails does not stop the others: the
report covers what was played, and the exit status is not 0.

Every model's first run in every environment begins before any second run, and near a cap runs wait
for each other, so that it buys whole runs. The runs of the controls alone come last. At a cap the
exit status is 0. A run that was cut short is in the files with `"whole": false`, and in no finding.
The plan's estimate may fall a little short, and takes no discount for cached prompts.

`llmrl resume` takes the sweep's folder, and a higher cap or another `in_flight`. It plays the
recorded steps again, so the environment must repeat itself from a seed. Only the requests that were
in flight are sent again, and those stay charged at their worst case.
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
from llmrl.llm.limits import RequestBudget
from llmrl.llm.tape import Tape, run_folder
from llmrl.presets.llm_agent.preset import (
    RANDOM,
    Played,
    PlayedRun,
    control_runs,
    run_length,
    steps_per_run,
    whole_runs,
)
from llmrl.presets.llm_agent.run import SeedRun
from llmrl.search.journal import Journal

_GRACE_SECONDS = 3.0  # for replies that are paid for to reach their tapes after an interrupt
_REPEAT_SECONDS = 60.0


@dataclass(frozen=True, eq=False)
class ScheduledStudy:
    """One model in one environment. Studies of the same model share its `llm`.

    `run_cost` is an estimate, by which runs wait for each other when a cap is near.
    """

    label: str
    folder: Path
    journal: Journal
    llm: LLM
    run_cost: Spent = field(default_factory=Spent)


class _Job(NamedTuple):
    study: ScheduledStudy
    number: int

    @property
    def with_model(self) -> bool:
        return self.number <= self.study.journal.record.spec.test_seeds


class Schedule:
    """The caller holds the studies' locks. Journals and the watcher hear one thread at a time."""

    def __init__(
        self, studies: Sequence[ScheduledStudy], budget: Budget, in_flight: int, watcher: Watcher
    ) -> None:
        self._studies, self._budget, self._in_flight = studies, budget, in_flight
        self._watcher = watcher
        self._lock, self._leaving = threading.RLock(), threading.Event()
        self._quiet = _QuietWatcher(watcher, self._lock)
        self._in_play: list[_Job] = []
        self._run_ended = threading.Condition(self._lock)
        self._errors: dict[object, Exception] = {}  # by the study or the model that it ends
        self._capped: dict[object, OutOfBudget] = {}  # likewise
        seconds = max(study.journal.record.seconds for study in studies)
        for study in studies:
            study.journal.catch_up(seconds)
        records = [study.journal.record for study in studies]
        whole = [run for record in records for run in whole_runs(record, RANDOM)]
        self._steps = sum(run.steps for record in records for run in whole_runs(record))
        self._all_steps = sum(
            record.spec.test_seeds * run_length(record.spec) for record in records
        )
        left = [job for study in studies for job in _jobs_left(study)]
        taped = (Tape(run_folder(job.study.folder, job.number)).spent for job in left)
        spent = sum([*(run.spent for run in whole), *taped], Spent())
        self._request_budget = RequestBudget(budget, spent, in_flight)
        self._env_steps = spent.env_steps
        self._jobs = [job for job in left if job.study.journal.record.stopped is None]

    def play(self) -> list[LlmrlError]:
        """Take every study to its end or to a cap. Returns what stopped those that did neither."""
        # The first run of everything comes first, so that a cap leaves a grid that can be read.
        jobs = sorted(self._jobs, key=lambda job: job.number)
        together = deque(job for job in jobs if job.study.llm.concurrent())
        models = [id(study.llm) for study in self._studies]
        alone = [job for job in jobs if not job.study.llm.concurrent()]
        alone.sort(key=lambda job: models.index(id(job.study.llm)))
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
        for study in self._studies:
            self._conclude(study)
        for failure in self._errors.values():
            if not isinstance(failure, LlmrlError):
                raise failure
        return [error for error in self._errors.values() if isinstance(error, LlmrlError)]

    def _work(self, jobs: deque[_Job]) -> None:
        while job := self._take(jobs):
            study = job.study
            try:
                if played := self._play(job):
                    with self._lock:
                        if not self._leaving.is_set():
                            study.journal.add(Played(played))
            except TrialError as error:
                self._errors.setdefault(study, Halt(f"{study.label}: {error}"))
            except LlmrlError as error:
                self._errors.setdefault(id(study.llm), error)
            except Exception as error:  # raised again by `play`, as a thread cannot
                self._errors.setdefault(study, error)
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
                if self._is_halted(job.study) or id(job.study.llm) in self._capped:
                    continue
                steps = steps_per_run(job.study.journal.record.spec, job.with_model)
                cap = self._budget.env_steps
                if cap is None or self._env_steps + steps <= cap:
                    self._env_steps += steps
                    self._in_play.append(job)
                    return job
                self._capped[job.study] = OutOfBudget(
                    f"Another run would pass budget.env_steps={cap}.", "env_steps"
                )
        return None

    def _may_pass_a_cap(self, job: _Job) -> bool:
        """Runs that share the last of a budget would all be cut short, and count for nothing."""
        needed = sum(
            (each.study.run_cost for each in (*self._in_play, job)), self._request_budget.spent
        )
        caps = {name: getattr(self._budget, name) for name in ("llm_calls", "tokens", "usd")}
        return any(cap is not None and getattr(needed, name) > cap for name, cap in caps.items())

    def _is_halted(self, study: ScheduledStudy) -> bool:
        return self._leaving.is_set() or study in self._errors or id(study.llm) in self._errors

    def _play(self, job: _Job) -> PlayedRun | None:
        """None if the run was given up, or a cap let it take no step."""
        study, number = job
        spec = study.journal.record.spec
        if not job.with_model:
            self._quiet.progress(f"the controls of {study.label}", number, control_runs(spec))
            return SeedRun(study.folder, spec, number).close()
        llm, folder = study.llm.for_run(number), run_folder(study.folder, number)
        conversation = Conversation(
            llm, folder, self._budget, self._quiet, self._seconds_left, self._request_budget
        )
        run = SeedRun(study.folder, spec, number, conversation)
        try:
            with closing(run.steps()) as steps:
                for _ in steps:
                    if self._is_halted(study):
                        return None
                    with self._lock:
                        self._steps += 1
                        self._watcher.progress("steps", self._steps, self._all_steps)
        except OutOfBudget as error:
            self._capped.setdefault(id(study.llm), error)
            if not conversation.spent.llm_calls:
                return None
        return run.close()

    def _seconds_left(self) -> float | None:
        minutes = self._budget.minutes
        return None if minutes is None else minutes * 60 - self._studies[0].journal.seconds

    def _conclude(self, study: ScheduledStudy) -> None:
        journal, record = study.journal, study.journal.record
        done = not _jobs_left(study)
        if not done and record.stopped is None and self._is_halted(study):
            journal.add(events.Paused("an error"))
            return
        if record.stopped is None:
            cap = self._capped.get(study) or self._capped.get(id(study.llm))
            reason = f"{count(record.spec.test_seeds, 'run')} were played" if done else str(cap)
            asked = replace(record.spent, trials=0, env_steps=0)
            journal.add(events.Stopped(reason, done, asked, cap.cap if cap and not done else ""))
        if not record.finished:
            journal.add(events.Finished(()))

    def _leave(self, threads: Sequence[threading.Thread], error: BaseException) -> None:
        self._leaving.set()
        with self._lock, suppress(OSError):  # the disk may be what failed
            for study in self._studies:
                study.journal.add(events.Paused(type(error).__name__))
        deadline = time.monotonic() + _GRACE_SECONDS
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join(max(deadline - time.monotonic(), 0))


def _jobs_left(study: ScheduledStudy) -> list[_Job]:
    record = study.journal.record
    whole = {run.number for run in whole_runs(record, RANDOM)}
    return [_Job(study, n) for n in range(1, control_runs(record.spec) + 1) if n not in whole]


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
