"""Work that libraries would repeat in every test, done once."""

import contextlib
import functools
import io
import os
import pickle
import sqlite3
from pathlib import Path

from omegaconf import OmegaConf

_FOLDER = Path(__file__).parents[2] / ".pytest_cache"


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
