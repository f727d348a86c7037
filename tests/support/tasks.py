"""Fixed policies on the shipped tasks, resolved as the command line would."""

from functools import cache
from importlib.util import find_spec

import numpy as np
import pytest

from llmrl.config.composing import compose, hydra_app
from llmrl.config.resolving import resolve
from llmrl.core.candidates import Candidate
from llmrl.core.trials import Trial
from llmrl.trainers.trial import run_trial

PORTED = ["cartpole", "mountaincar", "mountaincar_continuous", "acrobot", "navigation", "pong"]
FINITE = ["frozenlake", "cliffwalking", "maze", "nim"]
MUJOCO = ["inverted_pendulum", "inverted_double_pendulum", "reacher", "swimmer", "hopper", "walker"]
needs_mujoco = pytest.mark.skipif(not find_spec("mujoco"), reason="needs the mujoco extra")
TASKS = [*PORTED, *FINITE, *(pytest.param(name, marks=needs_mujoco) for name in MUJOCO)]

BALANCER = [0, 0.1, 0, 0.5, 0, 6, 0, 1, 0, 0]


@cache
def spec_of(*overrides):
    with hydra_app() as hydra:
        return resolve(*compose(hydra.config_loader, overrides))


def published(env):
    with hydra_app() as hydra:
        return compose(hydra.config_loader, ["experiment=policy_search", f"env={env}"])[0].published


def policy_spec(env, *overrides):
    return spec_of("experiment=policy_search", "proposer=none", f"env={env}", *overrides)


def random_params(spec, seed):
    knob, rng = spec.knobs[0], np.random.default_rng(seed)
    if knob.decimals == 0:
        return knob.nearest(rng.integers(knob.low, knob.high + 1, knob.size))
    return knob.nearest(rng.normal(0, 3, knob.size))


def play(spec, params, episodes=1, seed=100, **options):
    candidate = Candidate({"agent.params": spec.knobs[0].check(list(params))})
    return run_trial(spec.setup, Trial(candidate, seed, eval_episodes=episodes, **options))
