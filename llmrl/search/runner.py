"""Getting trials' results: from the journal, from what workers saved, or by running them."""

import math
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

from llmrl.core.candidates import Candidate
from llmrl.core.errors import Halt
from llmrl.core.events import TrialsRun
from llmrl.core.seeds import Seeds, Stage
from llmrl.core.spec import Spec
from llmrl.core.trials import Failure, Measurement, Outcome, Trial, summarize
from llmrl.core.watching import Watcher
from llmrl.search.allowance import SMOKE_EPISODES, SMOKE_EVAL_EPISODES, Allowance, Phase
from llmrl.search.contest import Sample
from llmrl.search.exports import model_file, trial_folder
from llmrl.search.journal import Journal
from llmrl.search.segments import course_of, warm_course
from llmrl.training.executor import Executor, Job, read_spool, run_here
from llmrl.training.pool import Pool, Rows
from llmrl.training.supervisor import MachineFault

_TRIES = 3
_COMPILED_STEP_SECONDS = 1e-7  # assumed until a trial has been timed
_ACTIVITIES = {
    "smoke": "trying the new code",
    "screen": "screening",
    "confirm": "confirming on fresh seeds",
    "test": "running the sealed test",
    "ablation": "reverting each change in turn",
}


class Runner:
    """Runs each trial once, whatever happens to the process in between."""

    def __init__(
        self,
        folder: Path,
        journal: Journal,
        execute: Executor,
        allowance: Allowance,
        watcher: Watcher,
    ) -> None:
        self._folder, self._pending = folder, folder / "pending"
        self._journal, self._record = journal, journal.record
        self._execute, self._allowance, self._watcher = execute, allowance, watcher
        self.seeds = Seeds(self._spec.seed, self._spec.lineage)

    @property
    def _spec(self) -> Spec:
        """Not kept, as teaching adds to it."""
        return self._record.spec

    def measure(
        self,
        cycle: int,
        phase: Phase,
        stage: Stage,
        candidates: Sequence[Candidate],
        seeds: int,
        eval_episodes: int | None = None,
    ) -> list[Sample]:
        """A `Measure` once the first two arguments are bound. Raises `OutOfBudget` or `Halt`."""
        episodes, sealed = None, stage == "test"
        if stage == "smoke":
            episodes, eval_episodes = SMOKE_EPISODES, SMOKE_EVAL_EPISODES
        rows = {
            candidate.id: [
                Trial(candidate, seed, episodes, eval_episodes, sealed and index == 0, sealed)
                for index, seed in enumerate(self.seeds.draw(stage, cycle, seeds))
            ]
            for candidate in candidates
        }
        for row in rows.values() if sealed else ():
            row[0] = replace(row[0], model_file=model_file(self._folder, row[0].candidate))
        for row in rows.values() if self._spec.setup.segments else ():
            course = partial(course_of, self._folder, self._record, stage)
            row[:] = [replace(t, course=course(t.candidate, i)) for i, t in enumerate(row)]
        for row in rows.values() if self._spec.setup.is_script else ():
            row[:] = [
                replace(t, folder=trial_folder(self._folder, t.candidate, t.seed)) for t in row
            ]
        self._run(list(rows.values()), phase, stage, _ACTIVITIES[stage])
        return [self._sample(rows[candidate.id]) for candidate in candidates]

    def warm_start(self, cycle: int, stage: Stage, seeds: int) -> Measurement:
        """Play the warm start on a stage's first seeds. The first call, on one seed, makes it."""
        course = warm_course(self._folder, self._record)
        drawn = self.seeds.draw(stage, cycle, seeds)
        row = [Trial(self._spec.baseline, seed, course=course) for seed in drawn]
        verb = "making" if course.makes_warm_start else "playing"
        self._run([row], "owed", stage, f"{verb} the warm start")
        sample = self._sample(row)
        assert not isinstance(sample, Failure)  # a failing baseline halts the study
        return summarize(sample)

    def _run(self, rows: list[list[Trial]], phase: Phase, stage: Stage, activity: str) -> None:
        trials = {trial.key: trial for row in rows for trial in row}
        self._collect(trials, stage)
        faults = 0
        while missing := [rest for row in rows if (rest := self._missing(row))]:
            most = sum(self._most_steps(trial) for row in missing for trial in row)
            left = self._allowance.admit(most, phase)
            deadline = None if left is None else time.time() + left
            before, fault = len(self._record.results), "the launcher lost its jobs"
            began = time.monotonic() - self._record.trial_seconds
            try:
                execute, size = self._dealing(missing, stage, most)
                with self._jobs(missing, size, deadline) as jobs, self._progress(activity, jobs):
                    execute(jobs)
            except (MachineFault, OSError) as error:
                fault = str(error)
            finally:
                self._collect(trials, stage)
            self._allowance.note_overhead(time.monotonic() - self._record.trial_seconds - began)
            if any(map(self._missing, rows)):
                faults = 1 if len(self._record.results) > before else faults + 1
                if faults == _TRIES:
                    raise Halt(f"Trials could not be run in {_TRIES} tries: {fault}")
                self._watcher.notice(f"{fault}; trying again")
                time.sleep(0.5 * faults)

    def _dealing(self, rows: Rows, stage: Stage, steps: int) -> tuple[Executor, int | None]:
        """What runs a batch, and the most trials in one of its jobs."""
        setup, record, pool = self._spec.setup, self._record, self._execute
        # A sealed test's whole course of segments is long enough to be a job.
        size = 1 if setup.segments and stage == "test" else setup.trials_per_job
        if size or not isinstance(pool, Pool):
            return pool, size
        pace = math.inf
        if record.trial_seconds:
            pace = record.trial_seconds / record.spent.trials
        elif self._spec.problem.engine == "compiled":
            pace = steps * _COMPILED_STEP_SECONDS / sum(map(len, rows))
        if not pool.is_worth_it(rows, pace):
            return run_here, None
        # The shares of a variant that fails spend more than one job would, which a cap would feel.
        capped = record.budget.env_steps is not None or record.budget.episodes is not None
        return pool, None if capped else pool.job_size(rows, pace)

    @contextmanager
    def _jobs(self, rows: Rows, size: int | None, deadline: float | None) -> Iterator[list[Job]]:
        """Jobs that hold good until the block ends. Those of a driver that was killed end here."""
        setup, ticket = self._spec.setup, self._pending / f"{uuid.uuid4().hex}.ticket"
        if size:
            rows = [row[start : start + size] for row in rows for start in range(0, len(row), size)]
        self._pending.mkdir(exist_ok=True)
        for stale in self._pending.glob("*.ticket"):
            stale.unlink()
        ticket.touch()
        spools = [self._pending / f"{uuid.uuid4().hex}.jsonl" for _ in rows]
        try:
            yield [
                Job(setup, row, spool, deadline, ticket)
                for row, spool in zip(rows, spools, strict=True)
            ]
        finally:
            ticket.unlink(missing_ok=True)

    def _missing(self, row: list[Trial]) -> tuple[Trial, ...]:
        results = self._record.results
        if any(isinstance(results.get(trial.key), Failure) for trial in row):
            return ()
        return tuple(trial for trial in row if trial.key not in results)

    def _sample(self, row: list[Trial]) -> Sample:
        results = [self._record.results.get(trial.key) for trial in row]
        failures = (result for result in results if isinstance(result, Failure))
        return next(failures, None) or [each for each in results if isinstance(each, Outcome)]

    def _collect(self, trials: dict[str, Trial], stage: Stage) -> None:
        """Move these trials' saved results into the journal."""
        outcomes: dict[str, Outcome] = {}
        failures: dict[str, Failure] = {}
        steps, seconds, spent_spools, broken_baseline = 0, 0.0, [], None
        for path in sorted(self._pending.glob("*.jsonl")):
            saved = list(read_spool(path))
            if not all(key in trials or key in self._record.results for key, _, _ in saved):
                continue  # it belongs to a batch that the resumed study has yet to reach
            spent_spools.append(path)
            for key, result, taken in saved:
                if key in self._record.results or key in outcomes or key in failures:
                    continue
                if isinstance(result, Outcome):
                    outcomes[key], steps = result, steps + result.env_steps
                elif trials[key].candidate == self._spec.baseline:
                    broken_baseline = result  # kept out, so that resuming after a fix tries again
                else:
                    failures[key], steps = result, steps + self._most_steps(trials[key])
                seconds += taken
            if times := [taken for key, _, taken in saved if key in outcomes]:
                self._allowance.note_speed(saved[0][0].partition("-")[0], median(times))
        if outcomes or failures:
            played = sum(self._episodes(trials[key]) for key in (*outcomes, *failures))
            episodes = 0 if stage in ("test", "ablation") else played
            self._journal.add(TrialsRun(outcomes, failures, steps, round(seconds, 4), episodes))
        for path in spent_spools:
            path.unlink()
        if broken_baseline:
            raise Halt(
                f"The baseline cannot run ({broken_baseline.kind}), so there is nothing to "
                f"improve on.\n{broken_baseline.message}\nIf a setting or your own code is at "
                "fault, mend it and start a new study."
            )

    def _most_steps(self, trial: Trial) -> int:
        """A trial's worst case. A failed one is charged this, as it cannot say how far it got."""
        steps, segments = (
            self._episodes(trial) * self._spec.problem.step_limit,
            self._spec.setup.segments,
        )
        warming = segments and trial.course and trial.course.makes_warm_start
        steps += segments.warm_steps if segments and warming else 0
        return steps if self._spec.counts_steps else 0

    def _episodes(self, trial: Trial) -> int:
        training = self._spec.setup.training
        episodes = trial.episodes or training.episodes
        episodes *= len(trial.course.schedule) if trial.course else 1
        return episodes + (trial.eval_episodes or training.eval_episodes)

    @contextmanager
    def _progress(self, activity: str, jobs: list[Job]) -> Iterator[None]:
        """Count finished trials from the spools, which works wherever the jobs run."""
        total, over = sum(len(job.trials) for job in jobs), threading.Event()

        def report() -> None:
            while not over.wait(0.2):
                spools = [job.spool for job in jobs if job.spool.exists()]
                done = sum(max(spool.read_bytes().count(b"\n") - 1, 0) for spool in spools)
                self._watcher.progress(activity, done, total)

        self._watcher.progress(activity, 0, total)
        reporter = threading.Thread(target=report, daemon=True)
        reporter.start()
        try:
            yield
        finally:
            over.set()
            reporter.join()
