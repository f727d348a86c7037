"""When a periodic gate confirms, and whom. Both follow from the record alone."""

from functools import partial

from llmrl.core.errors import OutOfBudget
from llmrl.core.record import Record
from llmrl.core.verdicts import Confirmation
from llmrl.presets.policy_search.gate import PeriodicGate
from llmrl.search.allowance import Allowance
from llmrl.search.contest import Contest
from llmrl.search.screen import IncumbentFailed


def favourite(record: Record) -> tuple[int, int]:
    """The cycle and index of what the proposer recommends, or else of the best variant seen."""
    place = (record.recommended, 0) if record.recommended else record.leader
    assert place is not None
    return place


def due(record: Record, gate: PeriodicGate, allowance: Allowance, final: bool) -> bool:
    if not (record.recommended or record.leader):
        return False
    place, last = favourite(record), record.confirmations[-1] if record.confirmations else None
    if record.variant(*place) == record.incumbent:
        return False
    now = record.cycles[-1]
    if final:
        held = last and last.final and last.after_cycle == now.number
        return not (held or allowance.cap_passed(now.spent.env_steps, now.episodes, 0))
    if len(record.cycles) >= record.budget.cycles or (last and (last.cycle, last.index) == place):
        return False
    since = now.episodes - (record.cycles[last.after_cycle - 1].episodes if last else 0)
    cost = gate.most_trials(record.spec, final) * record.spec.episodes_per_trial
    return since >= gate.every and not allowance.cap_passed(now.spent.env_steps, now.episodes, cost)


def confirm(record: Record, gate: PeriodicGate, contest: Contest, final: bool) -> Confirmation:
    """Try the contest's one variant. Before the sealed test, running out of time settles it."""
    conclude = partial(Confirmation, len(record.cycles), *favourite(record), final)
    try:
        decision = gate.confirmer(record.spec, final).confirm(contest, contest.variants[0])
    except IncumbentFailed as error:
        reason = f"the incumbent {error}; it is withdrawn, and the one before it returns"
        return conclude("invalid", reason, rollback=True)
    except OutOfBudget:
        if not final:
            raise
        return conclude("inconclusive", "budget.minutes left no time to confirm it")
    return conclude(decision.kind, decision.reason, decision.gain, decision.confirmed)
