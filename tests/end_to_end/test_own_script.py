import json
import re
import shlex
import signal
import subprocess
from dataclasses import replace

import psutil
import pytest
import yaml

from llmrl.cli.main import main
from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadInput, TrialError
from llmrl.core.overrides import quote
from llmrl.core.trials import Trial
from llmrl.trainers.trial import run_trial
from tests.support.own import FEW, NOISY, script, write
from tests.support.studies import (
    QUICK,
    ROOT,
    interrupt,
    run,
    scripted,
    spec_of,
    start,
    tune,
    wait_until,
)

ZOO = ["agent=zoo", "agent.zoo.env=CartPole-v1", f"agent.zoo.file='{ROOT}/tests/fixtures/zoo.yml'"]
SHOWS_ITSELF = """
    import json, os, sys
    json.dump({"argv": sys.argv[1:], "env": dict(os.environ), "score": 1}, open("seen.json", "w"))
"""
# It leaves a daemon behind, in a session of its own and with no parent.
DAEMON = """
    import os, sys, time
    if os.fork() == 0:
        os.setsid()
        if os.fork() == 0:
            os.symlink(str(os.getpid()), sys.argv[3])
            time.sleep(600)
        os._exit(0)
    while not os.path.lexists(sys.argv[3]):
        time.sleep(0.01)
    print('{"score": 1}', "last words", sep="\\n")
    time.sleep(float(sys.argv[4]))
"""


def trial_of(folder, *overrides, values=None):
    spec = spec_of("proposer=none", *overrides)
    candidate = Candidate({**spec.baseline.values, **(values or {})})
    return run_trial(spec.setup, replace(Trial(candidate, 1), folder=folder / "trial"))


def is_gone(link):
    try:
        return psutil.Process(int(link.readlink().name)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_study_keeps_a_real_gain_shows_a_failure_and_says_who_reported(tmp_path, capsys):
    text = NOISY.replace("    print", "    assert x > 0, 'x has gone negative'\n    print")
    replies = scripted(tmp_path, tune({"agent.x": -0.5}), tune({"agent.x": 0.9}))
    summary = run(tmp_path / "s", *script(tmp_path, text), *replies, *FEW, "budget.cycles=2")
    failed, kept = summary["cycles"]
    message = failed["variants"][0]["failure"]["message"]
    assert "x has gone negative" in message and "status 1" in message
    assert kept["verdict"] == "accepted" and summary["gain"]["low"] > 0.7
    assert (
        summary["self_reported"]
        and "self-reported" in capsys.readouterr().out.partition("result ")[2]
    )
    assert len(list(tmp_path.glob("s/trials/*/*/stdout.txt"))) == summary["spent"]["trials"]
    assert summary["spent"]["env_steps"] == 0
    assert main(["watch", str(tmp_path / "s")]) == 2


def test_an_evaluation_gives_the_score_in_place_of_the_script(tmp_path):
    boasts = "import sys; open('model', 'w').write(sys.argv[1]); print('{\"score\": 99}')"
    judge = write(
        tmp_path / "judge.py", "import sys; print('{\"score\": %s}' % open(sys.argv[1]).read())"
    )
    settings = [*script(tmp_path, boasts), f"agent.evaluate='{{python}} {judge} {{trained}}/model'"]
    assert trial_of(tmp_path, *settings).metrics == {"score": 0.1}
    assert trial_of(tmp_path, *settings, "agent.score=-score").metrics == {"score": -0.1}
    assert not spec_of("proposer=none", *settings).is_self_reported


def test_values_are_single_arguments_and_keys_stay_behind(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up-key")
    monkeypatch.setenv("WANDB_API_KEY", "made-up-other-key")
    words = "$(touch hit); a 'b' {seed}"
    trial_of(
        tmp_path,
        *script(tmp_path, SHOWS_ITSELF, "{x} --name={name} {flag} '{\"a\": 1}'"),
        f"agent.knobs.name={{value:{quote(words)},choices:[{quote(words)}],meaning:M}}",
        "agent.knobs.flag={value:'',choices:['','--fast'],meaning:M}",
        "agent.variables={SEED:'{seed}'}",
        "agent.pass_keys=[WANDB_API_KEY]",
        "agent.results=seen.json",
        values={"agent.x": -1e-05},
    )
    seen = json.loads((tmp_path / "trial/seen.json").read_text())
    assert seen["argv"] == ["-0.00001", f"--name={words}", '{"a": 1}']
    assert seen["env"]["SEED"].isdigit() and "WANDB_API_KEY" in seen["env"]
    assert "OPENAI_API_KEY" not in seen["env"]


def test_a_second_try_never_reads_the_first_ones_results(tmp_path):
    write(tmp_path / "trial/r.json", '{"score": 5}')
    with pytest.raises(TrialError, match=r"No r\.json was left"):
        trial_of(tmp_path, *script(tmp_path), "agent.results=r.json")


def test_the_whole_process_tree_ends_with_the_script_or_its_time(tmp_path):
    trial_of(tmp_path, *script(tmp_path, DAEMON, f"{{x}} {{seed}} {tmp_path}/one 0"))
    assert is_gone(tmp_path / "one")
    slow = script(tmp_path, DAEMON, f"{{x}} {{seed}} {tmp_path}/two 600")
    with pytest.raises(
        TrialError, match=r"last words\nThe script ran past limits\.seconds=3"
    ) as late:
        trial_of(tmp_path, *slow, "limits.seconds=3")
    assert late.value.kind == "timeout" and is_gone(tmp_path / "two")


def test_the_whole_process_tree_ends_with_a_driver_that_is_killed(tmp_path):
    slow = script(tmp_path, DAEMON, f"{{x}} {{seed}} {tmp_path}/pid 600")
    with start(*slow, "proposer=none", *QUICK, cwd=tmp_path) as driver:
        wait_until((tmp_path / "pid").is_symlink)
        assert interrupt(driver, signal.SIGKILL) == []
    assert is_gone(tmp_path / "pid")


def test_a_script_that_ignores_its_seed_is_found_out(tmp_path, capsys):
    assert main(["check", *script(tmp_path, NOISY), "proposer=none"]) == 0
    assert "reproducible: the same seed" in capsys.readouterr().out
    fixed = [*script(tmp_path, NOISY.replace("int(sys.argv[2])", "0")), "proposer=none"]
    assert main(["check", *fixed]) == 2
    assert "Make the script use its seed" in capsys.readouterr().err
    run(tmp_path / "s", *fixed, *FEW)
    assert "this is one run" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "more", "said"),
    [
        ("{x}", [], r"no \{seed\}"),
        ("{seed}", [], "agent.x never reaches"),
        ("{x} {sed}", [], "Did you mean seed"),
        ("{x} {seed} > log", [], "no shell"),
        ("{x} {seed} {steps}", [], "Set training.steps"),
        ("{x} {seed}", ["training.steps=500"], "never reaches the script"),
        ("{x} {seed}", ["budget.env_steps=500"], "cannot be enforced"),
        ("{x} {seed}", ["objective.goal=minimize"], "agent.score=-score"),
        ("{x} {seed}", ["x=0.5"], "Did you mean agent.x"),
        ("{x} {seed}", ["env=cartpole"], "brings its own"),
        ("{x} {seed}", ["agent.results=../r.json"], "not inside the trial's folder"),
        ("{x} {seed}", ["agent.knobs.x.kind=text"], "cannot be an argument"),
        ("{x} {seed}", ["agent.knobs.last={value:1,low:0,high:2,meaning:M}"], "name is taken"),
        ("{x} {seed}", ["agent.command='no-such-program {x} {seed}'"], "not a program"),
    ],
)
def test_settings_that_would_silently_do_nothing_are_refused(tmp_path, arguments, more, said):
    with pytest.raises(BadInput, match=said):
        spec_of("proposer=none", *script(tmp_path, arguments=arguments), *more)


def test_a_zoo_entry_is_the_baseline_and_the_winner_goes_back_in_its_form(tmp_path):
    reads = (
        "import sys; print('{\"score\": %s}' % (int(sys.argv[2]) / 1e12 + "
        "('lin_0.005' in open(sys.argv[1]).read())))"
    )
    command = f"{{python}} -S {write(tmp_path / 'zoo.py', reads)} {{zoo}} {{seed}}"
    replies = scripted(tmp_path, tune({"agent.learning_rate": 0.005}))
    summary = run(
        tmp_path / "s",
        *ZOO,
        f"agent.command='{command}'",
        "agent.results=stdout",
        *replies,
        *FEW,
        "gate.looks=[6]",
    )
    values = {"learning_rate": 0.002, "gamma": 0.7, "n_steps": 64, "n_epochs": 2}
    values |= {"batch_size": 64, "gae_lambda": 0.95, "clip_range": 0.2, "ent_coef": 0.0}  # SB3's
    values |= {"max_grad_norm": 0.5}
    assert summary["baseline"]["values"] == {f"agent.{name}": v for name, v in values.items()}
    kept = {
        "policy": "MlpPolicy",
        "n_timesteps": 500,
        "n_envs": 2,
        "policy_kwargs": "dict(net_arch=[8])",
    }
    exported = yaml.safe_load((tmp_path / "s/best_hyperparams.yml").read_text())
    assert exported == {"CartPole-v1": {**kept, **values, "learning_rate": "lin_0.005"}}


def test_the_best_command_of_a_zoo_race_runs_as_printed(tmp_path, capsys):
    reads = "import sys; open(sys.argv[1]); print({'score': int(sys.argv[2]) / 1e12})"
    command = f"{{python}} -S {write(tmp_path / 'zoo.py', reads)} {{zoo}} {{seed}}"
    race = ["budget.trainings=6", "test_seeds=2", "proposer=sampler", "tracking.uri=null"]
    own = [f"agent.command='{command}'", "agent.results=stdout", f"hydra.run.dir={tmp_path}/s"]
    assert main([*ZOO, *race, *own]) == 0
    (best,) = re.findall(r"^best command +(.*)", capsys.readouterr().out, re.MULTILINE)
    assert b"score" in subprocess.check_output(shlex.split(best))


def test_the_zoos_own_trainer_runs(tmp_path):
    pytest.importorskip("rl_zoo3")
    outcome = trial_of(tmp_path, *ZOO, "training.steps=640")
    assert 8 < outcome.metrics["score"] < 500 and len(outcome.curve) == 20
    assert list(tmp_path.glob("trial/ppo/CartPole-v1_1/CartPole-v1.zip"))
