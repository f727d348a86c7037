"""Switches that stop libraries from calling home. They only work if set before the import."""

import os

_SWITCHES = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",  # otherwise it loads keys from any .env file that it finds
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "RAY_USAGE_STATS_ENABLED": "0",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


def keep_libraries_offline() -> None:
    """Set each switch that the user has not set."""
    for name, value in _SWITCHES.items():
        os.environ.setdefault(name, value)
