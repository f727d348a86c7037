"""Installed as `hydra_plugins.llmrl_sweeper`, where Hydra looks for sweepers.

Every Hydra app in the environment imports this file, so it stays light.
"""

from collections.abc import Callable
from typing import Any

from hydra.plugins.sweeper import Sweeper


class StudySweeper(Sweeper):
    def __init__(self, **settings: Any) -> None:
        self._settings = settings

    def setup(self, *, hydra_context: Any, task_function: Callable[..., Any], config: Any) -> None:
        self._context, self._config = hydra_context, config

    def sweep(self, arguments: list[str]) -> Any:
        from llmrl.config.sweeper import sweep

        return sweep(self._context, self._config, arguments, **self._settings)
