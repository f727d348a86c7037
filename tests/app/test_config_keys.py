"""Every key here is made up."""

import json
from dataclasses import replace

import pytest

import llmrl
from llmrl.cli.main import main
from llmrl.config.secrets import check_variables, without_keys
from llmrl.core.errors import BadInput
from llmrl.core.overrides import quote
from llmrl.core.trials import Trial
from llmrl.keys import redaction
from llmrl.trainers.trial import run_trial
from tests.app.test_config import spec_of
from tests.support.own import CORRIDOR, FEW, write
from tests.support.studies import QUICK, contents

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
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "train.py", COUNTS)


@pytest.mark.parametrize("in_a_file", [False, True])
@pytest.mark.parametrize(
    ("setting", "value", "variable"),
    [
        ("agent.command", f"{SCRIPT} --hf-token %", "HF_TOKEN"),
        ("agent.command", f"WANDB_API_KEY=% {SCRIPT}", "WANDB_API_KEY"),
        ("agent.command", ["train.py", "--api-key", "%"], "API_KEY"),
        ("agent.evaluate", "judge.py wandb.api_key=%", "WANDB_API_KEY"),
        ("agent.variables.PGPASSWORD", "%", "PGPASSWORD"),
        ("agent.variables.DB", "postgres://me:%@db.invalid", "DB_SECRET"),
        ("env.kwargs.token", "%", "TOKEN"),
    ],
)
def test_a_key_in_a_setting_is_refused(tmp_path, capsys, setting, value, variable, in_a_file):
    text = json.dumps(value).replace("%", KEY)
    words = [f"{setting}={text}"]
    if in_a_file:
        for part in reversed(setting.split(".")):
            text = f'{{"{part}": {text}}}'
        write(tmp_path / "conf/project.yaml", text)
        words = ["--config-dir", "conf"]
    option = "agent=script" if setting.startswith("agent") else "env=custom"
    before = contents(tmp_path)
    assert main([option, *words, "proposer=none"]) == 2
    said = capsys.readouterr().err
    assert f"{setting} holds a key" in said and f"{{env:{variable}}}" in said and KEY not in said
    assert contents(tmp_path) == before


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
            assert token[::-1] == "{KEY[::-1]}" """
    write(tmp_path / "own.py", CORRIDOR.replace("def __init__(self, length=4):", start))
    write(tmp_path / ".env", f"MINE={KEY}")
    settings = "env:\n  entry_point: own.py:Corridor\n  kwargs:\n    token: {env:MINE}\n"
    write(tmp_path / "conf/project.yaml", settings)
    own = ["env=custom", "proposer=none", "training.episodes=2", "hydra.run.dir=out"]
    assert llmrl.run([*QUICK, *FEW, *own], "conf")["best"]["test"]["length"] > 0
    said = capsys.readouterr().out
    assert "using [redacted]" in said and KEY not in said
    assert not any(KEY.encode() in each for each in contents(tmp_path / "out").values())
