"""Deep agents take the spaces that people have, and each of their settings takes effect."""

import zipfile

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from llmrl.core.errors import BadInput
from llmrl.core.trials import Trial
from llmrl.trainers import playback
from llmrl.trainers.learners import learner_for
from llmrl.trainers.trial import plan_trial, run_trial
from tests.support.studies import spec_of

sb3 = pytest.importorskip("stable_baselines3")
torch = pytest.importorskip("torch")

SMALL = "+agent.kwargs.buffer_size=99"
READINGS = Box(90, 110, (3,))
SPACES = {
    "started": (Discrete(4, start=3), Discrete(3, start=-1)),
    "scalars": (Box(-1, 1, ()), Box(-2, 2, ())),
    "grids": (MultiDiscrete([[2, 3]] * 2), MultiDiscrete([2, 3], start=[5, -1])),
    "nested": (
        Tuple([Discrete(2), Dict(angle=Box(0, 1, ()), view=Box(0, 255, (7, 7, 3), np.uint8))]),
        MultiBinary((2, 2)),
    ),
    "colour": (Box(0, 255, (36, 40, 3), np.uint8), Discrete(2)),
    "grey": (Box(0, 255, (36, 36), np.uint8), Discrete(2)),
    "depth": (Box(0, 1, (36, 36, 1)), Discrete(2)),
    "camera": (Dict(view=Box(0, 255, (36, 36, 3), np.uint8), arm=READINGS), Discrete(2)),
    "readings": (READINGS, Box(-1, 1, (1,))),
}


class Strict(gymnasium.Env):
    """It pays 100 a step for 4 steps, plus what a continuous action adds."""

    def __init__(self, kind):
        self.observation_space, self.action_space = SPACES[kind]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(1000)))
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.steps += 1
        extra = float(np.sum(action)) if isinstance(self.action_space, Box) else 0
        return self.observation_space.sample(), 100 + extra, self.steps == 4, False, {}


@pytest.fixture(autouse=True)
def threads_restored():
    before = torch.get_num_threads()
    yield
    torch.set_num_threads(before)


def spec_for(agent, kind, *more):
    quick = ["agent.n_epochs=1"] if agent == "ppo" else ["agent.learning_starts=108"]
    env = ["env=custom", f"env.entry_point={__name__}:Strict", f"+env.kwargs.kind={kind}"]
    sizes = ["training.steps=112", "training.eval_episodes=2", "agent.batch_size=16"]
    return spec_of(f"agent={agent}", "proposer=none", *env, *sizes, *quick, *more)


@pytest.mark.parametrize(
    ("agent", "kind", "more", "cnn"),
    [
        ("dqn", "started", [], False),
        ("sac", "scalars", ["agent.normalize_observations=true"], False),
        ("ppo", "grids", [], False),
        ("ppo", "nested", ["agent.normalize_observations=true"], False),
        ("dqn", "colour", [SMALL], True),
        ("dqn", "colour", ["agent.policy=MlpPolicy", "agent.normalize_rewards=true", SMALL], False),
        ("ppo", "grey", [], True),
        ("ppo", "depth", [], True),
        (
            "dqn",
            "camera",
            ["agent.normalize_observations=true", SMALL],
            True,
        ),
    ],
)
def test_it_trains_and_acts_within_the_environments_own_spaces(tmp_path, agent, kind, more, cnn):
    spec = spec_for(agent, kind, *more)
    outcome = run_trial(spec.setup, Trial(spec.baseline, 0, model_file=tmp_path / "model.zip"))
    assert outcome.metrics["score"] == pytest.approx(400, abs=8) and outcome.env_steps == 120
    layers = getattr(sb3, agent.upper()).load(tmp_path / "model.zip").policy.modules()
    assert any(isinstance(layer, torch.nn.Conv2d) for layer in layers) == cnn


def test_the_network_is_the_one_that_is_named():
    named = "+agent.kwargs.policy_kwargs={net_arch:[8,8,8],optimizer_class:th.optim.RMSprop}"
    knob = "+agent.knobs.activation={kind:choice,choices:[tanh,leaky_relu],meaning:Hidden}"
    spec = spec_for("ppo", "readings", "agent.activation=leaky_relu", named, knob)
    assert "agent.first_layer" not in spec.baseline.values
    with learner_for(plan_trial(spec.setup, Trial(spec.baseline, 0))) as learner:
        policy = learner.model.policy
    assert [type(layer) for layer in policy.mlp_extractor.policy_net][1::2] == [
        torch.nn.LeakyReLU
    ] * 3
    assert isinstance(policy.optimizer, torch.optim.RMSprop)


@pytest.mark.parametrize("agent", ["ppo", "td3_bc"])
def test_copies_share_the_steps_and_statistics_go_wherever_the_weights_do(tmp_path, agent):
    normal = ["agent.normalize_observations=true", "agent.normalize_rewards=true"]
    copies = 4 if agent == "ppo" else 1
    spec, file = spec_for(agent, "readings", f"agent.n_envs={copies}", *normal), tmp_path / "m.zip"
    setup, trial = spec.setup, Trial(spec.baseline, 0, model_file=file)
    outcome = run_trial(setup, trial)
    assert outcome.env_steps == 120 and 390 < min(outcome.curve) <= max(outcome.curve) < 410
    again, loaded = (
        [*playback.episode_stats(setup, spec.baseline, 0, 2, saved)] for saved in (None, file)
    )
    assert again == loaded

    with (
        learner_for(plan_trial(setup, trial)) as first,
        learner_for(plan_trial(setup, trial)) as second,
    ):
        first.resume(None)
        first.train(1)
        assert (first.model.n_envs, len(first.env.episodes)) == (copies, 28)
        second.resume(first.checkpoint())
        seen, normalizer = np.float32([95, 100, 105]), second.model.get_vec_normalize_env()
        action = second.model.predict(normalizer.normalize_obs(seen), deterministic=True)[0]
        assert first.policy().act(seen) == second.policy().act(seen) == action
        assert normalizer.obs_rms.mean == pytest.approx([100] * 3, abs=5)
        assert normalizer.ret_rms.var == first.model.get_vec_normalize_env().ret_rms.var > 100

    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    with zipfile.ZipFile(file) as archive:
        pickled = archive.extract("vecnormalize.pkl", tmp_path)
    users = VecNormalize.load(pickled, DummyVecEnv([lambda: Strict("readings")]))
    assert (users.obs_rms.mean == normalizer.obs_rms.mean).all()
    plain = spec_for(agent, "readings")
    with pytest.raises(BadInput, match=r"needs agent\.normalize_observations=true"):
        next(playback.episode_stats(plain.setup, plain.baseline, 0, 1, file))


def test_the_logged_success_rate_counts_only_the_last_step_if_asked():
    clock = ["env=custom", "env.entry_point=tests.envs.test_info:Clock", "+env.kwargs.kind=passing"]
    short = ["proposer=none", "agent=ppo", "agent.n_epochs=1", "training.steps=100"]
    for way, rate in (("any", 1), ("last", 0)):
        spec = spec_of(*clock, *short, "training.eval_episodes=1", f"env.info.is_success={way}")
        found = run_trial(spec.setup, Trial(spec.baseline, 0))
        assert {*found.logged["success_rate"]} == {found.metrics["success_rate"]} == {rate}
