import pytest
import yaml

from llmrl.core.errors import BadInput, BadValue
from llmrl.driver.building import space_of
from llmrl.runtime.components import build, with_values
from llmrl.trainers.script.zoo import check_rollouts, trained_steps
from tests.support.studies import ROOT, spec_of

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


def entry_and_steps(*overrides):
    spec = spec_of("proposer=none", *ZOO, *overrides)
    script = build(with_values(spec.setup.agent, "agent", spec.baseline))
    written = yaml.safe_load(script.hyperparameters())["CartPole-v1"]["n_timesteps"]
    return written, trained_steps(script.zoo, script.settings)


def test_steps_are_whole_rollouts_and_within_training_steps():
    assert entry_and_steps() == (500, 512)
    assert entry_and_steps("training.steps=1000") == (896, 896)
    assert entry_and_steps("training.steps=1001", "agent.zoo.algorithm=dqn") == (1000, 1000)


def test_a_training_that_would_score_an_untrained_policy_is_refused():
    with pytest.raises(BadInput, match=r"rollouts of 128 steps(?s:.*)training\.steps=256"):
        spec_of("proposer=none", *ZOO, "training.steps=200")
    spec = spec_of("proposer=none", *ZOO, "+agent.knobs.n_envs={choices:[2,4],meaning:Copies.}")
    assert next(knob.high for knob in spec.knobs if knob.name == "agent.n_steps") == 125
    with pytest.raises(BadValue, match="rollouts of 256 steps"):
        space_of(spec).patch(spec.baseline, {"agent.n_envs": 4}, explanation="", author="")
    late = {"algorithm": "sac", "entry": {"n_timesteps": 5000, "learning_starts": 10_000}}
    with pytest.raises(BadValue, match="lower learning_starts"):
        check_rollouts(late, {}, evaluated=True)
