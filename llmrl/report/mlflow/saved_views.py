"""Saved views for MLflow's table of runs, which by default shows no metric, param or tag."""

import json

_VIEW_TAG = "mlflow.sharedViewState."
_LANDING = "variants"
LANDING_TAG = _VIEW_TAG + _LANDING

_FIXED = {"attributes.`Run Name`": 240, "runDateAndNestInfo": 140, "duration": 80}
# A view's filter, and the width in pixels of each of its columns.
_VIEWS = {
    _LANDING: (
        "",
        {
            "metrics.`test.score`": 100,
            "metrics.`score`": 100,
            "tags.`changes`": 440,
            "tags.`reason`": 480,
        },
    ),
    "arms": (
        "tags.kind = 'study'",
        {
            "metrics.`test.score`": 110,
            "metrics.`test.gain`": 110,
            "metrics.`test.gain_low`": 130,
            "metrics.`test.gain_high`": 130,
            "metrics.`spent.env_steps`": 140,
            "metrics.`spent.tokens`": 120,
            "params.`env`": 120,
            "params.`proposer`": 100,
            "params.`model`": 220,
            "params.`seed`": 80,
        },
    ),
}


def experiment_tags() -> dict[str, str]:
    """The tags that hold the views, and that make the UI open on runs rather than traces."""
    tags = {"mlflow.experimentKind": "custom_model_development"}
    for name, (query, widths) in _VIEWS.items():
        state = {
            "searchFilter": query,
            "selectedColumns": list(widths),
            "columnOrder": [*_FIXED, *widths],
            "columnWidths": _FIXED | widths,
        }
        view = {"name": name.title(), "createdAt": 0, "state": json.dumps(state)}
        tags[_VIEW_TAG + name] = json.dumps(view)
    return tags


def runs_page(experiment: int, saved_view: bool) -> str:
    """The part of the address after `#/`."""
    view = f"&viewStateShareKey={_LANDING}" if saved_view else ""
    return f"experiments/{experiment}/runs?workflowType=machine_learning{view}"
