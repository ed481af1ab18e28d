"""The columns and charts that MLflow's list of runs opens with, kept in an experiment's tag."""

import json
from typing import Any

from ducknorm.runtime.servers import MLFLOW_VIEW

VIEW_TAG = f"mlflow.sharedViewState.{MLFLOW_VIEW}"

# In pixels. With MLflow's sidebar and check boxes, they fill a window of 1280.
_FIXED_WIDTHS = {"attributes.`Run Name`": 270, "runDateAndNestInfo": 150}
_WIDTHS = {
    "tags.`ducknorm.status`": 120,
    "params.`normalize`": 105,
    "metrics.`r2_before`": 100,
    "metrics.`r2_after`": 100,
    "metrics.`r2_gain`": 100,
}
_SECTION = {"uuid": "r2", "name": "R²", "display": True, "isReordered": True, "columns": 2}
_CHARTED = ("r2_after", "r2_gain", "r2_before")


def saved_view() -> str:
    """Return the value of the tag."""
    view = {
        "orderByKey": "attributes.start_time",
        "orderByAsc": False,
        "selectedColumns": list(_WIDTHS),
        "columnOrder": [*_FIXED_WIDTHS, *_WIDTHS],
        "columnWidths": _FIXED_WIDTHS | _WIDTHS,
        "runsHiddenMode": "FIRST_20_RUNS",
        "compareRunSections": [_SECTION],
        "compareRunCharts": [_bar_chart(metric) for metric in _CHARTED],
        "isAccordionReordered": True,  # or MLflow sorts its own sections in above this one
    }
    return json.dumps(view)


def _bar_chart(metric: str) -> dict[str, Any]:
    return {
        "uuid": metric,
        "type": "BAR",
        "metricKey": metric,
        "metricSectionId": _SECTION["uuid"],
        "isGenerated": False,
        "deleted": False,
    }
