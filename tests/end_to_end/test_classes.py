"""A pipeline whose target is classes."""

import numpy as np
import pandas as pd
import pytest
import yaml

from ducknorm import TableNormalizer
from tests.project import houses


def test_a_run_on_labels_scores_and_chooses_as_python_does(project):
    frame = houses(1200)
    frame["price"] += np.where(frame.region == "north", 60, 0)
    frame["band"] = np.where(frame.pop("price") > 650, "dear", "cheap")
    frame.loc[::50, "band"] = None
    project.load("houses", frame)
    settings = {"target": "band", "normalize": "auto", "checks": [{"r2": {"min": 0.3}}]}
    alone = project.configure(**settings).run()
    assert alone["status"] == "published" and alone["r2"]["task"] == "classification"
    summary = project.configure(**settings, evaluate={"with": "reg*"}).run()
    assert summary["r2"]["before"] > alone["r2"]["before"] + 0.05
    assert summary["r2"]["after"] > alone["r2"]["after"] + 0.05

    features = frame.drop(columns="band")
    expected = TableNormalizer(evaluate_with="region").fit_transform(features, frame.band)
    pd.testing.assert_frame_equal(project.table()[features.columns], expected, check_dtype=False)
    metrics = project.runs()[-1].data.metrics
    assert metrics["auc_after"] == pytest.approx(summary["r2"]["auc_after"])
    report = project.artifact(summary["run_id"], "report.html")
    assert "McFadden" in report and report.count('class="chosen"') == 3
    pinned = yaml.safe_load(project.artifact(summary["run_id"], "pinned.yaml"))
    assert pinned["columns"]["income"][-1] == {"zscore": {"soft_tails": True}}
