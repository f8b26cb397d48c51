"""Standard errors and convergence diagnostics for independent chains. No diagnostic is a proof.

The last axis of `means` has the time average of each independent unit, and equal contiguous ranges of units
form the *start groups*, whose chains had the same initial state.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
lazy from scipy.special import expit, stdtrit

from isampler.arrays import Array

START_GROUP_COUNT = 4
MAX_R_HAT = 1.05
FALSE_ALARM_PROBABILITY = 1e-3  # of all the z-scores of one check together
RELATIVE_ROUNDING = 1e-12  # smaller differences between means are rounding errors
BISECTION_STEP_COUNT = 60


class Estimate(NamedTuple):
    """An estimate and its standard error. Both are floats, or arrays of one shape."""

    value: float
    stderr: float


def compute_stderr(means: Array) -> Array:
    return np.sqrt(means.var(axis=-1, ddof=1) / means.shape[-1])


def compute_jackknife(function: Callable[..., Array], *means: Array) -> Estimate:
    """Estimate `function` of several expectations. The error is from leaving out one unit at a time."""
    unit_count = len(means[0])
    partial = function(*((each.sum() - each) / (unit_count - 1) for each in means))
    value = function(*(each.mean() for each in means))
    return Estimate(float(value), math.sqrt((unit_count - 1) * partial.var()))


def compute_r_hat(between: Array | float, variance: Array | float, draw_count: int) -> Array:
    """Return the potential scale reduction of Gelman and Rubin, for chains of `draw_count` draws each.

    `between` is the variance of the chains' means, and `variance` that of all draws together.
    """
    within = np.maximum(variance - between, 0) * draw_count / (draw_count - 1)
    return np.sqrt(_divide(variance, within).clip(1))


def compute_group_z_scores(means: Array) -> Array:
    """Return the largest difference between one start group and the others, in standard errors."""
    groups = means.reshape(*means.shape[:-1], START_GROUP_COUNT, -1)
    group_means, scale = groups.mean(axis=-1), START_GROUP_COUNT / (START_GROUP_COUNT - 1)
    differences = np.abs(group_means - group_means.mean(axis=-1, keepdims=True)).max(axis=-1) * scale
    stderr = np.sqrt(groups.var(axis=-1, ddof=1).mean(axis=-1) * scale / groups.shape[-1])
    return _divide(differences, stderr + RELATIVE_ROUNDING * np.abs(means).max(axis=-1))


def compute_drift_z_scores(earlier: Array, later: Array) -> Array:
    """Return the difference between two periods of the same units, in standard errors."""
    stderr = compute_stderr(later - earlier) + RELATIVE_ROUNDING * np.abs(later).max(axis=-1)
    return _divide(np.abs((later - earlier).mean(axis=-1)), stderr)


def get_max_z_score(statistic_count: int, unit_count: int) -> float:
    """Return the limit that no z-score of converged chains exceeds, except with FALSE_ALARM_PROBABILITY."""
    tail = FALSE_ALARM_PROBABILITY / (2 * statistic_count * (START_GROUP_COUNT + 1))
    return -float(stdtrit(unit_count - START_GROUP_COUNT, tail))


def solve_acceptance_ratio(forward: Array, backward: Array) -> tuple[float, Array, Array]:
    """Estimate ln r from log importance weights, by Bennett's acceptance ratio.

    The forward weights have the mean r, and the equally many backward weights 1/r. Also return the acceptance
    probability of each forward and backward path. The two have one mean, the *overlap*.
    """
    low, high = min(forward.min(), -backward.max()), max(forward.max(), -backward.min())
    for _ in range(BISECTION_STEP_COUNT):
        middle = float(low + high) / 2
        accepted = expit(forward - middle), expit(backward + middle)
        low, high = (middle, high) if accepted[0].sum() > accepted[1].sum() else (low, middle)
    return middle, *accepted


def _divide(numerator: Array | float, denominator: Array) -> Array:
    """Divide non-negative values, with 0/0 = 0."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.where(numerator > 0, numerator / denominator, 0.0)
