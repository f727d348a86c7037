"""`llmrl sync`: rebuilding MLflow's view of studies from their folders."""

from pathlib import Path

from llmrl.cli.arguments import folders_and_overrides, read_studies, tracking_uri
from llmrl.core.errors import BadInput
from llmrl.core.overrides import split
from llmrl.core.spec import Spec
from llmrl.driver.preset_driver import driver_of
from llmrl.report.commands import short, ui_command
from llmrl.report.mlflow import tracking
from llmrl.report.mlflow.sweep_view import final_view, group_of, running_view
from llmrl.report.mlflow.uri import AUTO, DEFAULT_STORE, absolute_uri, from_variable, unmasked
from llmrl.search.folder import is_locked, sweep_of


def sync(words: list[str]) -> None:
    folders, overrides = folders_and_overrides(words, "sync")
    given, done, sweeps = tracking_uri(overrides, "sync"), set(), dict[Path, str]()
    for folder, record in read_studies(folders):
        uri = given or _store_of(record.spec)
        store = unmasked(uri) if uri else None
        if not (uri and store):
            why = "its password is not stored" if uri else "it ran with MLflow off"
            fix = f"Add tracking.uri=sqlite:///{DEFAULT_STORE}, or set MLFLOW_TRACKING_URI."
            raise BadInput(f"{folder} needs a store: {why}.\n{fix}")
        driver = driver_of(record.spec)
        home = (driver and sweep_of(folder)) or folder
        if home in done:
            continue
        if driver:
            driver.sync(home, store)
        else:
            tracking.sync(record, folder, store)
            sweeps |= {group.home: store} if (group := group_of(folder)) else {}
        done.add(home)
        print(f"{short(home)} is up to date. See it with: {ui_command(uri)}")
    for home, store in sweeps.items():
        tracking.send([running_view(home) if is_locked(home) else final_view(home)], store)


def _store_of(spec: Spec) -> str | None:
    """MLFLOW_TRACKING_URI, if it is set and the study named no store of its own."""
    uri, keys = spec.tracking.uri, {split(override)[0] for override in spec.overrides}
    by_project = "hydra.searchpath" in keys and not str(uri).endswith(DEFAULT_STORE)
    named = uri and ("tracking.uri" in keys or by_project)
    return absolute_uri(AUTO) if from_variable() and not named else uri
