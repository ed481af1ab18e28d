"""The demo, and every config that ships with it."""

from pathlib import Path

import pytest

import ducknorm
from ducknorm.demo import build

R2 = {
    "bayesian_target": (0.60, 0.79),
    "classes": (0.37, 0.58),
    "growing": (0.60, 0.83),
    "knn_minmax": (0.33, 0.67),
    "mixes": (0.60, 0.83),
    "monotone": (0.60, 0.86),
    "nightly": (0.60, 0.83),
    "quantile_lognormal": (0.60, 0.67),
    "quantile_normal": (0.60, 0.79),
    "scalers": (0.60, 0.60),
}


@pytest.mark.parametrize(
    "name", sorted(path.stem for path in (Path(__file__).parents[2] / "configs").glob("*.yaml"))
)
def test_an_example_publishes_and_scores_as_documented(project, monkeypatch, name):
    monkeypatch.setenv("DUCKNORM_HOME", str(project.state.folder))
    summary = ducknorm.run(build(project.folder / "demo").with_stem(name))
    assert (summary["status"], summary["rows"]) == ("published", 1030)
    assert (summary["r2"]["before"], summary["r2"]["after"]) == pytest.approx(R2[name], abs=0.02)
