"""The study: a baseline, zero or more cycles, one sealed test.

Each step reads the record and does what is missing, so starting and resuming are the same path.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from llmrl.core import events
from llmrl.core.budget import Spent
from llmrl.core.candidates import Candidate, Proposal
from llmrl.core.errors import BadValue, Halt, NoValidReply, OutOfBudget
from llmrl.core.evidence import Evidence, Proposer
from llmrl.core.record import Record
from llmrl.core.seeds import Stage
from llmrl.core.segments import Segment
from llmrl.core.space import Space
from llmrl.core.trials import Failure, summarize
from llmrl.core.verdicts import Verdict
from llmrl.core.watcher import Watcher
from llmrl.presets.online_shaping.schedule import prune
from llmrl.presets.policy_search.confirming import confirm, due, favourite
from llmrl.presets.policy_search.gate import PeriodicGate
from llmrl.search import phrases
from llmrl.search.allowance import Allowance, Phase, spare_trials
from llmrl.search.contest import Contest, Gate, Measure, Sample
from llmrl.search.exports import save_candidates
from llmrl.search.journal import Journal
from llmrl.search.repeated_runs import refuse_repeated_runs
from llmrl.search.runner import Runner
from llmrl.search.sealed import ablate, sealed_test


@dataclass(frozen=True)
class Study:
    """`llm_spent` gives the tape's total. `ask_user` gets a comment on a candidate, or "".

    `teach` makes the reward model of a task in words.
    """

    folder: Path
    journal: Journal
    space: Space
    proposer: Proposer
    gate: Gate
    runner: Runner
    allowance: Allowance
    llm_spent: Callable[[], Spent]
    watcher: Watcher
    ask_user: Callable[[Record, Candidate], str] | None = None
    teach: Callable[[], None] | None = None

    @property
    def record(self) -> Record:
        return self.journal.record

    def run(self) -> None:
        """Take the study from wherever it stands to its end. Raises `Halt` if it cannot yet."""
        try:
            if self.teach and self.record.taught is None:
                self.teach()
            if self.record.baseline_measurement is None:
                self._warm_start()
                self._measure_baseline()
            while self.record.stopped is None:
                self._step()
            if self.record.test is None:
                self._confirm(final=True)
                self._train_on()
                self._test()
        except OutOfBudget as error:
            raise Halt(
                f"{error} before the sealed test could finish.\nResume with a larger one."
            ) from None
        if not self.record.finished:
            self._explain()

    def _warm_start(self) -> None:
        segments = self.record.spec.setup.segments
        if segments and segments.is_warm and self.record.warm_start is None:
            self.journal.add(events.WarmStarted(self.runner.warm_start(0, "smoke", 1)))

    def _measure_baseline(self) -> None:
        baseline, seeds = self.record.spec.baseline, self.gate.screen_seeds
        (sample,) = self.runner.measure(0, "owed", "screen", [baseline], seeds)
        assert not isinstance(sample, Failure)  # a failing baseline halts the study
        if getattr(self.proposer, "searches", True) and self.record.budget.cycles:
            refuse_repeated_runs(self.record, [sample])
        self.journal.add(events.BaselineMeasured(summarize(sample)))

    def _compare(self, series: int, phase: Phase) -> Measure:
        """Measuring for a verdict or a claim, which one run repeated cannot support."""

        def measure(
            stage: Stage,
            candidates: Sequence[Candidate],
            seeds: int,
            eval_episodes: int | None = None,
        ) -> list[Sample]:
            samples = self.runner.measure(series, phase, stage, candidates, seeds, eval_episodes)
            if any(candidate != self.record.spec.baseline for candidate in candidates):
                refuse_repeated_runs(self.record, samples)
            return samples

        return measure

    def _step(self) -> None:
        """Move training on, get the next proposal, or judge the one that is waiting."""
        cycle = len(self.record.cycles) + 1
        try:
            if self.record.spec.setup.segments and len(self.record.segments) < cycle:
                if failure := self._advance():
                    self._stop(f"the incumbent {phrases.failed(failure, 'in training')}", True)
            elif self.record.proposal is None:
                self._confirm(final=False)
                self._propose(cycle)
            else:
                self.journal.add(events.Judged(cycle, self._judge(cycle, self.record.proposal)))
        except OutOfBudget as error:
            self._stop(str(error), final=False)

    def _advance(self) -> Failure | None:
        """The next segment is the incumbent's first run of the last screen, if there was one."""
        incumbent, done = self.record.incumbent, len(self.record.segments)
        (sample,) = self.runner.measure(done, "search", "screen", [incumbent], 1)
        if isinstance(sample, Failure):
            return sample
        self.journal.add(events.Trained(Segment(incumbent, sample[0].episodes, sample[0].metrics)))
        prune(self.folder, self.record)
        return None

    def _train_on(self) -> None:
        """Once the search is over for good, the segments that are left keep the incumbent."""
        record = self.record
        if not (record.spec.setup.segments and record.stopped and record.stopped.final):
            return
        with suppress(OutOfBudget):
            while len(record.segments) < len(record.schedule) and not self._advance():
                pass

    def _propose(self, cycle: int) -> None:
        if not getattr(self.proposer, "searches", True):
            return self._stop("no search was asked for", final=True)
        if self.record.warmup is None and self.record.budget.cycles:
            self._warm_up()
        if reason := self.allowance.why_no_cycle():
            return self._stop(reason, final=False)
        self._hear_user()
        self.watcher.progress(f"cycle {cycle}: proposing")
        rng = np.random.default_rng(self.runner.seeds.draw("propose", cycle, 1))
        evidence = gather_evidence(self.record, self.space)
        try:
            with self._naming_the_proposer():
                proposal = self.proposer.propose(evidence, self.record.spec.variants, rng)
        except NoValidReply as error:
            proposal = Proposal(explanation=str(error))
        if proposal.stop:
            return self._stop(f"the proposer stopped: {proposal.explanation}", final=True)
        if len(proposal.patches) > self.record.spec.variants:  # the budget counts on this
            raise Halt(f"The proposer gave more than variants={self.record.spec.variants} patches.")
        if not isinstance(self.gate, PeriodicGate):  # which keeps files for its nominees only
            save_candidates(self.folder, self.record.spec, [p.candidate for p in proposal.patches])
        self.journal.add(events.Proposed(cycle, proposal, self.llm_spent()))

    @contextmanager
    def _naming_the_proposer(self) -> Iterator[None]:
        try:
            yield
        except BadValue as error:
            raise BadValue(
                f"A patch from the proposer {type(self.proposer).__name__} was refused. "
                f"{error.problem}",
                f"In {self.record.spec.proposer['type']}, offer other values, or catch "
                "llmrl.core.errors.BadValue and leave that patch out.",
            ) from None

    def _warm_up(self) -> None:
        if not hasattr(self.proposer, "warm_up"):
            return
        spec, rng = self.record.spec, np.random.default_rng(self.runner.seeds.draw("propose", 0, 1))
        with self._naming_the_proposer():
            drawn = self.proposer.warm_up(gather_evidence(self.record, self.space), rng)
        candidates = drawn[: spare_trials(spec, self.gate)]
        samples = self.runner.measure(0, "search", "screen", candidates, 1)
        scores = tuple(
            (candidate, summarize(sample).metrics[spec.objective.metric])
            for candidate, sample in zip(candidates, samples, strict=True)
            if not isinstance(sample, Failure)
        )
        self.journal.add(events.WarmedUp(scores))

    def _hear_user(self) -> None:
        record, interval = self.record, getattr(self.proposer, "feedback_interval", 0)
        done = len(record.cycles)
        heard = record.comments[-1].after_cycle if record.comments else 0
        if self.ask_user and interval and done % interval == 0 and done > heard:
            best = record.best_seen[0] if record.leader else record.incumbent
            self.journal.add(events.Commented(done, best, self.ask_user(record, best)))

    def _confirm(self, final: bool) -> None:
        """Under a periodic gate, try the favourite against the incumbent if that is due."""
        record, gate, allowance = self.record, self.gate, self.allowance
        if not (isinstance(gate, PeriodicGate) and due(record, gate, allowance, final)):
            return
        nominee = record.variant(*favourite(record))
        save_candidates(self.folder, record.spec, [nominee])
        phase: Phase = "closing" if final else "search"
        measure = self._compare(len(record.confirmations), phase)
        contest = self._contest((nominee,), measure)
        self.journal.add(events.Confirmed(confirm(record, gate, contest, final)))

    def _judge(self, cycle: int, proposal: Proposal) -> Verdict:
        if not proposal.patches:
            return Verdict("invalid", proposal.explanation)
        series, asked = cycle, proposal.screening
        if isinstance(self.gate, PeriodicGate):  # its cycles share the baseline's seeds
            series = asked.series if asked else 0
        code = {knob.name for knob in self.record.spec.knobs if knob.kind == "code"}
        contest = replace(
            self._contest(
                tuple(patch.candidate for patch in proposal.patches),
                self._compare(series, "search"),
            ),
            rewritten=frozenset(p.candidate.id for p in proposal.patches if code & set(p.changes)),
            best_seen=self.record.best_seen[1],
            seeds=asked.seeds if asked else None,
            comparable=series == 0,
        )
        return self.gate.judge(contest)

    def _contest(self, variants: tuple[Candidate, ...], measure: Measure) -> Contest:
        spec, incumbent = self.record.spec, self.record.incumbent
        return Contest(spec.baseline, incumbent, variants, spec.objective, spec.guardrails, measure)

    def _stop(self, reason: str, final: bool) -> None:
        self.journal.add(events.Stopped(reason, final, self.llm_spent()))

    def _test(self) -> None:
        # Each test of an extended study has seeds of its own: the user has seen the last ones.
        measure = self._compare(len(self.record.tests), "owed")
        test = replace(
            sealed_test(self.record, measure),
            segments=self.record.spec.segments(self.record.budget),
        )
        if self.record.warm_start:
            played = self.runner.warm_start(len(self.record.tests), "test", test.best.seeds)
            test = replace(test, warm_start=played)
        self.journal.add(events.Tested(test))

    def _explain(self) -> None:
        measure = partial(self.runner.measure, len(self.record.tests), "owed")
        try:
            finished = events.Finished(ablate(self.record, self.space, measure))
        except OutOfBudget as error:
            finished = events.Finished((), str(error))
        self.journal.add(finished)


def gather_evidence(record: Record, space: Space) -> Evidence:
    """All that a proposer may see of the record."""
    spec = record.spec
    assert record.baseline_measurement is not None
    return Evidence(
        task=spec.task,
        notes=spec.notes,
        problem=spec.problem,
        training=spec.setup.training,
        objective=spec.objective,
        guardrails=spec.guardrails,
        space=space,
        cycle=len(record.cycles) + 1,
        baseline=spec.baseline,
        baseline_measurement=record.baseline_measurement,
        incumbent=record.incumbent,
        measurement=record.latest.get(record.incumbent.id, record.baseline_measurement),
        history=record.cycles,
        warmup=record.warmup or (),
        comments=record.comments,
        segment=record.segments[-1] if record.segments else None,
        language=spec.setup.language,
    )
