from dataclasses import replace

from llmrl.core import events
from llmrl.core.candidates import Candidate
from llmrl.core.record import Record
from llmrl.core.trials import Failure, Outcome
from llmrl.search.folder import read_spec
from llmrl.search.sealed import sealed_test
from tests.support.studies import ROOT


def test_a_winner_that_fails_on_a_test_seed_is_not_claimed():
    spec = replace(read_spec(ROOT / "tests/fixtures/format_1/study"), test_seeds=3)
    record = Record(spec, spec.budget, [spec.baseline, Candidate({"fragile": True})])
    outcomes = [Outcome({"score": score}, 1) for score in (1.0, 2.0, 3.0)]
    test = sealed_test(record, lambda *_: [outcomes, Failure("crash", "It crashed.")])
    record.apply(events.Tested(test), 0)
    assert record.incumbent == spec.baseline and "It crashed." in test.note
    assert (test.gain.low, test.gain.high) == (0, 0)
