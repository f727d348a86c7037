from dataclasses import replace

import pytest

from llmrl.core import events
from llmrl.core.bounds import Bounds
from llmrl.core.candidates import Proposal
from llmrl.core.errors import BadInput
from llmrl.core.trials import Measurement
from llmrl.core.type_names import SCRIPT
from llmrl.core.verdicts import Contribution, Interval, Screened, SealedTest, Verdict
from llmrl.report import study_text, verdict_text
from llmrl.report.mlflow.artifacts import study_texts
from llmrl.search.exports import summary
from tests.support.records import BASELINE, BEST, fold, make_spec, patch
from tests.support.studies import spec_of

WIDE = Interval(0.9, 0.5, 1.3)
STORED = "score +0.90 (0.50 to 1.30, 8 fresh seeds) is no better than the incumbent"


def study(spec, before=0.1, after=1.0):
    old, new = (Measurement(8, {"score": score}, {"score": 0.1}) for score in (before, after))
    patches = patch(BASELINE, BEST.values), patch(BASELINE, {"agent.discount": 0.5})
    variants = Screened("accepted", STORED), Screened("inconclusive", "score +0.2 on the screen")
    history = [
        events.BaselineMeasured(old),
        events.Proposed(1, Proposal(patches), fold([], spec).spent),
        events.Judged(1, Verdict("accepted", STORED, variants, old, 0, WIDE, new)),
        events.Stopped("done", True, fold([], spec).spent),
        events.Tested(SealedTest(1, BEST.id, old, new, WIDE)),
        events.Finished((Contribution("agent.discount", WIDE, 2.24),)),
    ]
    return fold(history, spec)


def test_no_view_has_an_interval_past_the_bounds_or_a_share():
    record = study(make_spec(objective_bounds=(0, 1)))
    texts = study_texts(record)
    assert texts["result.txt"].count("0.500 to 1.00") == 2 and "224" not in texts["result.txt"]
    assert "(0.50 to 1.00, 8 fresh seeds) is no better than the current best" in texts["cycles.csv"]
    assert summary(record)["gain"] == {"mean": 0.9, "low": 0.5, "high": 1}
    assert record.cycles[0].verdict.reason == STORED  # which prompts quote


@pytest.mark.parametrize(
    ("logged", "after", "high"),
    [
        ("eval/success_rate", 1.0, 1.0),
        ("eval/success_rate", 1.01, 1.3),  # in percent
        ("frame_rate", 1.0, 1.3),
        ("return", 1.0, 1.3),
    ],
)
def test_a_scripts_rate_is_known_by_its_name(logged, after, high):
    spec = make_spec()
    agent = {"type": SCRIPT, "score": logged, "metrics": {}, "evaluate": ["evaluate"]}
    spec = replace(spec, setup=replace(spec.setup, agent=agent))
    assert study(spec, after=after).test.gain == replace(WIDE, high=high)


def test_clipping_keeps_every_possible_gain_that_the_interval_held():
    for mean in (-1, -0.4, 0, 0.7, 1):
        for reach in (0, 0.2, 0.7, 3):
            clipped = Bounds(0, 1).clip_gain(Interval(mean, mean - reach, mean + reach))
            assert -1 <= clipped.low <= mean <= clipped.high <= 1
            for gain in (-1, -0.5, 0, 0.5, 1):
                assert (clipped.low <= gain <= clipped.high) == (
                    mean - reach <= gain <= mean + reach
                )


def test_bounds_come_from_the_config_or_from_a_built_in_rate():
    assert Bounds.of(spec_of("objective.bounds=[0,500]", "proposer=none")) == Bounds(0, 500)
    assert Bounds.of(spec_of("objective.metric=success_rate", "proposer=none")) == Bounds(0, 1)
    with pytest.raises(BadInput, match="lowest and a highest"):
        spec_of("objective.bounds=[1,0]", "proposer=none")


def test_only_a_variant_that_was_retested_is_inconclusive():
    record = study(make_spec())
    assert (
        "not retested,,agent.discount 0.9 -> 0.5,score +0.2 in screening"
        in study_texts(record)["cycles.csv"]
    )
    unsure = Screened("inconclusive", "")
    verdict = Verdict("inconclusive", "", (unsure, unsure), nominee=1, gain=WIDE)
    names = [verdict_text.name(verdict, index) for index in (None, 0, 1)]
    assert names == ["inconclusive", "not retested", "inconclusive"]
    assert "held-out seeds" in study_text.claim(record)


def test_what_a_failure_said_is_not_reworded():
    said = "The incumbent failed on a test seed (exit): the incumbent is None"
    assert verdict_text.plain(said) == (
        "The current best failed on a held-out seed (exit): the incumbent is None"
    )
