"""Every key here is made up."""

import shlex

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from llmrl.cli.init import fixed_flags
from llmrl.cli.main import main
from llmrl.keys import redaction as secrets
from llmrl.trainers.script.command import named_values
from tests.support.own import CORRIDOR, write

KEY = "made4up7Value9Q2"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(secrets, "_remembered", set())
    monkeypatch.delenv("HF_TOKEN", raising=False)
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "train.py", "")


def written(tmp_path, *words):
    assert main(["init", *words]) == 0
    text = (tmp_path / "conf/project.yaml").read_text()
    return text, yaml.safe_load(text)


@pytest.mark.parametrize(
    ("reason", "flags"),
    [
        (
            fixed_flags.REWARD,
            "--reward-scale --reward_scaling --rewardScale --rew-scale --r-scale --clip-reward "
            "--reward-shift --norm-reward --score-multiplier --return-scale --alive-bonus "
            "--ctrl-cost-weight --time-penalty --w-energy algo.reward_clip +env.reward.goal "
            "--collision-coef --payoff-scale --progress-factor",
        ),
        (
            fixed_flags.LENGTH,
            "--total-timesteps --num-episodes --max-episode-steps --train-hours --time-limit "
            "trainer.max_epochs --horizon --train-fraction --total_frames --learning-hours "
            "--walltime",
        ),
        (fixed_flags.EVALUATION, "--eval-ratio --eval-episodes --test-epsilon evaluation.gamma"),
        (
            fixed_flags.DIFFICULTY,
            "--difficulty --success-threshold --goal-radius --wind-power --obs-noise env.size",
        ),
        (
            None,
            "--lr --ent-coef --vf_coef --clip-coef --gamma --max-grad-norm --gae-lambda --tau "
            "--weight-decay --step-size --exploration-fraction --target-kl --policy-noise --alpha "
            "--noise-clip --entropy-cost --kl-penalty --reward-lr --end-e algo.clip_range "
            "--discount-factor --value-loss-coef --noise-scale --lr-scale",
        ),
    ],
)
def test_which_flags_stay_closed(reason, flags):
    found = {flag: fixed_flags.reason_to_fix(flag) for flag in flags.split()}
    assert found == dict.fromkeys(found, reason)


def test_closed_flags_stay_as_typed_and_the_reason_is_given(tmp_path, capsys):
    closed = "--reward-scale 1.0 --total-timesteps 1.5e5 --eval-ratio=0.1 env.gravity=9.8"
    text, config = written(tmp_path, "script", f"train.py algo.lr=3E-4 {closed} --n-steps 8 seed=0")
    assert config["agent"]["command"].endswith(f"lr={{algo_lr}} {closed} --n-steps 8 seed={{seed}}")
    assert list(config["agent"]["knobs"]) == ["algo_lr"]
    for said in (text, capsys.readouterr().out):
        assert f"--reward-scale: {fixed_flags.REWARD}" in said
        assert f"--total-timesteps: {fixed_flags.LENGTH}" in said


def test_only_an_absolute_output_path_is_rewritten(tmp_path, monkeypatch):
    model = write(tmp_path / "model.zip", "")
    kept = f"--config model.zip --out runs --model {model} --load-results /a/b --layout /a/c"
    monkeypatch.setenv("HOME", "/home/me")
    typed = f"LOG_DIR=/a/logs DATA=~/maps/ train.py {kept} --save-path /a/m.zip --logdir={tmp_path}"
    agent = written(tmp_path, "script", typed)[1]["agent"]
    assert agent["command"].endswith(f"{kept} --save-path {{dir}}/m.zip --logdir={{dir}}")
    assert agent["variables"] == {"LOG_DIR": "{dir}/logs", "DATA": "/home/me/maps/"}


@pytest.mark.parametrize(
    ("typed", "saved", "variable"),
    [
        ("WANDB_API_KEY=% train.py", 'WANDB_API_KEY: "%"', "WANDB_API_KEY"),
        ("A='b c' PGPASSWORD='%' train.py", 'A: "b c", PGPASSWORD: "%"', "PGPASSWORD"),
        ("train.py --hf-token %", "--hf-token %", "HF_TOKEN"),
        ("train.py --api-key=%", "--api-key=%", "API_KEY"),
        ("train.py wandb.api_key=%", "wandb.api_key=%", "WANDB_API_KEY"),
        ("train.py --db postgres://me:%@db.invalid/a", "me:%@db.invalid/a", "DB_SECRET"),
    ],
)
def test_a_typed_key_becomes_a_variable(tmp_path, capsys, typed, saved, variable):
    text, _ = written(tmp_path, "script", typed.replace("%", KEY))
    said = capsys.readouterr().out
    assert saved.replace("%", f"{{env:{variable}}}") in text
    assert f"export {variable}," in said and KEY not in text + said


def test_a_variable_is_reused_only_if_it_holds_that_key(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MINE", KEY)
    monkeypatch.setenv("API_KEY", "another4made7up")
    typed = f"train.py --hf-token {KEY} --api-key third4made7up --password $PGPASSWORD"
    text, _ = written(tmp_path, "script", typed)
    assert "{env:MINE} --api-key {env:API_KEY_2} --password {env:PGPASSWORD}" in text
    assert capsys.readouterr().out.count("export") == 1


def test_an_environments_key_is_used_but_neither_saved_nor_shown(tmp_path, capsys):
    start = f"def __init__(self, token, length=4):\n            print(token, token == '{KEY}')"
    write(tmp_path / "own.py", CORRIDOR.replace("def __init__(self, length=4):", start))
    _, config = written(tmp_path, "env", "own.py:Corridor", f"token={KEY}", "length=3")
    assert config["env"]["kwargs"] == {"token": "{env:TOKEN}", "length": 3}
    assert "[redacted] True" in capsys.readouterr().out


@pytest.mark.parametrize("key", ["is_success", "done"])
def test_success_is_offered_as_the_objective_where_it_is_reported(tmp_path, capsys, key):
    write(tmp_path / "own.py", CORRIDOR.replace("is_success", key))
    text, _ = written(tmp_path, "env", "own.py:Corridor")
    line = "objective: {metric: success_rate}"
    assert (line in text) == (line in capsys.readouterr().out) == (key == "is_success")


@pytest.mark.parametrize("out", [[], ["--out", "conf"]])
def test_a_project_yml_is_not_shadowed(tmp_path, capsys, out):
    write(tmp_path / "conf/project.yml", "seed: 1")
    assert main(["init", "script", "train.py", *out]) == 2
    assert "project.yml is there already" in capsys.readouterr().err
    assert not list(tmp_path.rglob("project.yaml"))


@given(st.lists(st.sampled_from(["--a", "--token", "--b=1", "c.d=e=f", "-1", "g==", "", "h i"])))
def test_arguments_are_split_without_loss(words):
    assert [start + value for _, start, value in named_values(words)] == words, shlex.join(words)


def test_an_environment_that_no_agent_can_train_gets_no_config(tmp_path, capsys):
    write(tmp_path / "own.py", CORRIDOR.replace("spaces.Discrete(2)", "spaces.Text(3)"))
    assert main(["init", "env", "own.py:Corridor"]) == 2
    assert "agent=ppo: " in capsys.readouterr().err and not (tmp_path / "conf").exists()
