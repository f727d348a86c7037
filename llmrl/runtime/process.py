"""Setting up llmrl's own processes: they call no vendor, and spend little on garbage."""

import atexit
import gc
import os

ADDED_VARIABLES = "LLMRL_ADDED_VARIABLES"  # the switches that llmrl set, which a script is spared
_SWITCHES = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",  # otherwise it loads keys from any .env file that it finds
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "RAY_USAGE_STATS_ENABLED": "0",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    # Importing Gymnasium and joblib sets these. Set here, they are known not to be the user's.
    "PYGAME_HIDE_SUPPORT_PROMPT": "hide",
    "KMP_INIT_AT_FORK": "FALSE",
}


def collect_seldom() -> None:
    """Looking for garbage takes a fifth of a large library's import, and most of the exit."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def keep_libraries_offline() -> None:
    """Set each switch that the user has not set. They only work if set before the import."""
    added = {name: value for name, value in _SWITCHES.items() if name not in os.environ}
    names = [*os.environ.get(ADDED_VARIABLES, "").split(), *added]
    os.environ.update({**added, ADDED_VARIABLES: " ".join(names)})
