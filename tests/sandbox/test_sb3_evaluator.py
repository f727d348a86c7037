"""The evaluator that `init` writes acts as the saved model does, and runs none of its code."""

import base64
import json
import os
import pickle
import runpy
import sys
import zipfile
from importlib import resources
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest

sb3 = pytest.importorskip("stable_baselines3")
torch = pytest.importorskip("torch")

SMALL = {"net_arch": [5, 7], "activation_fn": torch.nn.ELU}


@pytest.fixture(scope="module")
def evaluator():
    file = resources.files("llmrl.sandbox") / "starters" / "evaluate_sb3.py.txt"
    return SimpleNamespace(**runpy.run_path(str(file)))


@pytest.mark.parametrize(
    ("algorithm", "task", "options"),
    [
        ("PPO", "CartPole-v1", {"policy_kwargs": {"net_arch": {"pi": [3], "vf": [4]}}}),
        ("PPO", "Pendulum-v1", {"use_sde": True, "learning_rate": lambda left: left / 100}),
        ("A2C", "FrozenLake-v1", {}),
        ("DQN", "CartPole-v1", {"buffer_size": 1}),
        ("SAC", "Pendulum-v1", {"buffer_size": 1}),
        ("TD3", "Pendulum-v1", {"buffer_size": 1}),
    ],
)
def test_it_acts_as_the_saved_model_does(evaluator, tmp_path, algorithm, task, options):
    env = gymnasium.make(task)
    options = {"policy_kwargs": dict(SMALL), **options}
    model = getattr(sb3, algorithm)("MlpPolicy", env, seed=0, device="cpu", **options)
    model.save(tmp_path / "model.zip")
    policy = evaluator.load_policy(tmp_path / "model.zip", env)
    for observation in (env.reset(seed=seed)[0] for seed in range(10)):
        ours, theirs = (
            each.predict(observation, deterministic=True)[0] for each in (policy, model)
        )
        assert np.array_equal(ours, theirs)
    with pytest.raises(SystemExit, match="observation_space has shape"):
        evaluator.load_policy(tmp_path / "model.zip", gymnasium.make("Acrobot-v1"))


def test_it_normalizes_as_the_training_did_and_runs_no_pickled_code(
    evaluator, tmp_path, monkeypatch, capsys
):
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    env = VecNormalize(make_vec_env("Pendulum-v1", seed=0), clip_obs=1.5)
    sb3.PPO("MlpPolicy", env, n_steps=64, n_epochs=1, seed=0).learn(64).save(tmp_path / "a.zip")
    env.extra = Payload()
    env.save(tmp_path / "statistics.pkl")
    with (
        zipfile.ZipFile(tmp_path / "a.zip") as old,
        zipfile.ZipFile(tmp_path / "b.zip", "w") as new,
    ):
        data = json.loads(old.read("data"))
        data["policy_class"][":serialized:"] = base64.b64encode(pickle.dumps(Payload())).decode()
        new.writestr("data", json.dumps(data))
        new.writestr("policy.pth", old.read("policy.pth"))
    (tmp_path / "a.zip").unlink()

    seen = env.get_original_obs()[0] + 0.3
    normalized = evaluator.load_normalizer(evaluator.latest(tmp_path, evaluator.is_normalizer))
    assert np.array_equal(normalized(seen), env.normalize_obs(seen))
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path), "3", "--env=Pendulum-v1", "--episodes=1"])
    evaluator.main()
    result = json.loads(capsys.readouterr().out)
    assert result["length"] == 200 and result["score"] < -100  # the environment's own reward
    assert not (tmp_path / "ran").exists()
