"""Lists, nulls, steps, conditional knobs and constraints, from the YAML to each sampler."""

import json
from collections import Counter
from dataclasses import replace
from functools import cache

import jsonschema
import numpy as np
import pytest

from llmrl.config.knobs import read_knob, with_full_names
from llmrl.core.codec import decode, encode
from llmrl.core.conditions import active_values, holds
from llmrl.core.errors import BadInput, BadReply, BadValue
from llmrl.core.patch_limits import PatchLimits
from llmrl.core.spec import Spec
from llmrl.driver.building import space_of
from llmrl.proposers.prompting import tuning_prompt
from llmrl.proposers.replies import parse_reply
from llmrl.proposers.schemas import tuning_schema
from llmrl.runtime.components import build, with_values
from llmrl.search.sealed import _revert
from llmrl.trainers.script.command import filled
from tests.support.own import write
from tests.support.races import Simulated, race
from tests.support.studies import spec_of
from tests.support.toy_study import option, search, start, tune

PROJECT = """
defaults:
  - override /agent: script
tracking: {uri: null}
agent:
  command: >-
    {python} -c pass --net {net} --kl {kl} --optimizer {optimizer} --momentum {momentum}
    --n-steps {n_steps} --batch={batch} --width {width} --seed {seed}
  knobs:
    net: {value: [64, 64], choices: [[64, 64], [128, 128], [32, 32, 32]], meaning: Layers.}
    kl: {value: null, choices: [null, 1e-2, 0.05], meaning: Early stop.}
    optimizer: {value: adam, choices: [adam, sgd], meaning: Which.}
    momentum: {value: 0.9, low: 0.5, high: 0.95, step: 0.05, when: optimizer == 'sgd', meaning: M.}
    n_steps: {value: 128, low: 8, high: 4096, scale: log, meaning: Rollout.}
    batch: {value: 64, low: 16, high: 512, constraint: n_steps * 4 % batch == 0, meaning: Batch.}
    width: {value: 64, low: 10, high: 300, scale: pow2, meaning: Width.}
"""


@pytest.fixture(scope="module")
def configured(tmp_path_factory):
    folder = write(tmp_path_factory.mktemp("spaces") / "conf" / "project.yaml", PROJECT).parent
    return cache(lambda *overrides: spec_of(*overrides, config_dir=str(folder)))


@pytest.fixture
def spec(configured):
    return configured("proposer=sampler", "budget.trainings=30")


def evidence_of(spec):
    return replace(start(spec.knobs, spec.baseline.values), space=space_of(spec), guardrails=())


def knob(key="x", **entry):
    return read_knob("agent", key, {"meaning": "", **entry})


def assert_allowed(values):
    assert values["agent.n_steps"] * 4 % values["agent.batch"] == 0
    assert values["agent.width"] in (16, 32, 64, 128, 256)
    assert values["agent.momentum"] in [n / 100 for n in range(50, 100, 5)]
    assert values["agent.optimizer"] == "sgd" or values["agent.momentum"] == 0.9


@pytest.mark.parametrize("name", ["random", "tpe", "cmaes", "hybrid_random", "rules"])
def test_every_sampler_keeps_to_the_space(spec, name):
    evidence = search(option("proposer", name), evidence_of(spec), lambda v: v["agent.momentum"], 6)
    patches = [patch for cycle in evidence.history for patch in cycle.proposal.patches]
    assert len(patches) == 18
    for patch in patches:
        assert_allowed(patch.candidate.values)
    assert len({patch.candidate.values["agent.batch"] for patch in patches}) > (
        2 if name == "rules" else 5
    )
    if name != "random":  # the constraint does not leave it all to the random fallback
        assert sum(p.explanation == "Every knob drawn at random." for p in patches) < 3


def test_a_race_trains_variants_that_differ_in_an_inactive_knob_once(configured, tmp_path):
    spec = configured(
        "proposer=sampler", "budget.trainings=40", "tune=[agent.optimizer,agent.mom*]"
    )
    record = race(tmp_path, spec, Simulated(lambda trial: [trial.seed % 997]))
    drawn = [patch.candidate.values for cycle in record.cycles for patch in cycle.proposal.patches]
    assert sorted(values["agent.momentum"] for values in drawn) == [
        n / 100 for n in range(50, 100, 5)
    ]
    assert {values["agent.optimizer"] for values in drawn} == {"sgd"}


def test_a_race_keeps_to_the_space(spec, tmp_path):
    def train(trial):
        return [sum(trial.candidate.values["agent.net"]) + trial.seed % 997 / 1000]

    record = race(tmp_path, spec, Simulated(train))
    for run in record.race.runs:
        assert_allowed(run.candidate.values)
    for name in ("agent.net", "agent.kl", "agent.batch", "agent.width"):
        assert len({run.candidate.values[name] for run in record.race.runs}) > 1


def test_a_stored_spec_gives_the_same_candidate(spec):
    again = decode(Spec, json.loads(json.dumps(encode(spec))))
    assert (again.knobs, again.baseline.id) == (spec.knobs, spec.baseline.id)


def test_the_script_gets_lists_and_no_null_or_inactive_knob(spec):
    def command(**changes):
        changed = {f"agent.{name}": value for name, value in changes.items()}
        candidate = space_of(spec).candidate({**spec.baseline.values, **changed})
        script = build(with_values(spec.setup.agent, "agent", candidate))
        words = filled(script.command[3:], {**script.settings, "seed": 1}, inactive=script.inactive)
        return " ".join(words).partition(" --n-steps")[0]

    assert command() == "--net 64 64 --optimizer adam"
    assert command(net=[32, 32, 32], kl=0.01, optimizer="sgd", momentum=0.55) == (
        "--net 32 32 32 --kl 1e-2 --optimizer sgd --momentum 0.55"
    )


@pytest.mark.parametrize(
    ("template", "value", "inactive", "expected"),
    [
        ("net={x}", (64, 64), False, ["net=[64,64]"]),
        ("--a {x}", "64 64", False, ["--a", "64 64"]),
        ("--a {x} --b", (), False, ["--a", "--b"]),
        ("algo.kl={x}", None, False, ["algo.kl=null"]),
        ("--kl={x} --b", None, False, ["--b"]),
        ("--a {x} lr=1", None, False, ["lr=1"]),
        ("--a opt.momentum={x}", 0.9, True, ["--a"]),
        ("--cuda {x}", "--nesterov", True, ["--cuda"]),
        ("--cuda {x}", "", True, ["--cuda"]),
        ("--betas {x} 0.99", 0.9, True, ["--betas", "0.9", "0.99"]),
        ("--name run_{x}", 3, True, ["--name", "run_3"]),
    ],
)
def test_arguments(template, value, inactive, expected):
    assert filled(template.split(), {"x": value}, inactive=["x"] * inactive) == expected


def test_the_model_is_told_the_rules_and_held_to_them(spec):
    evidence = evidence_of(spec)
    prompt = tuning_prompt(evidence, 1, 2, None, 0)[-1].content
    for words in ("when agent.optimizer == 'sgd'", "* 4 % agent.batch == 0", "16 to 256 in powers"):
        assert words in prompt
    for variant, problem in [
        ({"batch": 60}, "It would with agent.batch=64 or agent.n_steps=135"),
        ({"width": 100}, "such as 64 or 128"),
        ({"momentum": 0.5}, "matters only when agent.optimizer == 'sgd'"),
    ]:
        with pytest.raises(BadReply, match=problem):
            parse_reply(json.dumps(tune(variant)), evidence, 1)
    twins = tune(
        {"net": "[128, 128]", "kl": 0.05, "momentum": 0.5},
        {"net": [128, 128], "kl": 0.05, "momentum": 0.6},
    )
    (patch,) = parse_reply(json.dumps(twins), evidence, 2).patches
    assert patch.changes == {"agent.net": (128, 128), "agent.kl": 0.05}

    schema = tuning_schema(evidence.space.tunable(spec.baseline), spec.baseline.values, 1, 3, False)
    allows = jsonschema.Draft202012Validator(schema).is_valid
    assert allows(tune([{"set": "agent.net", "to": "[128, 128]"}, {"set": "agent.kl", "to": None}]))
    assert allows(tune([{"raise": "agent.width", "from": 64, "to": 128}]))
    assert not allows(tune([{"raise": "agent.width", "from": 64, "to": 100}]))
    assert not allows(tune([{"set": "agent.net", "to": "[128, 64]"}]))


def test_the_ablation_keeps_to_the_space(spec):
    space = space_of(spec)
    changes = {"optimizer": "sgd", "momentum": 0.5, "n_steps": 30, "batch": 40}
    best = space.candidate(
        {**spec.baseline.values, **{f"agent.{k}": v for k, v in changes.items()}}
    )
    assert "cannot go back alone" in _revert(space, {**best.values, "agent.batch": 64})
    assert (
        _revert(space, {**best.values, "agent.optimizer": "adam"}).values["agent.momentum"] == 0.9
    )


def test_a_baseline_that_breaks_a_constraint_is_refused(configured):
    with pytest.raises(BadInput, match=r"not with agent\.\w+=\d+.*\n.*batch\.constraint=null"):
        configured("proposer=random", "agent.batch=100")


def test_a_users_class_gets_a_list_and_its_settings_count_in_a_constraint(tmp_path):
    source = """
        from dataclasses import dataclass
        from llmrl.agents.q_learning import QLearning

        @dataclass(frozen=True)
        class Mine(QLearning):
            layers: list[int] | None = None
            most: int = 2
    """
    spec = spec_of(
        f"agent.type='{write(tmp_path / 'listed.py', source)}:Mine'",
        "agent.most=2",
        "agent.layers=[8,8]",
        "agent.knobs.layers={choices:[null,[8,8],[4,4,4]],constraint:'len(layers)<=most',meaning:L}",
        "proposer=random",
    )
    assert build(with_values(spec.setup.agent, "agent", spec.baseline)).layers == [8, 8]
    space = space_of(spec)
    assert space.candidate({**spec.baseline.values, "agent.layers": None})
    with pytest.raises(BadValue, match=r"len\(agent.layers\) <= 2 must hold"):
        space.candidate({**spec.baseline.values, "agent.layers": [4, 4, 4]})


@pytest.mark.parametrize(
    ("entry", "levels"),
    [
        ({"low": 0.1, "high": 0.45, "step": 0.1}, [0.1, 0.2, 0.3, 0.4]),
        ({"low": -2, "high": 4, "step": 3}, [-2, 1, 4]),
        ({"low": 3, "high": 40, "scale": "pow2"}, [4, 8, 16, 32]),
        ({"low": 0.25, "high": 2, "scale": "pow2"}, [0.25, 0.5, 1.0, 2.0]),
    ],
)
def test_levels_are_drawn_evenly_and_exactly(entry, levels):
    stepped = knob(**entry)
    drawn = Counter(repr(stepped.from_unit(unit)) for unit in (np.arange(120) + 0.5) / 120)
    assert drawn == {repr(level): 120 // len(levels) for level in levels}
    assert [stepped.from_unit(stepped.to_unit(level)) for level in levels] == levels
    assert [stepped.check(level) for level in levels] == levels


def test_limits_on_a_patch_keep_the_steps():
    stepped = knob(low=0.1, high=1, step=0.1)
    assert stepped.check(0.1 + 0.2) == 0.3
    parent = start([stepped], {"agent.x": 0.5}).baseline
    (cut,) = PatchLimits(max_change=0.3).reachable({"agent.x": stepped}, parent).values()
    assert {cut.from_unit(unit) for unit in (0, 0.5, 1)} == {0.4, 0.5, 0.6}


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("a + b == 0.3", True),
        ("1 < n <= 4 and n in [2, 4] and not flag", True),
        ("lr < 0.01 and lr == 0.001 and flag == false", True),
        ("kl is None and kl == null and net == [8, 8]", True),
        ("max(a, b) ** 2 > abs(-n)", False),
        ("1 / (n - 4) > 0 or 9 ** 9 ** 9 ** 9 > 0", False),
        ("kl < 1", None),
        ("not gone", None),
        ("gone or n == 4", True),
        ("gone and n == 5", False),
    ],
)
def test_conditions(text, truth):
    values = {"a": 0.1, "b": 0.2, "n": 4, "flag": "off", "lr": "1e-3", "kl": None, "net": (8, 8)}
    assert holds(text, values) is truth


def test_a_knob_under_an_inactive_one_is_inactive():
    assert active_values({"c": "b > 0", "b": "a"}, {"a": False, "b": 1, "c": 2}) == {"a": False}


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ({"when": "optimizer == sgd"}, "in quotes: 'sgd'"),
        ({"when": "optimizer in ['sdg']"}, "has 'sdg', but agent.optimizer is adam or sgd"),
        ({"when": "optimiser == 'sgd'"}, "Did you mean agent.optimizer"),
        ({"when": "optimizer > 1"}, "cannot be worked out"),
        ({"when": "optimizer = 'sgd'"}, "not a Python expression"),
        ({"when": {"optimizer": "sgd"}}, "one expression, such as"),
        ({"when": "x > 2"}, "depends on itself"),
        ({"constraint": "64 % x"}, "a number, not a condition"),
        ({"constraint": "open('notes').read()"}, "not allowed"),
        ({"choices": [{"pi": [64]}]}, "one value or a flat list"),
        ({"choices": [None]}, "no choice but null"),
        ({"value": 2}, "Write agent.x=2 instead"),
        ({"step": 0}, "in steps of 0"),
        ({"step": 2, "scale": "pow2"}, "cannot have a step"),
        ({"low": 5, "scale": "pow2"}, "under two powers of two"),
    ],
)
def test_a_wrong_declaration_is_explained(entry, problem):
    with pytest.raises(BadInput, match=problem):
        knobs = [knob(**{"low": 1, "high": 8, **entry}), knob("optimizer", choices=["adam", "sgd"])]
        with_full_names(knobs, {})
