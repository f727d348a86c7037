import re
from types import SimpleNamespace

from llmrl.search.race.outlook import reach
from llmrl.search.race.runs import Run
from llmrl.search.race.split import split


def test_a_steady_leader_does_not_make_the_test_look_more_powerful_than_it_may_be():
    scores = [
        ("baseline", 0.2),
        ("poor", 0.5),
        ("leader", 0.70),
        ("leader", 0.71),
        ("leader", 0.72),
    ]
    runs = [Run(name, {}, state="complete", score=score) for name, score in scores]
    words = reach(SimpleNamespace(tests=[]), runs, split(40))
    low, high = map(float, re.search(r"about (\S+) to (\S+),", words).groups())
    assert low < 0.05 and high > 0.4
