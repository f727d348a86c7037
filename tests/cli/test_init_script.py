"""What `init` learns from a script's --help, and from one run of it."""

import shlex

import numpy as np
import pytest
import yaml

from llmrl.cli.init.evaluator import is_altered
from llmrl.cli.init.help_text import Option, options_in
from llmrl.cli.init.knobs import open_knobs
from llmrl.cli.init.returns import Found, guess, returns_in
from llmrl.cli.init.template import Template, separate_trials
from llmrl.cli.main import main
from tests.support.own import write
from tests.support.studies import ROOT

ARGPARSE = """
import argparse, os, time
parser = argparse.ArgumentParser()
parser.add_argument("-l", "--learning-rate", type=float, default=1e-3, help="5%% (default: 0.5)")
parser.add_argument("--gamma", type=float, default=0.99)
parser.add_argument("--tau", default=0.005, help="with no type, it would arrive as text")
parser.add_argument("--hidden", type=int, nargs="+", default=[64, 32])
parser.add_argument("--reward-scale", type=float, default=0.1)
parser.add_argument("--seed", type=int)
args = parser.parse_args()
assert args.hidden == [64, 32] and args.learning_rate == 0.002
os.makedirs(folder := f"runs/{time.time()}")
open(f"{folder}/log_{args.seed}.csv", "w").write("step,loss,best_return,eval_return\\n1,2,9,7\\n")
print("reward_scale:", args.reward_scale, "train_return:", 3)
"""
CLICK = """
import click
@click.command()
@click.option("--lr", default=0.001)
@click.option("--discount", type=click.FloatRange(0.95, 1), default=0.99)
@click.option("--activation", type=click.Choice(["relu", "tanh"]), default="tanh")
@click.option("--seed", default=0)
def train(**options): ...
train()
"""
HYDRA = """
import hydra
@hydra.main("conf", "config", version_base=None)
def train(config): ...
train()
"""
HYDRA_CONFIG = """
seed: 1
name: a
algo: {gamma: 0.99, optimizer: {lr: 1e-3, eps: 1e-5}, scheduler: {gamma: 0.9}, net_arch: [64, 64]}
env: {seed: "${seed}", gamma: "${algo.gamma}"}
eval: {seed: 5, gamma: 1.0}
"""
TYRO = """\
usage: train.py [-h] [OPTIONS]

╭─ options ──────────────────────────────────────────────────────╮
│ --env STR               (required)                             │
│ --learning-rate FLOAT   the step size, as for                  │
│                         --other (default:                      │
│                         0.00025)                               │
│ --anneal-lr, --no-anneal-lr                                    │
│                                                                │
│                         (default: True)                        │
│ --act {relu,tanh}       (default: relu)                        │
╰────────────────────────────────────────────────────────────────╯
╭─ opt options ──────────────────────────────────────────────────╮
│ --opt.hidden [INT [INT ...]]                                   │
│                         (default: 64 64)                       │
╰────────────────────────────────────────────────────────────────╯
"""
PPO = "lr=0.0003 clip_coef=0.2 num_envs=4 num_steps=128 num_minibatches=4 epochs=4 batch_size=0"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def agent_for(tmp_path, command, *flags):
    assert main(["init", "script", command, "--out", "out", *flags]) == 0
    return yaml.safe_load((tmp_path / "out/project.yaml").read_text())["agent"]


def template_for(defaults, *typed):
    pairs = (each.split("=") for each in defaults.split())
    template = Template(["python", *typed], {}, [Option((f"--{k}",), v) for k, v in pairs])
    separate_trials(template)
    open_knobs(template)
    return template


def test_argparse_gives_the_knobs_and_the_seed_and_a_run_gives_the_results(tmp_path, capsys):
    write(tmp_path / "train.py", ARGPARSE)
    agent = agent_for(tmp_path, "python train.py -l 0.002", "--run")
    flags = "-l {learning_rate} --seed {seed} --gamma {gamma} --hidden {hidden}"
    assert agent["command"] == f"python train.py {flags}"
    assert agent["knobs"]["hidden"]["choices"] == [[32, 16], [64, 32], [128, 64]]
    assert (agent["results"], agent["score"]) == ("log_*.csv", "eval_return")
    assert "The score is 7" in capsys.readouterr().out and not (tmp_path / "runs").exists()


def test_click_in_a_module(tmp_path):
    write(tmp_path / "mine/train.py", CLICK)
    agent = agent_for(tmp_path, "python -m mine.train")
    assert agent["knobs"]["lr"]["value"] == 0.001 and "--seed {seed}" in agent["command"]
    assert 0.95 <= agent["knobs"]["discount"]["low"] < 0.96
    assert agent["knobs"]["activation"]["choices"] == ["relu", "tanh"]


def test_hydra(tmp_path):
    write(tmp_path / "train.py", HYDRA)
    write(tmp_path / "conf/config.yaml", HYDRA_CONFIG)
    command = agent_for(tmp_path, "python train.py name=b --config-name config")["command"]
    assert shlex.split(command)[2:] == [
        *("name=b", "seed={seed}", "algo.gamma={algo_gamma}"),
        *("algo.optimizer.lr={algo_optimizer_lr}", "algo.net_arch={algo_net_arch}"),
        *("--config-name", "config"),
    ]


def test_tyro():
    options = {each.flags[0]: each.default for each in options_in(TYRO)}
    assert options == {
        **{"--env": None, "--learning-rate": "0.00025", "--anneal-lr": "True"},
        **{"--act": "relu", "--opt.hidden": "64 64"},
    }


def test_nothing_trains_without_consent(tmp_path):
    write(tmp_path / "train.py", f"open({str(tmp_path / 'trained')!r}, 'w')")
    assert agent_for(tmp_path, "python train.py --lr 0.01")["seeded"] is False
    assert not (tmp_path / "trained").exists()


def test_a_run_that_fails_writes_nothing(tmp_path, capsys):
    write(tmp_path / "train.py", "raise SystemExit('no such map')")
    assert main(["init", "script", "python train.py", "--run"]) == 2
    assert "no such map" in capsys.readouterr().err and not (tmp_path / "conf").exists()


@pytest.mark.parametrize(
    ("defaults", "knobs"),
    [
        (f"{PPO} total_timesteps=50000", "lr clip_coef num_steps num_minibatches epochs"),
        # A longer rollout, or more epochs, may then be a longer training.
        (f"{PPO} num_iterations=50", "lr clip_coef num_minibatches"),
        ("lam=0.97 batch_size=4096 steps=4000 epochs=50 pi_lr=0.001", "lam pi_lr"),
        (
            "tau=1.0 buffer_size=10000 end_e=0.05 n_steps=3 batch_size=128 eval_episodes=5",
            "buffer_size end_e batch_size",
        ),
        (
            "tau=0.005 q_lr=0.001 policy_noise=0.2 target_update_interval=1 lr_decay=0.9",
            "tau q_lr policy_noise",
        ),
        ("gae_lambda=0.95 max_grad_norm=5", "gae_lambda"),  # which may take only whole numbers
    ],
)
def test_which_options_become_knobs(defaults, knobs):
    assert [*template_for(defaults).knobs] == knobs.split()


def test_the_rollout_stays_short_and_divisible():
    knobs = template_for(f"{PPO} total_timesteps=8192").knobs
    assert knobs["num_steps"]["high"] == 256
    assert "num_steps * 4 % num_minibatches == 0" in knobs["num_minibatches"]["constraint"]


def test_a_config_file_that_is_named_gives_the_baseline(tmp_path):
    write(tmp_path / "run.yaml", "agent: {lr: 0.002}")
    assert template_for("lr=0.001", "--config", "run.yaml").knobs["lr"]["value"] == 0.002


def test_which_value_is_the_return(tmp_path):
    write(tmp_path / "stdout.txt", "reward_goal=1\nloss=3 mean_reward=5 std_reward=1 win_rate=0.5")
    write(tmp_path / "stderr.txt", "")
    write(tmp_path / "logs/7/0.monitor.csv", '#{"t_start": 1}\nr,l,t\n1,2,3')
    np.save(tmp_path / "q.npy", np.ones((3, 2)))
    found = returns_in(tmp_path, ["reward_goal"], running=False)
    assert found == [("monitor", "score"), ("stdout", "mean_reward"), ("stdout", "win_rate")]
    np.save(tmp_path / "returns.npy", np.ones(3))
    assert ("returns.npy", "score") in returns_in(tmp_path, [], running=False)
    code = 'w.add_scalar("losses/value", 1); w.add_scalar("charts/episodic_return", 2)'
    assert guess(code) == Found("tensorboard", "charts/episodic_return")


def test_the_zoos_command_becomes_its_agent(tmp_path):
    typed = f"--algo=ppo --env CartPole-v1 -n 1000 -conf {ROOT}/tests/fixtures/zoo.yml --seed 3"
    agent = agent_for(tmp_path, f"python -m rl_zoo3.train {typed} -params n_envs:1 --device cpu")
    assert agent["zoo"]["hyperparams"] == {"n_envs": 1}
    assert agent["command"].count("--seed") == 1 and "--device cpu" in agent["command"]
    assert "steps: 1000" in (tmp_path / "out/project.yaml").read_text()


def test_the_evaluators_task_is_read_from_the_script(tmp_path):
    write(tmp_path / "envs/dock.py", "class Dock(gym.Env): ...\ngym.register('Dock-v0', Dock)")
    code = "import envs.dock, stable_baselines3\nPPO('MlpPolicy', gym.make('Dock-v0')).save('m')"
    write(tmp_path / "train.py", code)
    agent = agent_for(tmp_path, "python train.py", "--edit", "envs/dock.py")
    assert (
        agent["evaluate"] == "python out/evaluate_sb3.py {trained} {seed} --env envs.dock:Dock-v0"
    )
    assert agent["edit"] == ["envs/dock.py"] and (tmp_path / "out/evaluate_sb3.py").is_file()
    assert not is_altered("Dock-v0", {"train.py": code})
    assert is_altered("Dock-v0", {"train.py": "gym.make('Dock-v0', wind=3)"})


def test_an_edit_stays_off_with_nothing_to_score_it(tmp_path, capsys):
    write(tmp_path / "train.py", "")
    assert "edit" not in agent_for(tmp_path, "python train.py", "--edit", "train.py")
    assert "give agent.evaluate" in capsys.readouterr().out
    assert (
        '# evaluate: "python evaluate.py {trained}' in (tmp_path / "out/project.yaml").read_text()
    )


FINAL = """
import random, sys
random.seed(sys.argv[2])
for n in range(3):
    print(f"Episode {n * 25} | avg reward: {n + random.random()}")
print(f"Average test return over 50 episodes: {random.random()}")
"""
CHECK = ["check", "--config-dir", "out", "proposer=sampler", "tracking.uri=null"]


def test_a_final_evaluation_is_the_score_and_the_training_is_the_curve(tmp_path, capsys):
    write(tmp_path / "train.py", FINAL)
    agent = agent_for(tmp_path, "python train.py --seed 1 --epsilon 0.3", "--run")
    assert agent["score"] == "average_test_return_over_n_episodes"
    assert agent["curve"] == {"results": "stdout", "score": "avg_reward"}
    assert "less exploration" not in capsys.readouterr().out
    assert main([*CHECK, "agent.curve=auto", "budget.trainings=12"]) == 0
    said = " ".join(capsys.readouterr().out.split())
    assert 'curve: {"results": "stdout", "score": "avg_reward"}' in said
    assert "no run can be stopped early" in said and "only a very large gain" in said


def test_init_says_what_to_look_at_and_check_shows_a_command_that_fails(tmp_path, capsys):
    write(tmp_path / "train.py", "import sys; print('score:', float(sys.argv[2]) / 7)")
    agent_for(tmp_path, "python train.py --epsilon 0.3 --depth 3")
    assert "epsilon: less exploration" in capsys.readouterr().out
    assert "is known: --depth" in (tmp_path / "out/project.yaml").read_text()
    assert main([*CHECK, "agent.knobs.epsilon.choices=[None,1]", "agent.epsilon=None"]) == 1
    said = capsys.readouterr().err
    assert "train.py --epsilon None" in said and "write null" in said and "trials/" not in said


@pytest.mark.parametrize(("typed", "seeded"), [("0", True), ("1 2 3", True), ("5", False)])
def test_seeds_may_be_a_list_or_a_count(typed, seeded):
    assert template_for("", "--seeds", *typed.split()).seeded == seeded


def test_a_range_has_room_around_the_baseline_and_layers_keep_their_commas():
    knobs = template_for("gamma=0.9 hidden=16,16").knobs
    assert knobs["gamma"]["low"] == 0.7
    assert knobs["hidden"]["choices"] == ["8,8", "16,16", "32,32"]


@pytest.mark.parametrize("command", ["python train.py", "python train.py --lr 0.1"])
def test_a_command_without_quotes(command, capsys):
    assert main(["init", "script", *command.split()]) == 2
    assert "in quotes" in capsys.readouterr().err
