import numpy as np
import pytest
from scipy import stats

from ducknorm.transforms.summaries.drift import measure_drift, outside_limit, reference_of

RNG = np.random.default_rng(0)


def test_the_distance_is_the_two_sample_ks_statistic():
    old, new = RNG.poisson(20, 4000).astype(float), RNG.poisson(21, 900).astype(float)
    assert measure_drift(reference_of(old), new, 1).distance == pytest.approx(
        stats.ks_2samp(old, new).statistic, abs=0.005
    )


@pytest.mark.parametrize("zeros", [0, 0.9])
def test_healthy_batches_pass_and_shifts_are_caught_even_behind_a_heavy_tie(zeros):
    def draw(shift=0.0):
        return RNG.normal(5 + shift, 1, 5000) * (RNG.random(5000) >= zeros)

    reference = reference_of(np.concatenate([draw() for _ in range(4)]))
    assert sum(measure_drift(reference, draw(), 1).found for _ in range(200)) <= 2
    assert all(measure_drift(reference, draw(0.5), 1).found for _ in range(50))


@pytest.mark.parametrize(("fitted", "rows"), [(8, 2), (100, 1000), (500, 300), (50, 20_000)])
def test_the_limit_on_values_outside_the_range_is_the_beta_binomial_quantile(fitted, rows):
    expected = max(stats.betabinom.ppf(1 - 0.005 / 3, rows, 2, fitted - 1), rows // 100)
    assert outside_limit(fitted, rows, 3) == pytest.approx(expected, rel=0.005)
