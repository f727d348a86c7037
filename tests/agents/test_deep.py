from dataclasses import replace

import gymnasium
import pytest

from llmrl.cli.main import main
from llmrl.config.composing import compose, hydra_app
from llmrl.config.resolving import resolve
from llmrl.core.trials import Trial
from llmrl.trainers.trial import plan_trial, run_trial
from tests.support.studies import ROOT, run, scripted, summary_of, tune

sb3 = pytest.importorskip("stable_baselines3")
torch = pytest.importorskip("torch")


@pytest.fixture(autouse=True)
def threads_restored():
    before = torch.get_num_threads()
    yield
    torch.set_num_threads(before)


def spec_of(*overrides):
    quick = ["proposer=none", "tracking.uri=null", "training.eval_episodes=1"]
    with hydra_app() as hydra:
        return resolve(*compose(hydra.config_loader, [*quick, *overrides]))


@pytest.mark.parametrize(
    ("name", "env", "steps"),
    [
        ("PPO", "CartPole-v1", 2048),
        ("DQN", "CartPole-v1", 200),
        ("SAC", "Pendulum-v1", 110),
        ("TD3", "Pendulum-v1", 110),
    ],
)
def test_the_defaults_train_the_very_weights_that_bare_sb3_does(tmp_path, name, env, steps):
    spec = spec_of(f"agent={name.lower()}", "env=gym", f"env.id={env}", f"training.steps={steps}")
    trial = Trial(spec.baseline, 7, model_file=tmp_path / "model.zip")
    outcome = run_trial(spec.setup, trial)
    assert outcome.env_steps == steps + outcome.metrics["length"] and len(outcome.curve) == 20
    kind, seed = getattr(sb3, name), plan_trial(spec.setup, trial).agent_seed
    bare = kind("MlpPolicy", gymnasium.make(env), seed=seed)
    untrained = bare.policy.parameters_to_vector()
    trained = bare.learn(steps).policy.parameters_to_vector()
    ours = kind.load(trial.model_file).policy.parameters_to_vector()
    assert (ours == trained).all() and (ours != untrained).any()


def test_it_trains_on_the_rewards_within_its_steps_and_is_scored_on_the_environment():
    shaping = ["rewards=hprs", f"rewards.spec={ROOT}/examples/frozenlake.hprs.yaml"]
    settings = ["agent=ppo", "env=frozenlake", "training.steps=300", "agent.n_steps=128"]
    plain, shaped = (
        run_trial(spec.setup, Trial(spec.baseline, 1))
        for spec in (spec_of(*settings), spec_of(*settings, *shaping, "rewards.scale=100"))
    )
    assert shaped.env_steps - shaped.metrics["length"] == 256
    assert min(shaped.terms["safety"]) < -100 and shaped.metrics["score"] in (0, 1)
    assert replace(shaped, terms={}, training_reward=0) != replace(plain, terms={})


def test_a_study_saves_its_winner_and_watch_plays_it(tmp_path, capsys):
    settings = ["agent=dqn", "env=cartpole", "training.steps=200", "training.eval_episodes=1"]
    gate = ["gate=short", "gate.screen_seeds=2", "gate.looks=[2]", "budget.cycles=1"]
    settings += ["agent.normalize_observations=true", "agent.n_envs=2"]
    replies = scripted(tmp_path, tune({"agent.learning_rate": 0.005}))
    run(tmp_path / "study", *settings, *gate, *replies, "test_seeds=2")
    tape = (tmp_path / "study/tape.jsonl").read_text()
    assert "lasts 200 environment steps" in tape and "episode_length: " in tape
    assert "train/loss: " in tape and "fps" not in tape
    model = sb3.DQN.load(tmp_path / "study/best_model.zip")
    best = summary_of(tmp_path / "study")["best"]["values"]
    assert (model.num_timesteps, model.learning_rate) == (200, best["agent.learning_rate"])
    assert (tmp_path / "study/vecnormalize.pkl").exists()
    capsys.readouterr()
    assert main(["watch", str(tmp_path / "study"), "--stats", "--envs=1"]) == 0
    assert "Training it again" not in (shown := capsys.readouterr().out) and "mean reward" in shown


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("agent=td3 env=cartpole", "Use agent=ppo or agent=dqn."),
        ("agent=ppo env=cartpole agent.policy=CnnPolicy", "needs an image of 36 by 36"),
        ("agent=ppo env=frozenlake agent.normalize_observations=true", "would do nothing"),
        ("agent=ppo agent.activation=rleu", "Did you mean relu?"),
        ("agent=ppo +agent.kwargs.n_envs=4", "Set agent.n_envs."),
        ("agent=ppo +agent.kwargs.tensorboard_log=tb", "would do nothing"),
        ("agent=ppo agent.first_layer=32 +agent.kwargs.policy_kwargs.net_arch=[8]", "do nothing"),
        ("agent=ppo agent.gamma=0.9", "agent.discount"),
        ("agent=ppo +agent.kwargs.max_grad=1", "Did you mean max_grad_norm?"),
        ("agent=ppo +agent.kwargs.policy=Mlp", "PPO cannot be built"),
        ("agent=ppo training.episodes=10", "Set training.steps"),
        ("training.steps=1000", "Use training.episodes."),
    ],
)
def test_what_cannot_work_is_refused_at_the_start(overrides, message, capsys):
    assert main(["check", "proposer=none", *overrides.split()]) == 2
    assert message in capsys.readouterr().err
