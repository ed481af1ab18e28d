"""The columns and charts that MLflow's list of runs opens with, kept in an experiment's tag."""

import json
from typing import Any

from ducknorm.runtime.servers import MLFLOW_VIEW

VIEW_TAG = f"mlflow.sharedViewState.{MLFLOW_VIEW}"

# In pixels. With MLflow's sidebar and check boxes, they fill a window of 1280.
_FIXED_WIDTHS = {"attributes.`Run Name`": 270, "attributes.`Created`": 140}
_WIDTHS = {
    "tags.`ducknorm.status`": 125,
    "params.`normalize`": 110,
    "metrics.`r2_before`": 100,
    "metrics.`r2_after`": 100,
    "metrics.`r2_gain`": 100,
}
_SECTION = "r2"
_CHARTS = {"r2_after": "R² after", "r2_gain": "R² gained", "r2_before": "R² before"}


def saved_view() -> str:
    """Return the value of the tag."""
    view = {
        "orderByKey": "attributes.start_time",
        "orderByAsc": False,
        "selectedColumns": list(_WIDTHS),
        "columnOrder": [*_FIXED_WIDTHS, *_WIDTHS],
        "columnWidths": _FIXED_WIDTHS | _WIDTHS,
        "runsHiddenMode": "FIRST_20_RUNS",
        "compareRunSections": [
            {"uuid": _SECTION, "name": "R²", "display": True, "isReordered": True}
        ],
        "compareRunCharts": [_bar_chart(metric, title) for metric, title in _CHARTS.items()],
        "isAccordionReordered": True,  # or MLflow sorts its own sections in above this one
    }
    return json.dumps(view)


def _bar_chart(metric: str, title: str) -> dict[str, Any]:
    return {
        "uuid": metric,
        "type": "BAR",
        "metricKey": metric,
        "displayName": title,
        "metricSectionId": _SECTION,
        "isGenerated": False,
        "deleted": False,
    }
