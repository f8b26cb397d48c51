"""Checked estimates of each vertex's marginal: λ/(1 + λ) times the fraction of the time that it is free."""

from typing import NamedTuple

import numpy as np

from isampler.analysis.estimation.estimator import Estimator, summarize_target
from isampler.analysis.estimation.windows import Averages
from isampler.arrays import Array
from isampler.errors import UnprovenError
from isampler.graphs.model import Model
from isampler.jit.ops import LANES
from isampler.results import Diagnostics
from isampler.runtime.context import ExecutionContext
from isampler.stats.diagnostics import compute_stderr

STDERRS_PER_EPS = 4  # so that the largest error among thousands of vertices is about `eps`


class CheckedMarginals(NamedTuple):
    """Estimates and standard errors. If `failure` says why the diagnostics did not pass, they are NaN."""

    values: Array
    stderrs: Array
    mean_size_stderr: float
    diagnostics: Diagnostics
    failure: str


def estimate_checked_marginals(
    model: Model, eps: float, max_bytes: int, context: ExecutionContext
) -> CheckedMarginals:
    """Run until every standard error is at most `eps` / STDERRS_PER_EPS, the budget or the deadline."""
    estimator, stop_reason, probabilities = None, "", model.free_probabilities

    def is_precise(averages: Averages) -> bool:
        assert estimator
        stderrs = probabilities[estimator.model.order] * compute_stderr(averages.free_fractions)
        return bool(stderrs.max() <= eps / STDERRS_PER_EPS)

    try:
        estimator = Estimator(model, [0.0], max_bytes, context, vertex_tolerance=2 * eps)
        estimator.run_until_converged()
        estimator.run_until_precise(is_precise)
    except UnprovenError as error:
        stop_reason = str(error)
    diagnostics, failure = summarize_target(estimator, 0, stop_reason)
    values, stderrs = np.full((2, len(probabilities)), np.nan)
    if not (estimator and (averages := estimator.targets[0].averages)):
        return CheckedMarginals(values, stderrs, np.nan, diagnostics, failure)
    order, min_stderr = estimator.model.order, 1 / (LANES * averages.measurement_count)
    clusters = probabilities[order, None] * averages.free_fractions
    values[order] = clusters.mean(axis=1)
    stderrs[order] = np.maximum(compute_stderr(clusters), min_stderr * probabilities[order])
    return CheckedMarginals(values, stderrs, float(compute_stderr(clusters.sum(axis=0))), diagnostics, "")
