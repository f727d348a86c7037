"""Getting trials' results: from the journal, from what workers saved, or by running them.

| What happens | Result |
|---|---|
| NaN in the objective or a guardrail, or an illegal action | The variant is invalid |
| An exception, `sys.exit`, a segfault or a missing result | The seed is tried again |
| It passes `limits.seconds` or `limits.memory_mb` | Likewise. Compiling is not timed |
| A full disk, a busy GPU, or a worker killed from outside | After three tries the study pauses |
| The baseline fails | The study stops with the traceback |
| An accepted variant fails later | It is withdrawn, and the best before it returns |

In cycles, a seed gets two tries in screening, and three in a confirmation or the final test. If it
fails each time, the variant is invalid and the model is told why. Before the last try the baseline
runs once, to tell a broken machine from a broken variant. These runs count against the caps. The
result and the summary's `retries` count each variant's retries, so that one which fails at random
cannot hide behind them. If the best variant fails in the final test, the baseline stands.
"""

import math
import time
import uuid
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

from llmrl.core.candidates import Candidate
from llmrl.core.errors import BrokenBaseline, Halt
from llmrl.core.events import TrialsRun
from llmrl.core.seeds import Stage
from llmrl.core.spec import Spec
from llmrl.core.trials import Evaluator, Failure, Outcome, Trial
from llmrl.core.watcher import Watcher
from llmrl.execution.executors import Executor
from llmrl.execution.faults import MachineFault, lacks_a_resource, machine_error, may_pass
from llmrl.execution.jobs import Job, read_spool
from llmrl.execution.snapshot import Snapshot
from llmrl.execution.trial_folders import DiskLimit
from llmrl.execution.workspace import Workspace
from llmrl.search.budget import SMOKE_EPISODES, SMOKE_EVAL_EPISODES, BudgetTracker, Phase
from llmrl.search.callback import Callback
from llmrl.search.contest import Sample
from llmrl.search.exports import model_file, trial_folder
from llmrl.search.journal import Journal

Rows = Sequence[tuple[Trial, ...]]

PENDING = "pending"  # the folder in which workers save their results

_WORTH_A_WORKER = 2.0  # seconds of training, as a further worker takes a second to start
_JOB_SECONDS = 0.25  # of quick trials: long enough to hide a job's own cost
_TRIES = 3  # of a batch, while the machine is at fault
# Of one seed. A variant that has passed the screen has more to lose, and new code is not retried.
_SEED_TRIES = {"smoke": 1, "screen": 2, "confirm": 3, "test": 3, "ablation": 2}
_COMPILED_STEP_SECONDS = 1e-7  # assumed until a trial has been timed
_ACTIVITIES = {
    "smoke": "trying the new code",
    "screen": "screening",
    "confirm": "confirming on fresh seeds",
    "test": "running the final test",
    "ablation": "reverting each change in turn",
}


class Runner:
    """Runs each trial once, whatever happens to the process in between."""

    def __init__(
        self,
        folder: Path,
        journal: Journal,
        executor: Executor,
        budget_tracker: BudgetTracker,
        watcher: Watcher,
        snapshot: Snapshot | None = None,
        workspace: Workspace | None = None,
        evaluator: Evaluator | None = None,
    ) -> None:
        self._snapshot, self._workspace, self._evaluator = snapshot, workspace, evaluator
        self._disk = DiskLimit(
            folder.absolute() / "trials", journal.record.spec.setup.limits.disk_mb
        )
        self._folder, self._pending = folder, folder / PENDING
        self._journal, self._record = journal, journal.record
        self.executor, self._budget_tracker, self._watcher = executor, budget_tracker, watcher
        self._handed_on: set[Path] = set()
        self._callbacks = Callback.all(self._spec.setup)
        self.seeds = self._spec.seeds
        # Called as a batch runs. It may raise `OutOfBudget`, which cuts the batch off.
        self.on_poll: Callable[[], None] = lambda: None

    @property
    def _spec(self) -> Spec:
        """Not kept, as a preset's event may add to it."""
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
        setup = self._spec.setup
        # A script cannot be made shorter. So it is tried on the first seed of the screen, which
        # then has that result for nothing.
        drawn = self.seeds.draw(
            "screen" if stage == "smoke" and setup.is_script else stage, cycle, seeds
        )
        rows = {each.id: self._row(stage, each, drawn, eval_episodes) for each in candidates}
        if setup.test and (stage == "smoke" or (stage, cycle) == ("screen", 0)):
            rows = {key: [replace(row[0], tested=True), *row[1:]] for key, row in rows.items()}
        self._run(list(rows.values()), phase, stage, _ACTIVITIES[stage])
        if self._spec.setup.is_script:
            self.limit_disk([row[0] for row in rows.values()] if stage == "test" else [])
        return [self._sample(rows[candidate.id]) for candidate in candidates]

    def trial(self, cycle: int, stage: Stage, candidate: Candidate, index: int) -> Trial:
        """The one that `measure` would run on the stage's seed of this index."""
        return self._row(stage, candidate, self.seeds.draw(stage, cycle, index + 1), None)[-1]

    def job(
        self, trials: Sequence[Trial], spool: str, deadline: float | None, followed: bool = False
    ) -> Job:
        self._pending.mkdir(exist_ok=True)
        place = self._pending / spool, deadline, self._snapshot, self._workspace
        return Job(self._spec.setup, tuple(trials), *place, followed)

    def _row(
        self, stage: Stage, candidate: Candidate, seeds: Sequence[int], eval_episodes: int | None
    ) -> list[Trial]:
        episodes, sealed = None, stage == "test"
        if stage == "smoke" and not self._spec.setup.is_script:
            episodes, eval_episodes = SMOKE_EPISODES, SMOKE_EVAL_EPISODES
        row = [Trial(candidate, seed, episodes, eval_episodes, real=sealed) for seed in seeds]
        if sealed:
            row[0] = replace(row[0], draw=True, model_file=model_file(self._folder, candidate))
        for callback in self._callbacks:
            row = callback.prepare_trials(self._folder, self._record, stage, row)
        return [self._placed(trial) for trial in row]

    def _placed(self, trial: Trial) -> Trial:
        study = self._folder.absolute()
        if self._spec.setup.edit:
            seed = self.seeds.for_evaluation(trial.seed)
            trial = replace(trial, evaluation_seed=seed, study=study)
        if not self._spec.setup.is_script:
            return trial
        folder = trial_folder(self._folder, trial.candidate, trial.seed)
        return replace(trial, folder=folder, study=study, evaluator=self._evaluator)

    def limit_disk(self, handed_on: Sequence[Trial]) -> None:
        """What the sealed test's first seed trained is the user's result, and always stays."""
        self._handed_on |= {trial.folder for trial in handed_on if trial.folder}
        kept = {each for path in self._handed_on for each in path.parent.glob(f"{path.name}*")}
        if freed := self._disk.enforce(kept, last=[self._record.incumbent.id]):
            self._watcher.notice(
                f"deleted {freed / 2**20:,.0f} MB from the oldest trials, to keep to limits.disk_mb"
            )

    def run_trials(self, row: list[Trial], phase: Phase, stage: Stage, activity: str) -> Sample:
        """For trials of one candidate that the caller has laid out itself."""
        self._run([row], phase, stage, activity)
        return self._sample(row)

    def _run(self, rows: list[list[Trial]], phase: Phase, stage: Stage, activity: str) -> None:
        trials = {trial.key: trial for row in rows for trial in row}
        self._collect(trials, stage)
        faults = 0
        while missing := [rest for row in rows if (rest := self._missing(row))]:
            before, fault = self._ended(), None
            try:
                self._check_machine([row[0] for row in missing], phase, stage)
                most = sum(self._most_steps(trial) for row in missing for trial in row)
                deadline = self._deadline([trial for row in missing for trial in row], phase)
                began = time.monotonic() - self._record.trial_seconds
                at_once, size = self._parallelism(missing, stage, most)
                self._execute(self._jobs(missing, size, deadline), at_once, activity)
            except (MachineFault, OSError) as error:
                fault = str(error)
            finally:
                fault = self._collect(trials, stage) or fault
            progressed = self._ended() > before
            if not fault and progressed:
                self._budget_tracker.note_overhead(
                    time.monotonic() - self._record.trial_seconds - began
                )
            elif any(map(self._missing, rows)):
                faults, fault = (
                    1 if progressed else faults + 1,
                    fault or "the launcher lost its jobs",
                )
                if faults == _TRIES:
                    raise Halt(f"Trials could not be run in {_TRIES} tries: {fault}")
                self._watcher.notice(f"{fault}; trying again")
                time.sleep(0.5 * faults)

    def _ended(self) -> int:
        return len(self._record.results) + sum(map(len, self._record.retries.values()))

    def _deadline(self, trials: Sequence[Trial], phase: Phase) -> float | None:
        steps, trainings = sum(map(self._most_steps, trials)), sum(map(self._share, trials))
        trainings += sum(trial.tested for trial in trials)  # the most that its tests are charged
        left = self._budget_tracker.admit(steps, trainings, phase)
        return None if left is None else time.time() + left

    def _check_machine(self, trials: Sequence[Trial], phase: Phase, stage: Stage) -> None:
        """Before a seed's last try, run something that has worked. Raises `MachineFault`.

        So a failure is the candidate's only if it comes both before and after a run that succeeds.
        """
        record, baseline = self._record, self._spec.baseline
        controls = {}
        for trial in trials:
            failures = record.retries.get(trial.key, ())
            if failures and len(failures) + 1 >= _SEED_TRIES[stage] and trial.candidate != baseline:
                own = trial.candidate in record.accepted and lacks_a_resource(failures[-1])
                control = trial.candidate if own else baseline
                controls[control.id] = control
        for candidate in controls.values():
            (trial,) = self._row("confirm", candidate, self.seeds.draw("screen", 0, 1), None)
            deadline, steps = self._deadline([trial], phase), self._most_steps(trial)
            (job,) = self._jobs([(trial,)], None, deadline)
            job = replace(job, spool=job.spool.with_suffix(".check"))
            self._execute([job], 1, "checking that the machine still works")
            saved = list(read_spool(job.spool))
            job.spool.unlink(missing_ok=True)
            for _, result, seconds in saved:
                steps = result.env_steps if isinstance(result, Outcome) else steps
                if isinstance(result, Failure):
                    why = result.message.strip().splitlines()[-3:]
                    raise MachineFault("\n".join(["settings that ran before now fail too:", *why]))
                episodes = 0 if stage in ("test", "ablation") else self._episodes(trial)
                self._journal.add(TrialsRun({}, {}, steps, round(seconds, 4), episodes, checks=1))

    def _parallelism(self, rows: Rows, stage: Stage, steps: int) -> tuple[int, int | None]:
        """How many of a batch's jobs run at once, and the most trials in one."""
        setup, record, trials = self._spec.setup, self._record, sum(map(len, rows))
        # All the segments of a final test's trial are long enough to be a job.
        size = 1 if rows[0][0].span and stage == "test" else setup.trials_per_job
        if not self.executor.local:  # the engine has its own queue
            return trials, size
        if size:
            return self.executor.workers, size
        pace = math.inf
        if record.trial_seconds:
            pace = record.trial_seconds / record.spent.trials
        elif self._spec.problem.engine == "compiled":
            pace = steps * _COMPILED_STEP_SECONDS / trials
        if self.executor.workers == 1 or trials * pace <= _WORTH_A_WORKER:
            return 1, None
        # The shares of a variant that fails spend more than one job would, which a cap would feel.
        budget = record.budget
        capped = (budget.env_steps, budget.episodes, budget.trainings) != (None, None, None)
        return self.executor.workers, None if capped else max(math.ceil(_JOB_SECONDS / pace), 1)

    def _jobs(self, rows: Rows, size: int | None, deadline: float | None) -> list[Job]:
        """The jobs of a driver that was killed end here."""
        if size:
            rows = [row[start : start + size] for row in rows for start in range(0, len(row), size)]
        for stale in self._pending.glob("*"):
            if stale.suffix in (".ticket", ".check"):
                stale.unlink()
        jobs = []
        for row in rows:
            # The try is in the name, so that a failure which is read twice does not count twice.
            name = f"{uuid.uuid4().hex}.{len(self._record.retries.get(row[0].key, ()))}.jsonl"
            jobs.append(self.job(row, name, deadline))
        return jobs

    def _execute(self, jobs: Sequence[Job], at_once: int, activity: str) -> None:
        """Start a job whenever one ends. A fault of the machine lets the running ones finish."""
        executor, waiting, fault = self.executor, deque(jobs), None
        total, done = sum(len(job.trials) for job in jobs), 0
        self._watcher.progress(activity, 0, total)
        try:
            while waiting or executor.running:
                self.on_poll()
                room = min(at_once - len(executor.running), len(waiting))
                executor.submit([waiting.popleft() for _ in range(room)])
                for job, error in executor.poll(0.2).items():
                    done += len(job.trials)
                    if isinstance(error, MachineFault | OSError):
                        fault = fault or error
                        waiting.clear()
                    elif error:
                        raise error
                    elif waiting and waiting[0].candidate is job.candidate and job.has_failed():
                        # Its candidate's other jobs, which come next, would be wasted.
                        waiting = deque(each for each in waiting if each.candidate != job.candidate)
                saved = sum(job.saved() for job in executor.running)
                self._watcher.progress(activity, done + saved, total)
        finally:
            executor.cancel_all()
        if fault:
            raise fault

    def _missing(self, row: list[Trial]) -> tuple[Trial, ...]:
        results = self._record.results
        if any(isinstance(results.get(trial.key), Failure) for trial in row):
            return ()
        rest = tuple(trial for trial in row if trial.key not in results)
        # A seed that is tried again goes alone, as its failure would waste the others.
        return next(((trial,) for trial in rest if trial.key in self._record.retries), rest)

    def _sample(self, row: list[Trial]) -> Sample:
        results = [self._record.results.get(trial.key) for trial in row]
        failures = (result for result in results if isinstance(result, Failure))
        return next(failures, None) or [each for each in results if isinstance(each, Outcome)]

    def _collect(self, trials: dict[str, Trial], stage: Stage) -> str | None:
        """Move these trials' saved results into the journal. Returns any fault of the machine."""
        outcomes: dict[str, Outcome] = {}
        failures: dict[str, Failure] = {}
        retried: dict[str, Failure] = {}
        steps, seconds, spent_spools, broken, fault = 0, 0.0, [], None, None
        trainings = 0.0
        for path in sorted(self._pending.glob("*.jsonl")):
            saved = list(read_spool(path))
            if not all(key in trials or key in self._record.results for key, _, _ in saved):
                continue  # it belongs to a batch that the resumed study has yet to reach
            spent_spools.append(path)
            for key, result, taken in saved:
                earlier = len(self._record.retries.get(key, ()))
                if any(
                    key in known for known in (self._record.results, outcomes, failures, retried)
                ):
                    continue
                if isinstance(result, Outcome):
                    outcomes[key], steps = result, steps + result.env_steps
                elif earlier and not path.stem.endswith(f".{earlier}"):
                    continue
                elif error := machine_error(result):
                    fault = error
                    continue
                elif may_pass(result) and earlier + 1 < _SEED_TRIES[stage]:
                    retried[key], steps = result, steps + self._most_steps(trials[key])
                elif trials[key].candidate == self._spec.baseline:
                    broken = result  # kept out, so that resuming after a fix tries again
                else:
                    failures[key], steps = result, steps + self._most_steps(trials[key])
                seconds += taken
                part = 1.0 if isinstance(result, Outcome) else self._budget_tracker.share_of(taken)
                trainings += part * self._share(trials[key])
                if isinstance(result, Outcome) and (tests := result.test_seconds):
                    trainings += min(self._share(trials[key]) * tests / max(taken - tests, 1e-3), 1)
            if times := [taken for key, _, taken in saved if key in outcomes]:
                self._budget_tracker.note_speed(saved[0][0].partition("-")[0], median(times))
        if broken:  # whatever broke it may have broken the others
            failures = {key: failure for key, failure in failures.items() if not may_pass(failure)}
        if outcomes or failures or retried:
            played = sum(self._episodes(trials[key]) for key in (*outcomes, *failures, *retried))
            episodes = 0 if stage in ("test", "ablation") else played
            spent = steps, round(seconds, 4), episodes
            self._journal.add(
                TrialsRun(outcomes, failures, *spent, retried, 0, round(trainings, 6))
            )
        for path in spent_spools:
            path.unlink()
        if broken:
            raise broken_baseline(broken)
        return fault

    def _most_steps(self, trial: Trial) -> int:
        """A trial's worst case. A failed one is charged this, as it cannot say how far it got."""
        steps = self._episodes(trial) * self._spec.problem.step_limit
        steps += trial.span.setup_steps if trial.span else 0
        return steps if self._spec.counts_steps else 0

    def _share(self, trial: Trial) -> float:
        """Its length, in trainings."""
        return self._episodes(trial) / self._spec.episodes_per_trial

    def _episodes(self, trial: Trial) -> int:
        training = self._spec.setup.training
        episodes = trial.episodes or training.episodes
        episodes *= trial.span.length if trial.span else 1
        return episodes + (trial.eval_episodes or training.eval_episodes)


def broken_baseline(failure: Failure) -> Halt:
    return BrokenBaseline(
        f"The baseline cannot run ({failure.kind}), so there is nothing to improve on.\n"
        f"{failure.message}\nIf a setting or your own code is at fault, mend it and start a new "
        "study: this one keeps them as they were."
    )
