"""Work that libraries would repeat in every test, done once.

Hydra merges each choice of shipped options once, and MLflow migrates one database. A new
interpreter has neither cache.
"""

import collections
import contextlib
import copy
import dataclasses
import functools
import io
import os
import pickle
import sqlite3
from pathlib import Path

import omegaconf.base
from hydra._internal import config_loader_impl as loading
from hydra._internal.defaults_list import Overrides
from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf

from llmrl.config import schema

_ROOT = Path(__file__).parents[2]
_FOLDER = _ROOT / ".pytest_cache"


def share_config_work():
    """A config costs a quarter of a second otherwise, and most tests make one or more."""
    _share_parsed_yaml()
    _share_merged_options()
    omegaconf.base.parse = functools.cache(omegaconf.base.parse)  # of each `${...}`
    # Hydra copies its whole store for each config, and again whatever it takes from there.
    ConfigStore.__deepcopy__ = lambda store, _: store
    omegaconf.base.Metadata.__deepcopy__ = _copied_metadata
    schema.TypeAdapter = functools.cache(schema.TypeAdapter)


def _copied_metadata(metadata, memo):
    """Only these two of its fields can change in place."""
    copied, resolved = copy.copy(metadata), metadata.resolver_cache
    copied.flags = dict(metadata.flags)
    copied.resolver_cache = (
        copy.deepcopy(resolved, memo) if resolved else collections.defaultdict(dict)
    )
    return copied


def _share_parsed_yaml():
    """Hydra parses every file again for each config. Files are known here by their text."""
    load = OmegaConf.load
    parsed = functools.cache(lambda text: pickle.dumps(load(io.StringIO(text))))

    def cached(file):
        return pickle.loads(parsed(file.read())) if hasattr(file, "read") else load(file)

    OmegaConf.load = staticmethod(cached)


def _share_merged_options():
    """Each choice of options is found and merged once. Values are applied to a copy, as ever."""
    find, found = loading.create_defaults_list, {}
    merge, merged = loading.ConfigLoaderImpl._compose_config_from_defaults_list, {}

    def finding(repo, config_name, overrides_list, **options):
        if not (sources := _fixed_sources(repo)):
            return find(repo, config_name, overrides_list, **options)
        values = Overrides(repo, overrides_list).config_overrides
        choices = [override.input_line for override in overrides_list if override not in values]
        if (key := (sources, config_name, *options.items(), *choices)) not in found:
            found[key] = find(repo, config_name, overrides_list, **options)
        return dataclasses.replace(found[key], config_overrides=values)

    def merging(loader, defaults, repo):
        if not (sources := _fixed_sources(repo)):
            return merge(loader, defaults, repo)
        if (key := (sources, *((d.config_path, d.package) for d in defaults))) not in merged:
            merged[key] = pickle.dumps(merge(loader, defaults, repo))
        return pickle.loads(merged[key])

    loading.create_defaults_list = finding
    loading.ConfigLoaderImpl._compose_config_from_defaults_list = merging


def _fixed_sources(repo):
    """Where Hydra looks, or None if a test may have written a file there."""
    paths = tuple(source.full_path() for source in repo.get_sources())
    fixed = ("pkg://", "structured://", f"file://{_ROOT}/")
    return paths if all(path.startswith(fixed) for path in paths) else None


@functools.cache
def share_mlflow_tables():
    """MLflow migrates each new database for seconds. Later ones get the first one's tables."""
    import mlflow
    from mlflow.store.db import utils

    initialize, empty = utils._initialize_tables, _FOLDER / f"mlflow-{mlflow.__version__}.db"

    def copying(engine):
        with contextlib.closing(sqlite3.connect(engine.url.database)) as database:
            if database.execute("select 1 from sqlite_master").fetchone():
                initialize(engine)
            elif empty.exists():
                with contextlib.closing(sqlite3.connect(empty)) as source:
                    source.backup(database)
            else:
                initialize(engine)
                _FOLDER.mkdir(exist_ok=True)
                draft = empty.with_suffix(f".{os.getpid()}")
                draft.write_bytes(database.serialize())
                draft.replace(empty)

    utils._initialize_tables = copying
    utils._get_latest_schema_revision = functools.cache(utils._get_latest_schema_revision)
