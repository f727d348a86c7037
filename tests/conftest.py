import contextlib
import gc
import os
import sys
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

from tests.support import caches, forkserver
from tests.support.keys import is_secret_name

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")
# Here, as fixtures of a wider scope run studies too, and would write to the developer's store.
os.environ.pop("MLFLOW_TRACKING_URI", None)
# Every core runs tests, so a library's own threads would only spin while they wait for each other.
os.environ.update({f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")})
# As in an activated environment, `python` in a user's command has the packages that tests need.
os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
gc.set_threshold(50_000)
caches.share_config_work()


def pytest_collection_finish():
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """A hook and not a fixture, so that it also holds for the fixtures of a wider scope."""
    forkserver.use(not item.get_closest_marker("cold_start"))
    blank = mock.patch("llmrl.report.plots.save_figure", lambda _, path, pdf: path.touch())
    with contextlib.nullcontext() if item.get_closest_marker("pictures") else blank:
        return (yield)


@pytest.fixture(autouse=True, scope="session")
def empty_project(tmp_path_factory):
    """A study copies the project that it starts in, which would otherwise be this repository."""
    with contextlib.chdir(tmp_path_factory.mktemp("project")):
        yield


@pytest.fixture(autouse=True)
def own_environment():
    """No test sees the developer's provider keys, or leaves a variable behind."""
    with mock.patch.dict(os.environ):
        for name in list(os.environ):
            if is_secret_name(name) and name != "HF_TOKEN":
                del os.environ[name]
        yield
