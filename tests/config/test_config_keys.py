"""Every key here is made up."""

import json
import os
import re
from dataclasses import replace

import pytest
from omegaconf import OmegaConf

import llmrl
from llmrl.cli.main import main
from llmrl.config.composing import compose, hydra_app
from llmrl.config.overrides import keys_for_one_study, prepare
from llmrl.config.secrets import without_keys
from llmrl.core.errors import BadInput
from llmrl.core.overrides import quote
from llmrl.core.trials import Trial
from llmrl.driver.building import check_variables
from llmrl.keys import redaction
from llmrl.keys.variables import read_variable
from llmrl.trainers.trial import run_trial
from tests.support.own import CORRIDOR, FEW, write
from tests.support.studies import QUICK, command, contents, spec_of, summary_of

KEY = "made4up7Value9Q2"
SCRIPT = "{python} train.py {seed}"
# It scores a point for each time that it is given the key.
COUNTS = f"""
    import json, os, sys
    told = " ".join([*sys.argv, os.environ["THEIRS"]])
    print(json.dumps({{"score": told.count("{KEY[::-1]}"[::-1])}}))
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(redaction, "_remembered", set())
    monkeypatch.delenv("HF_TOKEN", raising=False)
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "train.py", COUNTS)


def given(tmp_path, setting, value, in_a_file):
    """The overrides and the config folder that give a setting this value, with % for the key."""
    text = json.dumps(value).replace("%", KEY)
    if not in_a_file:
        return [f"{setting}=" + re.sub(r'"(\w+)": ', r"\1:", text)], None
    for part in reversed(setting.split(".")):
        text = f'{{"{part}": {text}}}'
    return [], write(tmp_path / "conf/project.yaml", text).parent


@pytest.mark.parametrize("in_a_file", [False, True])
@pytest.mark.parametrize(
    ("setting", "value", "variable"),
    [
        ("agent.command", f"{SCRIPT} --hf-token %", "HF_TOKEN"),
        ("agent.command", f"env WANDB_API_KEY=% {SCRIPT}", "WANDB_API_KEY"),
        ("agent.command", ["sh", "-c", "A_TOKEN=% python train.py {seed}"], "C_SECRET"),
        ("agent.command", ["train.py", "--api-key", "%"], "API_KEY"),
        ("agent.evaluate", "judge.py wandb.api_key=%", "WANDB_API_KEY"),
        ("agent.variables.PGPASSWORD", "%", "PGPASSWORD"),
        ("agent.variables", {"A": "b c", "OPENAI_API_KEY_2": "%"}, "OPENAI_API_KEY_2"),
        ("agent.variables.DB", "postgres://me:%@db.invalid", "DB_SECRET"),
        ("env.kwargs", {"size": 3, "login": {"token": "%"}}, "TOKEN"),
    ],
)
def test_hydra_never_sees_a_key_that_the_code_gets(tmp_path, setting, value, variable, in_a_file):
    words, folder = given(tmp_path, setting, value, in_a_file)
    with keys_for_one_study(), hydra_app() as hydra:
        config, _ = compose(hydra.config_loader, prepare(words, folder))
        assert KEY not in str(config) and variable not in os.environ
        saved = OmegaConf.select(config, setting)
        saved = saved if isinstance(saved, str) else OmegaConf.to_container(saved)
        assert json.dumps(saved) == json.dumps(value).replace("%", f"{{env:{variable}}}")
        assert read_variable(variable, tmp_path) == KEY
    assert KEY not in os.environ.values()


@pytest.mark.parametrize("in_a_file", [False, True])
@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("llm.api_base", "https://me:%@llm.invalid"),
        ("agent.wandb_api_key", "%"),
        ("hydra.job.env_set.HF_TOKEN", "%"),
        ("hydra.launcher.setup", ["export WANDB_API_KEY=%"]),
    ],
)
def test_a_key_in_another_setting_is_refused(tmp_path, capsys, setting, value, in_a_file):
    words, _ = given(tmp_path, setting, value, in_a_file)
    before = contents(tmp_path)
    assert main(["-m", *words, *["--config-dir", "conf"] * in_a_file, "proposer=none"]) == 2
    said = capsys.readouterr().err
    assert f"{setting} holds a key" in said and KEY not in said
    assert contents(tmp_path) == before


def test_each_key_of_a_sweep_has_its_own_variable():
    swept = prepare([f"agent.variables.A_TOKEN={KEY},other4made7up"])
    assert swept == ["agent.variables.A_TOKEN='{env:A_TOKEN}','{env:A_TOKEN_2}'"]


def test_a_token_that_looks_like_a_word_is_a_key():
    saved = without_keys("a.py --token opensesame --eos-token endoftext", "agent.command")
    assert saved == "a.py --token {env:TOKEN} --eos-token endoftext"


def test_the_arguments_beside_a_key_stay_as_typed():
    (saved,) = prepare([f"agent.command=[a.py,1.10,true,--api-key,{KEY}]"])
    assert saved == "agent.command=['a.py','1.10','true','--api-key','{env:API_KEY}']"


@pytest.mark.parametrize("in_a_file", [False, True])
def test_a_placeholder_needs_no_quotes(tmp_path, in_a_file):
    write(tmp_path / "conf/project.yaml", "agent:\n  variables:\n    A: {env:MINE}")
    words = ([], "conf") if in_a_file else (["agent.variables={A:{env:MINE}}"], None)
    with hydra_app() as hydra:
        config, _ = compose(hydra.config_loader, ["agent=script", *prepare(*words)])
    assert config.agent.variables == {"A": "{env:MINE}"}


def test_a_password_that_is_also_a_word_is_replaced_only_in_its_place():
    saved = without_keys("postgres://postgres:postgres@db.invalid", "agent.variables.DB")
    assert saved == "postgres://postgres:{env:DB_SECRET}@db.invalid"


def test_printing_the_config_shows_no_key(tmp_path):
    uri, task = f"postgresql://me:{KEY}@db.invalid/runs", f"Log in with --password {KEY}"
    write(tmp_path / "conf/project.yaml", json.dumps({"tracking": {"uri": uri}, "task": task}))
    said = command("--config-dir", "conf", "--cfg", "all", cwd=tmp_path)
    assert "me:[redacted]@db.invalid" in said and KEY not in said


def test_a_sweep_on_a_cluster_stores_no_key_and_resumes_with_it(tmp_path, monkeypatch, capsys):
    typed, listed = KEY[:-1] + "3", KEY[:-1] + "4"
    write(tmp_path / ".env", f"WANDB_API_KEY={listed}")
    shows = "print(*sys.argv, os.environ['THEIRS'], open('.env').read())\n    told ="
    write(tmp_path / "train.py", COUNTS.replace("told =", shows))
    agent = {"command": f"{SCRIPT} --hf-token {KEY}"}
    write(tmp_path / "conf/project.yaml", json.dumps({"agent": agent}))
    settings = ["agent=script", "proposer=none", "hydra/launcher=submitit_local"]
    settings += ["test_seeds=2", "gate=short", "trials_per_job=null"]
    settings += [f"agent.variables.THEIRS=https://me:{typed}@a.invalid", "hydra.sweep.dir=out"]
    said = command("-m", "--config-dir", "conf", *settings, cwd=tmp_path)
    assert summary_of(tmp_path / "out/0")["best"]["test"]["score"] == 1
    stored = contents(tmp_path / "out") | contents(tmp_path / "mlruns")
    assert {"stdout.txt", "config.yaml", "mlflow.db"} <= {path.name for path in stored}
    assert any(path.suffix == ".pkl" for path in stored)
    assert [path for path, content in stored.items() if KEY[:-1].encode() in content] == []
    assert KEY[:-1] not in said

    assert main(["resume", "out"]) == 2
    assert "Export HF_TOKEN" in capsys.readouterr().err
    monkeypatch.setenv("HF_TOKEN", KEY)
    monkeypatch.setenv("THEIRS_SECRET", typed)
    assert main(["resume", "out"]) == 0


def test_harmless_settings_are_kept():
    kwargs = {"obs_key": "observation", "key": "MiniGrid-DoorKey-5x5-v0", "secret": 3}
    command = "train.py --key-file a/b.pem --max-tokens 512 --use-token --sort-key eval/return"
    data = {"env": {"kwargs": kwargs}, "agent": {"command": command}}
    assert without_keys(data) == data


@pytest.mark.parametrize("source", ["exported", ".env", "oc.env"])
def test_a_script_gets_the_key_that_no_file_holds(tmp_path, monkeypatch, source):
    if source == ".env":
        write(tmp_path / ".env", f"MINE={KEY}")
    else:
        monkeypatch.setenv("MINE", KEY)
    key = "${oc.env:MINE}" if source == "oc.env" else "{env:MINE}"
    line = f"{SCRIPT} --hf-token {key} --db=postgres://me:{key}@db.invalid"
    told = [f"agent.command={quote(line)}", "agent.variables.THEIRS={env:MINE}"]
    spec = spec_of("agent=script", "proposer=none", *told)
    assert KEY not in repr(spec)
    trial = replace(Trial(spec.baseline, 1), folder=tmp_path / "trial")
    assert run_trial(spec.setup, trial).metrics["score"] == 3
    assert not any(KEY.encode() in each for each in contents(tmp_path / "trial").values())
    assert "--hf-token '{env:MINE}'" in (tmp_path / "trial/command.txt").read_text()


def test_a_variable_with_no_value_is_named_before_anything_runs(monkeypatch):
    settings = ["agent=script", "proposer=none", f"agent.command='{SCRIPT} {{env:MINE}}'"]
    monkeypatch.setenv("MINE", KEY)
    setup = spec_of(*settings).setup
    monkeypatch.delenv("MINE")
    for attempt in (lambda: spec_of(*settings), lambda: check_variables(setup)):
        with pytest.raises(BadInput, match="Export MINE"):
            attempt()


def test_an_environment_gets_its_key_and_cannot_print_it(tmp_path, capsys):
    start = f"""def __init__(self, token, length=4):
            print("using", token)
            open(f"{{__import__('os').getpid()}}.txt", "w").write(token)
            assert token[::-1] == "{KEY[::-1]}" """
    write(tmp_path / "own.py", CORRIDOR.replace("def __init__(self, length=4):", start))
    write(tmp_path / ".env", f"MINE={KEY}")
    settings = "env:\n  entry_point: own.py:Corridor\n  kwargs:\n    token: {env:MINE}\n"
    write(tmp_path / "conf/project.yaml", settings)
    own = ["env=custom", "proposer=none", "training.episodes=2", "hydra.run.dir=out"]
    assert llmrl.run([*QUICK, *FEW, *own], "conf")["best"]["test"]["length"] > 0
    said = capsys.readouterr().out
    assert "using [redacted]" in said and KEY not in said
    assert next(tmp_path.glob("out/workspace/**/*.txt")).read_text() == "[redacted]"
    assert not any(KEY.encode() in each for each in contents(tmp_path / "out").values())
