"""Verification of a fit on fresh exact samples.

The number of samples in which a vertex is free is binomial. The pilot tests and the full tests each have a
fraction of δ. The k-th test of a kind, counted over all attempts, has 1/(k(k + 1)) of it, and these sum to 1.
"""

import itertools
import math
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from isampler.analysis.fit.state import FitState, Targets
from isampler.analysis.fit.stochastic_approximation import estimate_max_variance
from isampler.analysis.sampling.marginals import FreeCountJob, bound_binomial_probabilities, compute_z_score
from isampler.analysis.sampling.packing import count_free_samples
from isampler.arrays import Array
from isampler.errors import UnprovenError
from isampler.graphs.graph import Graph
from isampler.graphs.model import Model
from isampler.planner.execution import Plan, choose_batch_size
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext

INITIAL_SAMPLE_COUNT, PILOT_GROWTH_FACTOR, PILOT_DELTA_FRACTION = 4096, 4, 0.1
SAMPLE_GROWTH_FACTOR, MAX_FULL_TEST_COUNT = 1.4, 8  # in one attempt
MIN_SAMPLE_RATIO = 1.9  # of two consecutive attempts that end without a significant residual
MAX_BIAS_EPS_FRACTION = 0.125  # an interval that misses its target by more shows that a step would help
SIGNIFICANT_RADIUS_FACTOR = 1.5  # a residual of this many interval radii exceeds the noise of a Newton step


class Residuals(NamedTuple):
    """The targets minus the estimated marginals at `indices`. `is_significant` if they exceed the noise."""

    indices: Array
    values: Array
    is_significant: bool


class OccupancyJob(FreeCountJob):
    """Returns the rows: samples in which each vertex is free, and samples in which it is unoccupied."""

    def __call__(self, batch_index: int, token: CancellationToken) -> Array:
        words = self.sampler.draw_samples(self.streams.create_generator(batch_index), self.batch_size, token)
        indptr = np.arange(self.graph.vertex_count + 1)
        loops = Graph(indptr, indptr[:-1].astype(np.int32), ())  # each vertex blocks only itself
        return np.stack([count_free_samples(graph, words, self.batch_size) for graph in (self.graph, loops)])


def predict_sample_count(targets: Targets, model: Model, eps: float, delta: float) -> int:
    """Return the approximate sample count at which the interval and the sampling error fit within `eps`."""
    exponent = math.log(4 * len(targets.values) + 1) - math.log(delta)
    variance = estimate_max_variance(targets, model.free_probabilities)
    return math.ceil(min(exponent * (4 * variance / eps + 2) / eps, 2.0**60))


@dataclass(eq=False)
class FitVerifier:
    state: FitState
    eps: float
    delta: float
    context: ExecutionContext
    test_counts: Counter[bool] = field(default_factory=Counter)  # by whether the test is a pilot
    previous_sample_count: int = 0

    def verify_marginals(self, plan: Plan, fugacities: Array) -> Residuals:
        """Sample `plan.reduced` until its error is proven to be within `eps`, or a better fit is cheaper."""
        assert plan.reduced
        model, indices = plan.reduced.submodel.model, plan.reduced.submodel.vertex_indices
        state, context, rounding_error = self.state, self.context, plan.bound_reduced_sampler_error()
        if self.eps <= 4 * rounding_error:
            raise UnprovenError("`eps` is below the rounding error of sampling")
        targets, sampler = state.targets.select_vertices(indices), plan.create_reduced_sampler(context)
        batch_size, is_fitted = choose_batch_size(sampler, len(indices)), targets.is_fitted
        job = OccupancyJob(model.graph, sampler, batch_size, context.create_streams("check"))
        full_count = predict_sample_count(targets, model, self.eps, self.delta)
        next_count, counts = min(INITIAL_SAMPLE_COUNT, full_count), np.zeros((2, len(indices)), np.int64)
        last_test = self.test_counts[False] + MAX_FULL_TEST_COUNT
        batches = context.map_batches(job, itertools.count(), is_picklable=sampler.is_picklable)
        with closing(batches):
            for batch_count, batch in enumerate(batches, 1):
                counts, sample_count = counts + batch, batch_count * batch_size
                context.report_progress("checking", sample_count, max(sample_count, next_count, full_count))
                if sample_count < next_count:
                    continue
                is_pilot = sample_count < full_count
                rows = model.free_probabilities * self._run_test(counts[0], sample_count, is_pilot)
                values, lower, upper = rows + np.array([[0], [-rounding_error], [rounding_error]])
                error = targets.bound_errors(lower, upper).max()
                is_first = np.isnan(state.marginals[indices]).any()
                if is_first or error <= max(state.errors[indices].max(), self.eps):
                    state.record_marginals(indices, fugacities[indices], (values, lower, upper))
                    state.sample_count = sample_count
                distances, radii = (
                    np.abs(targets.values - values) * is_fitted,
                    (upper - lower) * is_fitted / 2,
                )
                is_significant = distances.max() > SIGNIFICANT_RADIUS_FACTOR * radii.max()
                is_biased = (distances - radii).max() > MAX_BIAS_EPS_FRACTION * self.eps
                is_step_cheaper = (distances + radii / math.sqrt(1 + MIN_SAMPLE_RATIO)).max() > self.eps
                # A step from these samples improves on the previous one only if it has less noise.
                can_improve = sample_count >= max(full_count, MIN_SAMPLE_RATIO * self.previous_sample_count)
                is_rejected = is_significant or (is_biased and is_step_cheaper and can_improve)
                if error <= self.eps or is_rejected or self.test_counts[False] == last_test:
                    break
                next_count = max(
                    min(PILOT_GROWTH_FACTOR * sample_count, full_count),
                    math.ceil(SAMPLE_GROWTH_FACTOR * sample_count),
                )
        self.previous_sample_count = sample_count
        # In a nearly full clique, only the occupancies have a sum with a small variance.
        values = np.where(model.log_weights > 0, 1 - counts[1] / sample_count, values)
        return Residuals(indices, np.where(is_fitted, targets.values - values, 0), is_significant)

    def _run_test(self, counts: Array, sample_count: int, is_pilot: bool) -> Array:
        """Return each vertex's frequency, and simultaneous lower and upper bounds on its probability."""
        self.test_counts[is_pilot] = index = self.test_counts[is_pilot] + 1
        fraction = (PILOT_DELTA_FRACTION if is_pilot else 1 - PILOT_DELTA_FRACTION) / (index * (index + 1))
        z_score = compute_z_score(len(counts), fraction * self.delta)
        return bound_binomial_probabilities(counts, sample_count, z_score)
