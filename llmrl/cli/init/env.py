"""The config for a user's Gymnasium environment."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from llmrl.cli.init.config_text import BUDGET, holding, inline, spec_of
from llmrl.config.secrets import TypedKeys
from llmrl.core.errors import BadInput
from llmrl.keys.variables import VARIABLE, with_variables
from llmrl.storage.yaml_files import parse_yaml

_SMALL_TABLE = 10_000  # states
_CONFIG = """\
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
_OWN_REWARD = (
    "The default objective is the environment's own reward, which may be the thing that is broken"
)
_JUDGE_BY_SUCCESS = "It also reports success. To judge by that, use this line"
_SUCCESS = "objective: {metric: success_rate}"


def env_config(
    entry_point: str, arguments: Sequence[str], keys: TypedKeys, edit: Sequence[str]
) -> tuple[str, list[str]]:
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
        agents = ("q_learning", "ppo") if _fits_a_table(env) else ("ppo", "q_learning")
    config = partial(
        _CONFIG.format,
        entry_point=inline(entry_point),
        kwargs=inline(stored),
        step_limit=found["step_limit"],
        info=inline({key: reading["episode"] for key, reading in found["info"].items()}),
    )
    refusals = []
    for agent in agents:
        text = config(agent=agent, budget="" if agent == "q_learning" else BUDGET)
        try:
            with holding(keys):
                spec_of(text)
            break
        except BadInput as error:
            refusals.append(f"agent={agent}: {' '.join(str(error).splitlines())}")
    else:
        fix = "Mend one of these, or tune your own training with llmrl init script."
        raise BadInput("\n".join([f"No agent of llmrl's can train {entry_point}.", *refusals, fix]))
    if edit:
        text += f"\nagent:\n  edit: {inline(edit)}  # the files that the model may change\n"
        with holding(keys):
            spec_of(text)
    advice = [f"note that agent={agent} is the second choice. {each}" for each in refusals]
    if "goal" not in custom.signals:
        return text, advice
    return f"{text}\n# {_OWN_REWARD}.\n# {_JUDGE_BY_SUCCESS}:\n# {_SUCCESS}\n", [
        *advice,
        f"choose the objective. {_OWN_REWARD}.",
        f"  {_JUDGE_BY_SUCCESS}: {_SUCCESS}",
    ]


def _fits_a_table(env: Any) -> bool:
    from gymnasium.spaces import Discrete

    from llmrl.agents.states import numbering

    try:
        return (
            isinstance(env.action_space, Discrete)
            and numbering(env.observation_space, 8).states <= _SMALL_TABLE
        )
    except BadInput:
        return False
