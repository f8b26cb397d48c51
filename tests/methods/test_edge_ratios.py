"""The sample sizes of counting by edge ratios, and the deterministic bounds."""

import math

import numpy as np
import pytest
from hypothesis import given
from reference import compute_log_count, models
from scipy import stats

from isampler.methods.bounds import compute_deterministic_bounds
from isampler.methods.edge_ratios import bound_failure_probability, compute_sample_size, count_median_repeats


def test_moment_bound_matches_a_direct_sum():
    sample_count, ratio, eps, outcomes = 400, 0.75, 0.15, np.arange(401)
    probabilities = np.outer(*[stats.binom.pmf(outcomes, sample_count, ratio)] * 2)
    errors = np.outer(outcomes, outcomes) / (sample_count * ratio) ** 2 - 1
    expected = min((probabilities * (errors / eps) ** order).sum() for order in range(2, 9, 2))
    bound = bound_failure_probability(sample_count, 2, ratio, eps, 0.05)
    assert float(bound) == pytest.approx(expected, rel=1e-9)
    assert probabilities[abs(errors) > eps].sum() < expected


def test_sample_sizes_have_the_stated_growth_rates():
    assert compute_sample_size("tight", 500, 0.75, 0.1, 0.05) == pytest.approx(2.3 * 500 / 0.01, rel=0.03)
    for bound, exponent in (("tight", 2), ("median", 2), ("chernoff", 3)):
        totals = [m * compute_sample_size(bound, m, 0.75, 0.1, 0.05) for m in (1000, 2000)]
        assert math.log2(totals[1] / totals[0]) == pytest.approx(exponent, abs=0.1)


@pytest.mark.parametrize("delta", [0.3, 0.05, 1e-6])
def test_median_repeat_count_is_sufficient(delta):
    repeat_count = count_median_repeats(delta)
    assert stats.binom.sf(repeat_count // 2, repeat_count, 0.25) <= delta


@given(models(weights=(1e-9, 0.3, 1.0, 1.0, 5.0, 1e9)))
def test_deterministic_bounds_contain_the_log_count(model):
    bounds = compute_deterministic_bounds(model)
    assert bounds.lower - 1e-15 <= compute_log_count(model) <= bounds.upper + 1e-15


@pytest.mark.parametrize("delta", [1e-200, 5e-324])
def test_tiny_delta_gives_valid_sample_sizes(delta):
    # By the Gaussian limit, the 60th moment is 59!! (variance / eps²)^30, with the variance m / (3 s).
    expected = 10 / 3 / 0.01 * math.exp((math.log(math.prod(range(1, 60, 2))) - math.log(delta)) / 30)
    assert compute_sample_size("tight", 10, 0.75, 0.1, delta) == pytest.approx(expected, rel=0.01)
    assert compute_sample_size("chernoff", 10, 0.75, 0.1, delta) > 4 * -math.log(delta) * 200**2
    assert 6 < count_median_repeats(delta) / -math.log(delta) < 8
