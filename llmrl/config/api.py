"""One study in this process: the plain command, and `llmrl.run`."""

from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from llmrl.config.composing import compose, hydra_app, readable_errors
from llmrl.config.overrides import keys_for_one_study, prepare
from llmrl.core.errors import BadInput
from llmrl.keys.redaction import redact
from llmrl.storage.files import read_json, write_text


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
        # Imported once the overrides are known to compose, so that a typo is refused at once.
        from llmrl.config.resolving import resolve
        from llmrl.driver.budget_check import check_default_cap
        from llmrl.driver.building import check_models

        spec = resolve(config, overrides)
        if spec.play and config.hydra.sweeper.get("params"):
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


def save_hydra_config(folder: Path, config: DictConfig) -> None:
    """The files that Hydra users look for. They are for people: llmrl reads spec.json."""
    ours = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    for name, content in (("config", ours), ("overrides", config.hydra.overrides.task)):
        write_text(folder / ".hydra" / f"{name}.yaml", redact(OmegaConf.to_yaml(content)))
