import pytest

from llmrl.core.errors import BadInput
from tests.app.test_config import spec_of
from tests.support.studies import ROOT

ZOO = ["agent=zoo", "agent.zoo.env=CartPole-v1", f"agent.zoo.file='{ROOT}/tests/fixtures/zoo.yml'"]


@pytest.mark.parametrize(
    "override",
    [
        "+agent.zoo.ranges.n_envs={choices:[1,2,4]}",
        "+agent.zoo.ranges.n_envs={high:4}",
        "+agent.zoo.ranges.n_envs=3",
        "agent.zoo.ranges.gamma.low=abc",
        "agent.zoo.ranges=3",
    ],
)
def test_what_is_not_a_range_is_refused(override):
    with pytest.raises(BadInput, match=r"agent\.zoo\.ranges"):
        spec_of("proposer=none", *ZOO, override)


def test_a_choice_among_the_knobs_starts_from_the_entry():
    spec = spec_of("proposer=none", *ZOO, "+agent.knobs.n_envs={choices:[1,2,4],meaning:Copies.}")
    assert spec.baseline.values["agent.n_envs"] == 2
