from dataclasses import dataclass, replace

import pytest

from llmrl.core.candidates import Candidate
from llmrl.core.errors import Halt
from llmrl.core.trials import Failure, Outcome, summarize
from llmrl.core.verdicts import Objective
from llmrl.search.contest import Contest
from llmrl.search.folder import read_spec
from llmrl.search.missing_metrics import judge_with
from tests.support.studies import ROOT

WHOLE, LACKING = Candidate({"kl": 1.0}), Candidate({})


@dataclass
class Reads:
    metric: str

    def judge(self, contest):
        samples = contest.measure("screen", [contest.incumbent, *contest.variants], 1)
        return [
            s.kind if isinstance(s, Failure) else summarize(s).metrics[self.metric] for s in samples
        ]


def judged(metric, baseline=WHOLE):
    def measure(stage, candidates, seeds, eval_episodes):
        return [[Outcome({"score": 2.0, **each.values}, 0)] for each in candidates]

    contest = Contest(baseline, baseline, (LACKING,), Objective("score", "maximize"), (), measure)
    return judge_with(Reads(metric), contest, ["score", "kl"])


def test_a_missing_metric_fails_a_candidate_only_if_the_gate_reads_it():
    assert judged("score") == [2, 2]
    assert judged("kl") == [1, "not_finite"]
    spec = replace(read_spec(ROOT / "tests/fixtures/format_1/study"), gate={"type": "own.py:Gate"})
    assert "length" not in spec.setup.needed_metrics


def test_a_baseline_without_it_stops_the_study():
    with pytest.raises(Halt, match="kl, which the gate reads"):
        judged("kl", LACKING)


def test_the_gates_own_mistake_is_not_hidden():
    with pytest.raises(KeyError, match="scor"):
        judged("scor")
