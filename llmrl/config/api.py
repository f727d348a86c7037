"""From overrides to studies: what the commands and `llmrl.run` call.

Whatever is heavy is imported once the overrides compose, so that a typo is refused at once.
"""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra import main as hydra_main
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from llmrl.config.composing import compose, given, hydra_app, readable_errors
from llmrl.config.options import CONFIG_DIR
from llmrl.config.overrides import keys_for_one_study, prepare
from llmrl.config.project import files_in_use, own_folders, register_source
from llmrl.core.errors import BadInput
from llmrl.core.overrides import split
from llmrl.keys.redaction import redact
from llmrl.storage.files import read_json, write_text

if TYPE_CHECKING:
    from llmrl.core.spec import Spec


@keys_for_one_study()
def run_study(overrides: list[str], config_dir: str | None = None) -> dict[str, Any]:
    """Run a new study and return its summary."""
    if isinstance(overrides, str):
        raise BadInput("Overrides are a list.\nWrite llmrl.run(['seed=1', 'proposer=tpe']).")
    with hydra_app() as hydra:
        config, overrides = compose(hydra.config_loader, prepare(overrides, config_dir))
        launcher = config.hydra.runtime.choices["hydra/launcher"]
        if launcher.startswith(("ray", "submitit")):
            raise BadInput(f"hydra/launcher={launcher} is used only by a sweep.\nAdd -m.")

        from llmrl.config.resolving import resolve
        from llmrl.driver.building import check_models
        from llmrl.driver.planning.caps import check_default_cap

        spec = resolve(config, overrides)
        if not spec.is_search and config.hydra.sweeper.get("params"):
            raise BadInput(f"experiment={spec.choices['experiment']} is a sweep.\nAdd -m.")
        check_models([spec])
        check_default_cap([spec])
        with readable_errors():
            folder = Path(config.hydra.run.dir).expanduser().absolute()

    from llmrl.driver.running import resumable, run_folder
    from llmrl.search.folder import claimed, write_spec

    with claimed(folder, "hydra.run.dir"):
        write_spec(folder, spec)
        with resumable(folder):
            save_hydra_config(folder, config)
            run_folder(folder)
    summary: dict[str, Any] = read_json(folder / "summary.json", "The summary", limit=2**31)
    return summary


def start_sweep(overrides: list[str], config_dir: str | None = None) -> None:
    """Run a new sweep. Hydra calls the sweeper's `sweep`."""
    with hydra_app() as hydra:
        prepared = prepare(overrides, config_dir)
        if not any(split(override)[0] == "hydra.sweep.dir" for override in prepared):
            # Hydra would ignore the one folder that the user named.
            prepared = [re.sub(r"^hydra\.run\.dir=", "hydra.sweep.dir=", o) for o in prepared]
        config, overrides = compose(hydra.config_loader, prepared, RunMode.MULTIRUN)
        if not config.hydra.sweeper._target_.startswith("hydra_plugins.llmrl_sweeper"):
            raise BadInput("Studies need llmrl's own sweeper.\nLeave out hydra/sweeper.")

        from llmrl.config.launching import check_launcher

        check_launcher(config)
        hydra.multirun("config", lambda _: None, overrides, with_log_configuration=False)


def sweep_specs(overrides: list[str], config_dir: str | None) -> "list[Spec]":
    """The checked studies that these overrides would make with -m."""
    with hydra_app() as hydra:
        loader = hydra.config_loader
        config, _ = compose(loader, prepare(overrides, config_dir), RunMode.MULTIRUN)

        from llmrl.config.sweeper import expand

        params = config.hydra.sweeper.get("params")
        studies = expand(loader, config, given(config, "task"), params)
        return [study.spec for study in studies]


def checked_spec(overrides: list[str], config_dir: str | None) -> "Spec":
    """The one study that these overrides would make."""
    from llmrl.config.resolving import resolve

    with hydra_app() as hydra:
        return resolve(*compose(hydra.config_loader, prepare(overrides, config_dir)))


def configured_store(config_dir: str) -> str | None:
    """The `tracking.uri` that a config folder gives."""
    with hydra_app() as hydra, readable_errors():
        config, _ = compose(hydra.config_loader, prepare([], config_dir))
        uri: str | None = config.tracking.uri
        return uri


def ask_hydra(flags: list[str], overrides: list[str], config_dir: str | None) -> None:
    """Let Hydra answer its own flags, such as --cfg, which it reads from `sys.argv`."""
    register_source()
    completes = "--shell-completion" in flags  # its words, such as install=bash, are no settings
    sys.argv[1:] = [*(overrides if completes else prepare(overrides, config_dir)), *flags]
    hydra_main(str(CONFIG_DIR), "config", version_base="1.3")(lambda _: None)()


def save_hydra_config(folder: Path, config: DictConfig) -> None:
    """The files that Hydra users look for, and a report hands on. A study reads only spec.json."""
    from llmrl.search.folder import CONFIG_COPY

    ours = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    for name, content in (("config", ours), ("overrides", config.hydra.overrides.task)):
        write_text(folder / ".hydra" / f"{name}.yaml", redact(OmegaConf.to_yaml(content)))
    for own in own_folders(config.hydra.searchpath):
        for path, text in files_in_use(own, config.hydra.runtime.choices).items():
            write_text(folder / CONFIG_COPY / path, redact(text))
