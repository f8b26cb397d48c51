"""The annealing schedule: the log odds of occupying a free vertex, by sweep and vertex class.

That probability is a in a forward path and b in a backward path, as in docs/guarantees.md. Every fugacity is
scaled by a power of one factor, which rises to 1 as the annealing parameter β rises from 0 to 1. The state of
a forward path lags behind a, and the importance weights vary least when b has the same lag.
"""

from dataclasses import dataclass, replace

import numpy as np

from isampler.arrays import Array
from isampler.methods.ais.vertex_classes import MAX_LOG_WEIGHT, SweepLayout

STAGE_COUNT = 8
LAG_POLYNOMIAL_DEGREE = 4
# Vertices of high degree enter late, when their neighbors already block them. That can halve the variance.
RELATIVE_DEGREE_EXPONENT, MAX_FACTOR_EXPONENT = 0.7, 3
MIN_LOG_ODDS = -650.0  # the probability is then still a normal float


@dataclass(frozen=True, eq=False)
class Schedule:
    class_log_weights: Array
    exponents: Array  # by class: the power of the common factor that scales its fugacity
    betas: Array  # the abscissas of `offsets`
    offsets: Array  # ln(factor / β), which is smooth down to β = 0
    knots: Array  # β after each of STAGE_COUNT equal fractions of the sweeps
    log_free_polynomials: Array  # by class, in β: ln of the expected number of free vertices

    @classmethod
    def from_layout(cls, layout: SweepLayout) -> Schedule:
        """Return the schedule before any pilot, in which b is one sweep behind a."""
        weights = layout.average_by_class(layout.model.log_weights.clip(-600, MAX_LOG_WEIGHT))
        log_factors = np.linspace(-max(weights.max(), 0) - 12, 0, 400)
        softplus = np.logaddexp(0, weights + log_factors[:, None])
        # The expected size without blocking, plus some time for large fugacities, where the chain is slow.
        betas = (-np.expm1(-softplus) + 0.1 * softplus.clip(max=8)) @ layout.class_sizes
        betas /= betas[-1]
        degrees = layout.model.graph.degrees
        relative_degrees = layout.average_by_class(degrees) / max(np.median(degrees), 1)
        exponents = np.clip(relative_degrees**RELATIVE_DEGREE_EXPONENT, 1, MAX_FACTOR_EXPONENT)
        knots, no_lag = (
            np.linspace(0, 1, STAGE_COUNT + 1) ** 0.8,
            np.zeros((LAG_POLYNOMIAL_DEGREE + 1, len(weights))),
        )
        return cls(weights, exponents, betas, log_factors - np.log(betas), knots, no_lag)

    def compute_log_odds(self, sweep_count: int, first: int, last: int) -> tuple[Array, Array]:
        """Return the log odds of a and b in sweeps `first` to `last`, of 1 to `sweep_count`. b_1 is 0."""
        beta = self._interpolate_beta(np.arange(first - 1, last + 1).clip(0.5) / sweep_count)
        log_factors = np.log(beta) + np.interp(beta, self.betas, self.offsets)
        forward = (self.class_log_weights + self.exponents * log_factors[:, None]).clip(MIN_LOG_ODDS)
        # The best b is the fraction of this sweep's free vertices that the previous sweep left in the set.
        lag = -np.diff(_compute_monomials(beta) @ self.log_free_polynomials, axis=0) * (
            1 + np.exp(forward[:-1])
        )
        max_lag = 2 * np.abs(np.diff(log_factors))[:, None] * self.exponents
        backward = forward[:-1] + lag.clip(-max_lag, max_lag)
        if first == 1:
            backward[0] = -np.inf
        return forward[1:], backward

    def fit_lag(self, free_counts: Array) -> Schedule:
        """Fit the lag to a forward pilot's numbers of free vertices, by sweep and class."""
        beta = self._interpolate_beta(np.arange(1, len(free_counts) + 1) / len(free_counts))
        polynomials = np.linalg.lstsq(_compute_monomials(beta), np.log(free_counts + 1.0))[0]
        return replace(self, log_free_polynomials=polynomials)

    def fit_spacing(self, variances: Array) -> tuple[Schedule, float]:
        """Give each stage sweeps in proportion to its standard deviation. Also return the variance ratio."""
        deviations = np.sqrt(variances + 1e-300)
        lengths = np.maximum(deviations, 0.4 * deviations.mean())
        lengths /= lengths.mean()
        knots = np.interp(np.arange(STAGE_COUNT + 1), np.append(0, np.cumsum(lengths)), self.knots)
        knots[-1] = 1
        return replace(self, knots=knots), float((deviations**2 / lengths).sum() / (deviations**2).sum())

    def _interpolate_beta(self, fractions: Array) -> Array:
        return np.interp(fractions, np.linspace(0, 1, STAGE_COUNT + 1), self.knots)


def _compute_monomials(beta: Array) -> Array:
    return np.vander(2 * beta - 1, LAG_POLYNOMIAL_DEGREE + 1)
