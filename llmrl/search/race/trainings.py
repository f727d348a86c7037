"""The race's runs: each is in the journal before it starts, and is paid for as it ends."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from llmrl.core.candidates import Candidate
from llmrl.core.errors import Halt, OutOfBudget
from llmrl.core.events import RunLogged
from llmrl.core.race import RunState, TrainingRun
from llmrl.core.seeds import MAX_CYCLES
from llmrl.core.trials import CurvePoint, Failure, Outcome
from llmrl.execution.faults import MachineFault, lacks_a_resource, machine_error, may_pass
from llmrl.execution.jobs import CurveFile, Job, read_spool
from llmrl.search.journal import Journal
from llmrl.search.race.progress import Length, thinned
from llmrl.search.runner import PENDING, Runner, broken_baseline

_TRIES = 3  # of a seed, and of anything while the machine is at fault
_CHEAP = 0.25  # trainings; a new variant that fails within this gets a second try


@dataclass
class _ActiveRun:
    run: TrainingRun
    job: Job
    curve: CurveFile
    began: float = field(default_factory=time.monotonic)
    points: list[CurvePoint] = field(default_factory=list)
    stopping: bool = False

    def read(self) -> bool:
        """Whether its curve has grown."""
        if new := self.curve.new_points():
            self.points += [point for point in new if math.isfinite(point.score)]
            curve, step = thinned(self.points), new[-1].step
            self.run = replace(self.run, curve=curve, points=len(self.points), step=step)
        return bool(new)


class Trainings:
    """`overhead` is the seconds that the last complete run took besides its own."""

    def __init__(
        self,
        journal: Journal,
        runner_of: Callable[[Candidate], Runner],
        notice: Callable[[str], None],
    ) -> None:
        self._journal, self._record, self._runner_of = journal, journal.record, runner_of
        self._executor, self._notice = runner_of(self._record.spec.baseline).executor, notice
        self._active: dict[Job, _ActiveRun] = {}
        self._faults = 0
        self.length = Length.of(self._record.spec, self._record.race.runs)
        self.overhead = 0.0

    @property
    def running(self) -> list[TrainingRun]:
        """With their curves so far."""
        return [active.run for active in self._active.values()]

    def recover(self) -> None:
        """Settle the runs of a driver that was ended, from the files that they left."""
        for run in [run for run in self._record.race.runs if run.state == "running"]:
            job = self._job(run, None)
            job.ticket.unlink(missing_ok=True)
            self._end(_ActiveRun(run, job, CurveFile(job.spool)), None, recovered=True)

    def start(self, candidate: Candidate, seed: int, sealed: bool, seconds: float | None) -> None:
        """It is cut off if it takes more than `seconds`."""
        record = self._record
        run = TrainingRun(len(record.race.runs) + 1, candidate, seed, sealed, len(record.tests))
        run = replace(run, tested=self._needs_testing(run))
        job = self._job(run, None if seconds is None else time.time() + seconds)
        _remove_files(job)  # of a run whose start a power cut took from the journal
        self._journal.add(RunLogged(run))
        self._active[job] = _ActiveRun(run, job, CurveFile(job.spool))
        self._executor.submit([job])

    def stop(self, run: TrainingRun) -> None:
        for job, active in self._active.items():
            if active.run.number == run.number and not active.stopping:
                active.stopping = True
                self._executor.cancel(job)

    def poll(self) -> tuple[list[TrainingRun], list[TrainingRun]]:
        """Wait a moment. Returns the runs whose curves have grown, and those that have ended.

        Raises `Halt` if the baseline or the machine keeps failing.
        """
        youngest = max((active.began for active in self._active.values()), default=0.0)
        wait = min(max((time.monotonic() - youngest) / 200, 0.005), 0.2)
        errors = self._executor.poll(wait)
        ended = [self._end(self._active.pop(job), error) for job, error in errors.items()]
        grown = [active for active in self._active.values() if active.read()]
        return [active.run for active in grown if not active.stopping], ended

    def _job(self, run: TrainingRun, deadline: float | None) -> Job:
        stage, series = ("test", run.round) if run.sealed else ("screen", self._series(run))
        runner = self._runner_of(run.candidate)
        trial = runner.trial(series, stage, run.candidate, run.seed)  # type: ignore[arg-type]
        trial = replace(trial, tested=run.tested)
        return runner.job([trial], _spool(run), deadline, followed=True)

    def _needs_testing(self, run: TrainingRun) -> bool:
        """Each version of the files must pass once. The baseline answers for its own."""
        spec, runs = self._record.spec, self._record.race.runs
        if not spec.setup.test or run.sealed:
            return False
        passed = [each.candidate for each in runs if each.state in ("complete", "stopped")]
        passed += [spec.baseline] * (run.candidate != spec.baseline)
        return not any(spec.setup.same_files(run.candidate, each) for each in passed)

    def is_new_code(self, run: TrainingRun) -> bool:
        """Whether no earlier run has trained with its edits, so that a failure is surely theirs."""
        spec, earlier = self._record.spec, self._record.race.runs[: run.number - 1]
        worked = [spec.baseline, *(each.candidate for each in earlier if each.outcome)]
        return not any(spec.setup.same_files(run.candidate, each) for each in worked)

    def _series(self, run: TrainingRun) -> int:
        """Each candidate has its own seeds, or like settings would share one seed's luck."""
        runs = (*self._record.race.runs, run)
        first = next(each for each in runs if each.candidate.id == run.candidate.id)
        return (first.number - 1) % MAX_CYCLES

    def _end(
        self, active: _ActiveRun, error: Exception | None, recovered: bool = False
    ) -> TrainingRun:
        active.read()
        seconds, logged = round(active.curve.seconds(), 3), active.curve.logged()
        run = replace(active.run, seconds=seconds, logged=logged)
        state: RunState = "stopped" if active.stopping else "lost"
        fault = str(error) if isinstance(error, MachineFault | OSError) else None
        for _, result, seconds in read_spool(active.job.spool):
            run = replace(run, seconds=round(seconds, 3))
            if isinstance(result, Outcome):
                run, state = replace(run, outcome=result), "complete"
            elif not (fault := machine_error(result)):
                run = replace(run, failure=result)
                state = "retried" if self._gets_another_try(run, result) else "failed"
        run = self._log(replace(run, state=state))
        _remove_files(active.job)
        if run.outcome:
            self._faults, self.overhead = 0, max(time.monotonic() - active.began - run.seconds, 0)
            self._learn_length()
        if run.failure and not recovered:
            self._halt_unless_its_own(run, run.failure)
        if fault or (state == "lost" and not (error or recovered)):
            self._count_fault(fault or "the launcher lost its job")
        elif error and not (isinstance(error, OutOfBudget) and self._may_be_cut_off(run)):
            raise error
        return run

    def _may_be_cut_off(self, run: TrainingRun) -> bool:
        return not run.sealed and bool(self.length.seconds)

    def _log(self, run: TrainingRun) -> TrainingRun:
        spec, cost = self._record.spec, self.length.cost(run)
        steps = round(cost * spec.steps_per_trial) * spec.counts_steps
        run = replace(run, cost=cost, env_steps=run.outcome.env_steps if run.outcome else steps)
        self._journal.add(RunLogged(run))
        return run

    def _learn_length(self) -> None:
        """Runs that ended before the baseline's first may have been charged in full."""
        was_known = bool(self.length.seconds)
        self.length = Length.of(self._record.spec, self._record.race.runs)
        for run in [] if was_known else self._record.race.runs.copy():
            if run.state != "running" and run.cost != self.length.cost(run):
                self._log(run)

    def _tries(self, run: TrainingRun) -> int:
        """The failures of its seed, this one included."""
        same = run.candidate.id, run.seed, run.sealed, run.round
        earlier = self._record.race.runs[: run.number - 1]
        return 1 + sum(
            (each.candidate.id, each.seed, each.sealed, each.round) == same
            for each in earlier
            if each.state == "retried"
        )

    def _gets_another_try(self, run: TrainingRun, failure: Failure) -> bool:
        if run.candidate.id == self._record.spec.baseline.id:
            return True  # after a pause, if need be
        tries = self._tries(run)
        if run.sealed or run.seed:  # a leader has more to lose
            own = (each for each in self._record.race.runs if each.candidate == run.candidate)
            ran = any(each.outcome for each in own)  # the B of `llmrl ab` may never have
            return may_pass(failure) and tries < (_TRIES + lacks_a_resource(failure) if ran else 2)
        cheap = tries == 1 and self.length.cost(run) <= _CHEAP
        return may_pass(failure) and cheap and not self.is_new_code(run)

    def _halt_unless_its_own(self, run: TrainingRun, failure: Failure) -> None:
        """Pause where a failure that repeats may be the machine's."""
        tries, runs = self._tries(run), self._record.race.runs
        if run.candidate.id != self._record.spec.baseline.id:
            if run.state == "retried" and tries >= _TRIES:
                raise Halt(f"Settings that ran before now fail:\n{failure.message}")
        elif tries >= 2 + bool(self.length.seconds) or not may_pass(failure):
            worked = max((each.number for each in runs if each.outcome), default=0)
            for other in runs[worked:]:  # whatever broke it may have broken these
                if other.state == "failed" and other.failure and may_pass(other.failure):
                    self._log(replace(other, state="lost"))
            raise broken_baseline(failure)

    def _count_fault(self, fault: str) -> None:
        self._faults += 1
        if self._faults >= _TRIES + len(self._active):  # one fault may take every running job
            raise Halt(f"Trials could not be run in {_TRIES} tries: {fault}")
        self._notice(f"{fault}; trying again")
        time.sleep(0.5)


def as_logged(folder: Path, run: TrainingRun) -> TrainingRun:
    """A run that is under way, with its curve so far. Any process may ask."""
    file = CurveFile(folder / PENDING / _spool(run))
    points = file.new_points()
    scored = [point for point in points if math.isfinite(point.score)]
    step = points[-1].step if points else None
    return replace(
        run, curve=thinned(scored), points=len(scored), step=step, seconds=file.seconds()
    )


def _spool(run: TrainingRun) -> str:
    return f"run-{run.number}.race"


def _remove_files(job: Job) -> None:
    curve = CurveFile(job.spool)
    for path in (job.spool, curve.path, curve.logged_path):
        path.unlink(missing_ok=True)
