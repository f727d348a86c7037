"""`llmrl ui`: MLflow's interface, for this machine only, on the store that studies would use."""

import http.client
import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from llmrl.cli.arguments import tracking_uri
from llmrl.config.api import configured_store
from llmrl.core.errors import BadInput, LlmrlError
from llmrl.report.formatting import safe
from llmrl.report.mlflow.saved_views import LANDING_TAG, runs_page
from llmrl.report.mlflow.uri import AUTO, absolute_uri, database_of, unmasked
from llmrl.runtime.process import keep_libraries_offline

_HOST = "127.0.0.1"
_START_SECONDS = 180
_LATEST_EXPERIMENT = """
    SELECT experiment_id, experiment_id IN (SELECT experiment_id FROM experiment_tags WHERE key = ?)
    FROM runs WHERE lifecycle_stage = 'active' ORDER BY start_time DESC LIMIT 1
"""


def ui(overrides: list[str], config_dir: str | None, port: int) -> int:
    if overrides:
        uri = tracking_uri(overrides, "ui")
    else:
        uri = absolute_uri(configured_store(config_dir) if config_dir else AUTO)
    if not uri or not 0 < port < 2**16:
        raise BadInput("ui needs a store and a port from 1 to 65535.\nSee llmrl ui --help.")
    return open_ui(unmasked(uri) or uri, port)


def open_ui(uri: str, port: int) -> int:
    """Serve the store until interrupted. Returns the exit status."""
    if uri.startswith(("http://", "https://", "databricks")):
        raise BadInput(f"{safe(uri)} is already an MLflow server.\nOpen it in a browser.")
    database = database_of(uri)
    page = _landing_page(database) if database else "experiments"
    _check_port(port)
    keep_libraries_offline()
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--workers", "1"]
    command += ["--host", _HOST, "--port", str(port)]
    # In the environment, a database's password stays out of the list of processes.
    settings = {"MLFLOW_BACKEND_STORE_URI": uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    if database:
        settings["MLFLOW_ARTIFACTS_DESTINATION"] = str(database.parent / "artifacts")
    print(safe(f"Starting MLflow on {database or uri} ..."), flush=True)
    with tempfile.TemporaryFile() as log:
        server = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | settings)
        try:
            if _answers(server, port):
                print(f"Open http://{_HOST}:{port}/#/{page}\nCtrl-C stops it.", flush=True)
                server.wait()
        except KeyboardInterrupt:
            return 0
        finally:
            server.terminate()  # MLflow passes it on to its worker
            server.wait()
        log.seek(0)
        ending = "\n".join(log.read().decode(errors="replace").splitlines()[-5:])
    raise LlmrlError(f"MLflow's server stopped. Its last words:\n{safe(ending)}")


def _landing_page(database: Path) -> str:
    """The runs of the experiment that was used last."""
    if not database.is_file():
        raise BadInput(
            f"There is no MLflow store at {database}.\n"
            "Run a study from this folder first, or rebuild the store with `llmrl sync DIR`."
        )
    try:
        with closing(sqlite3.connect(database)) as connection:
            latest = connection.execute(_LATEST_EXPERIMENT, [LANDING_TAG]).fetchone()
    except sqlite3.Error as error:
        raise BadInput(
            f"{database} cannot be read as an MLflow store ({error}).\n"
            "If it is damaged, delete it and rebuild it with `llmrl sync DIR`."
        ) from None
    return runs_page(int(latest[0]), saved_view=bool(latest[1])) if latest else "experiments"


def _check_port(port: int) -> None:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((_HOST, port))
        except OSError as error:
            raise BadInput(
                f"Port {port} cannot be used ({error.strerror}).\nChoose another with --port."
            ) from None


def _answers(server: "subprocess.Popen[bytes]", port: int) -> bool:
    deadline = time.monotonic() + _START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        try:
            with closing(http.client.HTTPConnection(_HOST, port, timeout=5)) as connection:
                connection.request("GET", "/health")
                if connection.getresponse().status == 200:
                    return True
        except (OSError, http.client.HTTPException):
            pass
        time.sleep(0.3)
    return False
