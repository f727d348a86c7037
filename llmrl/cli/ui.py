"""`llmrl ui`: MLflow's interface, on the store that studies would use."""

from llmrl.cli.arguments import tracking_uri
from llmrl.config.api import configured_store
from llmrl.core.errors import BadInput
from llmrl.driver.changes import unmasked
from llmrl.report.mlflow.ui import open_ui
from llmrl.report.mlflow.uri import AUTO, absolute_uri


def ui(overrides: list[str], config_dir: str | None, port: int) -> int:
    if overrides:
        uri = tracking_uri(overrides, "ui")
    else:
        uri = absolute_uri(configured_store(config_dir) if config_dir else AUTO)
    if not uri or not 0 < port < 2**16:
        raise BadInput("ui needs a store and a port from 1 to 65535.\nSee llmrl ui --help.")
    return open_ui(unmasked(uri) or uri, port)
