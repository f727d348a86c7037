"""What every proposer must do in experiment=policy_search."""

import pytest

from llmrl.core.events import Judged
from llmrl.core.trials import Failure
from llmrl.core.watcher import Watcher
from llmrl.search.exports import summary
from llmrl.trainers.trial import run_trial
from tests.support.policies import BALANCER, prompts, script, search, spec_of, vectors
from tests.support.tasks import published

NAMES = ["policy_search", "random", "cmaes", "hybrid", "hybrid_random"]
SMALL = ["gate.screen_seeds=6", "gate.looks=[6,8]", "gate.every=60", "budget.episodes=220"]


class Killed(BaseException):
    pass


class Killer(Watcher):
    def __init__(self, events):
        self.left = events

    def event(self, event, record):
        self.left -= 1
        if not self.left:
            raise Killed


def spec_for(name, folder, *overrides):
    """MountainCar has no ceiling that would end the search early."""
    replies = [[0, 0, 0, -1, 0, 1 + step / 10, 0, 0, 0] for step in range(45)]
    return spec_of(f"proposer={name}", "env=mountaincar", *script(folder, *replies), *overrides)


@pytest.mark.parametrize("name", NAMES)
def test_a_search_that_is_killed_again_and_again_ends_the_same(tmp_path, name):
    spec = spec_for(name, tmp_path, *SMALL)
    whole = search(tmp_path / "whole", spec)
    for events in range(1, 1000, 7):
        try:
            resumed = search(tmp_path / "resumed", spec, Killer(events))
            break
        except Killed:
            continue
    assert events > 20
    assert summary(resumed) == summary(whole)
    assert prompts(tmp_path / "resumed") == prompts(tmp_path / "whole")


@pytest.mark.parametrize("name", NAMES)
def test_every_episode_is_counted_and_the_cap_holds(tmp_path, name):
    played = []

    def counting(setup, trial):
        played.append(trial)
        return run_trial(setup, trial)

    record = search(tmp_path, spec_for(name, tmp_path, *SMALL), play=counting)
    assert 100 < sum(not trial.real for trial in played) == record.episodes <= 220
    sealed = {trial.seed for trial in played if trial.real}
    assert len(sealed) == 20 and not sealed & {trial.seed for trial in played if not trial.real}


@pytest.mark.parametrize("name", ["random", "cmaes", "hybrid_random"])
@pytest.mark.parametrize("env", ["cartpole", "mountaincar_continuous"])
def test_samplers_keep_to_the_range_and_precision_and_outlive_failures(tmp_path, name, env):
    def fragile(setup, trial):
        broken = trial.candidate.values["agent.params"][0] < -0.5
        return Failure("exception", "It broke.") if broken else run_trial(setup, trial)

    shape = ["agent.param_min=-1", "agent.param_max=2", "agent.decimals=2", "agent.bias=false"]
    spec = spec_of(f"proposer={name}", f"env={env}", *shape, "budget.cycles=60")
    record = search(tmp_path, spec, play=fragile)
    entries = {entry for vector in vectors(record) for entry in vector}
    assert all(-1 <= entry <= 2 and round(entry, 2) == entry for entry in entries)
    assert any(round(entry, 1) != entry for entry in entries)
    assert any(cycle.verdict.kind == "invalid" for cycle in record.cycles)
    assert record.incumbent.values["agent.params"][0] >= -0.5


@pytest.mark.parametrize(
    ("name", "env", "score"),
    [("cmaes", "cartpole", 500), ("cmaes", "nim", 1), ("hybrid_random", "maze", 0.96)],
)
def test_an_easy_task_is_solved_and_the_search_ends_early(tmp_path, name, env, score):
    record = search(tmp_path, spec_of(f"proposer={name}", f"env={env}"))
    assert record.test.best.metrics["score"] >= score
    assert "optimum" in record.stopped.reason and record.episodes < 4000


def test_the_hybrid_credits_the_model_with_its_own_vector_only(tmp_path):
    good = search(tmp_path / "a", spec_of("proposer=hybrid", *script(tmp_path / "a", BALANCER)))
    assert good.incumbent.values["agent.params"] == tuple(BALANCER)
    assert summary(good)["confirmations"][-1]["author"] == "llm"
    assert published("cartpole").description in prompts(tmp_path / "a")[0]

    replies = script(tmp_path / "b", *["No idea."] * 10)
    alone = search(tmp_path / "b", spec_of("proposer=hybrid", *replies))
    assert alone.cycles[0].verdict.kind == "invalid"
    assert summary(alone)["confirmations"][-1]["author"] == "cmaes"


def test_a_cycle_reads_only_the_cycle_before_it(tmp_path):
    class Eraser(Watcher):
        def event(self, event, record):
            if isinstance(event, Judged) and len(record.cycles) > 3:
                vars(record.cycles[-3].proposal)["memo"] = None

    spec = spec_for("cmaes", tmp_path, "budget.cycles=80")
    assert vectors(search(tmp_path / "a", spec, Eraser())) == vectors(search(tmp_path / "b", spec))


def test_the_hybrid_asks_its_model_under_another_gate_too(tmp_path):
    gate = ["gate=sequential", "gate.screen_seeds=2", "gate.looks=[4]", "budget.cycles=1"]
    record = search(tmp_path, spec_of("proposer=hybrid", *gate, *script(tmp_path, BALANCER)))
    assert record.spent.llm_calls == 1 and len(record.cycles) == 1
    assert "best_seen" not in summary(record)
