"""Work that libraries would repeat in every test, done once in a process."""

import contextlib
import functools
import io
import pickle
import sqlite3

from omegaconf import OmegaConf


def share_parsed_yaml():
    """Hydra parses every file again for each config. Files are known here by their text."""
    load = OmegaConf.load
    parsed = functools.cache(lambda text: pickle.dumps(load(io.StringIO(text))))

    def cached(file):
        return pickle.loads(parsed(file.read())) if hasattr(file, "read") else load(file)

    OmegaConf.load = staticmethod(cached)


@functools.cache
def share_mlflow_tables():
    """MLflow migrates each new database for seconds. Later ones get the first one's tables."""
    from mlflow.store.db import utils

    initialize, tables = utils._initialize_tables, []

    def copying(engine):
        with contextlib.closing(sqlite3.connect(engine.url.database)) as database:
            if database.execute("select 1 from sqlite_master").fetchone():
                initialize(engine)
            elif tables:
                with contextlib.closing(sqlite3.connect(":memory:")) as source:
                    source.deserialize(tables[0])
                    source.backup(database)
            else:
                initialize(engine)
                tables.append(database.serialize())

    utils._initialize_tables = copying
    utils._get_latest_schema_revision = functools.cache(utils._get_latest_schema_revision)
