"""`llmrl check`: validating settings, and printing the plan and its cost."""

from llmrl.config.api import sweep_specs
from llmrl.config.config_folder import warn_of_unused_project


def check(overrides: list[str], config_dir: str | None) -> None:
    warn_of_unused_project(config_dir)
    specs = sweep_specs(overrides, config_dir)

    from llmrl.driver.planning.dry_run import dry_run  # heavy, so only once the settings are valid

    dry_run(specs)
