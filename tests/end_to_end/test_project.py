import json
import shutil

import pytest

import llmrl
from llmrl import contracts
from llmrl.cli.main import main
from llmrl.core.errors import BadInput
from llmrl.llm.tape import read_calls
from tests.support.own import CORRIDOR, FEW, NOISY, write
from tests.support.studies import QUICK, ROOT, command, scripted, summary_of, tune

PARTS = """
    import random
    from dataclasses import dataclass

    from llmrl.core.candidates import Proposal


    @dataclass(frozen=True)
    class Biased:
        right: float

        def check_spaces(self, observation_space, action_space):
            pass

        def make(self, observation_space, action_space, seed):
            return Walker(self.right, random.Random(seed))


    class Walker:
        def __init__(self, right, rng):
            self.right, self.rng = right, rng

        def act(self, observation):
            return int(self.rng.random() < self.right)

        def observe(self, *step):
            pass

        def reset(self):
            pass

        def policy(self):
            return self


    @dataclass(frozen=True)
    class Nearness:
        def make(self):
            return lambda step: {"near": step.signals["place"] / 4}


    @dataclass(frozen=True)
    class Upward:
        def propose(self, evidence, n, rng):
            changes = {"agent.right": rng.uniform(0.99, 1)}
            patch = evidence.space.patch(evidence.incumbent, changes, explanation="Up", author="me")
            return Proposal((patch,), "Up.")
"""
PROJECT = """\
defaults:
  - override /env: custom
  - override /agent: biased
  - rewards: near
proposer: upward
env: {entry_point: 'corridor.py:Corridor'}
training: {episodes: 2, eval_episodes: 20}
agent: {right: 1e-1}
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "corridor.py", CORRIDOR)
    write(tmp_path / "parts.py", PARTS)
    knob = "knobs: {right: {low: 0, high: 1, meaning: Higher goes right.}}"
    write(tmp_path / "conf/agent/biased.yaml", f"type: parts.py:Biased\nright: 0.5\n{knob}")
    write(tmp_path / "conf/proposer/upward.yml", "type: parts.py:Upward")
    near = "# @package _global_\r\nrewards: {type: 'parts.py:Nearness'}\r\n"
    write(tmp_path / "conf/rewards/near.yaml", "").write_bytes(near.encode("utf-8-sig"))
    (tmp_path / "conf/project.yaml").write_bytes(PROJECT.replace("\n", "\r\n").encode("utf-8-sig"))
    return tmp_path


def test_a_users_agent_rewards_and_proposer_plug_in(project, capsys):
    summary = llmrl.run([*QUICK, *FEW], config_dir="conf")
    assert summary["baseline"]["values"] == {"agent.right": 0.1} and summary["gain"]["low"] > 1
    assert "llmrl --config-dir conf" in capsys.readouterr().out
    assert main(["check", "--config-dir", "conf"]) == 0
    assert capsys.readouterr().out.count("passes its checks") == 4
    shown = command("-m", "--cfg", "job", "agent.right=0.3", "-cd", "conf", cwd=project)
    assert "right: 0.3" in shown


@pytest.mark.parametrize(
    ("check", "old", "new", "said"),
    [
        (contracts.check_agent, "random.Random(seed)", "random.Random()", "two different trials"),
        (contracts.check_agent, "return int(", "return 7 + int(", "illegal_action"),
        (
            contracts.check_rewards,
            'step.signals["place"]',
            "random.random()",
            "two different rewards",
        ),
        (contracts.check_rewards, '{"near": step.signals["place"] / 4}', "1.0", "terms by name"),
        (contracts.check_proposer, "rng.uniform", "random.uniform", "Keep no state"),
        (contracts.check_proposer, "(patch,)", "(patch, patch)", "distinct patches"),
    ],
)
def test_a_broken_contract_is_named(project, check, old, new, said):
    write(project / "parts.py", PARTS.replace(old, new))
    with pytest.raises(contracts.BrokenContract, match=said):
        check(["agent.right=0.6"], "conf")


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("def check_spaces", "def check", r"Biased cannot be the agent: it lacks check_spaces\("),
        ("def make(self):", "def made(self):", r"Nearness .* lacks make\(\).\nAdd .*parts.py"),
        ("def propose", "def suggest", r"Upward cannot be the proposer: it lacks propose\("),
        ("rng.uniform(0.99, 1)", "0.1", "proposer Upward was refused. It changes nothing"),
    ],
)
def test_a_faulty_option_is_named(project, old, new, said):
    write(project / "parts.py", PARTS.replace(old, new))
    with pytest.raises(BadInput, match=said):
        llmrl.run([*QUICK, *FEW], "conf")


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("pass", r"Room cannot be the env: it lacks world\(\), training_world\(\)"),
        ("world = training_world = lambda self: self", "Room .* world: it lacks signals, gauges"),
    ],
)
def test_a_faulty_environment_option_is_named(tmp_path, body, said):
    text = f"import dataclasses\n@dataclasses.dataclass\nclass Room:\n    {body}\n"
    write(tmp_path / "conf/env/room.yaml", f"type: {write(tmp_path / 'room.py', text)}:Room")
    with pytest.raises(BadInput, match=said):
        llmrl.run([*QUICK, "env=room", "proposer=none"], tmp_path / "conf")


@pytest.mark.parametrize("proposer", ["tpe", "random", "placebo", "llm"])
def test_the_shipped_proposers_keep_the_same_contract(tmp_path, proposer):
    replies = scripted(tmp_path, tune({"agent.discount": 0.5}), tune({"agent.discount": 0.6}))
    settings = ["env=frozenlake", "engine=generic", *replies, f"proposer={proposer}", "variants=1"]
    assert contracts.check_proposer(settings) is None


def test_a_users_prompt_is_used_and_kept_with_the_study(project):
    own = (
        '{% extends "llmrl/tune.jinja" %}{% block question %}Go right, {{ n }} time.{% endblock %}'
    )
    write(project / "conf/prompts/tune.jinja", own)
    replies = scripted(project, tune({"agent.right": 0.9}), tune({"agent.right": 1}))
    llmrl.run([*QUICK, *FEW, *replies, "hydra.run.dir=s"], "conf")
    shutil.rmtree(project / "conf")
    assert main(["resume", "s", "budget.cycles=2"]) == 0
    prompts = [call.messages[-1].content for call in read_calls(project / "s")]
    assert len(prompts) == 2 and all(text.endswith("Go right, 1 time.") for text in prompts)


@pytest.mark.parametrize(
    ("file", "text", "said"),
    [
        ("project.yaml", "seed: 1\nseed: 2", "line 2.*given twice"),
        ("project.yaml", "sede: 1", "Did you mean seed"),
        ("project.yaml", "- seed", "holds no settings"),
        ("project.yaml", "#" * 600_000, "over the limit"),
        ("prompts/tune.jinja", "{% if %}", "tune.jinja, line 1"),
        (
            "prompts/tune.jinja",
            '{% extends "llmrl/tune.jinja" %}{% block questoin %}{% endblock %}',
            "Did you mean question",
        ),
        ("prompts/tunes.jinja", "Hello", "Did you mean tune.jinja"),
    ],
    ids=["twice", "typo", "list", "large", "syntax", "block", "name"],
)
def test_a_bad_file_is_refused(project, file, text, said):
    write(project / "conf" / file, text)
    with pytest.raises(BadInput, match=said):
        llmrl.run(QUICK, "conf")


@pytest.mark.parametrize("case", ["env", "script"])
def test_init_writes_a_short_config_that_works_and_overwrites_nothing(tmp_path, monkeypatch, case):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "corridor.py", CORRIDOR)
    write(tmp_path / "data.csv", "")
    write(
        tmp_path / "train.py", NOISY.replace("argv[2]", "argv[3][7:]").replace("argv[1]", "argv[2]")
    )
    what = {
        "env": "corridor.py:Corridor",
        "script": "A=1 train.py --x 1e-2 --seed=0 --steps 100 --data data.csv",
    }[case]
    assert main(["init", case, what]) == 0
    written = (tmp_path / "conf/project.yaml").read_text()
    assert len([line for line in written.splitlines() if line.strip()]) <= 20
    assert case == "env" or "train.py --x {x} --seed={seed} --steps 100 --data data.csv" in written
    assert main(["check", "--config-dir", "conf", "proposer=tpe"]) == 0
    assert (
        main(["init", case, what]) == 2 and (tmp_path / "conf/project.yaml").read_text() == written
    )


def test_the_example_environment(tmp_path):
    replies = scripted(tmp_path, tune({"agent.learning_rate": 0.4}))
    out = [*QUICK, *FEW, f"hydra.sweep.dir='{tmp_path}'"]
    command("-m", "--config-dir", "conf", *replies, *out, cwd=ROOT / "examples/own_env")
    assert {"fuel", "mild", "frozen"} <= summary_of(tmp_path / "0")["best"]["test"].keys()


def test_the_example_script(tmp_path):
    out = [*QUICK, *FEW, "test_seeds=2", "training.steps=320", f"hydra.sweep.dir='{tmp_path}'"]
    out += ["gate.screen_seeds=1"]
    command("-m", "--config-dir", "conf", "proposer=none", *out, cwd=ROOT / "examples/own_script")
    summary = json.loads((tmp_path / "0/summary.json").read_text())
    assert summary["best"]["test"]["score"] > 8 and summary["spent"]["env_steps"] == 3 * 320
    assert len(list(tmp_path.glob("0/trials/*/*/model.zip"))) == 3


@pytest.mark.parametrize("example", ["own_env", "own_script"])
def test_an_example_needs_at_most_twenty_lines_of_config(example):
    files = (ROOT / "examples" / example / "conf").rglob("*.yaml")
    assert 0 < sum(len(file.read_text().splitlines()) for file in files) <= 20
