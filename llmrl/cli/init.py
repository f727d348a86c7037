"""`llmrl init`: a small, commented config folder for a user's environment or script."""

import json
import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from llmrl.cli.init_script import template_of
from llmrl.config.options import PROJECT_FILE
from llmrl.config.secrets import TypedKeys
from llmrl.core.errors import BadInput
from llmrl.keys.variables import VARIABLE, placeholder, with_variables
from llmrl.report.commands import command, short
from llmrl.storage.files import write_text
from llmrl.storage.yaml_files import parse_yaml

_FOLDER = "conf"
_USAGE = """\
init needs to know what to improve. Write one of:
  llmrl init env my_env.py:MyEnv [ARGUMENT=VALUE ...]
  llmrl init script "python train.py --lr 0.001 --seed 0\""""

_HEADER = """\
# Any of llmrl's settings may go here. `llmrl --config-dir {folder} --cfg job` lists them.
"""
_ENV = """\
defaults:
  - override /env: custom
  - override /agent: {agent}

task: Earn the highest return.  # tell the model what the agent is for
{budget}
env:
  entry_point: {entry_point}  # from the folder in which you run llmrl
  kwargs: {kwargs}  # its arguments
  wrappers: []  # each as file.py:Name
  step_limit: {step_limit}  # episodes are cut here
  info: {info}  # the metrics: each key's mean, sum, last, max or any
"""
_BUDGET = """
budget:
  trainings: 40  # all that the study may train, the test of the winner included. It sets gate=race
"""
_OWN_REWARD = (
    "The default objective is the environment's own reward, which may be the thing that is broken"
)
_JUDGE_BY_SUCCESS = "It also reports success. To judge by that, use this line"
_SUCCESS = "objective: {metric: success_rate}"
_SCRIPT = """\
defaults:
  - override /agent: script

task: Earn the highest return.  # tell the model what the script trains
{budget}
agent:
  # It runs in a private copy of this folder, with no shell. {{dir}} is the trial's own.{seed_hint}
  command: {command}{variables}
  results: stdout  # the JSON that it prints; or monitor, tensorboard, or a JSON or CSV file's name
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
    if not out and any(folder.glob("*")) and not _project_file(folder):
        folder = Path("llmrl_conf")  # conf/ is another program's
    if taken := _project_file(folder):
        raise BadInput(f"{taken} is there already.\nEdit it, or choose another folder with --out.")
    path, keys = folder / PROJECT_FILE, TypedKeys()
    text, advice = _env(words[1], more, keys) if case == "env" else _script(words[1], keys)
    try:
        write_text(path, _HEADER.format(folder=short(folder)) + text)
    except OSError as error:
        raise BadInput(f"Cannot write {path} ({error.strerror}).\nChoose another --out.") from None
    exports = [
        f"export {name}, or set it in .env: the key that you typed is saved as {placeholder(name)}"
        for name in keys.unset
    ]
    flag = ("--config-dir", short(folder))
    print(f"Wrote {short(path)}. Read it over, and then:")
    for line in (*advice, *exports, command("check", *flag), command("-m", *flag)):
        print(f"  {line}")


def _project_file(folder: Path) -> Path | None:
    paths = ((folder / PROJECT_FILE).with_suffix(suffix) for suffix in (".yaml", ".yml"))
    return next(filter(Path.exists, paths), None)


def _env(entry_point: str, arguments: Sequence[str], keys: TypedKeys) -> tuple[str, list[str]]:
    """The config's settings, and what to tell the user."""
    from llmrl.envs.custom import Custom

    kwargs, stored = {}, {}
    for name, _, value in (word.removeprefix("env.kwargs.").partition("=") for word in arguments):
        kwargs[name] = value if VARIABLE.fullmatch(value) else parse_yaml(value, name)
        stored[name] = keys.taken_out(name, kwargs[name])
    try:
        kwargs = with_variables(kwargs, Path.cwd())
        found = Custom.expanded({"entry_point": entry_point, "kwargs": kwargs})
    except BadInput as error:
        fix = f"give its arguments: llmrl init env {entry_point} NAME=VALUE"
        raise BadInput(str(error).replace("check env.kwargs and env.wrappers", fix)) from None
    custom = Custom(**found)
    with closing(custom.make()) as env:
        agent = "q_learning" if _fits_a_table(env) else "ppo"
    info = {key: reading["episode"] for key, reading in found["info"].items()}
    text = _ENV.format(
        agent=agent,
        budget="" if agent == "q_learning" else _BUDGET,
        entry_point=_scalar(entry_point),
        kwargs=json.dumps(stored),
        step_limit=found["step_limit"],
        info="{" + ", ".join(f"{_scalar(key)}: {how}" for key, how in info.items()) + "}",
    )
    if "goal" not in custom.signals:
        return text, []
    return f"{text}\n# {_OWN_REWARD}.\n# {_JUDGE_BY_SUCCESS}:\n# {_SUCCESS}\n", [
        f"choose the objective. {_OWN_REWARD}.",
        f"  {_JUDGE_BY_SUCCESS}: {_SUCCESS}",
    ]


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


def _script(typed: str, keys: TypedKeys) -> tuple[str, list[str]]:
    """The config's settings, and what to tell the user."""
    template = template_of(typed, keys)
    knobs = [
        _KNOB.format(
            name=name, value=value, meaning=_scalar(f"The script's {flag}."), **_range(float(value))
        )
        for name, (flag, value) in template.knobs.items()
    ]
    fixed = [f"{', '.join(flags)}: {reason}" for reason, flags in template.fixed.items()]
    unseeded = "{seed}" not in template.command
    variables = json.dumps(template.variables).replace("${", "\\\\${")
    text = _SCRIPT.format(
        command=_scalar(template.command),
        variables=f"\n  variables: {variables}" * bool(template.variables),
        budget=_BUDGET,
        seed_hint=" Pass it {seed}." * unseeded,
        knobs="\n".join([*(knobs or [_NO_KNOB]), *(f"    # Left closed, {f}." for f in fixed)]),
    )
    more = (
        "add any whole-number hyperparameter as a knob" + ", and {seed} to the command" * unseeded
    )
    return text, [*(f"leave closed {each}" for each in fixed), more]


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
