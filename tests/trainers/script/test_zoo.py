import random
from contextlib import suppress
from dataclasses import replace

import pytest
import yaml

from llmrl.core.errors import BadInput, BadValue
from llmrl.driver.building import space_of
from llmrl.runtime.components import build, with_values
from llmrl.trainers.script.zoo import check_rollouts, read_entry, trained_steps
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
    assert next(knob.high for knob in spec.knobs if knob.name == "agent.n_steps") == 64
    with pytest.raises(BadValue, match="rollouts of 256 steps"):
        space_of(spec).patch(spec.baseline, {"agent.n_envs": 4}, explanation="", author="")
    late = {"algorithm": "sac", "entry": {"n_timesteps": 5000, "learning_starts": 10_000}}
    with pytest.raises(BadValue, match="lower learning_starts"):
        check_rollouts(late, {}, evaluated=True)


def zoo_spec(tmp_path, entries, *overrides):
    (tmp_path / "zoo.yml").write_text(yaml.safe_dump(entries))
    return spec_of("proposer=none", "agent=zoo", f"agent.zoo.file={tmp_path}/zoo.yml", *overrides)


def test_an_environment_with_no_entry_starts_from_atari_or_default(tmp_path):
    entries = {"default": {"gamma": 0.91}, "atari": {"gamma": 0.92}, "ALE/Pong-v5": {"gamma": 0.93}}
    (tmp_path / "zoo.yml").write_text(yaml.safe_dump(entries))
    wanted = {"Dock-v1": 0.91, "PongNoFrameskip-v4": 0.92, "ALE/Tennis-v5": 0.92}
    for env, gamma in (wanted | {"ALE/Pong-v5": 0.93}).items():
        assert read_entry({"env": env, "file": tmp_path / "zoo.yml"}) == {"gamma": gamma}
    with pytest.raises(BadInput, match="no `default` entry"):
        spec_of(*ZOO, "agent.zoo.env=Dock-v1")


def test_what_an_entry_leaves_to_sb3_is_a_knob_at_its_default(tmp_path):
    entries = {"default": {"policy": "MlpPolicy", "n_timesteps": 100_000}}
    own = [
        "agent.zoo.algorithm=sac",
        "agent.zoo.ranges.tau.high=0.2",
        "agent.zoo.ranges.gamma=null",
    ]
    spec = zoo_spec(tmp_path, entries, "agent.zoo.env=Dock-v1", *own)
    values = {"learning_rate": 3e-4, "batch_size": 256, "tau": 0.005}
    values |= {"train_freq": 1, "gradient_steps": 1}
    assert spec.baseline.values == {f"agent.{name}": value for name, value in values.items()}
    assert next(knob.high for knob in spec.knobs if knob.name == "agent.tau") == 0.2


@pytest.mark.parametrize(("n_steps", "batch_size"), [(32, 256), (250, 100), (100, 64)])
def test_every_variant_has_whole_minibatches_and_a_bounded_cost(tmp_path, n_steps, batch_size):
    entry = {"n_timesteps": 10**6, "n_envs": 8, "n_steps": n_steps, "batch_size": batch_size}
    spec = zoo_spec(tmp_path, {"A-v1": entry}, "agent.zoo.env=A-v1")
    space, rng, pairs = replace(space_of(spec), rule=None), random.Random(0), set()
    for _ in range(100):
        with suppress(BadValue):
            drawn = space.candidate({k.name: k.from_unit(rng.random()) for k in spec.knobs}).values
            pairs.add((drawn["agent.n_steps"], drawn["agent.batch_size"]))
            assert drawn["agent.n_epochs"] / drawn["agent.batch_size"] <= 3.01 * 10 / batch_size
    pairs.discard((n_steps, batch_size))
    assert len(pairs) > 4 and not any(steps * 8 % size for steps, size in pairs)
