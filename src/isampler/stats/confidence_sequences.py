"""Confidence sequences for the mean of a nonnegative variable, by the betting method.

The term is that of Waudby-Smith and Ramdas. If the mean of Y is at most z, the product ∏(1 + b(Y/z - 1)) is a
nonnegative supermartingale for every bet b in [0, 1), and so is a fixed mixture of such products. By Ville's
inequality it ever reaches 1/δ with probability at most δ. So every z at which it has reached 1/δ is rejected,
at all sample sizes at once. Observations and bounds are natural logarithms.
"""

import math

import numpy as np

from isampler.arrays import Array

MAX_BET_FRACTION = 0.97
MIXTURE_WEIGHTS = (0.96, *[(1 - 0.96) / 3] * 3)  # of the bets in BET_FACTORS
BET_FACTORS = np.array([1, 1 / 3, 1 / 12, 1 / 64])  # the smaller bets cover an underestimated variance


def compute_log_mean(log_values: Array) -> float:
    """Return the logarithm of the mean of exp(`log_values`), or -inf if there are none."""
    return float(np.logaddexp.reduce(log_values)) - math.log(max(len(log_values), 1))


class LowerConfidenceSequence:
    """A lower bound on the mean, valid with probability 1 - `delta`. `bet` must not depend on the data."""

    def __init__(self, delta: float, bet: float) -> None:
        self._bets = (bet * BET_FACTORS)[:, None]
        self._log_mixture_weights = np.log(MIXTURE_WEIGHTS)[:, None]
        self._log_threshold = -math.log(delta) * (1 + 1e-9) + 1e-9
        self.log_observations: Array = np.empty(0)
        self._mean_start, self._log_bound = 0, -math.inf

    def add_observations(self, log_values: Array) -> None:
        self.log_observations = np.append(self.log_observations, log_values)

    def get_log_mean(self) -> float:
        """Return the estimate of the mean, which is -inf before the first observation."""
        return compute_log_mean(self.log_observations[self._mean_start :])

    def reset_mean(self) -> None:
        """Exclude the observations so far from the estimate. The bound still uses them."""
        self._mean_start = len(self.log_observations)

    def compute_log_lower_bound(self) -> float:
        """Return the largest rejected mean, by bisection. The martingale decreases as the mean increases."""
        observation_count = len(self.log_observations)
        high = float(self.log_observations.max(initial=-math.inf))
        if high == -math.inf:
            return self._log_bound
        low = max(self._log_bound, high - 2 * self._log_threshold - observation_count - 20)
        for _ in range(60):
            if high - low < 1e-4 / observation_count:
                break
            if self._is_rejected(middle := (low + high) / 2):
                low = self._log_bound = middle
            else:
                high = middle
        return self._log_bound

    def _is_rejected(self, log_mean: float) -> bool:
        ratios = np.exp((self.log_observations - log_mean).clip(max=700))  # clipping only lowers the products
        log_products = self._log_mixture_weights + np.cumsum(np.log1p(self._bets * (ratios - 1)), axis=1)
        return bool(np.exp((log_products - self._log_threshold).clip(max=1)).sum(axis=0).max() >= 1)


class UpperConfidenceSequence:
    """An upper bound on the mean of a variable Y in [0, U], where U = exp(`log_maximum`).

    Let X = Y/U have the mean μ. For a bet b in (0, 1), the product of (1 - bX)/(1 - bμ) is a nonnegative
    martingale that increases with μ, so Ville's inequality rejects every μ above `log_upper_bound`.
    """

    def __init__(self, log_maximum: float, delta: float, bet: float) -> None:
        self._log_maximum, self._bet, self._log_threshold = log_maximum, bet, -math.log(delta)
        self._log_product, self._observation_count = 0.0, 0
        self.log_upper_bound = log_maximum

    def add_observations(self, log_values: Array) -> None:
        """Add values that are each at least their observation's ln Y, and at most `log_maximum`."""
        self._log_product += float(np.log1p(-self._bet * np.exp(log_values - self._log_maximum)).sum())
        self._observation_count += len(log_values)
        mean = -math.expm1((self._log_product - self._log_threshold) / self._observation_count) / self._bet
        error = 2.0**-44 * (abs(self._log_maximum) + 1000) + 2.0**-58 * self._observation_count
        self.log_upper_bound = min(self.log_upper_bound, self._log_maximum + math.log(mean) + error)


class TwoSidedConfidenceSequence:
    """Bounds on a mean z, each of which fails with probability at most `delta` / 2.

    The lower bound uses means of `group_size` observations. The upper bound uses `log_maximum` and
    `upper_bet`, or, if `log_maximum` is None, separate observations whose mean is at most 1/z.
    """

    def __init__(
        self, delta: float, bet: float, group_size: int, log_maximum: float | None, upper_bet: float
    ) -> None:
        self.lower, self._group_size = LowerConfidenceSequence(delta / 2, bet), group_size
        self._reciprocal = LowerConfidenceSequence(delta / 2, bet)  # stays empty if there is a maximum
        self._upper = None
        if log_maximum is not None:
            self._upper = UpperConfidenceSequence(log_maximum, delta / 2, upper_bet)

    def add_observations(self, log_values: Array, error: float, log_reciprocals: Array | None) -> None:
        """Add `log_values`, each within `error` of its exact value, and the observations of 1/z."""
        groups = log_values.reshape(-1, self._group_size)
        maxima = groups.max(axis=1, keepdims=True)
        self.lower.add_observations(maxima[:, 0] + np.log(np.exp(groups - maxima).mean(axis=1)) - error)
        if self._upper:
            self._upper.add_observations(log_values + error)
        elif log_reciprocals is not None:
            self._reciprocal.add_observations(log_reciprocals)

    @property
    def estimate_difference(self) -> float:
        """The estimate of ln z from the reciprocals, if they are used, minus the direct estimate."""
        return 0.0 if self._upper else -self._reciprocal.get_log_mean() - self.lower.get_log_mean()

    def compute_log_bounds(self) -> tuple[float, float]:
        upper = self._upper.log_upper_bound if self._upper else -self._reciprocal.compute_log_lower_bound()
        return self.lower.compute_log_lower_bound(), upper


def predict_lower_gap(observation_counts: Array, variance: Array, delta: float) -> tuple[Array, Array]:
    """Return the best bets for the relative `variance`, and the expected ln(mean / lower bound)."""
    log_threshold = -math.log(delta * MIXTURE_WEIGHTS[0])
    bets = np.minimum(np.sqrt(2 * log_threshold / (observation_counts * variance)), MAX_BET_FRACTION)
    return bets, log_threshold / (bets * observation_counts) + bets * variance / 2


def predict_upper_gap(
    observation_counts: Array, lower_bets: Array, variance: float, log_ratio: float, delta: float
) -> tuple[Array, Array]:
    """Return the bets that match `lower_bets`, and the expected ln(upper bound / mean).

    `log_ratio` is ln(maximum / mean), and `variance` is relative to the squared mean.
    """
    mean = math.exp(-min(log_ratio, 100))
    bets = np.minimum(lower_bets / (1 + lower_bets) / mean, MAX_BET_FRACTION)
    odds = bets * mean / (1 - bets * mean)
    return bets, np.log1p(-math.log(delta) / (odds * observation_counts)) + odds * variance / 2
