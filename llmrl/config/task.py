"""The sentence that tells the model, and the reader of a result, what the agent is for."""

from collections.abc import Collection
from functools import cache

from llmrl.config.options import CONFIG_DIR
from llmrl.config.reader import Reader
from llmrl.core.spec import Spec
from llmrl.core.type_names import Section
from llmrl.envs.gridworld import Grid
from llmrl.envs.registered import Registered
from llmrl.storage.yaml_files import read_yaml
from llmrl.trainers.problem import world_of_section


def task_of(spec: Spec, env: Section, given: Collection[str]) -> str:
    """The user's own sentence as it is. The one of the env option is fitted to the settings."""
    task = spec.task
    if "task" in given or task != _shipped_task(spec.choices["env"]):
        return task
    for reader in Reader.all(spec.setup):
        if own := reader.default_task(spec):
            return own
    world = world_of_section(env)
    if isinstance(world, Grid):
        if len(world.layout.starts) == 1:
            task = task.replace("a random start", "a fixed start")
        if not world.slip:
            task = task.replace("slippery ", "")
    if isinstance(world, Registered) and not world.kwargs.get("is_slippery", True):
        task = task.replace("slippery ", "")
    return task


@cache
def _shipped_task(env: str) -> object:
    file = CONFIG_DIR / "env" / f"{env}.yaml"
    return read_yaml(file, "env").get("task") if file.is_file() else None
