"""What goes with agent=script, and what cannot."""

from collections.abc import Collection, Mapping
from typing import Any

from llmrl.core.errors import BadInput
from llmrl.core.trials import Training

_PERCENT = 100  # a script's length where its steps are not known, so that a curve has an axis
_IDLE = (
    "training.episodes",
    "training.eval_episodes",
    "training.threshold",
    "budget.episodes",
    "engine",
)


def refuse_beside_a_script(
    settings: Mapping[str, Any], choices: Mapping[str, str], given: Collection[str]
) -> None:
    """A script has its own environment and rewards, and trains from start to end."""
    for group, only in (("env", "none"), ("rewards", "native")):
        if choices[group] != only:
            raise BadInput(
                f"{group}={choices[group]} would do nothing: a script brings its own.\n"
                "Leave it out, and list the script's arguments under agent.knobs."
            )
    if settings["objective"]["metric"] == "score" and settings["objective"]["goal"] == "minimize":
        name = settings["agent"].get("score")
        raise BadInput(
            "A higher score is always better, in the curves and the worst quartile too.\n"
            f"Leave out objective.goal, and write agent.score=-{name} to lower that number."
        )
    for key in _IDLE:
        if key in given:
            raise BadInput(f"{key} would do nothing for a script.\nLeave it out.")
    if settings["budget"]["env_steps"] is not None and not settings["training"].get("steps"):
        raise BadInput(
            "budget.env_steps cannot be enforced: the script's steps are not known.\n"
            "Set training.steps and pass it as {steps}, or cap budget.minutes."
        )


def script_training(settings: Mapping[str, Any]) -> Training:
    steps = settings["training"].get("steps")
    return Training(episodes=steps or _PERCENT, eval_episodes=0, steps=steps)
