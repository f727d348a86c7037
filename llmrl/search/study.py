"""A study: measure the baseline, propose and judge in cycles, then run one sealed test.

Each step reads the record and does what is missing, so starting and resuming are the same path.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from llmrl.core import events
from llmrl.core.budget import Spent
from llmrl.core.candidates import USER, Candidate, Patch, Proposal
from llmrl.core.errors import BadReply, BadValue, Halt, NoValidReply, OutOfBudget
from llmrl.core.evidence import Proposer, gather_evidence, searches
from llmrl.core.record import Record
from llmrl.core.seeds import Stage
from llmrl.core.space import Space
from llmrl.core.trials import Failure, summarize
from llmrl.core.verdicts import Contribution, SealedTest, Verdict
from llmrl.core.watcher import Watcher
from llmrl.search.budget import BudgetTracker, Phase
from llmrl.search.callback import Callback
from llmrl.search.contest import Contest, Gate, Measure, Sample
from llmrl.search.exports import save_candidates
from llmrl.search.inbox import Inbox
from llmrl.search.journal import Journal
from llmrl.search.missing_metrics import judge_with
from llmrl.search.repeated_runs import refuse_repeated_runs
from llmrl.search.runner import Runner
from llmrl.search.sealed import ablate, sealed_test

if TYPE_CHECKING:
    from llmrl.llm.conversation import Conversation

ASKED_TO_FINISH = "the user asked to finish"
_FAILURES_SHOWN = 2700  # characters, of the 3,000 that go back to the model


def as_given(parent: Candidate, variant: Candidate) -> Patch:
    """The user's variant as they queued it, whatever its parent is by now."""
    return Patch(parent.id, variant, variant.changes_from(parent), "", USER)


@dataclass
class Study:
    """`run` calls the public methods below it, and a `SearchGate` may replace any of them.

    An `interactive` study has the terminal to itself, and so may ask its user questions.
    """

    folder: Path
    journal: Journal
    space: Space
    proposer: Proposer
    gate: Gate
    runner: Runner
    budget_tracker: BudgetTracker
    watcher: Watcher
    inbox: Inbox
    conversation: "Conversation | None" = None
    callbacks: Sequence[Callback] = ()
    interactive: bool = False

    def run(self) -> None:
        """Take the study from wherever it stands to its end. Raises `Halt` if it cannot yet."""
        record = self.record
        try:
            for callback in self.callbacks:
                callback.on_start(self)
            if record.baseline_measurement is None:
                self.measure_baseline()
            if record.stopped is None:
                self.search()
            if record.test is None:
                for callback in self.callbacks:
                    callback.before_test(self)
                test = self.test()
                for callback in self.callbacks:
                    test = callback.after_test(self, test)
                self.journal.add(events.Tested(test))
        except OutOfBudget as error:
            raise Halt(
                f"{error} before the final test could finish.\nResume with a larger one."
            ) from None
        if not record.finished:
            self.explain()
        for callback in self.callbacks:
            callback.on_finish(self)

    def measure_baseline(self) -> None:
        """Ends with `BaselineMeasured` in the journal."""
        baseline, seeds = self.record.spec.baseline, self.gate.screen_seeds
        (sample,) = self.runner.measure(0, "owed", "screen", [baseline], seeds)
        assert not isinstance(sample, Failure)  # a failing baseline halts the study
        if searches(self.proposer) and self.record.budget.cycles:
            refuse_repeated_runs(self.record, [sample])
        self.journal.add(events.BaselineMeasured(summarize(sample)))

    def search(self) -> None:
        """Ends with `Stopped` in the journal, and with the winner as the record's incumbent."""
        record, idle = self.record, self.runner.on_poll
        self.runner.on_poll = self.check_requests
        try:
            while record.stopped is None:
                cycle = len(record.cycles) + 1
                if record.proposal is None:
                    self.begin_cycle(cycle)
                else:
                    self.journal.add(events.Judged(cycle, self.judge(cycle, record.proposal)))
        except OutOfBudget as error:
            self.stop(str(error), final=False)
        finally:
            self.runner.on_poll = idle

    def begin_cycle(self, cycle: int) -> None:
        """Put the next proposal in the journal, or stop the search."""
        for callback in self.callbacks:
            callback.before_cycle(self)
            if self.record.stopped:
                return
        if not searches(self.proposer):
            return self.stop("no search was asked for", final=True)
        self.check_requests()
        if reason := self.budget_tracker.why_no_cycle():
            return self.stop(reason, final=False)
        queued = [each for each in self.record.queued if each.cycle <= cycle]
        proposal = self.users_proposal(queued) or self.propose(cycle, self.record.spec.variants)
        if proposal.stop:  # the user's variants still get their turn
            self.check_requests()
            proposal = self.users_proposal(self.record.queued) or proposal
        if proposal.stop:
            return self.stop(f"the proposer stopped: {proposal.explanation}", final=True)
        self.save(proposal)
        self.journal.add(events.Proposed(cycle, proposal, self.llm_spent()))

    def users_proposal(self, queued: Sequence[events.Requested]) -> Proposal | None:
        """Their changes go onto the incumbent of now, where it allows them."""
        patches, best = [], self.record.incumbent
        for request in (each.request for each in queued[: self.record.spec.variants]):
            assert request.variant is not None
            patch = as_given(best, request.variant)
            with suppress(BadValue):
                patch = self.space.users_patch(best, request.changes)
            patches.append(patch)
        return Proposal(tuple(patches)) if patches else None

    def propose(self, cycle: int, variants: int) -> Proposal:
        """Ask the proposer. A model that gives no valid reply proposes nothing."""
        for callback in self.callbacks:
            callback.before_proposal(self)
        self.watcher.progress(f"cycle {cycle}: proposing")
        evidence = gather_evidence(self.record, self.space)
        if self.conversation:
            self.conversation.review = partial(self.try_edits, cycle)
        try:
            with self.proposing(cycle) as rng:
                proposal = self.proposer.propose(evidence, variants, rng)
        except NoValidReply as error:
            return Proposal(explanation=str(error))
        if len(proposal.patches) > variants and not proposal.stop:  # the budget counts on this
            raise Halt(f"The proposer gave more than variants={variants} patches.")
        return proposal

    def try_edits(self, cycle: int, answer: object) -> None:
        """Raises `BadReply` if edited code fails its first trial. The screen reuses that.

        A race cannot wait for that trial, so it shows the error in its next prompt instead.
        """
        patches = answer.patches if isinstance(answer, Proposal) else ()
        same = partial(self.record.spec.setup.same_files, other=self.record.incumbent)
        edits = {
            n: p.candidate
            for n, p in enumerate(patches, start=1)
            if not same(p.candidate)
            or any(callback.needs_check(self.record, p.candidate) for callback in self.callbacks)
        }
        samples = (
            self.runner.measure(cycle, "search", "smoke", [*edits.values()], 1) if edits else []
        )
        failures = {n: s for n, s in zip(edits, samples, strict=True) if isinstance(s, Failure)}
        if failures:
            each = _FAILURES_SHOWN // len(failures)
            told = (f"Variant {n} failed:\n{f.message[-each:]}" for n, f in failures.items())
            raise BadReply("\n".join(told))

    def save(self, proposal: Proposal) -> None:
        """Keep a file of each variant, from which a later study can start."""
        save_candidates(self.folder, self.record.spec, [p.candidate for p in proposal.patches])

    def judge(self, cycle: int, proposal: Proposal) -> Verdict:
        if not proposal.patches:
            return Verdict("invalid", proposal.explanation)
        variants = [patch.candidate for patch in proposal.patches]
        code = {knob.name for knob in self.record.spec.knobs if knob.kind == "code"}
        same = partial(self.record.spec.setup.same_files, other=self.record.incumbent)
        new = (
            p.candidate for p in proposal.patches if code & {*p.changes} or not same(p.candidate)
        )
        rewritten = frozenset(candidate.id for candidate in new)
        contest = self.contest(variants, self.measure_on(cycle, "search"))
        metrics = [*self.record.spec.problem.metrics]
        return judge_with(self.gate, replace(contest, rewritten=rewritten), metrics)

    def test(self) -> SealedTest:
        """Each test of an extended study has seeds of its own: the user has seen the last ones."""
        return sealed_test(self.record, self.measure_on(len(self.record.tests), "owed"))

    def explain(self) -> None:
        """The ablation. Ends with `Finished` in the journal."""
        measure = partial(self.runner.measure, len(self.record.tests), "owed")
        try:
            finished = events.Finished(self.contributions(measure))
        except OutOfBudget as error:
            finished = events.Finished((), str(error))
        self.journal.add(finished)

    def contributions(self, measure: Measure) -> tuple[Contribution, ...]:
        return ablate(self.record, self.space, measure)

    # What the steps have in common.

    @property
    def record(self) -> Record:
        return self.journal.record

    @property
    def workers(self) -> int:
        """The trainings that run at once."""
        return self.runner.executor.workers

    def llm_spent(self) -> Spent:
        """The tape's total."""
        return self.conversation.spent if self.conversation else Spent()

    def stop(self, reason: str, final: bool) -> None:
        """End the search. A larger budget reopens it unless the end is `final`."""
        with self.inbox.locked():
            self.receive_requests()
            self.journal.add(events.Stopped(reason, final, self.llm_spent()))

    def receive_requests(self) -> bool:
        """Move the user's new requests into the journal. Returns whether there were any."""
        record, cycle = self.record, len(self.record.cycles) + 1
        # A question that has its reply must stay as it was, or that reply could not be replayed.
        asked = record.proposal or (self.conversation and self.conversation.was_asked(cycle))
        arrivals = self.inbox.arrivals(record, cycle + bool(asked))
        for event in arrivals:
            self.journal.add(event)
        return bool(arrivals)

    def check_requests(self) -> None:
        """A request to finish ends the search as a cap does, by `OutOfBudget`."""
        self.receive_requests()
        if self.record.finishing:
            raise OutOfBudget(ASKED_TO_FINISH)

    def contest(self, variants: Sequence[Candidate], measure: Measure) -> Contest:
        spec, incumbent = self.record.spec, self.record.incumbent
        aims = spec.objective, spec.guardrails
        return Contest(spec.baseline, incumbent, tuple(variants), *aims, measure)

    def measure_on(self, series: int, phase: Phase) -> Measure:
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

    @contextmanager
    def proposing(self, cycle: int) -> Iterator[np.random.Generator]:
        """The cycle's random numbers. A patch that is refused inside is blamed on the proposer."""
        try:
            yield np.random.default_rng(self.runner.seeds.draw("propose", cycle, 1))
        except BadValue as error:
            raise BadValue(
                f"A patch from the proposer {type(self.proposer).__name__} was refused. "
                f"{error.problem}",
                f"In {self.record.spec.proposer['type']}, offer other values, or catch "
                "llmrl.core.errors.BadValue and leave that patch out.",
            ) from None
