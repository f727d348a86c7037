"""Races on made-up trainings, which log a line at each poll and start no process."""

import random
from concurrent.futures import Future
from dataclasses import replace

from llmrl.core import events
from llmrl.core.trials import CurvePoint, Failure, Outcome
from llmrl.core.watcher import Watcher
from llmrl.driver.opening import make_study
from llmrl.execution.executors import Executor
from llmrl.execution.jobs import CurveFile, save_result, spool_file
from llmrl.search.journal import Journal
from tests.config.test_config import spec_of
from tests.support.own import script

LINES = 10


def rising(trial, noise=0.01):
    """A curve that ends at x, give or take the noise."""
    x = trial.candidate.values["agent.x"]
    final = x + random.Random(trial.key).gauss(0, noise)
    return [final * line / LINES for line in range(1, LINES + 1)]


class Killed(BaseException):
    """Ends a driver with no chance to write another word."""


class Simulated(Executor):
    """`train` gives a trial's scores, of which the last may be a `Failure`.

    `lines` counts all that were logged, and `finished` has the key of each trial that completed.
    """

    local = True

    def __init__(self, train=rising, workers=1, logs=True):
        super().__init__()
        self.train, self.workers, self.logs = train, workers, logs
        self.lines, self.finished, self.busy, self.kill_after = 0, [], [], None
        self._logged = {}

    def _start(self, jobs):
        for job in jobs:
            self._logged[job] = 0
            CurveFile(job.spool).append([])
        return [Future() for _ in jobs]

    def _wait(self, seconds):
        self.busy.append(len(self.running))
        if self.kill_after is not None and len(self.busy) >= self.kill_after:
            self.running.clear()
            raise Killed
        for job, future in self.running.items():
            if not job.ticket.exists() or self._log_a_line(job):
                future.set_result(None)

    def _log_a_line(self, job):
        (trial,), line = job.trials, self._logged[job] + 1
        scores, self._logged[job] = self.train(trial), line
        result = scores[line - 1]
        if not isinstance(result, Failure):
            self.lines += 1
            CurveFile(job.spool).append([CurvePoint(100 * line, line, result)] * self.logs)
            if line < len(scores):
                return False
            result = Outcome({"score": result, **self.metrics(trial)}, 100 * line, tuple(scores))
            self.finished.append(trial.key)
        save_result(spool_file(job.spool), trial, result, line - isinstance(result, Failure))
        return True

    def metrics(self, trial):
        return {}


def race_spec(folder, *overrides):
    own = ["proposer=sampler"] if not any(o.startswith("proposer=") for o in overrides) else []
    return spec_of(*script(folder), *own, "tracking.uri=null", *overrides)


def race(folder, spec, executor=None, watcher=None, **raised):
    """Run or resume the study in `folder`, and return its record."""
    folder.mkdir(parents=True, exist_ok=True)
    journal = Journal(folder, spec)
    if raised:
        journal.add(events.BudgetRaised(replace(journal.record.budget, **raised)))
    budget = journal.record.budget
    make_study(folder, journal, budget, executor or Simulated(), watcher or Watcher()).run()
    return journal.record
