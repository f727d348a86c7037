"""The sentence that tells the model, and the reader of a result, what the agent is for."""

from collections.abc import Collection

from llmrl.config.options import CONFIG_DIR
from llmrl.core.errors import BadInput
from llmrl.core.language import Teaching
from llmrl.core.text import shorten
from llmrl.core.type_names import Section
from llmrl.envs.gridworld import Grid
from llmrl.envs.registered import Registered
from llmrl.storage.yaml_files import read_yaml
from llmrl.trainers.problem import world_of_section


def task_of(
    task: str, option: str, env: Section, teaching: Teaching | None, given: Collection[str]
) -> str:
    """The user's own sentence as it is. The one of the env `option` is fitted to the settings."""
    file = CONFIG_DIR / "env" / f"{option}.yaml"
    if "task" in given or not file.is_file() or task != read_yaml(file, "env").get("task"):
        return task
    if teaching and teaching.saved:
        return _taught(task, teaching.model_type, teaching.saved)
    world = world_of_section(env)
    if isinstance(world, Grid):
        if len(world.layout.starts) == 1:
            task = task.replace("a random start", "a fixed start")
        if not world.slip:
            task = task.replace("slippery ", "")
    if isinstance(world, Registered) and not world.kwargs.get("is_slippery", True):
        task = task.replace("slippery ", "")
    return task


def _taught(task: str, model_type: str, saved: str) -> str:
    """A saved reward model is of use only for a sentence that it learned."""
    from llmrl.presets.language.teaching import model_class

    learned: list[str] = model_class(model_type).load(saved).tasks
    if not learned or task in learned:
        return task
    if len(learned) > 1:
        raise BadInput(
            f"language.reward_model was taught for `{shorten('`, `'.join(learned))}`.\n"
            "Choose one with task=..."
        )
    return learned[0]
