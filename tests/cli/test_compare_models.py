import base64
import csv
import json
import pickle
import shutil
import zipfile

import gymnasium as gym
import pytest
from PIL import Image
from scipy.stats import binomtest

from llmrl.cli.main import main
from llmrl.core.seeds import stream_seed
from llmrl.report.model_comparison import rate_interval
from tests.support.studies import GOOD, ROOT, contents, run, scripted, tune

MAZE = ["experiment=policy_search", "proposer=none", "env=maze"]


@pytest.fixture(scope="module")
def mazes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mazes")
    run(folder / "solved", *MAZE, "agent.params=[1,0,0,1,0,0,2,2,0]")
    run(folder / "=stuck", *MAZE, "agent.params=[0,0,0,0,0,0,0,0,0]")
    return folder


def compare(*arguments, status=0):
    assert main(["compare", "--models", *map(str, arguments)]) == status


def rows(folder):
    with (folder / "compare_models.csv").open() as file:
        return {row["name"]: row for row in csv.DictReader(file)}


@pytest.mark.pictures
def test_agents_are_told_apart_and_their_studies_are_only_read(mazes, tmp_path):
    before = contents(mazes)
    compare(mazes, "--episodes=5", "--out", tmp_path)
    solved, stuck = (rows(tmp_path)[f"{name} baseline"] for name in ("solved", "'=stuck"))
    assert (solved["success_rate"], solved["timeout_rate"]) == ("1.0", "0.0")
    assert solved["mean_steps_success"] == solved["mean_steps"]
    assert (stuck["success_rate"], stuck["timeout_rate"]) == ("0.0", "1.0")
    assert stuck["mean_reward_success"] == stuck["collision_rate"] == ""
    with Image.open(tmp_path / "compare_models_bars.png") as chart:
        assert chart.width > chart.height
    assert contents(mazes) == before


def test_every_study_plays_the_same_episodes_under_its_own_rewards(tmp_path, capsys):
    robot = ["env=warehouse", "agent=steering", "proposer=none", "test_seeds=2"]
    robot += ["training.eval_episodes=1"]
    spec = f"rewards.spec='{ROOT / 'examples/warehouse.hprs.yaml'}'"
    run(tmp_path / "plain", *robot, "seed=1")
    run(tmp_path / "shaped", *robot, "seed=2", "rewards=hprs", spec)
    capsys.readouterr()
    compare(tmp_path, "--episodes=4")
    assert ": playing 4 episodes" in "".join(capsys.readouterr())  # a planner has no training
    plain, shaped = rows(tmp_path).values()
    differing = {key for key in plain if plain[key] != shaped[key]}
    assert differing == {"name", "mean_reward", "mean_reward_success", "rewards", "settings"}
    assert shaped["settings"] == "none rewards=hprs seed=2"
    rates = float(plain["success_rate"]) - float(plain["collision_rate"])
    assert float(plain["mean_reward"]) == float(plain["mean_score"]) == rates


def test_a_winner_stands_beside_its_baseline_and_names_its_proposer(tmp_path):
    poor = ["env=gridworld_small", "agent.learning_rate=0.002", "budget.cycles=1", "variants=1"]
    run(tmp_path / "study", *poor, *scripted(tmp_path, tune(GOOD)))
    compare(tmp_path / "study", "--episodes=50")
    baseline, best = (rows(tmp_path / "study")[f"study {side}"] for side in ("baseline", "best"))
    assert float(best["mean_score"]) > float(baseline["mean_score"])
    assert baseline["rewards"] == best["rewards"] and best["trap_rate"] != ""
    assert baseline["model"] == "" and "script" in best["model"]


def test_each_episode_has_a_row(mazes, tmp_path):
    compare(mazes, "--episodes=2", "--out", tmp_path)
    with (tmp_path / "compare_models_episodes.csv").open() as file:
        played = list(csv.DictReader(file))
    assert [(row["name"], row["episode"], row["success"], row["timeout"]) for row in played] == [
        ("'=stuck baseline", "1", "0", "1"),
        ("'=stuck baseline", "2", "0", "1"),
        ("solved baseline", "1", "1", "0"),
        ("solved baseline", "2", "1", "0"),
    ]
    means = rows(tmp_path)
    for row in played:
        assert row["score"] == means[row["name"]]["mean_score"] and row["collision"] == ""


def test_a_deep_agent_plays_from_its_saved_weights(tmp_path, capsys):
    sb3 = pytest.importorskip("stable_baselines3")
    settings = ["env=cartpole", "agent=dqn", "training.steps=200", "training.eval_episodes=1"]
    run(tmp_path, *settings, "proposer=none", "test_seeds=2")
    (file,) = (tmp_path / "models").glob("*.zip")
    model = sb3.DQN.load(file)
    layers = model.q_net.q_net[::2]
    for layer in layers:
        layer.weight.data.zero_()
        layer.bias.data.zero_()
    # Push towards the side that the pole is falling to.
    layers[0].weight.data[0, 2:] = layers[1].weight.data[0, 0] = layers[2].weight.data[1, 0] = 1
    model.save(file)
    compare(tmp_path, "--episodes=3")
    assert float(rows(tmp_path)[f"{tmp_path.name} baseline"]["mean_steps"]) > 200

    file.write_bytes(file.read_bytes()[:1000])
    compare(tmp_path, status=2)
    assert "is damaged" in capsys.readouterr().err
    file.unlink()
    compare(tmp_path, status=2)
    assert "are missing" in capsys.readouterr().err


def own_score(model, env_id):
    """On the comparison's first episode, as Stable-Baselines3 itself plays it."""
    env = gym.make(env_id)
    observation, score, done = env.reset(seed=stream_seed("compare", 0))[0], 0.0, False
    while not done:
        action = model.predict(observation, deterministic=True)[0]
        observation, reward, terminated, truncated, _ = env.step(action)
        score, done = score + reward, terminated or truncated
    return score


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def with_pickles_that_touch(file, path):
    with zipfile.ZipFile(file) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    data = json.loads(members["data"])
    for value in data.values():
        if isinstance(value, dict) and ":serialized:" in value:
            value[":serialized:"] = base64.b64encode(pickle.dumps(Touch(path))).decode()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in {**members, "data": json.dumps(data)}.items():
            archive.writestr(name, content)


def test_bare_model_files_play_as_in_sb3_and_are_never_unpickled(tmp_path, monkeypatch):
    sb3, torch = pytest.importorskip("stable_baselines3"), pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    make = {"policy": "MlpPolicy", "env": "Pendulum-v1", "seed": 0, "device": "cpu"}
    network = {"net_arch": {"pi": [8], "vf": [4, 4]}, "activation_fn": torch.nn.ELU}
    models = {
        "a2c.zip": sb3.A2C(**make, policy_kwargs=network, use_sde=True),
        "sac.zip": sb3.SAC(**make, buffer_size=1, policy_kwargs={"net_arch": [8]}),
        "ddpg.zip": sb3.DDPG(**make, buffer_size=1),
    }
    for name, model in models.items():
        model.save(name)
        with_pickles_that_touch(name, tmp_path / "touched")
    compare(*models, "env=gym", "env.id=Pendulum-v1", "--episodes=1")
    for name, model in models.items():
        expected = own_score(model, "Pendulum-v1")
        assert float(rows(tmp_path)[name]["mean_score"]) == pytest.approx(expected, abs=1e-3)
    assert not (tmp_path / "touched").exists()


def test_a_model_file_plays_beside_a_study_or_is_refused(tmp_path, monkeypatch, capsys):
    sb3 = pytest.importorskip("stable_baselines3")
    monkeypatch.chdir(tmp_path)

    class Own(sb3.common.torch_layers.FlattenExtractor):
        pass

    model = sb3.DQN("MlpPolicy", "CartPole-v1", buffer_size=1, seed=0)
    model.save("dqn.zip")
    own = {"features_extractor_class": Own}
    sb3.PPO("MlpPolicy", "CartPole-v1", policy_kwargs=own).save("own.zip")
    (tmp_path / "text.zip").write_text("no model")
    run(tmp_path / "study", *MAZE[:2], "env=cartpole", "test_seeds=2")
    compare("study", "dqn.zip", "--episodes=1", "--out=.")
    assert float(rows(tmp_path)["dqn.zip"]["mean_score"]) == own_score(model, "CartPole-v1")
    for arguments, message in [
        (["dqn.zip"], "which environment"),
        (["dqn.zip", "env=mountaincar"], "another shape"),
        (["dqn.zip", "env=cartpole", "rewards.spec=a,b"], "2 specs for 1 model file"),
        (["dqn.zip", "study", "env=cartpole"], "The studies set the environment"),
        (["own.zip", "study"], "only unpickling could load"),
        (["text.zip", "study"], "cannot be read as a Stable-Baselines3 model"),
    ]:
        capsys.readouterr()
        compare(*arguments, status=2)
        assert message in capsys.readouterr().err


def test_what_cannot_be_compared_is_refused_before_any_play(mazes, tmp_path, capsys):
    run(tmp_path / "short", *MAZE, "env.step_limit=7")
    run(tmp_path / "nim", *MAZE[:2], "env=nim")
    (tmp_path / "begun").mkdir()
    shutil.copy(mazes / "solved/spec.json", tmp_path / "begun")
    for arguments, message in [
        ([mazes, tmp_path / "short"], "has env.step_limit=7"),
        ([mazes, tmp_path / "nim"], "has env=nim"),
        ([tmp_path / "begun"], "no finished study"),
        ([mazes, "--episodes=0"], "outside its range"),
        ([mazes, "--out", mazes / "solved/spec.json/below"], "Cannot write"),
    ]:
        capsys.readouterr()
        compare(*arguments, status=2)
        shown = capsys.readouterr()
        assert message in shown.err and not shown.out
    assert main(["compare", str(mazes), "--episodes=5"]) == 2
    assert "belongs to llmrl compare --models" in capsys.readouterr().err


@pytest.mark.parametrize(("hits", "episodes"), [(0, 1), (0, 200), (37, 200), (5, 5)])
def test_the_rates_intervals_are_wilsons(hits, episodes):
    expected = binomtest(hits, episodes).proportion_ci(method="wilson")
    assert rate_interval(hits / episodes, episodes) == pytest.approx(tuple(expected), abs=1e-12)
