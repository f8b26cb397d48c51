"""The confidence sequences' miss rates. A correct bound fails each test with probability FALSE_ALARM_RATE."""

import math

import numpy as np
import pytest
from reference import FALSE_ALARM_RATE
from scipy import stats

from isampler.stats.confidence_sequences import (
    LowerConfidenceSequence,
    TwoSidedConfidenceSequence,
    UpperConfidenceSequence,
)

RUN_COUNT, DELTA = 400, 0.2
DISTRIBUTIONS = {  # logarithms of variables with mean 1
    "log-normal": lambda rng: rng.normal(-0.5, 1, 64),
    "rarely zero": lambda rng: np.where(rng.random(64) < 0.02, -np.inf, -math.log(0.98)),
    "rarely nonzero": lambda rng: np.where(rng.random(64) < 0.01, math.log(100), -np.inf),
}


def exceeds_delta(miss_count):
    return stats.binom.sf(miss_count - 1, RUN_COUNT, DELTA) < FALSE_ALARM_RATE


def count_lower_bound_misses(distribution, log_bias):
    rng, miss_count = np.random.default_rng(1), 0
    for _ in range(RUN_COUNT):
        sequence = LowerConfidenceSequence(DELTA, 0.5)
        for _ in range(2):
            sequence.add_observations(DISTRIBUTIONS[distribution](rng) + log_bias)
            log_bound = sequence.compute_log_lower_bound()
        miss_count += log_bound > 0
    return miss_count


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_lower_bound_misses_at_most_delta(distribution):
    assert not exceeds_delta(count_lower_bound_misses(distribution, 0))


def test_biased_observations_are_detected():
    assert exceeds_delta(count_lower_bound_misses("log-normal", 0.2))


def test_constant_observations_give_the_predicted_gap():
    sequence = LowerConfidenceSequence(0.025, 0.97)
    assert sequence.get_log_mean() == -math.inf
    sequence.add_observations(np.full(64, 40_000.0))
    assert 40_000 - sequence.compute_log_lower_bound() == pytest.approx(math.log(40) / 64 / 0.97, rel=0.02)


@pytest.mark.parametrize(("delta", "expected"), [(DELTA, False), (1.0, True)])
def test_upper_bound_misses_at_most_delta(delta, expected):
    """Rare observations at the maximum carry most of the mean. The negative control uses `delta` = 1."""
    rng, miss_count = np.random.default_rng(4), 0
    for _ in range(RUN_COUNT):
        sequence = UpperConfidenceSequence(7.0, delta, 0.97)
        for _ in range(20):
            sequence.add_observations(7 + np.where(rng.random(10) < 0.02, 0, math.log(0.001)))
        miss_count += sequence.log_upper_bound < 7 + math.log(0.02 + 0.98 * 0.001)
    assert exceeds_delta(miss_count) == expected


@pytest.mark.parametrize("log_maximum", [None, 5.5])
def test_two_sided_bounds_widen_by_the_rounding_error(log_maximum):
    sequence = TwoSidedConfidenceSequence(0.05, 0.9, 4, log_maximum, 0.9)
    sequence.add_observations(np.full(4096, 5.0), 0.1, np.full(4096, -5.1))
    lower, upper = sequence.compute_log_bounds()
    assert 4.89 < lower < 4.9 and 5.1 < upper < 5.5
