"""Saved views for MLflow's table of runs, which by default shows no metric, param or tag."""

import json
from typing import NamedTuple

_VIEW_TAG = "mlflow.sharedViewState."
_LANDING = "studies"
LANDING_TAG = _VIEW_TAG + _LANDING
# Without it, the UI opens an experiment on its traces.
KIND_TAG = {"mlflow.experimentKind": "custom_model_development"}


class _Table(NamedTuple):
    """`widths` are the columns', in pixels. Runs are nested only while they are ordered by time."""

    name: str
    widths: dict[str, int]
    query: str = ""
    order: str = "attributes.start_time"


_PINNED = {"attributes.`Run Name`": 290, "runDateAndNestInfo": 150}
_GAIN = {
    "metrics.`test.gain`": 85,
    "metrics.`test.gain_low`": 110,
    "metrics.`test.gain_high`": 115,
}
_VIEWS = {
    _LANDING: _Table(
        "Studies",
        {
            **_GAIN,
            "duration": 80,
            "params.`objective`": 125,
            "params.`agent`": 90,
            "tags.`budget`": 120,
            "tags.`changes`": 420,
            "tags.`result`": 1000,
        },
        "tags.kind LIKE 's%'",  # study and sweep: a filter has no OR
    ),
    "variants": _Table(
        "Variants",
        {
            "metrics.`test.score`": 90,
            "metrics.`score`": 90,
            "duration": 80,
            "tags.`author`": 80,
            "tags.`changes`": 420,
            "tags.`reason`": 480,
        },
    ),
    "proposers": _Table(
        "Proposers",
        {
            "metrics.`test.score`": 90,
            **_GAIN,
            "duration": 80,
            "metrics.`spent.env_steps`": 130,
            "metrics.`spent.tokens`": 110,
            "metrics.`spent.usd`": 90,
            "params.`env`": 110,
            "params.`proposer`": 90,
            "params.`model`": 220,
            "params.`seed`": 70,
        },
        "tags.kind = 'study'",
        "metrics.`test.gain`",
    ),
}


def view_tags() -> dict[str, str]:
    """The experiment's tags that hold the views."""
    tags = {}
    for key, (name, widths, query, order) in _VIEWS.items():
        state = {
            "searchFilter": query,
            "orderByKey": order,
            "selectedColumns": [column for column in widths if column != "duration"],
            "columnOrder": [*_PINNED, *widths],
            "columnWidths": _PINNED | widths,
        }
        view = {"name": name, "createdAt": 0, "state": json.dumps(state)}
        tags[_VIEW_TAG + key] = json.dumps(view)
    return tags


def runs_page(experiment: int, saved_view: bool) -> str:
    """The part of the address after `#/`."""
    view = f"&viewStateShareKey={_LANDING}" if saved_view else ""
    return f"experiments/{experiment}/runs?workflowType=machine_learning{view}"
