"""The guided agent learns a table of Q-values, or linear policies by CMA-ES.

`agent.learner=table` cuts continuous observations into bins, and takes each of up to three numbers
of a continuous action at its two ends and its middle. `cmaes` runs on compiled physics, so it needs
`cartpole`, `mountaincar`, `acrobot`, `navigation` or `pong` with no `env.kwargs`, and
`rewards=language`. `auto`, the default on `cartpole`, is CMA-ES unless that lacks what it needs, or
you give a setting of Q-learning, or `agent.experience` holds a table.
"""

from collections.abc import Collection, Mapping
from dataclasses import fields
from pathlib import Path
from types import ModuleType
from typing import Any

from llmrl.agents.q_learning import QLearning
from llmrl.config.groups import read_group
from llmrl.core.errors import BadInput
from llmrl.runtime.components import has_field
from llmrl.trainers.checkpoints import read_checkpoint
from llmrl.trainers.problem import world_of_section

_OF_TABLE = tuple(field.name for field in fields(QLearning))
_OF_CMAES = ("population", "rollouts", "sigma")


def with_learner(settings: Mapping[str, Any], given: Collection[str]) -> dict[str, Any]:
    """The agent's settings with `auto` settled, and without the knobs that its learner ignores."""
    agent = dict(settings["agent"])
    if agent["learner"] not in ("table", "cmaes", "auto"):
        raise BadInput(
            f"agent.learner={agent['learner']} is not a learner.\nUse table, cmaes or auto."
        )
    obstacle = "agent.learner=table" if agent["learner"] == "table" else _obstacle(settings, given)
    if not obstacle:
        knobs = {name: knob for name, knob in agent["knobs"].items() if name not in _OF_TABLE}
        return {**agent, "learner": "cmaes", "knobs": knobs}
    if agent["learner"] == "cmaes":
        raise BadInput(f"agent.learner=cmaes cannot be used: {obstacle}.\nUse agent.learner=table.")
    for name in _OF_CMAES:
        if f"agent.{name}" in given:
            raise BadInput(
                f"agent.{name} is for CMA-ES, and the learner is a table: {obstacle}.\n"
                "Leave it out."
            )
    return {**agent, "learner": "table"}


def _obstacle(settings: Mapping[str, Any], given: Collection[str]) -> str:
    """Why CMA-ES cannot be the learner, or nothing."""
    for name in _OF_TABLE:
        if {f"agent.{name}", f"agent.knobs.{name}"} & {*given, *settings["tune"]}:
            return f"agent.{name} is a setting of the table"
    if not has_field(settings["rewards"], "task_language"):
        return "it takes only rewards=language"
    port = getattr(world_of_section(read_group("env", settings["env"]).whole), "port", None)
    if not (port and isinstance(port.physics, ModuleType) and port.physics.OUTPUTS > 1):
        return "it needs compiled physics with discrete actions, and no env.kwargs"
    file = settings["agent"]["experience"]
    if file and (saved := read_checkpoint(Path(file).expanduser())) and "values" in saved.agent:
        return "agent.experience holds a table"
    return ""
