"""RL Zoo's hyperparameter files: an entry as a baseline, and a candidate as an entry.

An environment with no entry starts from `atari` if it is an Atari game, and otherwise from
`default`. What the entry leaves out starts from the default of the Stable-Baselines3 that trains. A
schedule such as `lin_0.001` is tuned by its first value. A choice goes in `agent.knobs`, and starts
from the entry's value unless it has its own. The score is the mean of the last 100 training
episodes.

`training.steps` replaces `n_timesteps`, rounded down to whole rollouts. The first rollout comes
from an untrained policy, so settings that leave room for no second one, or for none after
`learning_starts`, are refused.
"""

import ast
import math
import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from llmrl.core.errors import BadInput, BadValue, suggest
from llmrl.core.hyperparameters import Family, Setting, identify, knobs_for
from llmrl.execution.interpreter import ask, find_modules

_SCHEDULE = re.compile(r"lin_(\d*\.?\d+(?:[eE][-+]?\d+)?)")
_SETTINGS = ("env", "algorithm", "python", "file", "steps", "hyperparams", "ranges")
# The on-policy algorithms, each with its default n_steps.
_N_STEPS = {"ppo": 2048, "trpo": 2048, "ppo_lstm": 128, "a2c": 5}
_TRAIN_FREQ = {"dqn": 4, "qrdqn": 4, "sac": 1, "tqc": 1, "crossq": 1, "td3": 1, "ddpg": 1}
_RANGE_FIX = "Write NAME: {low: 1, high: 8, meaning: ...}, or put a choice in agent.knobs."
_ATARI = re.compile(r"^(ale_py:)?ALE/|(NoFrameskip|Deterministic|-ram)-v[04]$")
_ENTRY_POINT = "import sys, ale_py, gymnasium; print(gymnasium.spec(sys.argv[1]).entry_point)"


def read_entry(zoo: Mapping[str, Any], python: str = sys.executable) -> dict[str, Any]:
    """The hyperparameters that the Zoo in this Python would train with."""
    from llmrl.storage.yaml_files import read_yaml

    for key in sorted(zoo.keys() - _SETTINGS):
        raise BadInput(f"agent.zoo.{key} is not a setting. {suggest(key, _SETTINGS)}")
    env, algorithm = str(zoo.get("env")), zoo.get("algorithm", "ppo")
    path = Path(str(zoo["file"])) if zoo.get("file") else _installed(algorithm, python)
    entries = None if path.suffix == ".py" else read_yaml(path, "agent.zoo.file")
    if not (isinstance(entries, dict) and all(isinstance(e, dict) for e in entries.values())):
        raise BadInput(
            f"agent.zoo.file: {path} is not in RL Zoo's YAML form.\n"
            "Put the hyperparameters under an environment's id, in a .yml file."
        )
    key = env if env in entries else "atari" if _is_atari(env, python) else "default"
    if key not in entries:
        raise BadInput(
            f"agent.zoo.env: {path} has no {env}, and no `{key}` entry. "
            f"{suggest(env, map(str, entries))}"
        )
    if not isinstance(changes := zoo.get("hyperparams") or {}, Mapping):
        raise BadInput("agent.zoo.hyperparams must be a map.\nWrite it as {n_envs: 4}.")
    entry = {**entries[key], **changes}
    return entry | ({"n_timesteps": zoo["steps"]} if zoo.get("steps") else {})


def knob_value(written: object) -> object:
    """A linear schedule, such as `lin_0.001`, is tuned by its first value."""
    schedule = _SCHEDULE.fullmatch(str(written))
    return float(schedule[1]) if schedule else written


def knobs_and_values(
    zoo: Mapping[str, Any], agent: Mapping[str, Any], python: str
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The knobs of `zoo.ranges` and of `agent.knobs`, and the baseline's value for each.

    What the entry leaves out has Stable-Baselines3's default.
    """
    ranges, own = zoo.get("ranges") or {}, agent.get("knobs") or {}
    if not isinstance(ranges, Mapping):
        raise BadInput(f"agent.zoo.ranges must map each hyperparameter to its range.\n{_RANGE_FIX}")
    algorithm = zoo.get("algorithm", "ppo")
    entry = {**_defaults(algorithm, python), **zoo["entry"]}
    values = {name: knob_value(value) for name, value in entry.items()}
    values |= {name: knob["value"] for name, knob in own.items() if knob and "value" in knob}
    values |= {name: agent[name] for name in (*ranges, *own) if name in agent}
    numbers: dict[str, Any] = {k: v for k, v in values.items() if type(v) in (int, float)}
    changed = {name: _changes(name, each) for name, each in ranges.items() if each is not None}
    changed = {name: each for name, each in changed.items() if name in numbers and name not in own}
    family: Family = "on_policy" if algorithm in _N_STEPS else "off_policy"
    settings = {
        name: Setting(usual, value, tuned=name in changed or bool(own.get(name)))
        for name, value in numbers.items()
        if (usual := identify(name, value, family))
    }
    # Whoever sets a range has weighed its cost.
    for name in settings.keys() & {*own, *(name for name in changed if changed[name])}:
        settings[name] = settings[name]._replace(usual=replace(settings[name].usual, cost=0))
    steps, copies = _count(entry.get("n_timesteps")), _count(numbers.get("n_envs")) or 1
    usual_knobs = knobs_for(settings, steps, copies, "n_envs" * bool(own.get("n_envs")))
    knobs = {
        name: _with_changes(name, usual_knobs.get(name, {}), changes, numbers[name])
        for name, changes in changed.items()
    }
    knobs |= own
    return knobs, {name: values[name] for name in knobs if knobs[name] and name in values}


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


def _count(written: Any) -> int | None:
    return int(written) if type(written) in (int, float) and 1 <= written < math.inf else None


def _changes(name: str, given: object) -> dict[str, Any]:
    """What an entry of `ranges` sets itself."""
    if isinstance(given, Mapping) and "choices" not in given:
        changes = {key: value for key, value in given.items() if value is not None}
        if all(type(changes.get(end, 0)) in (int, float) for end in ("low", "high")):
            return changes
    raise BadInput(f"agent.zoo.ranges.{name} is not a range.\n{_RANGE_FIX}")


def _with_changes(
    name: str, usual: dict[str, Any], changes: dict[str, Any], value: float
) -> dict[str, Any]:
    """The range is widened, if need be, to hold the baseline."""
    if not changes or (value <= 0 and changes.get("scale") == "log"):
        return usual
    if choices := usual.pop("choices", None):
        usual |= {"kind": "integer", "low": choices[0], "high": choices[-1], "scale": "log"}
    knob = {**usual, **changes}
    if not {"low", "high"} <= knob.keys():
        raise BadInput(f"agent.zoo.ranges.{name} needs both ends.\n{_RANGE_FIX}")
    return {**knob, "low": min(knob["low"], value), "high": max(knob["high"], value)}


def _is_atari(env: str, python: str) -> bool:
    """An old id such as Pong-v4 does not show it."""
    old = env.endswith(("-v0", "-v4"))
    return bool(_ATARI.search(env)) or (old and "AtariEnv" in ask(python, _ENTRY_POINT, env))


def _defaults(algorithm: str, python: str) -> dict[str, Any]:
    """They differ between versions, and are read from the source, which takes long to import."""
    module = {"ppo_lstm": "ppo_recurrent"}.get(algorithm, algorithm)
    packages = find_modules(python, ["stable_baselines3", "sb3_contrib"]).values()
    defaults: dict[str, Any] = {}
    for file in filter(Path.is_file, (each / module / f"{module}.py" for each in packages)):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.FunctionDef) and node.name == "__init__":
                pairs = zip(node.args.args[::-1], node.args.defaults[::-1], strict=False)
                defaults |= {a.arg: d.value for a, d in pairs if isinstance(d, ast.Constant)}
    return defaults


def _installed(algorithm: str, python: str) -> Path:
    if not (package := find_modules(python, ["rl_zoo3"]).get("rl_zoo3")):
        raise BadInput(
            f"RL Zoo is not installed for {python}.\nName the Python that has it, as in "
            "agent.zoo.python=.venv/bin/python, or install it with `pip install rl_zoo3`."
        )
    # In a checkout, they are beside the package.
    paths = [*package.parent.glob("hyperparams/*.yml"), *package.glob("hyperparams/*.yml")]
    files = {path.stem: path for path in paths}
    if algorithm not in files:
        raise BadInput(
            f"agent.zoo.algorithm={algorithm} is not the Zoo's. {suggest(algorithm, files)}"
        )
    return files[algorithm]
