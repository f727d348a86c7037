"""The study: a baseline, zero or more cycles, one sealed test.

Each step reads the record and does what is missing, so starting and resuming are the same path.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from llmrl.core import events
from llmrl.core.budget import Spent
from llmrl.core.candidates import Proposal
from llmrl.core.errors import Halt, NoValidReply, OutOfBudget
from llmrl.core.evidence import Evidence, Proposer
from llmrl.core.record import Record
from llmrl.core.space import Space
from llmrl.core.trials import Failure, Measurement, summarize
from llmrl.core.verdicts import Verdict
from llmrl.core.watching import Watcher
from llmrl.search.allowance import Allowance
from llmrl.search.contest import Contest, Gate
from llmrl.search.exports import save_candidates
from llmrl.search.journal import Journal
from llmrl.search.runner import Runner
from llmrl.search.sealed import ablate, sealed_test


@dataclass(frozen=True)
class Study:
    """`llm_spent` gives the tape's total."""

    folder: Path
    journal: Journal
    space: Space
    proposer: Proposer
    gate: Gate
    runner: Runner
    allowance: Allowance
    llm_spent: Callable[[], Spent]
    watcher: Watcher

    @property
    def record(self) -> Record:
        return self.journal.record

    def run(self) -> None:
        """Take the study from wherever it stands to its end. Raises `Halt` if it cannot yet."""
        try:
            if self.record.baseline_measurement is None:
                self._measure_baseline()
            while self.record.stopped is None:
                self._step()
            if self.record.test is None:
                self._test()
        except OutOfBudget:
            raise Halt(
                f"budget.minutes={self.record.budget.minutes} ran out before the sealed test "
                "could finish.\nResume with a larger one."
            ) from None
        if not self.record.finished:
            self._explain()

    def _measure_baseline(self) -> None:
        baseline, seeds = self.record.spec.baseline, self.gate.screen_seeds
        (sample,) = self.runner.measure(0, "screen", [baseline], seeds)
        assert not isinstance(sample, Failure)  # a failing baseline halts the study
        self.journal.add(events.BaselineMeasured(summarize(sample)))

    def _step(self) -> None:
        """Get the next proposal, or judge the one that is waiting."""
        cycle = len(self.record.cycles) + 1
        try:
            if self.record.proposal is None:
                self._propose(cycle)
            else:
                self.journal.add(events.Judged(cycle, self._judge(cycle, self.record.proposal)))
        except OutOfBudget as error:
            self._stop(str(error), final=False)

    def _propose(self, cycle: int) -> None:
        if not getattr(self.proposer, "searches", True):
            return self._stop("no search was asked for", final=True)
        if reason := self.allowance.why_no_cycle():
            return self._stop(reason, final=False)
        self.watcher.progress(f"cycle {cycle}: proposing")
        rng = np.random.default_rng(self.runner.seeds.draw("propose", cycle, 1))
        evidence = gather_evidence(self.record, self.space)
        try:
            proposal = self.proposer.propose(evidence, self.record.spec.variants, rng)
        except NoValidReply as error:
            proposal = Proposal(explanation=str(error))
        if proposal.stop:
            return self._stop(f"the proposer stopped: {proposal.explanation}", final=True)
        if len(proposal.patches) > self.record.spec.variants:  # the budget counts on this
            raise Halt(f"The proposer gave more than variants={self.record.spec.variants} patches.")
        save_candidates(self.folder, self.record.spec, [p.candidate for p in proposal.patches])
        self.journal.add(events.Proposed(cycle, proposal, self.llm_spent()))

    def _judge(self, cycle: int, proposal: Proposal) -> Verdict:
        if not proposal.patches:
            return Verdict("invalid", proposal.explanation)
        spec = self.record.spec
        code = {knob.name for knob in spec.knobs if knob.kind == "code"}
        contest = Contest(
            baseline=spec.baseline,
            incumbent=self.record.incumbent,
            variants=tuple(patch.candidate for patch in proposal.patches),
            objective=spec.objective,
            guardrails=spec.guardrails,
            measure=partial(self.runner.measure, cycle),
            rewritten=frozenset(p.candidate.id for p in proposal.patches if code & set(p.changes)),
        )
        return self.gate.judge(contest)

    def _stop(self, reason: str, final: bool) -> None:
        self.journal.add(events.Stopped(reason, final, self.llm_spent()))

    def _test(self) -> None:
        # Each test of an extended study has seeds of its own: the user has seen the last ones.
        measure = partial(self.runner.measure, len(self.record.tests))
        self.journal.add(events.Tested(sealed_test(self.record, measure)))

    def _explain(self) -> None:
        measure = partial(self.runner.measure, len(self.record.tests))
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
        measurement=_latest_measurement(record) or record.baseline_measurement,
        history=tuple(record.cycles),
    )


def _latest_measurement(record: Record) -> Measurement | None:
    for cycle in reversed(record.cycles):
        verdict = cycle.verdict
        if verdict.kind == "accepted" and verdict.nominee is not None:
            if cycle.proposal.patches[verdict.nominee].candidate == record.incumbent:
                return verdict.confirmed
        elif verdict.incumbent and cycle.parent == record.incumbent:
            return verdict.incumbent
    return None
