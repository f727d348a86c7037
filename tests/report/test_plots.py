from dataclasses import replace

import pytest
from matplotlib.image import imread

from llmrl.report.plots import save_plots
from tests.support.records import BASELINE, finished, fold, make_spec, search_events

pytestmark = pytest.mark.pictures


def test_curves_and_policies_are_drawn_and_a_name_is_not_read_as_maths(tmp_path):
    paths = save_plots(finished(make_spec(model=r"$\nonsense{$")), tmp_path)
    assert [path.name for path in paths] == ["curves.png", "policy.png"]
    assert sorted(tmp_path.iterdir()) == paths
    assert all(imread(path).std() > 0.05 for path in paths)


def test_an_environment_that_draws_no_policy_gets_only_curves(tmp_path):
    record = finished(best=BASELINE)
    record.tests[-1] = replace(record.test, drawings={})
    assert save_plots(record, tmp_path) == [tmp_path / "curves.png"]


def test_nothing_is_drawn_before_the_sealed_test(tmp_path):
    assert save_plots(fold(search_events()), tmp_path) == []
