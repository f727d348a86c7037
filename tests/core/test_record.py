from llmrl.core import events
from llmrl.core.budget import Spent
from llmrl.core.candidates import Proposal
from tests.support.records import BASELINE, fold


def test_later_events_of_a_race_leave_a_snapshot_as_it_was():
    record = fold([])
    snapshot = record.snapshot()
    record.apply(events.CycleOpened(BASELINE, 2), 0)
    record.apply(events.Answered(Proposal(stop=True), Spent()), 0)
    assert snapshot == fold([]) != record
