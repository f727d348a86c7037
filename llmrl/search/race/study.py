"""A study under `gate=race`: whenever a worker is free, it trains what is most worth training."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from llmrl.core import events
from llmrl.core.candidates import Candidate
from llmrl.core.errors import LlmrlError
from llmrl.core.evidence import searches
from llmrl.core.race import PlannedTest, TrainingRun
from llmrl.core.trials import Outcome, summarize
from llmrl.core.verdicts import Contribution, SealedTest
from llmrl.execution.faults import may_pass
from llmrl.search.contest import Measure
from llmrl.search.race import schedule
from llmrl.search.race.ablation import ablate_edits
from llmrl.search.race.budget import RaceBudget, planned_trainings
from llmrl.search.race.claim import conclude, finalist_verdict
from llmrl.search.race.gate import RaceGate
from llmrl.search.race.outlook import reach, time_and_disk
from llmrl.search.race.runs import Run
from llmrl.search.race.split import Split
from llmrl.search.race.standings import Standings
from llmrl.search.race.stopping import should_stop
from llmrl.search.race.trainings import Trainings
from llmrl.search.race.variants import Variants
from llmrl.search.repeated_runs import refuse_repeated_runs
from llmrl.search.study import ASKED_TO_FINISH, Study

_WORTH_STOPPING = 0.2  # seconds; a quicker run is over before it could be told
_FAILURES_IN_A_ROW = 4  # after which the baseline is run, to see whether the machine still works
_EQUAL_RUNS = 4  # of the same settings, after which a search is not worth going on with
_RUNS_A_TRAINING = 20  # ends a search whose runs all fail at once, and so cost nothing


class RaceStudy(Study):
    gate: RaceGate

    def run(self) -> None:
        """A budget that was raised in mid-test waits until that test has ended as planned."""
        record = self.record
        self._trainings.recover()
        if record.pending_test and record.stopped is None:
            if record.finishing:  # it was killed between choosing the finalist and stopping
                self.stop(ASKED_TO_FINISH, final=False)
            else:
                self.journal.add(events.Tested(self.test()))
        super().run()

    def measure_baseline(self) -> None:
        """It trains beside the first variants, so that no worker waits for it."""

    def search(self) -> None:
        record, trainings = self.record, self._trainings
        variants = Variants(self, self._standings, self.workers, self.gate.questions(record.spec))
        if record.tests and record.race.runs[-1].round < len(record.tests):  # a raised budget
            shares = self._budget.split()
            if self._budget.left_to_search(shares) < 0:
                return self.stop(f"another test would take {shares.test} trainings", final=False)
        self._judge(record.race.runs)
        try:
            goes_on = self._fill_workers(variants)
            while goes_on:
                answered = variants.receive_answer(seconds=0 if trainings.running else None)
                if answered or self._watch() or self._receive(variants):
                    goes_on = self._fill_workers(variants)
        except LlmrlError:
            while variants.has_failed and trainings.running:  # no fault of theirs
                self._watch()
            raise
        self._choose_finalist()

    def test(self) -> SealedTest:
        """Both arms on the planned seeds, as far as the caps allow. Nothing is stopped early."""
        record, trainings = self.record, self._trainings
        plan = record.race.tests[-1]
        total = plan.trainings(record.spec.baseline)
        while (missing := self._sealed_seeds_left(plan)) or trainings.running:
            ended = len(self._budget.sealed_runs()) - len(trainings.running)
            self.watcher.progress("running the final test", ended, total)
            if missing and len(trainings.running) < self._most_workers and self._budget.left() >= 1:
                trainings.start(*missing[0], sealed=True, seconds=self.journal.seconds_left())
            elif trainings.running:
                if just_ended := trainings.poll()[1]:
                    self._after_runs(just_ended)
                    if plan.finalist != record.spec.baseline:
                        self._refuse_repeated_runs(_EQUAL_RUNS)
            else:
                break
        runs = self._budget.sealed_runs()
        if plan.finalist != record.spec.baseline:
            self._refuse_repeated_runs(fewest=3)
        test = conclude(record, plan.finalist, runs, self._standings, self._runs())
        if verdict := finalist_verdict(record, self._standings, plan.finalist, test):
            self.journal.add(verdict)
        return test

    def contributions(self, measure: Measure) -> tuple[Contribution, ...]:
        if self.record.spec.setup.edit:
            return ablate_edits(self.record, self.space, measure)
        return super().contributions(measure)

    def _fill_workers(self, variants: Variants) -> bool:
        """Returns False once the search is over."""
        while len(self._trainings.running) < self.workers:
            self._receive(variants)
            shares = self._budget.split()
            if self._seed_is_in_doubt() and self._start_sealed_baseline(shares):
                continue
            if chosen := self._choose(variants, shares):
                budget, timed = self._budget, self._trainings.length.seconds
                seconds = budget.seconds_to_search(shares) if timed else self.journal.seconds_left()
                self._trainings.start(*chosen, sealed=False, seconds=seconds)
            elif not (self._searching() or variants.awaited):
                return False
            elif not self._start_sealed_baseline(shares):
                break
        return True

    def _receive(self, variants: Variants) -> bool:
        if received := self.receive_requests():
            variants.exhausted = False  # a note may give the model more to try
        return received

    def _start_sealed_baseline(self, shares: Split) -> bool:
        """Its side of the first test needs no finalist, so an idle worker may begin on it."""
        plan = PlannedTest(self.record.spec.baseline, shares.test_seeds)
        missing = [] if self.record.tests else self._sealed_seeds_left(plan)
        if not (missing and self._trainings.length.seconds and self._budget.left() >= 1):
            return False
        self._trainings.start(*missing[0], sealed=True, seconds=self.journal.seconds_left())
        return True

    def _searching(self) -> list[TrainingRun]:
        return [run for run in self._trainings.running if not run.sealed]

    def _choose(self, variants: Variants, shares: Split) -> tuple[Candidate, int] | None:
        """The candidate and seed that a free worker trains next, if any."""
        record, baseline = self.record, self.record.spec.baseline
        runs, left = self._runs(), self._budget.left_to_search(shares)
        if not self._next_seed(baseline):
            return baseline, 0
        if left < 1 or record.finishing or not (searches(self.proposer) and record.budget.cycles):
            return None
        if again := self._to_try_again():
            return again
        if own := variants.users_next(runs):
            return own, 0
        if self._baseline_is_due():
            return baseline, self._next_seed(baseline)
        while True:
            new = not variants.exhausted and len(runs) < _RUNS_A_TRAINING * shares.search
            step = schedule.next_step(runs, shares, left, self.space, can_explore=new)
            if isinstance(step, schedule.Repeat):
                candidate = self._standings.candidate(step.candidate)
                return candidate, self._next_seed(candidate)
            if not isinstance(step, schedule.Explore):
                return None
            if found := variants.next(runs, shares):
                # A model may have taken long enough for the time, or the user's patience, to end.
                self._receive(variants)
                goes_on = self._budget.left_to_search(shares) >= 1 and not record.finishing
                return (found, 0) if goes_on else None
            if not variants.exhausted:
                return None

    def _watch(self) -> bool:
        """Wait a moment, and stop the runs that have fallen behind. Returns whether any ended."""
        record, trainings = self.record, self._trainings
        done, total = record.spent.trainings, planned_trainings(record.spec, record.budget)
        self.watcher.progress("searching", int(done), total or 0)
        grown, ended = trainings.poll()
        self._judge(ended)
        self._after_runs(ended)
        if ended and searches(self.proposer):
            self._show_outlook()
        if grown and self._stops_early():
            runs = self._runs()
            live = (run for run in runs if run.state == "running")
            numbers = {run.number for run in grown}
            rivals = [run for run in runs if run.feasible]  # being behind any other is no fault
            for run, seen in zip(self._searching(), live, strict=True):
                if run.number in numbers and should_stop(seen, rivals):
                    trainings.stop(run)
        return bool(ended)

    def _judge(self, ended: Sequence[TrainingRun]) -> None:
        """Bring the journal's word on these runs' candidates up to date."""
        record, baseline = self.record, self.record.spec.baseline
        ids = {run.candidate.id for run in ended}
        if baseline.id in ids and (outcomes := record.race.outcomes(baseline)):
            known = record.baseline_measurement
            if not (known and known.seeds == len(outcomes)):
                self.journal.add(events.BaselineMeasured(summarize(outcomes)))
        for cycle in record.cycles if ids else ():
            for index, patch in enumerate(cycle.proposal.patches):
                if index != cycle.verdict.nominee and ids & {patch.candidate.id, baseline.id}:
                    result = self._standings.judge(patch.candidate)
                    if result != cycle.verdict.variants[index]:
                        self.journal.add(events.VariantJudged(cycle.number, index, result))
        if searches(self.proposer) and any(run.seed or run.sealed for run in ended):
            self._refuse_repeated_runs(min(_EQUAL_RUNS, 1 + record.spec.test_seeds))

    def _choose_finalist(self) -> None:
        record, shares = self.record, self._budget.split()
        name = schedule.finalist(self._runs(), self.space)
        finalist = self._standings.candidate(name) if name else record.spec.baseline
        last = record.tests[-1] if record.tests else None
        if last and last.best_id == finalist.id and last.gain.low > 0:
            return self.stop("no variant has overtaken the proven one", final=False)
        seeds = self._budget.test_seeds(shares)
        # What an early end saves is not for the test, whose result is wanted soon.
        seeds = min(seeds, shares.test_seeds) if record.finishing else seeds
        self.journal.add(events.FinalistChosen(PlannedTest(finalist, seeds)))
        if record.finishing:
            self.stop(ASKED_TO_FINISH, final=False)
        elif searches(self.proposer):
            self.stop(self._budget.binding_cap(shares), final=False)
        else:
            self.stop("no search was asked for", final=True)

    def _to_try_again(self) -> tuple[Candidate, int] | None:
        runs = [run for run in self.record.race.runs if not run.sealed]
        had = {(run.candidate.id, run.seed) for run in runs if run.counts}
        owed = (run for run in runs if (run.candidate.id, run.seed) not in had)
        return next(((run.candidate, run.seed) for run in owed), None)

    def _seed_is_in_doubt(self) -> bool:
        """Whether a script has yet to show that another seed gives another run."""
        spec = self.record.spec
        own = [r for r in self.record.race.runs if r.candidate.id == spec.baseline.id and r.counts]
        seen = [run.outcome for run in own if run.outcome]
        if not (spec.setup.is_script and searches(self.proposer) and 0 < len(seen) == len(own)):
            return False
        # A flat curve, as of a task that is never solved, tells nothing however often it repeats.
        telling = len(set(seen[0].curve)) != 1 and not spec.setup.agent.get("deterministic")
        return telling and len(seen) < _EQUAL_RUNS and _is_one_run(seen)

    def _baseline_is_due(self) -> bool:
        """As a check that the machine still works."""
        record, baseline = self.record, self.record.spec.baseline
        if any(run.candidate.id == baseline.id for run in self._trainings.running):
            return False
        seen, failures = record.race.outcomes(baseline), 0
        for run in reversed(record.race.runs):
            if run.state in ("complete", "stopped"):
                break
            if run.state == "failed" and run.failure and may_pass(run.failure):
                failures += not self._trainings.is_new_code(run)
        return failures >= _FAILURES_IN_A_ROW * len(seen)

    def _next_seed(self, candidate: Candidate) -> int:
        own = (run for run in self.record.race.runs if run.candidate.id == candidate.id)
        return max((run.seed + 1 for run in own if run.counts and not run.sealed), default=0)

    def _sealed_seeds_left(self, plan: PlannedTest) -> list[tuple[Candidate, int]]:
        """Seed by seed, so that a cap which cuts the test short leaves its arms even."""
        runs, baseline = self._budget.sealed_runs(), self.record.spec.baseline
        had = {(run.candidate.id, run.seed) for run in runs}
        arms = {each.id: each for each in (baseline, plan.finalist)}
        if any(run.state == "failed" for run in runs):  # which settles it
            arms, plan = {baseline.id: baseline}, replace(plan, seeds=2)
        wanted = ((arm, seed) for seed in range(plan.seeds) for arm in arms.values())
        return [(arm, seed) for arm, seed in wanted if (arm.id, seed) not in had]

    def _refuse_repeated_runs(self, fewest: int) -> None:
        """Unless some seed has made a difference. Three equal runs among so many can be chance."""
        samples = defaultdict[str, list[Outcome]](list)
        for run in self.record.race.runs:
            samples[run.candidate.id] += [run.outcome] if run.outcome else []
        found = [sample for sample in samples.values() if sample]
        if max(map(len, found), default=0) >= fewest and all(map(_is_one_run, found)):
            refuse_repeated_runs(self.record, found)

    def _after_runs(self, ended: Sequence[TrainingRun]) -> None:
        self._budget.overhead = self._trainings.overhead
        if ended and self.record.spec.setup.is_script:
            first = [run for run in self.record.race.runs if run.sealed and run.seed == 0]
            self.runner.limit_disk(
                [self.runner.trial(r.round, "test", r.candidate, 0) for r in first]
            )

    def _show_outlook(self) -> None:
        """Each part once, as soon as it is known."""
        record, told = self.record, self._told
        if len(told) == 2:
            return
        shares = self._budget.split()
        if "time" not in told and (
            words := time_and_disk(record, self.folder, shares, self.workers)
        ):
            self.watcher.notice(words)
            told.add("time")
        if "reach" not in told and (words := reach(record, self._runs(), shares)):
            self.watcher.notice(words)
            told.add("reach")

    @cached_property
    def _told(self) -> set[str]:
        return set()

    def _stops_early(self) -> bool:
        slow = self._trainings.length.seconds >= _WORTH_STOPPING
        return slow and self.gate.stops_early(self.record.spec)

    def _runs(self) -> list[Run]:
        return self._standings.runs(self._trainings.running, self._trainings.length)

    @cached_property
    def _most_workers(self) -> int:
        workers = self.runner.executor.workers
        return self.gate.workers or min(workers, len(self.record.spec.setup.gpus) or workers)

    @cached_property
    def workers(self) -> int:
        """A search that started all its runs at once could learn nothing from any of them."""
        trainings = planned_trainings(self.record.spec, self.record.budget)
        if self.gate.workers or trainings is None:
            return self._most_workers
        return min(self._most_workers, max(8, trainings // 4))

    @cached_property
    def _budget(self) -> RaceBudget:
        return RaceBudget(self.journal, self.workers)

    @cached_property
    def _standings(self) -> Standings:
        return Standings(self.record)

    @cached_property
    def _trainings(self) -> Trainings:
        return Trainings(self.journal, lambda _: self.runner, self.watcher.notice)


def _is_one_run(outcomes: Sequence[Outcome]) -> bool:
    """Other metrics, such as the time taken, may differ even so."""
    return len({(each.metrics["score"], each.curve) for each in outcomes}) == 1
