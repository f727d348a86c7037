"""An LLM proposes changes to an RL setup, and a statistical gate keeps those that help."""

from typing import Any

from llmrl.runtime.process import keep_libraries_offline

__version__ = "0.1.0"
__all__ = ["__version__", "run"]

keep_libraries_offline()


def run(overrides: list[str], config_dir: str | None = None) -> dict[str, Any]:
    """Run the study that `llmrl OVERRIDES` runs, and return its summary.

    Raises `llmrl.core.errors.BadInput` where the command would exit with status 2.
    """
    from llmrl.config.api import run_study

    return run_study(overrides, config_dir)
