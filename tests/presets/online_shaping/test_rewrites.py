"""An agent of code that is rewritten while it trains."""

import json
import shutil

import pytest

from llmrl.cli.main import main
from llmrl.core import events
from llmrl.core.candidates import Candidate, Proposal
from llmrl.core.errors import BadInput, TrialError
from llmrl.core.monitor import Segment
from llmrl.core.record import Record
from llmrl.core.trials import Trial
from llmrl.core.verdicts import Verdict
from llmrl.driver.building import space_of
from llmrl.llm.tape import read_calls
from llmrl.presets.online_shaping.callback import SegmentCallback
from llmrl.presets.online_shaping.preset import Span
from llmrl.presets.online_shaping.state import Trained, checkpoint_file, schedule
from llmrl.trainers.checkpoints import read_checkpoint
from llmrl.trainers.trial import run_trial
from tests.support.code import agent_source
from tests.support.segments import spec_of
from tests.support.studies import ROOT, run, scripted, summary_of, tune

SMALL = [
    "experiment=grid_segments",
    "env=gridworld_small",
    "env.step_limit=20",
    "training.steps=200",
    "training.eval_episodes=10",
]
DYNA_Q = (ROOT / "examples/take_over/dyna_q.py").read_text()


def saving(state="{'steps': len(self.seen)}", load="self.seen = [0] * state['steps']", **parts):
    methods = (
        f"    def state_dict(self):\n        return {state}\n\n"
        f"    def load_state_dict(self, state):\n        {load}\n\n"
    )
    return agent_source(**parts).replace("    def learned(", f"{methods}    def learned(")


@pytest.fixture(scope="module")
def spec():
    return spec_of(*SMALL)


def rewritten(spec, source, parent=None):
    changes = {"agent.source": source}
    return space_of(spec).patch(parent or spec.baseline, changes, explanation="", author="llm")


def train(spec, candidates, done=0, origin=None, file=None, checks=False):
    span = Span(tuple(candidates), done, 4, origin, file, checks_loading=checks)
    return run_trial(spec.setup, Trial(candidates[-1], 3, span=span))


def state_in(file):
    return read_checkpoint(file).agent["state"].tobytes()


def test_dyna_q_takes_over_the_table_through_a_file_as_within_one_trial(spec, tmp_path):
    old, new = spec.baseline, rewritten(spec, DYNA_Q).candidate
    parent, whole, split, anew = (tmp_path / f"{name}.npz" for name in "abcd")
    train(spec, [old], file=parent)
    once = train(spec, [old, new], file=whole)
    assert train(spec, [new], 1, parent, split).metrics["score"] == once.metrics["score"]
    train(spec, [new], 1, None, anew)
    assert state_in(whole) == state_in(split) != state_in(anew)


def test_a_segment_ends_its_episode_whatever_the_observations(tmp_path):
    source = saving("[len(self.seen), self.seen[-1][4] or self.seen[-1][5]]", "pass")
    (tmp_path / "agent.py").write_text(source)
    own = [f"agent.file={tmp_path / 'agent.py'}", "training.steps=101", "proposer=none"]
    for env in ("gridworld_small", "mountaincar"):
        spec = spec_of(*SMALL[:1], f"env={env}", *SMALL[2:3], "training.eval_episodes=1", *own)
        train(spec, [spec.baseline], file=tmp_path / "left.npz")
        assert json.loads(state_in(tmp_path / "left.npz")) == [101, True]


@pytest.mark.parametrize(
    ("source", "kind", "words"),
    [
        (saving(), "exception", ["the code that it replaces", "KeyError: 'steps'"]),
        (saving(load="self.seen = [state['q']]"), "exception", ["its own", "KeyError: 'q'"]),
        (saving(load="pass"), "exception", ["took nothing over"]),
        (saving(state="self"), "exception", ["Agent is not plain data"]),
        (saving(state="'x' * 16_000_000"), "output", ["state_dict returned over 16,000,000"]),
    ],
    ids=["parent's", "own", "ignored", "object", "large"],
)
def test_the_check_says_why_a_rewrite_cannot_take_over(spec, source, kind, words, tmp_path):
    train(spec, [spec.baseline], file=tmp_path / "parent.npz")
    with pytest.raises(TrialError) as caught:
        train(spec, [rewritten(spec, source).candidate] * 2, 1, tmp_path / "parent.npz", None, True)
    assert caught.value.kind == kind and all(each in str(caught.value) for each in words)


def test_a_file_needs_the_two_methods_only_in_segments(tmp_path):
    (tmp_path / "agent.py").write_text(agent_source())
    own = ["agent=code", f"agent.file={tmp_path / 'agent.py'}", "proposer=none"]
    assert "state_dict" not in spec_of(*own).knobs[0].meaning
    with pytest.raises(BadInput, match=r"must define `def state_dict\(self\)`"):
        spec_of(*SMALL, *own)


def test_a_withdrawn_rewrite_is_trained_again_by_its_parent(spec, tmp_path):
    first = rewritten(spec, DYNA_Q)
    second = rewritten(spec, saving(), first.candidate)
    a, b, c = spec.baseline, first.candidate, second.candidate
    record = Record.start(spec)

    def cycle(number, verdict, *patches):
        for event in (
            Trained(Segment(record.incumbent, (), {})),
            events.Proposed(number, Proposal(patches), record.spent),
            events.Judged(number, verdict),
        ):
            record.apply(event, 0)

    def span(candidate, stage="confirm"):
        (trial,) = SegmentCallback().prepare_trials(tmp_path, record, stage, [Trial(candidate, 0)])
        return trial.span.schedule, trial.span.origin

    cycle(1, Verdict("accepted", "", nominee=0), first)
    cycle(2, Verdict("accepted", "", nominee=0), second)
    assert span(c) == ((c,), checkpoint_file(tmp_path, 2, b))
    assert span(a) == ((a, a), checkpoint_file(tmp_path, 1, a))  # for the guardrails
    assert span(c, "test") == ((a, b, c, c), None)
    cycle(3, Verdict("invalid", "", rollback=True))
    assert schedule(record) == (a, b, b, b)
    assert span(b) == ((b, b), checkpoint_file(tmp_path, 2, b))

    back = Candidate({**a.values, "agent.discount": 0.5})
    assert all(each.values.keys() == a.values.keys() for each in span(back, "ablation")[0])


def test_a_rewrite_is_mended_accepted_tested_from_scratch_and_resumed(tmp_path):
    # The parent learns, but plays none of it. So the rewrite, which learns no more, can only win
    # by what it takes over.
    start = str(spec_of(*SMALL).baseline.values["agent.source"])
    (tmp_path / "agent.py").write_text(
        start.replace("return values.index(max(values))", "return 0")
    )
    frozen = start.replace("values[action] += self.learning_rate *", "values[action] += 0 *")
    slip = frozen.replace('update(state["q"])', 'update(state["table"])')
    replies = scripted(tmp_path, tune({"agent.source": slip}), tune({"agent.source": frozen}))
    sizes = ["training.steps=500", "gate.screen_seeds=2", "gate.looks=[4]", "test_seeds=3"]
    own = [f"agent.file={tmp_path / 'agent.py'}", "guardrails.trap_rate.margin=1", "variants=1"]
    study = tmp_path / "study"
    summary = run(study, *SMALL, *replies, *sizes, *own, "budget.cycles=1", "segments.keep=1")

    asked, sent_back = (call.messages[-1].content for call in read_calls(study))
    assert "load_state_dict(self, state): after __init__" in asked
    assert "KeyError: 'table'" in sent_back and "the code that it replaces" in sent_back
    assert summary["cycles"][0]["verdict"] == "accepted" and summary["gain"]["mean"] > 0.2
    assert (study / "segments/seg_02/agent.py").read_text().strip() == frozen.strip()
    assert sorted(p.name[:6] for p in (study / "checkpoints").iterdir()) == ["seg_01", "seg_02"]
    assert main(["watch", str(study), "--stats", "--envs=1"]) == 0

    cut = tmp_path / "cut"
    shutil.copytree(study, cut, ignore=shutil.ignore_patterns("summary.json", "models", "seg_02*"))
    lines = (cut / "journal.jsonl").read_text().splitlines(keepends=True)
    proposed = next(n for n, line in enumerate(lines) if '"Proposed"' in line)
    (cut / "journal.jsonl").write_text("".join(lines[: proposed - 1]))
    assert main(["resume", str(cut)]) == 0
    assert summary_of(cut) == summary
