"""The config for RL Zoo's trainer, whose hyperparameters are in a file and not in its flags."""

import ast
import re
from typing import Any

from llmrl.cli.init.config_text import BUDGET, inline
from llmrl.cli.init.template import Template
from llmrl.core.errors import BadInput

_CONFIG = """\
defaults:
  - override /agent: zoo

task: Earn the highest return in {env}.  # tell the model what the agent is for
{budget}{steps}
agent:
  command: {command}{variables}
  zoo: {zoo}  # the entry is the baseline, and its usual hyperparameters are tuned
"""


def is_zoo(template: Template, code: str) -> bool:
    """Its module, its command, or the train.py of its repository."""
    named = re.search(r"\brl_zoo3(\.train|/train\.py|(\.cli)? train)\b", " ".join(template.words))
    return bool(named or re.match(r"\s*from rl_zoo3\.train import train", code))


def zoo_config(template: Template) -> str:
    if {"-optimize", "--optimize-hyperparameters"} & {*template.words}:
        raise BadInput("That is the Zoo's own search, and llmrl needs one training.\nLeave it out.")
    (algorithm,) = template.take("--algo")[-1:] or ["ppo"]
    (env,) = template.take("--env")[-1:] or ["CartPole-v1"]
    zoo: dict[str, Any] = {"env": env, "algorithm": algorithm}
    for file in template.take("-conf", "--conf-file"):
        zoo["file"] = file
    evaluated = []
    for word in template.take("-params", "--hyperparams"):
        name, _, text = word.partition(":")
        try:
            value = ast.literal_eval(text)
        except (ValueError, SyntaxError):  # the Zoo evaluates it, so it stays an argument
            value = text
            evaluated.append(word)
        zoo.setdefault("hyperparams", {})[name] = value
    steps = [int(each) for each in template.take("-n", "--n-timesteps") if each.isdigit()]
    template.take("--seed")
    template.take("-f", "--log-folder")
    template.words += ["--algo", algorithm, "--env", env, "--conf-file", "{zoo}"]
    template.words += ["--seed", "{seed}", "--log-folder", "{dir}"]
    template.words += ["--eval-freq", *(template.take("--eval-freq") or ["-1"])]
    template.words += ["--hyperparams", *evaluated] if evaluated else []
    return _CONFIG.format(
        env=re.sub(r"[^\w/-]", " ", env),
        budget=BUDGET,
        steps="".join(f"\ntraining:\n  steps: {each}\n" for each in steps),
        command=inline(template.command),
        variables=f"\n  variables: {inline(template.variables)}" * bool(template.variables),
        zoo=inline(zoo),
    )
