"""Expectations about a column's shape, for pandas batches.

A column that cannot be judged, because it is empty, constant or infinite, fails them.
"""

from collections.abc import Callable
from typing import Any, ClassVar, Literal

import numpy as np
from great_expectations.execution_engine import PandasExecutionEngine
from great_expectations.expectations.expectation import ColumnAggregateExpectation
from great_expectations.expectations.metrics import (
    ColumnAggregateMetricProvider,
    column_aggregate_value,
)

from ducknorm.expectations import statistics
from ducknorm.transforms.distributions import Distribution
from ducknorm.transforms.kernels.jit import Floats


def _measured(column: Any, statistic: Callable[[Floats], float]) -> dict[str, Any]:
    values = column.to_numpy(dtype=float, na_value=np.nan)
    try:
        count = int(np.isfinite(values).sum())
        return {"observed_value": statistic(values), "details": {"count": count}}
    except ValueError as error:
        return {"observed_value": None, "details": {"problem": str(error)}}


class ColumnNormality(ColumnAggregateMetricProvider):
    metric_name = "column.ducknorm.normality"
    value_keys = ("test",)

    @column_aggregate_value(engine=PandasExecutionEngine)
    def _pandas(cls, column: Any, test: str, **_: Any) -> dict[str, Any]:
        return _measured(column, lambda values: statistics.normality(values, test))


class ColumnDistance(ColumnAggregateMetricProvider):
    metric_name = "column.ducknorm.distance"
    value_keys = ("distribution", "parameters", "standardize")

    @column_aggregate_value(engine=PandasExecutionEngine)
    def _pandas(
        cls,
        column: Any,
        distribution: str,
        parameters: dict[str, float] | None,
        standardize: bool,
        **_: Any,
    ) -> dict[str, Any]:
        def distance(values: Floats) -> float:
            target = Distribution(distribution, parameters or {})
            return statistics.distance(values, target, bool(standardize))

        return _measured(column, distance)


class ExpectColumnValuesToBeNormal(ColumnAggregateExpectation):
    """Expect a column to pass a test of normality.

    `shapiro`, `anderson` and `dagostino` must give a p-value of at least `min_p`, on a seeded
    sample of up to 5,000 values. `skew` and excess `kurtosis` must be within `max_abs` of 0.
    """

    test: Literal["shapiro", "anderson", "dagostino", "skew", "kurtosis"] = "shapiro"
    min_p: float = 0.01
    max_abs: float = 1.0

    metric_dependencies: ClassVar[tuple[str, ...]] = (ColumnNormality.metric_name,)
    success_keys: ClassVar[tuple[str, ...]] = ("test", "min_p", "max_abs")

    def _validate(
        self, metrics: Any, runtime_configuration: Any = None, execution_engine: Any = None
    ) -> dict[str, Any]:
        result = metrics[ColumnNormality.metric_name]
        if (value := result["observed_value"]) is None:
            return {"success": False, "result": result}
        by_shape = self.test in statistics.SHAPE_TESTS
        success = abs(value) <= self.max_abs if by_shape else value >= self.min_p
        return {"success": success, "result": result}


class ExpectColumnValuesToFollowDistribution(ColumnAggregateExpectation):
    """Expect a column to follow a continuous `scipy.stats` distribution, allowing for ties.

    The observed value is the largest gap between the mid-rank CDF and the distribution's. Without
    `max_distance`, the limit is what a true sample of this size exceeds once in a thousand times.
    """

    distribution: str = "norm"
    parameters: dict[str, float] | None = None
    standardize: bool = False
    max_distance: float | None = None

    metric_dependencies: ClassVar[tuple[str, ...]] = (ColumnDistance.metric_name,)
    success_keys: ClassVar[tuple[str, ...]] = (
        "distribution",
        "parameters",
        "standardize",
        "max_distance",
    )

    def _validate(
        self, metrics: Any, runtime_configuration: Any = None, execution_engine: Any = None
    ) -> dict[str, Any]:
        result = metrics[ColumnDistance.metric_name]
        if result["observed_value"] is None:
            return {"success": False, "result": result}
        limit = self.max_distance
        if limit is None:
            limit = statistics.sampling_gap(result["details"]["count"], 0.001)
        return {"success": result["observed_value"] <= limit, "result": result}
