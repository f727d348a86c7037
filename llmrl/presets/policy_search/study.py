"""A study under the periodic gate. When it confirms, and whom, follows from the record alone."""

from functools import partial

from llmrl.core.candidates import Proposal
from llmrl.core.errors import OutOfBudget
from llmrl.core.record import Record
from llmrl.core.verdicts import SealedTest, Verdict
from llmrl.presets.policy_search.gate import PeriodicGate
from llmrl.presets.policy_search.state import Confirmation, Confirmed, ScreensState
from llmrl.search.budget import BudgetTracker
from llmrl.search.exports import save_candidates
from llmrl.search.screen import IncumbentFailed
from llmrl.search.study import Study


class PeriodicStudy(Study):
    """Cycles only screen. Their best meets the incumbent now and then, and before the test."""

    gate: PeriodicGate

    def begin_cycle(self, cycle: int) -> None:
        self._confirm(final=False)
        super().begin_cycle(cycle)

    def save(self, proposal: Proposal) -> None:
        """Of so many variants, only those that go to confirmation get a file."""

    def judge(self, cycle: int, proposal: Proposal) -> Verdict:
        """Screens share the baseline's seeds, unless a sampler asks for others."""
        if not proposal.patches:
            return super().judge(cycle, proposal)
        asked = proposal.screening
        measure = self.measure_on(asked.series if asked else 0, "search")
        contest = self.contest([patch.candidate for patch in proposal.patches], measure)
        return self.gate.judge(
            contest, ScreensState.of(self.record).best_screen(self.record)[1], asked
        )

    def test(self) -> SealedTest:
        self._confirm(final=True)
        return super().test()

    def _confirm(self, final: bool) -> None:
        """Try the favourite if that is due. Before the test, running out of time settles it."""
        record = self.record
        if not due(record, self.gate, self.budget_tracker, final):
            return
        nominee = record.variant(*favourite(record))
        save_candidates(self.folder, record.spec, [nominee])
        measure = self.measure_on(
            len(ScreensState.of(record).confirmations), "closing" if final else "search"
        )
        contest = self.contest([nominee], measure)
        conclude = partial(Confirmation, len(record.cycles), *favourite(record), final)
        try:
            decision = self.gate.confirmer(record.spec, final).confirm(contest, nominee)
            found = conclude(decision.kind, decision.reason, decision.gain, decision.confirmed)
        except IncumbentFailed as error:
            reason = f"the incumbent {error}; it is withdrawn, and the one before it returns"
            found = conclude("invalid", reason, rollback=True)
        except OutOfBudget:
            if not final:
                raise
            found = conclude("inconclusive", "budget.minutes left no time to confirm it")
        self.journal.add(Confirmed(found))


def favourite(record: Record) -> tuple[int, int]:
    """The cycle and index of what the proposer recommends, or else of the best variant seen."""
    state = ScreensState.of(record)
    place = (
        (state.recommended, 0) if state.recommended and not _user_leads(record) else state.leader
    )
    assert place is not None
    return place


def _user_leads(record: Record) -> bool:
    """Whether the best seen is the user's and unconfirmed. A sampler would never recommend it."""
    state = ScreensState.of(record)
    if state.leader is None or not record.cycles[state.leader[0] - 1].is_users:
        return False
    return all((each.cycle, each.index) != state.leader for each in state.confirmations)


def due(record: Record, gate: PeriodicGate, budget_tracker: BudgetTracker, final: bool) -> bool:
    state = ScreensState.of(record)
    if not (state.recommended or state.leader):
        return False
    place, last = favourite(record), state.confirmations[-1] if state.confirmations else None
    if record.variant(*place) == record.incumbent:
        return False
    now = record.cycles[-1]
    if final:
        held = last and last.final and last.after_cycle == now.number
        return not (held or budget_tracker.cap_passed(now.spent.env_steps, now.episodes, 0))
    if len(record.cycles) >= record.budget.cycles or (last and (last.cycle, last.index) == place):
        return False
    since = now.episodes - (record.cycles[last.after_cycle - 1].episodes if last else 0)
    cost = gate.most_trials(record.spec, final) * record.spec.episodes_per_trial
    is_time = since >= gate.every or _user_leads(record)
    return is_time and not budget_tracker.cap_passed(now.spent.env_steps, now.episodes, cost)
