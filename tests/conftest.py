import os
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

from llmrl.keys.redaction import is_secret_name

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")
# Here, as fixtures of a wider scope run studies too, and would write to the developer's store.
os.environ.pop("MLFLOW_TRACKING_URI", None)


@pytest.fixture(autouse=True)
def own_environment():
    """No test sees the developer's provider keys, or leaves a variable behind."""
    with mock.patch.dict(os.environ):
        for name in list(os.environ):
            if is_secret_name(name) and name != "HF_TOKEN":
                del os.environ[name]
        yield
