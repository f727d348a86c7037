import itertools
import json
import random
import threading
from dataclasses import replace

import pytest

from llmrl.core.errors import BadInput, Halt, SeedIgnored
from llmrl.core.trials import Failure, Outcome
from llmrl.core.watcher import Watcher
from llmrl.llm.replay import Scripted
from llmrl.llm.tape import read_calls
from llmrl.report import race_text, study_text
from llmrl.search.exports import summary
from llmrl.search.journal import Journal
from tests.config.test_config import spec_of
from tests.support.executors import InProcess
from tests.support.own import script
from tests.support.races import LINES, Killed, Simulated, race, race_spec, rising
from tests.support.studies import scripted, stop, tune

CRASH = Failure("exit", "The script ended with status 1.")


def x_of(run):
    return run.candidate.values["agent.x"]


def is_baseline(trial):
    return trial.candidate.values["agent.x"] == 0.1


@pytest.fixture
def spec(tmp_path):
    return race_spec(tmp_path, "budget.trainings=20")


@pytest.mark.parametrize(("trainings", "workers"), [(6, 1), (7, 3), (20, 1), (40, 8), (100, 4)])
def test_the_budget_is_used_and_never_passed(tmp_path, trainings, workers):
    executor = Simulated(workers=workers)
    record = race(tmp_path / "s", race_spec(tmp_path, f"budget.trainings={trainings}"), executor)
    assert record.spent.trainings == pytest.approx(executor.lines / LINES)
    assert trainings - 2 < record.spent.trainings <= trainings
    assert len(set(executor.finished)) == len(executor.finished)
    assert {run.state for run in record.race.runs if run.sealed} == {"complete"}


def test_losers_are_stopped_and_the_winner_is_proven_on_seeds_of_its_own(tmp_path, spec):
    record = race(tmp_path / "s", spec)
    stopped = [run for run in record.race.runs if run.state == "stopped"]
    assert stopped and all(
        run.cost < 1 and x_of(run) < record.incumbent.values["agent.x"] for run in stopped
    )
    assert record.test.gain.low > 0.4 and record.test.verdict == "accepted"
    verdicts = [
        each["verdict"] for cycle in summary(record)["cycles"] for each in cycle["variants"]
    ]
    assert verdicts.count("accepted") == 1 and verdicts.count("stopped") == len(stopped)
    assert summary(race(tmp_path / "again", spec)) == summary(record)
    assert summary(Journal(tmp_path / "s", spec).record) == summary(record)


@pytest.mark.parametrize("how", ["no curve", "switched off"])
def test_a_race_needs_no_early_stopping(tmp_path, how):
    off = ["gate.early_stopping=false"] * (how == "switched off")
    spec = race_spec(tmp_path, "budget.trainings=20", *off)
    record = race(tmp_path / "s", spec, Simulated(logs=how != "no curve"))
    assert record.spent.trials == record.spent.trainings == 20 and record.test.gain.low > 0


def test_eight_workers_stay_busy_on_runs_of_uneven_length(tmp_path):
    def uneven(trial):
        lines = LINES if is_baseline(trial) else random.Random(trial.key).randint(3, 17)
        return [rising(trial)[-1]] * lines

    executor, searched = Simulated(uneven, workers=8, logs=False), []

    class Marks(Watcher):
        def progress(self, activity, done=0, total=0):
            searched.extend([len(executor.running)] * (activity == "searching"))

    race(tmp_path / "s", race_spec(tmp_path, "budget.trainings=100"), executor, Marks())
    assert sum(searched) / len(searched) >= 0.85 * 8


@pytest.mark.parametrize("seed", range(6))
def test_kills_at_random_moments_resume_within_the_cap(tmp_path, seed):
    spec, rng = race_spec(tmp_path, "budget.trainings=40"), random.Random(seed)
    executor, record = Simulated(workers=1 + seed % 3), None
    for kill in range(4):
        executor.kill_after = len(executor.busy) + rng.randint(1, 110) if kill < 3 else None
        try:
            record = race(tmp_path / "s", spec, executor)
        except Killed:
            continue
    assert record.finished and executor.lines / LINES <= record.spent.trainings + 1e-6 <= 40 + 2e-6
    assert len(set(executor.finished)) == len(executor.finished)


def test_the_models_guesses_come_first_and_are_trained_as_written(tmp_path):
    replies = scripted(
        tmp_path, tune({"agent.x": 0.777}, {"agent.x": -0.3}), tune({"agent.x": 0.5})
    )
    record = race(tmp_path / "s", race_spec(tmp_path, "budget.trainings=40", *replies))
    variants = [run for run in record.race.runs if x_of(run) != 0.1]
    assert [x_of(run) for run in variants[:2]] == [0.777, -0.3]
    assert 0.5 in map(x_of, variants) and record.spent.trainings > 38  # though the replies ran out
    later = list(read_calls(tmp_path / "s"))[1].messages[-1].content
    assert "agent.x -0.3" in later and "on 1 seed" in later


@pytest.mark.parametrize("replies", [[stop()], ["no JSON"] * 12], ids=["stop", "nonsense"])
def test_the_sampler_goes_on_without_the_model(tmp_path, replies):
    spec = race_spec(tmp_path, "budget.trainings=20", *scripted(tmp_path, *replies))
    record = race(tmp_path / "s", spec)
    assert record.spent.trainings > 18 and "a Bayesian optimizer" in study_text.claim(record)
    assert record.spent.llm_calls <= len(replies)


def test_workers_train_while_the_model_thinks_but_leave_it_its_share(tmp_path, monkeypatch):
    executor, idle, complete = Simulated(workers=2), threading.Event(), Scripted.complete

    def slow(self, request):
        while request.number == 0 and len(executor.finished) < 3:
            idle.wait(0.01)
        return complete(self, request)

    monkeypatch.setattr(Scripted, "complete", slow)
    spec = race_spec(tmp_path, "budget.trainings=20", *scripted(tmp_path, tune({"agent.x": 0.777})))
    runs = race(tmp_path / "s", spec, executor).race.runs
    assert [x_of(run) for run in runs if not run.sealed].index(0.777) == 3


@pytest.mark.parametrize("proposer", ["random", "tpe", "cmaes", "hybrid_random", "placebo"])
def test_every_other_proposer_works(tmp_path, proposer):
    record = race(
        tmp_path / "s", race_spec(tmp_path, "budget.trainings=16", f"proposer={proposer}")
    )
    authors = {patch.author for cycle in record.cycles for patch in cycle.proposal.patches}
    assert "sampler" not in authors and record.spent.trainings > 14


@pytest.mark.parametrize("proposer", ["tpe", "cmaes", "hybrid_random"])
def test_a_proposer_joins_in_once_the_baseline_is_known(tmp_path, proposer):
    spec = race_spec(tmp_path, "budget.trainings=20", f"proposer={proposer}")
    first, *later = race(tmp_path / "s", spec, Simulated(workers=3)).cycles
    assert [patch.author for patch in first.proposal.patches] == ["sampler"] * 2 and later


def test_the_rules_take_a_models_place_beside_the_sampler(tmp_path):
    knob = "agent.knobs.lr={value:0.001,low:0.0001,high:0.1,scale:log,meaning:A step}"
    own = script(tmp_path, arguments="{x} {seed} {lr}")
    spec = spec_of(*own, knob, "proposer=rules", "budget.trainings=16", "tracking.uri=null")
    patches = [p for cycle in race(tmp_path / "s", spec).cycles for p in cycle.proposal.patches]
    assert patches[0].author == "rules" and patches[0].changes["agent.lr"] > 0.001
    assert "still learning" in patches[0].explanation and "sampler" in {p.author for p in patches}


def test_where_only_code_is_open_the_model_is_asked_until_it_has_no_more(tmp_path):
    def rewrite(gain):
        arguments = "observation, action, next_observation, env_reward, signals, terminated"
        code = f"def reward({arguments}):\n    return {{'own': {gain} * env_reward}}\n"
        return json.dumps(
            {"action": "rewrite", "explanation": "x", "variants": [{"rewards.source": code}]}
        )

    replies = scripted(tmp_path, rewrite(2), rewrite(3), rewrite(4))
    spec = spec_of("budget.trainings=40", "rewards=code", "tune=[rewards.source]", *replies)
    executor = InProcess(lambda _, t: Outcome(dict.fromkeys(spec.problem.metrics, 0.0), 0))
    record = race(tmp_path / "s", spec, executor)
    assert len({run.candidate.id for run in record.race.runs}) == 4


def test_with_no_search_only_the_baseline_trains(tmp_path):
    record = race(tmp_path / "s", race_spec(tmp_path, "budget.trainings=20", "proposer=none"))
    assert set(map(x_of, record.race.runs)) == {0.1} and "no search" in study_text.claim(record)


def test_a_raised_cap_pays_for_a_stricter_test_on_new_seeds(tmp_path, spec):
    executor = Simulated(lambda trial: [random.Random(trial.key).gauss(0, 1)] * LINES)
    first = race(tmp_path / "s", spec, executor).test
    assert race(tmp_path / "s", spec, executor, trainings=21).tests == [
        first
    ]  # too few for another
    record = race(tmp_path / "s", spec, executor, trainings=50)
    assert [test.confidence for test in record.tests] == [0.95, 0.975]
    assert "97.5% interval" in study_text.claim(record) and 48 < record.spent.trainings <= 50
    assert len(set(executor.finished)) == len(executor.finished)


def test_what_is_proven_is_not_tested_again(tmp_path):
    choice = "agent.knobs.x={value:0.1,kind:choice,choices:[0.1,0.9],low:0,high:1}"
    spec = race_spec(tmp_path, "budget.trainings=12", choice)
    first = race(tmp_path / "s", spec).test
    record = race(tmp_path / "s", spec, trainings=30)
    assert first.verdict == "accepted" and record.tests == [first] and record.test == first


def test_a_cap_raised_in_mid_test_does_not_change_that_test(tmp_path, spec):
    whole, executor = race(tmp_path / "whole", spec, counted := Simulated()), Simulated()
    executor.kill_after = len(counted.busy) - 15
    with pytest.raises(Killed):
        race(tmp_path / "s", spec, executor)
    assert race(tmp_path / "s", spec, trainings=30).tests[0] == whole.test


def test_a_failure_costs_its_share_and_is_no_score(tmp_path, spec):
    def crashing(trial):
        return [5.0, 5.0, CRASH] if trial.candidate.values["agent.x"] > 0.5 else rising(trial)

    record = race(tmp_path / "s", spec, Simulated(crashing))
    assert {run.cost for run in record.race.runs if run.failure} == {0.2}
    assert record.incumbent.values["agent.x"] <= 0.5 and record.spent.trainings <= 20


def test_a_passing_fault_in_the_test_does_not_lose_the_winner(tmp_path, spec):
    hiccups = [CRASH]

    def flaky(trial):
        return (
            [hiccups.pop()] if trial.real and hiccups and not is_baseline(trial) else rising(trial)
        )

    record = race(tmp_path / "s", spec, Simulated(flaky))
    assert record.test.verdict == "accepted" and summary(record)["retries"]["total"] == 1


def test_a_test_that_is_cut_short_has_even_arms_and_says_so(tmp_path, spec):
    polls = itertools.count()

    def flaky(trial):
        first_try = trial.real and not is_baseline(trial) and next(polls) < LINES
        return [*rising(trial)[:-1], CRASH] if first_try else rising(trial)

    executor = Simulated(flaky, logs=False)
    record = race(tmp_path / "s", spec, executor)
    assert record.test.baseline.seeds == record.test.best.seeds == 2
    assert "too little for all 3 seeds" in dict(race_text.result_rows(record))["test"]


def test_a_finalist_that_keeps_failing_gives_way_to_the_baseline(tmp_path, spec):
    executor = Simulated(lambda t: [CRASH] if t.real and not is_baseline(t) else rising(t))
    record = race(tmp_path / "s", spec, executor)
    assert record.incumbent == spec.baseline and record.test.verdict == "rejected"


def test_a_broken_machine_pauses_the_race_and_condemns_no_variant(tmp_path, spec):
    executor = Simulated()
    executor.train = lambda trial: [CRASH] if len(executor.finished) >= 3 else rising(trial)
    with pytest.raises(Halt, match="The baseline cannot run"):
        race(tmp_path / "s", spec, executor)
    record = race(tmp_path / "s", spec)
    assert record.finished and "failed" not in {run.state for run in record.race.runs}


def test_a_finalist_that_measures_worse_is_not_handed_on(tmp_path):
    def lucky(trial):
        return [score - 5 * (trial.real and not is_baseline(trial)) for score in rising(trial)]

    # Its good runs in the search widen the interval, so proving the loss takes more seeds.
    spec = race_spec(tmp_path, "budget.trainings=30", "test_seeds=8")
    record = race(tmp_path / "s", spec, Simulated(lucky))
    assert record.incumbent == spec.baseline and record.test.finalist.gain.high < 0
    assert "made things worse" in study_text.claim(record)


def test_a_guardrail_holds_in_the_search_and_in_the_test(tmp_path):
    class Risky(Simulated):
        def metrics(self, trial):
            x = trial.candidate.values["agent.x"]
            return {"risk": float(x > 0.6 or (self.hidden and trial.real and x != 0.1))}

    rail = ["+agent.metrics.risk=risk", "guardrails.risk={goal:minimize,margin:0.1}"]
    spec, found = race_spec(tmp_path, "budget.trainings=20", *rail), {}
    for hidden in (False, True):
        executor = Risky()
        executor.hidden = hidden
        found[hidden] = race(tmp_path / str(hidden), spec, executor)
    assert 0.1 < found[False].incumbent.values["agent.x"] <= 0.6
    assert found[True].incumbent == spec.baseline and "risk" in found[True].test.note


@pytest.mark.parametrize(("trainings", "most"), [(40, 4), (8, 8)])
def test_one_run_repeated_is_refused(tmp_path, trainings, most):
    executor = Simulated(lambda trial: rising(replace(trial, seed=0)))
    with pytest.raises(SeedIgnored):
        race(tmp_path / "s", race_spec(tmp_path, f"budget.trainings={trainings}"), executor)
    assert len(executor.finished) <= most


def test_a_leader_whose_seeds_happen_to_agree_is_not_refused(tmp_path):
    executor = Simulated(lambda t: rising(t if is_baseline(t) else replace(t, seed=0)))
    assert race(tmp_path / "s", race_spec(tmp_path, "budget.trainings=30"), executor).finished


def test_a_cap_on_steps_sizes_it_too(tmp_path):
    steps = ["training.steps=1000", "+agent.variables.STEPS='{steps}'", "budget.env_steps=20000"]
    spec = race_spec(tmp_path, "gate=race", *steps)
    assert 18_000 < race(tmp_path / "s", spec).spent.env_steps <= 20_000


def test_minutes_and_workers_size_it_too(tmp_path, monkeypatch):
    executor = Simulated(workers=2)
    monkeypatch.setattr(Journal, "seconds", property(lambda _: float(len(executor.busy))))
    record = race(tmp_path / "s", race_spec(tmp_path, "gate=race", "budget.minutes=4"), executor)
    assert 200 < record.seconds <= 240 and record.spent.trainings > 36 and record.test.gain.low > 0


@pytest.mark.parametrize(
    ("overrides", "gate"),
    [
        (["budget.trainings=40"], "race"),
        (["budget.trainings=400", "gate=sequential"], "sequential"),
        ([], "sequential"),
    ],
)
def test_a_cap_on_trainings_chooses_the_race_unless_a_gate_is_named(tmp_path, overrides, gate):
    assert race_spec(tmp_path, "proposer=random", *overrides).choices["gate"] == gate


@pytest.mark.parametrize(
    ("overrides", "said"),
    [
        (["budget.trainings=5"], "at least budget.trainings=6"),
        (["budget.trainings=20", "test_seeds=10"], "test_seeds=null"),
        (["budget.trainings=5000"], "gate=sequential"),
        (["budget.trainings=10", "gate=short", "proposer=tpe"], "Use gate=race"),
        (["gate=short"], "the race's own"),
        (["budget.trainings=20", "objective.metric=worst_quartile_score"], "many seeds"),
    ],
)
def test_a_race_that_cannot_work_is_refused(tmp_path, overrides, said):
    with pytest.raises(BadInput, match=said):
        race_spec(tmp_path, *overrides)


def test_the_cap_holds_under_another_gate_too(tmp_path):

    few = ["gate=short", "test_seeds=3", "proposer=random", "budget.trainings=45"]
    executor = InProcess(lambda _, trial: Outcome({"score": rising(trial)[-1]}, 0))
    record = race(tmp_path / "s", race_spec(tmp_path, *few), executor)
    assert record.cycles and record.spent.trials == record.spent.trainings <= 45
    assert "budget.trainings=45" in record.stopped.reason


def test_a_raise_too_small_for_a_larger_test_spends_nothing(tmp_path):
    spec = race_spec(tmp_path, "budget.trainings=8")
    first = race(tmp_path / "s", spec).spent.trainings
    record = race(tmp_path / "s", spec, trainings=12)
    assert (record.spent.trainings, len(record.tests)) == (first, 1)
    assert record.stopped.reason == "another test would take 6 trainings"
