"""Bare Stable-Baselines3 files on the command line, and the settings under which they play.

PPO, A2C, DQN, SAC, TD3, DDPG and llmrl's TD3+BC play with deterministic actions. Beside studies, a
file gets the first one's environment and baseline rewards. Otherwise give `env` and `rewards`
settings, in which `rewards.spec` may list one spec for each file.

Nothing is unpickled, since that would run the author's code. So a policy, features extractor or
activation of your own is refused. A model that trained under `VecNormalize` plays on raw
observations, unless llmrl saved it; only PPO's and A2C's files allow a warning. Give other wrappers
in `env.wrappers`.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from llmrl.cli.arguments import refuse_unplayable
from llmrl.config.api import checked_spec
from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadInput
from llmrl.core.overrides import split
from llmrl.core.spec import Spec
from llmrl.core.text import count, shorten
from llmrl.core.trials import Setup, Training, Trial
from llmrl.report.console.printing import say
from llmrl.trainers.learners import DeepLearner, learner_for
from llmrl.trainers.problem import spaces_of
from llmrl.trainers.sb3_files import read_model_file
from llmrl.trainers.sb3_state import DeepState
from llmrl.trainers.trial import plan_trial

_REWARD_SPEC = "rewards.spec"
_NO_TRAINING = Training(episodes=100, eval_episodes=1, steps=100)  # a model is built for a length


def split_words(words: Sequence[str]) -> tuple[list[Path], list[Path], list[str]]:
    """The files, each once, the folders and the overrides."""
    files, folders, overrides = dict[Path, None](), [], []
    for word in words:
        path = Path(word).expanduser()
        if "=" in word and not os.access(path, os.F_OK):
            overrides.append(word)
        elif path.is_file() or (path.suffix == ".zip" and not path.is_dir()):
            files[path] = None
        else:
            folders.append(path)
    return list(files), folders, overrides


def file_specs(files: int, overrides: Sequence[str], config_dir: str | None) -> list[Spec]:
    """One for each file. They differ only where `rewards.spec` lists a spec for each."""
    keys = [split(override)[0] for override in overrides]
    for key in keys:
        if key.partition(".")[0] not in ("env", "rewards"):
            raise BadInput(f"{key}: a model file takes only env and rewards.\nLeave it out.")
    if "env" not in keys and not config_dir:
        raise BadInput(
            "A model file does not say which environment it is for.\n"
            "Add env=NAME, --config-dir, or the folder of a study in that environment."
        )
    shared = [word for word, key in zip(overrides, keys, strict=True) if key != _REWARD_SPEC]
    listed = dict(map(split, overrides)).get(_REWARD_SPEC)
    own = [[f"{_REWARD_SPEC}={each}"] for each in listed.split(",")] if listed else [[]]
    if len(own) not in (1, files):
        raise BadInput(
            f"{_REWARD_SPEC} lists {len(own)} specs for {count(files, 'model file')}.\n"
            "Give one for all, or one for each in their order."
        )
    specs = [_spec([*shared, *each, "proposer=none"], config_dir) for each in own]
    refuse_unplayable(specs[0])
    return specs * (files // len(specs))


def _spec(overrides: list[str], config_dir: str | None) -> Spec:
    """Its agent will be replaced, but must suit the environment and the project's settings."""
    if config_dir:
        with suppress(BadInput):
            return checked_spec(overrides, config_dir)
    return checked_spec([*overrides, "agent=ppo"], config_dir)


def with_model(spec: Spec, file: Path) -> tuple[Setup, Candidate]:
    """The spec's baseline with the file's agent. Raises `BadInput` unless its weights fit."""
    agent, lacks_statistics = read_model_file(file)
    setup = replace(spec.setup, agent=agent, training=_NO_TRAINING, edit=())
    values = spec.baseline.values
    candidate = Candidate({name: values[name] for name in values if not name.startswith("agent.")})
    try:
        plan = plan_trial(setup, Trial(candidate, seed=0))
        plan.parts.agent.check_spaces(*spaces_of(setup.env))
        with learner_for(plan) as learner:
            assert isinstance(learner, DeepLearner)
            DeepState(learner.model).take_weights(file)
    except (BadInput, AssertionError, KeyError, RuntimeError, TypeError, ValueError) as error:
        cause = shorten(str(error).partition("\n")[0].partition(", which the observations")[0], 200)
        raise BadInput(
            f"{file} cannot play in env={spec.choices['env']}: {cause.rstrip('.')}.\n"
            "Give the environment that it was trained in, with the same settings and wrappers."
        ) from None
    if lacks_statistics:
        say(
            f"{file} was trained under VecNormalize, whose statistics are not in it. If those "
            "scaled its observations, it will play worse than it can."
        )
    return setup, candidate
