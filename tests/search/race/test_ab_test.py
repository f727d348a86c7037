import random
import re
from dataclasses import replace

import pytest

from llmrl.config.ab import _words
from llmrl.core import events
from llmrl.core.candidates import Candidate
from llmrl.core.spec import Sides
from llmrl.core.watcher import Watcher
from llmrl.driver.opening import make_study
from llmrl.report.ab_text import answer
from llmrl.report.console.terminal import Terminal
from llmrl.search.journal import Journal
from llmrl.search.race.ab import ABTest, looks
from tests.support.races import Killed, Simulated, race_spec


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    spec = race_spec(tmp_path_factory.mktemp("project"), "budget.trainings=16")
    b = Candidate({**spec.baseline.values, "side": "B"})
    return replace(spec, sides=Sides("A", "B", spec.setup, b))


def compared(folder, spec, executor, **raised):
    journal = Journal(folder, spec)
    if raised:
        journal.add(events.BudgetRaised(replace(journal.record.budget, **raised)))
    runner = make_study(folder, journal, spec.budget, executor, Watcher()).runner
    ABTest(journal, lambda _: runner, Watcher()).run()
    return answer(journal.record)


def apart(gain):
    return lambda t: [gain * ("side" in t.candidate.values) + random.Random(t.key).gauss(0, 1)]


@pytest.mark.parametrize("most", [3, 4, 5, 20, 500])
def test_the_looks_share_out_the_error_rate(most):
    assert sum(looks(most).values()) == pytest.approx(1) and max(looks(most)) == most
    assert min(looks(2 * most, had=most)) > most


def test_an_open_answer_goes_on_from_the_same_runs_at_a_stricter_level(tmp_path, spec):
    executor = Simulated(apart(0))
    assert compared(tmp_path, spec, executor)["verdict"] == "unsettled"
    found = compared(tmp_path, spec, executor, trainings=24)
    assert (found["seeds"], found["confidence"], len(executor.finished)) == (12, 0.975, 24)


def test_a_clear_answer_is_final(tmp_path, spec):
    first = compared(tmp_path, spec, Simulated(apart(-20)))
    assert (first["verdict"], first["trainings"]) == ("worse", 8)
    assert compared(tmp_path, spec, Simulated(), trainings=100) == first


def test_equal_programs_are_told_at_the_first_look(tmp_path, spec):
    found = compared(tmp_path, spec, Simulated(lambda t: [random.Random(t.seed).random()]))
    assert (found["verdict"], found["trainings"]) == ("same", 8)


def test_a_kill_repeats_no_finished_training(tmp_path, spec):
    executor = Simulated(apart(0), workers=2)
    executor.kill_after = 3
    with pytest.raises(Killed):
        compared(tmp_path, spec, executor)
    executor.kill_after = None
    assert compared(tmp_path, spec, executor)["trainings"] <= 16
    assert len(set(executor.finished)) == len(executor.finished) >= 14


def test_a_side_is_split_outside_quotes_and_brackets():
    side = """a=1  b='x y' c=[1, 2] d={e: "f g"}"""
    assert _words(side) == ["a=1", "b='x y'", "c=[1, 2]", 'd={e: "f g"}']


@pytest.mark.parametrize("changes", [{}, {"agent.x": 0.75}])
def test_the_result_lists_only_settings_as_changes(spec, tmp_path, capsys, changes):
    b = Candidate({**spec.sides.candidate.values, **changes})
    spec = replace(spec, sides=replace(spec.sides, candidate=b))
    compared(tmp_path, spec, Simulated(apart(9)))
    Terminal().result(Journal(tmp_path, spec).record)
    rows = re.findall(r"(?m)^(?:changes)? +(\S+) (?:\S+ -> )?\S+$", capsys.readouterr().out)
    assert rows == [*changes]
