"""A learning curve beside a score that is one final value."""

from dataclasses import replace

import pytest

from llmrl.cli.init.config_text import spec_of
from llmrl.core.errors import BadInput
from llmrl.core.trials import Trial
from llmrl.trainers.report import Report
from llmrl.trainers.script.curve import curve_source, not_the_trainings
from llmrl.trainers.script.results import curve_so_far
from llmrl.trainers.trial import run_trial
from tests.support.logs import leave, lines, monitor, script_of

PRINTED = lines(*({"step": n, "loss": 9, "return": n, "best_return": 7} for n in (1, 2)))
EVALUATION = {"evaluation/monitor.csv": monitor(0, [8, 9])}


@pytest.mark.parametrize(
    ("files", "curve", "values"),
    [
        ({"stdout.txt": PRINTED}, "auto", [1, 2]),
        ({"stdout.txt": PRINTED, "0.monitor.csv": monitor(0, [3, 4])}, "auto", [3, 4]),
        ({"stdout.txt": "loss: 2\nloss: 1\nscore: 3\n"}, "auto", None),
        ({"stdout.txt": PRINTED}, None, None),
        ({"log.csv": "cost\n5\n4\n"}, {"results": "log.csv", "score": "-cost"}, [-5, -4]),
        ({"stdout.txt": "got 5\ngot 6\n"}, {"score": "r", "regex": r"got (\S+)"}, [5, 6]),
    ],
)
def test_the_curve_beside_an_evaluation_is_the_trainings(tmp_path, files, curve, values):
    leave(tmp_path, files | EVALUATION)
    script = replace(script_of("stdout"), evaluate=["python"], curve=curve)
    foreign = not_the_trainings(script, tmp_path)
    source = curve_source(script, foreign, tmp_path)
    assert (source and [value for _, value in curve_so_far(source, tmp_path, foreign)]) == values


@pytest.mark.parametrize("curve", ["return", {"name": "r"}, {"score": "r", "results": "../a.csv"}])
def test_a_curve_that_names_no_series_of_the_trial_is_refused(curve):
    with pytest.raises(BadInput, match=r"agent\.curve"):
        replace(script_of("stdout"), curve=curve)


class Heard(Report):
    live = True

    def __init__(self):
        self.points = []

    def __call__(self, step, metrics):
        self.points.append((step, metrics["score"]))


def test_a_trial_with_an_evaluation_reports_its_trainings_curve(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    leave(tmp_path, {"train.py": f"print({PRINTED!r})", "score.py": "print('score: 50')"})
    spec = spec_of(
        "defaults: [{override /agent: script}]\n"
        "agent:\n  command: '{python} -S train.py {seed}'\n"
        "  evaluate: '{python} -S score.py {trained}'"
    )
    found = run_trial(spec.setup, Trial(spec.baseline, 0), heard := Heard())
    assert heard.points == [(1, 1), (2, 2)]
    assert (found.curve[0], found.curve[-1], found.metrics["score"]) == (1, 2, 50)
