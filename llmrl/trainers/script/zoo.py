"""RL Zoo's hyperparameter files: an entry as a baseline, and a candidate as an entry."""

import importlib.util
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from llmrl.core.errors import BadInput, BadValue, suggest

_SCHEDULE = re.compile(r"lin_(\d*\.?\d+(?:[eE][-+]?\d+)?)")
_SETTINGS = ("env", "algorithm", "file", "steps", "ranges")
# The on-policy algorithms, each with its default n_steps.
_N_STEPS = {"ppo": 2048, "trpo": 2048, "ppo_lstm": 128, "a2c": 5}
_TRAIN_FREQ = {"dqn": 4, "qrdqn": 4, "sac": 1, "tqc": 1, "crossq": 1, "td3": 1, "ddpg": 1}
_RANGE_FIX = "Write NAME: {low: 1, high: 8, meaning: ...}, or put a choice in agent.knobs."


def read_entry(zoo: Mapping[str, Any]) -> dict[str, Any]:
    from llmrl.storage.yaml_files import read_yaml

    for key in sorted(zoo.keys() - _SETTINGS):
        raise BadInput(f"agent.zoo.{key} is not a setting. {suggest(key, _SETTINGS)}")
    env = str(zoo.get("env"))
    path = Path(str(zoo["file"])) if zoo.get("file") else _installed(zoo.get("algorithm", "ppo"))
    entries = read_yaml(path, "agent.zoo.file")
    if not (isinstance(entries, dict) and all(isinstance(e, dict) for e in entries.values())):
        raise BadInput(
            f"agent.zoo.file: {path} is not in RL Zoo's form.\n"
            "Put the hyperparameters under an environment's id."
        )
    if env not in entries:
        raise BadInput(f"agent.zoo.env: {path} has no {env}. {suggest(env, map(str, entries))}")
    return {**entries[env], **({"n_timesteps": zoo["steps"]} if zoo.get("steps") else {})}


def knob_value(written: object) -> object:
    """A linear schedule, such as `lin_0.001`, is tuned by its first value."""
    schedule = _SCHEDULE.fullmatch(str(written))
    return float(schedule[1]) if schedule else written


def usual_knobs(ranges: Mapping[str, Any], entry: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `ranges` for which the entry has a number."""
    if not isinstance(ranges, Mapping):
        raise BadInput(f"agent.zoo.ranges must map each hyperparameter to its range.\n{_RANGE_FIX}")
    knobs = {}
    for name, knob in ranges.items():
        value: Any = knob_value(entry.get(name))
        if not knob or type(value) not in (int, float):
            continue
        if not _is_range(knob):
            raise BadInput(f"agent.zoo.ranges.{name} is not a range.\n{_RANGE_FIX}")
        if value > 0 or knob.get("scale") != "log":
            high = min(knob["high"], _most_n_steps(entry)) if name == "n_steps" else knob["high"]
            knobs[name] = {**knob, "low": min(knob["low"], value), "high": max(high, value)}
    return knobs


def entry_text(zoo: Mapping[str, Any], values: Mapping[str, object]) -> str:
    """A file that the Zoo's trainer takes as --conf-file."""
    import yaml

    entry = dict(zoo["entry"])
    for name, value in values.items():
        entry[name] = f"lin_{value}" if _SCHEDULE.fullmatch(str(entry.get(name))) else value
    if zoo.get("steps") and (steps := trained_steps(zoo, values)):
        entry["n_timesteps"] = steps
    return yaml.safe_dump({zoo["env"]: entry}, sort_keys=False)


def trained_steps(zoo: Mapping[str, Any], values: Mapping[str, object]) -> int | None:
    """The steps that the Zoo takes, where its settings tell. It always finishes a rollout.

    `training.steps` is a cap, so it is rounded down to whole rollouts.
    """
    entry = {**zoo["entry"], **values}
    steps, rollout = _count(entry.get("n_timesteps")), _rollout(zoo, entry)
    if not (steps and rollout):
        return None
    return rollout * (max(steps // rollout, 1) if zoo.get("steps") else math.ceil(steps / rollout))


def check_rollouts(zoo: Mapping[str, Any], values: Mapping[str, object], evaluated: bool) -> None:
    """Refuse a training that passes its steps, or whose score would be an untrained policy's.

    Unless the policy is `evaluated` afterwards, the score is that of the training's episodes, and
    the first rollout's come before any update.
    """
    entry = {**zoo["entry"], **values}
    steps, rollout = _count(entry.get("n_timesteps")), _rollout(zoo, entry)
    if not (steps and rollout):
        return
    warmup = _count(entry.get("learning_starts")) or 0
    least = rollout * (warmup // rollout + (1 if evaluated else 2))
    if steps < least:
        lower = "learning_starts" if warmup else "n_steps or n_envs"
        raise BadValue(
            f"{steps:,} steps are too few to score a trained policy: with rollouts of {rollout:,} "
            f"steps{f' and learning_starts={warmup:,}' * bool(warmup)}, that takes {least:,}.",
            f"Set training.steps={least} or more, or lower {lower}.",
        )


def _rollout(zoo: Mapping[str, Any], entry: Mapping[str, Any]) -> int | None:
    """The steps between two updates, over all copies of the environment."""
    algorithm = zoo.get("algorithm", "ppo")
    if algorithm in _N_STEPS:
        each = entry.get("n_steps", _N_STEPS[algorithm])
    else:
        each = entry.get("train_freq", _TRAIN_FREQ.get(algorithm))
    if isinstance(each, list | tuple) and list(each[1:]) == ["step"]:
        each = each[0]
    each, copies = _count(each), _count(entry.get("n_envs", 1))
    return each * copies if each and copies else None


def _most_n_steps(entry: Mapping[str, Any]) -> float:
    """With more, there would be no second rollout."""
    steps, copies = _count(entry.get("n_timesteps")), _count(entry.get("n_envs", 1))
    return steps // (2 * copies) if steps and copies else math.inf


def _count(written: Any) -> int | None:
    return int(written) if type(written) in (int, float) and 1 <= written < math.inf else None


def _is_range(knob: object) -> bool:
    ends = (knob.get("low"), knob.get("high")) if isinstance(knob, Mapping) else (None,)
    return all(type(end) in (int, float) for end in ends)


def _installed(algorithm: str) -> Path:
    package = importlib.util.find_spec("rl_zoo3")
    if not (package and package.origin):
        raise BadInput(
            "RL Zoo is not installed here.\nInstall it with `pip install rl_zoo3`, or give "
            "agent.zoo.file and an agent.command with the Python that has it."
        )
    files = {path.stem: path for path in Path(package.origin).parent.glob("hyperparams/*.yml")}
    if algorithm not in files:
        raise BadInput(
            f"agent.zoo.algorithm={algorithm} is not the Zoo's. {suggest(algorithm, files)}"
        )
    return files[algorithm]
