"""Setups and baselines made straight from the shipped YAML files."""

from functools import cache
from pathlib import Path

import yaml
from omegaconf import OmegaConf

from llmrl.core.candidates import Candidate
from llmrl.core.knobs import Knob
from llmrl.core.trials import Limits, Setup, Training, Trial
from llmrl.trainers.trial import run_trial

CONF = Path(__file__).parents[2] / "conf"


def merged(base, changes):
    result = dict(base)
    for key, value in changes.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both else value
    return result


@cache
def load(group, name):
    """One option, on top of those in its own group that it extends."""
    data = yaml.safe_load((CONF / group / f"{name}.yaml").read_text(encoding="utf-8"))
    for parent in data.pop("defaults", []):
        if isinstance(parent, str) and parent != "_self_":
            data = merged(load(group, parent), data)
    if group == "env":
        data = OmegaConf.to_container(
            OmegaConf.merge({"published": {"rules": False}}, data), resolve=True
        )
    return data


def knobs(group, name):
    declared = load(group, name).get(group, load(group, name)).get("knobs", {})
    return [Knob(f"{group}.{key}", **fields) for key, fields in declared.items()]


def make(env="gridworld", changes=None, *, agent="q_learning", rewards=None, engine="auto"):
    """A setup and its baseline. `changes` holds settings such as `env.slip`."""
    rewards = rewards or ("weighted" if env.startswith("gridworld") else "native")
    sections = {
        "env": dict(load("env", env)["env"]),
        "agent": dict(load("agent", agent)),
        "rewards": dict(load("rewards", rewards)),
        "training": {"eval_episodes": 100, **load("env", env)["training"]},
    }
    for name, value in (changes or {}).items():
        group, key = name.split(".")
        sections[group][key] = value
    values = {
        f"{group}.{key}": section.pop(key)
        for group, section in sections.items()
        for key in section.pop("knobs", {})
    }
    training = Training(**sections.pop("training"))
    setup = Setup(**sections, training=training, limits=Limits(60, 4096), engine=engine)
    return setup, Candidate(values)


def train(env="gridworld", changes=None, *, seed=100, draw=False, **options):
    setup, baseline = make(env, changes, **options)
    return run_trial(setup, Trial(baseline, seed, draw=draw))
