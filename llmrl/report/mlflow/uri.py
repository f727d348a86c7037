"""Which MLflow store a command uses."""

import os
from pathlib import Path
from urllib.parse import unquote

from llmrl.core.errors import BadInput
from llmrl.keys.redaction import MASK, redact

AUTO = "auto"  # tracking.uri, where none is given
MLFLOW_VARIABLE = "MLFLOW_TRACKING_URI"
# A tracking URI with a password moves here. Hydra and the study's files get it masked.
TRACKING_VARIABLE = "LLMRL_TRACKING_URI"
DEFAULT_STORE = "mlruns/mlflow.db"

_SQLITE = "sqlite:///"


def from_variable() -> str:
    """MLflow too takes an empty variable for an unset one."""
    return os.environ.get(MLFLOW_VARIABLE, "").strip()


def default_uri() -> str:
    """What `auto` stands for here, with any password masked."""
    return _pinned(redact(from_variable()) or _SQLITE + DEFAULT_STORE)


def absolute_uri(uri: str | None) -> str | None:
    """A tracking URI that means the same store from any working directory."""
    if not uri:
        return None
    source, none = "tracking.uri", "null"
    if uri == AUTO:
        uri, source, none = default_uri(), MLFLOW_VARIABLE, "set tracking.uri, which wins over it"
    if uri.startswith("file:") or not ("://" in uri or uri == "databricks"):
        raise BadInput(
            f"{source}={uri} is a plain folder, which MLflow no longer takes as a store.\n"
            f"Use sqlite:///FOLDER/mlflow.db, a server's address, or {none}."
        )
    return _pinned(uri)


def unmasked(uri: str) -> str | None:
    """The tracking URI with its password, if it has one and the user has given it."""
    if MASK not in uri:
        return uri
    known = (os.environ.get(TRACKING_VARIABLE, ""), from_variable())
    return next((given for given in known if redact(given) == uri), None)


def database_of(uri: str) -> Path | None:
    """The file behind a SQLite URI."""
    return Path(unquote(uri[len(_SQLITE) :].partition("?")[0])) if uri.startswith(_SQLITE) else None


def _pinned(uri: str) -> str:
    if uri.startswith(_SQLITE):
        return f"{_SQLITE}{Path(uri.removeprefix(_SQLITE)).expanduser().absolute()}"
    return uri
