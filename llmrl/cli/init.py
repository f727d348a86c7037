"""`llmrl init`: a small, commented config folder for a user's environment or script."""

import json
import os
import re
import shlex
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from llmrl.config.options import PROJECT_FILE
from llmrl.core.errors import BadInput
from llmrl.report.commands import command, short
from llmrl.storage.files import write_text

_FOLDER = "conf"
_OUTPUT = r"out|save|log|result|metric|model|checkpoint"  # such a file is each trial's own
_USAGE = """\
init needs to know what to improve. Write one of:
  llmrl init env my_env.py:MyEnv [ARGUMENT=VALUE ...]
  llmrl init script "python train.py --lr 0.001 --seed 0\""""

_ENV = """\
# Any of llmrl's settings may go here. `llmrl --config-dir {folder} --cfg job` lists them.
defaults:
  - override /env: custom
  - override /agent: {agent}
  - override /gate: {gate}  # sequential takes more seeds than short, and finds smaller gains

task: Earn the highest return.  # tell the model what the agent is for

env:
  entry_point: {entry_point}  # from the folder in which you run llmrl
  kwargs: {kwargs}  # its arguments
  wrappers: []  # each as file.py:Name
  step_limit: {step_limit}  # episodes are cut here
  info: {info}  # the metrics: each key's mean, sum, last, max or any
"""
_SCRIPT = """\
# Any of llmrl's settings may go here. `llmrl --config-dir {folder} --cfg job` lists them.
defaults:
  - override /agent: script
  - override /gate: short  # sequential takes more seeds, and finds smaller gains

task: Earn the highest return.  # tell the model what the script trains

agent:
  # It runs in a new folder, {{dir}}, with no shell. This folder is {{project}}.{seed_hint}
  command: {command}{variables}
  results: stdout  # its last JSON line; or monitor, tensorboard, or a JSON or CSV file's name
  score: score  # the name of the number to raise; -loss lowers `loss`
  knobs:  # each is {{NAME}} in the command. The ranges are guesses; the model reads the meanings
{knobs}
"""
_KNOB = (
    "    {name}: {{value: {value}, low: {low:.6g}, high: {high:.6g}, scale: "
    "{scale}, meaning: {meaning}}}"
)
_NO_KNOB = (
    "    # lr: {value: 0.001, low: 0.0001, high: 0.01, scale: log, meaning: Higher learns faster.}"
)


def init(words: Sequence[str], out: str | None) -> None:
    case, more = words[0] if len(words) > 1 else None, words[2:]
    if not (
        (case == "env" and all("=" in word for word in more)) or (case == "script" and not more)
    ):
        raise BadInput(_USAGE)
    folder = Path(out or _FOLDER).expanduser()
    if not out and any(folder.glob("*")) and not (folder / PROJECT_FILE).exists():
        folder = Path("llmrl_conf")  # conf/ is another program's
    if (path := folder / PROJECT_FILE).exists():
        raise BadInput(f"{path} is there already.\nEdit it, or choose another folder with --out.")
    template, values = (
        (_ENV, _env(words[1], more)) if case == "env" else (_SCRIPT, _script(words[1]))
    )
    try:
        write_text(path, template.format(folder=short(folder), **values))
    except OSError as error:
        raise BadInput(f"Cannot write {path} ({error.strerror}).\nChoose another --out.") from None
    flag = ("--config-dir", short(folder))
    print(f"Wrote {short(path)}. Read it over, and then:")
    if case == "script":
        unseeded = "{seed}" not in values["command"]
        print("  add any whole-number flag as a knob" + ", and {seed} to the command" * unseeded)
    print(f"  {command('check', *flag)}\n  {command('-m', *flag)}")


def _env(entry_point: str, arguments: Sequence[str]) -> dict[str, Any]:
    from llmrl.envs.custom import Custom
    from llmrl.storage.yaml_files import parse_yaml

    pairs = (word.removeprefix("env.kwargs.").partition("=") for word in arguments)
    kwargs = {name: parse_yaml(value, name) for name, _, value in pairs}
    try:
        found = Custom.expanded({"entry_point": entry_point, "kwargs": kwargs})
    except BadInput as error:
        fix = f"give its arguments: llmrl init env {entry_point} NAME=VALUE"
        raise BadInput(str(error).replace("check env.kwargs and env.wrappers", fix)) from None
    with closing(Custom(**found).make()) as env:
        agent = "q_learning" if _fits_a_table(env) else "ppo"
    info = {key: reading["episode"] for key, reading in found["info"].items()}
    return {
        "agent": agent,
        "gate": "sequential" if agent == "q_learning" else "short",
        "entry_point": _scalar(entry_point),
        "kwargs": json.dumps(kwargs),
        "step_limit": found["step_limit"],
        "info": "{" + ", ".join(f"{_scalar(key)}: {how}" for key, how in info.items()) + "}",
    }


def _fits_a_table(env: Any) -> bool:
    from gymnasium.spaces import Discrete

    from llmrl.agents.states import numbering

    try:
        return (
            isinstance(env.action_space, Discrete)
            and numbering(env.observation_space, 8).states <= 10_000
        )
    except BadInput:
        return False


def _script(typed: str) -> dict[str, Any]:
    """A flag with a fraction becomes a knob. A whole number may be a budget, and is left alone."""
    from llmrl.trainers.script.command import arguments

    variables = {}
    while found := re.match(r"\s*(\w+)=(\S*)\s+", typed):
        variables[found[1]], typed = found[2].strip("'\""), typed[found.end() :]
    typed = f"python {typed}" if re.match(r"\S+\.py(\s|$)", typed) else typed
    try:
        arguments(typed, "The command")
    except BadInput:
        typed = re.sub(r"^python3?(?= )", "{python}", typed)
        arguments(typed, "The command")
    words, knobs = shlex.split(typed), {}
    for place, word in enumerate(words[1:], start=1):
        flag, sign, value = word.rpartition("=")
        flag = flag if sign else words[place - 1] if words[place - 1].startswith("-") else ""
        name = re.sub(r"\W+", "_", flag).strip("_")
        is_input = place > 1 and os.path.isfile(value) and not re.search(_OUTPUT, name)  # noqa: PTH113
        if is_input and not Path(value).is_absolute() and not value.endswith(".py"):
            words[place] = f"{flag * bool(sign)}{sign}{{project}}/{value}"
            continue
        if name.endswith("seed") and value.isdigit():
            name = "seed"
        elif name.isidentifier() and re.fullmatch(r"-?(\d*\.\d+|\d+(\.\d*)?e-\d+)", value):
            knobs[name] = _KNOB.format(
                name=name,
                value=value,
                meaning=_scalar(f"The script's {flag}."),
                **_range(float(value)),
            )
        else:
            continue
        words[place] = f"{flag * bool(sign)}{sign}{{{name}}}"
    line = " ".join(
        word if re.fullmatch(r"[\w@%+=:,./{}-]+", word) else shlex.quote(word) for word in words
    )
    return {
        "command": _scalar(line),
        "variables": f"\n  variables: {json.dumps(variables)}" * bool(variables),
        "seed_hint": "" if "{seed}" in line else " Pass it {seed}.",
        "knobs": "\n".join(knobs.values()) or _NO_KNOB,
    }


def _range(value: float) -> dict[str, Any]:
    if 0.8 <= value < 1:
        return {"low": 0.5, "high": 1, "scale": "near_high"}
    if value > 0:
        return {
            "low": value / 10,
            "high": min(value * 10, 1) if value < 1 else value * 10,
            "scale": "log",
        }
    return {"low": value * 10, "high": 0 if value else 0.1, "scale": "linear"}


def _scalar(text: str) -> str:
    """Text as YAML and OmegaConf read it back."""
    plain = re.fullmatch(r"(?i)(?!(on|off|yes|no|true|false|null)$)[a-z_][\w./]+(:\w+)?", text)
    return text if plain else json.dumps(text.replace("${", "\\${"), ensure_ascii=False)
