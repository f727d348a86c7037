"""Where the race's next variant comes from: the user, the proposer's answer, or the sampler."""

import threading
from concurrent.futures import Future, wait
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np

from llmrl.core import events
from llmrl.core.candidates import USER, Candidate, Patch, Proposal
from llmrl.core.errors import NoValidReply, OutOfBudget
from llmrl.core.evidence import Evidence, gather_evidence
from llmrl.core.record import Cycle
from llmrl.core.trials import Measurement, summarize
from llmrl.core.verdicts import Verdict
from llmrl.proposers.controls import SamplerOnly
from llmrl.proposers.llm import LLMProposer
from llmrl.proposers.rules import Rules
from llmrl.runtime.components import has_field
from llmrl.search.exports import save_candidates
from llmrl.search.race.earlier import guided
from llmrl.search.race.edits import edits_wanted
from llmrl.search.race.runs import Run
from llmrl.search.race.sampler import suggest
from llmrl.search.race.schedule import finalist, proposals_wanted
from llmrl.search.race.split import Split
from llmrl.search.race.standings import SAMPLER, Standings
from llmrl.search.study import Study, as_given

_AFTER_A_NOTE = 3  # variants that the model is asked for


class Variants:
    """A cycle is one question to the proposer, and all that is explored until the next.

    With several workers a model answers in the background, while the sampler keeps them busy.
    """

    def __init__(self, study: Study, standings: Standings, workers: int, model_cycles: int) -> None:
        self._study, self._record, self._standings = study, study.record, standings
        self._workers, self._model_cycles = workers, model_cycles
        # The rules are asked when a model would be, so that the two can be compared.
        asks = has_field(study.record.spec.proposer, "llm")
        self._is_model = asks or isinstance(study.proposer, Rules)
        knobs = study.space.tunable(study.record.spec.baseline).values()
        is_open = any(knob.kind == "code" for knob in knobs)
        self._writes_code = is_open and isinstance(study.proposer, LLMProposer)
        self._answer: Future[Proposal] | None = None
        self._drawn_meanwhile = 0
        self.exhausted = self.has_failed = False

    @property
    def awaited(self) -> bool:
        return self._answer is not None

    def users_next(self, runs: list[Run]) -> Candidate | None:
        """The first of the user's own variants that has not begun."""
        record, study = self._record, self._study
        while record.queued and not self._waiting(USER):
            if not record.cycles:
                self._open_cycle(runs)
            variant = record.queued[0].request.variant
            assert variant is not None
            save_candidates(study.folder, record.spec, [variant])
            study.journal.add(events.Drawn(as_given(record.cycles[-1].parent, variant)))
        return next(iter(self._waiting(USER)), None)

    def next(self, runs: list[Run], shares: Split) -> Candidate | None:
        """None while the model is `awaited`, or once both sources are `exhausted`."""
        if not (self._waiting() or self.awaited):
            self._ask(runs, shares)
        self.receive_answer(seconds=0)
        if waiting := self._waiting():
            return waiting[0]
        if self.awaited:
            # Quick trainings could otherwise use up the budget before the model had answered.
            if self._drawn_meanwhile >= self._workers or self._writes_code:
                return None
            self._drawn_meanwhile += 1
        if (drawn := self._draw(runs, shares)) or self.awaited:
            return drawn
        # The sampler has nothing new, as where only code is open, so the proposer is asked early.
        if self._ask(runs, shares, at_least=self._record.spec.variants):
            return self.next(runs, shares)
        self.exhausted = self._record.baseline_measurement is not None  # or it may yet be asked
        return None

    def receive_answer(self, seconds: float | None) -> bool:
        """Put the proposer's answer in the journal, if it comes within so long."""
        if not (self._answer and wait([self._answer], seconds).done):
            return False
        answer, self._answer = self._answer, None
        self.has_failed = answer.exception() is not None
        self._record_answer(answer.result())
        return True

    def _waiting(self, author: str | None = None) -> list[Candidate]:
        started = {run.candidate.id for run in self._record.race.runs}
        patches = (patch for cycle in self._record.cycles for patch in cycle.proposal.patches)
        own = (patch.candidate for patch in patches if author in (None, patch.author))
        return [candidate for candidate in own if candidate.id not in started]

    def _ask(self, runs: list[Run], shares: Split, at_least: int = 0) -> bool:
        record, study = self._record, self._study
        if not record.race.asking:  # or else it was asked before a resume
            if not (wanted := self._wanted(runs, shares, at_least)):
                return False
            self._open_cycle(runs, wanted)
        self._answer, self._drawn_meanwhile = Future(), 0
        question = self._answer, self._evidence(shares), record.race.asking
        if self._is_model and self._workers > 1:
            threading.Thread(target=self._propose, args=question, daemon=True).start()
        else:
            study.watcher.progress(f"cycle {len(record.cycles)}: proposing")
            self._propose(*question)
        return True

    def _wanted(self, runs: list[Run], shares: Split, at_least: int) -> int:
        record, proposer, round_ = self._record, self._study.proposer, len(self._record.tests)
        asked = sum(each == round_ for each in record.race.asked.values())
        last = max(record.race.asked, default=0)
        has_news = bool(last) and record.notes(last) != record.notes(len(record.cycles) + 1)
        if (
            isinstance(proposer, SamplerOnly)
            or (round_ in record.race.exhausted and not has_news)
            or len(record.cycles) >= record.budget.cycles
            or not (record.baseline_measurement or isinstance(proposer, LLMProposer))
        ):
            return 0
        if not self._is_model:
            return record.spec.variants
        if has_news:  # a note earns a question of its own
            return min(_AFTER_A_NOTE, self._left(shares))
        if self._writes_code:
            patches = record.cycles[last - 1].proposal.patches if asked else ()
            answer = [p.candidate.id for p in patches if p.author not in (SAMPLER, USER)]
            wanted = edits_wanted(runs, shares, answer if asked else None, self._workers)
            wanted *= bool(patches or not asked)  # after a useless reply, the sampler has a turn
        else:
            wanted = proposals_wanted(runs, shares, asked)
        return min(max(wanted, at_least), self._left(shares)) if asked < self._model_cycles else 0

    def _left(self, shares: Split) -> int:
        """The search's trainings that are still to begin, and at least one."""
        record = self._record
        own = (run for run in record.race.runs if run.round == len(record.tests))
        begun = sum(1.0 if run.state == "running" else run.cost for run in own if not run.sealed)
        return max(round(shares.search - begun), 1)

    def _open_cycle(self, runs: list[Run], wanted: int = 0) -> None:
        """Its variants start from the leader, if that looks better than the baseline."""
        parent = self._record.spec.baseline
        if leader := finalist(runs, self._study.space):
            candidate = self._standings.candidate(leader)
            parent = candidate if (self._standings.judge(candidate).gain or 0) > 0 else parent
        self._study.journal.add(events.CycleOpened(parent, wanted))

    def _evidence(self, shares: Split) -> Evidence:
        """The model's opening need not wait for the baseline, whose measurement is then empty."""
        record, (*earlier, cycle) = copy(self._record), self._record.cycles
        record.baseline_measurement = record.baseline_measurement or Measurement(0, {}, {})
        seen = record.race.outcomes(cycle.parent)
        return replace(
            gather_evidence(record, self._study.space),
            cycle=cycle.number,
            notes=record.notes(cycle.number),
            incumbent=cycle.parent,
            measurement=summarize(seen) if seen else record.baseline_measurement,
            history=[self._untested(each) for each in earlier],
            trainings=shares.explore + shares.race,
            left=self._left(shares),
        )

    def _untested(self, cycle: Cycle) -> Cycle:
        """As it stood before any sealed test."""
        if cycle.verdict.nominee is None:
            return cycle
        entries = tuple(self._standings.judge(each.candidate) for each in cycle.proposal.patches)
        return replace(cycle, verdict=Verdict("explored", "", entries))

    def _propose(self, answer: "Future[Proposal]", evidence: Evidence, wanted: int) -> None:
        try:
            with self._study.proposing(evidence.cycle) as rng:
                answer.set_result(self._study.proposer.propose(evidence, wanted, rng))
        except (NoValidReply, OutOfBudget) as error:  # the sampler goes on
            answer.set_result(Proposal(explanation=str(error), stop=isinstance(error, OutOfBudget)))
        except Exception as error:
            answer.set_exception(error)

    def _record_answer(self, proposal: Proposal) -> None:
        record, study = self._record, self._study
        known = {run.candidate.id for run in record.race.runs} | {record.spec.baseline.id}
        new = {p.candidate.id: p for p in proposal.patches if p.candidate.id not in known}
        patches = () if proposal.stop else tuple(new.values())[: record.race.asking]
        # A model may do better next time, but anything else would only repeat itself.
        stop = proposal.stop or not (patches or self._is_model)
        proposal = replace(proposal, patches=patches, stop=stop)
        study.save(proposal)
        study.journal.add(events.Answered(proposal, study.llm_spent()))

    def _draw(self, runs: list[Run], shares: Split) -> Candidate | None:
        record, study = self._record, self._study
        seed = study.runner.seeds.draw("propose", 0, 1)
        rng = np.random.default_rng([*seed, len(record.race.runs)])
        progress = min(sum(run.cost for run in runs) / shares.search, 1.0)
        draw = partial(suggest, study.space, runs, rng, progress)
        values, explanation = guided(draw, study.space, record.spec.earlier, runs)
        if values is None:
            return None
        if not record.cycles:
            self._open_cycle(runs)
        cycle, candidate = record.cycles[-1], Candidate(values)
        changes = candidate.changes_from(cycle.parent)
        patch = Patch(cycle.parent.id, candidate, changes, explanation, SAMPLER)
        save_candidates(study.folder, record.spec, [candidate])
        study.journal.add(events.Drawn(patch))
        return candidate
