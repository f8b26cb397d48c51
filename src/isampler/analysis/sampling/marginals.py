"""Marginals: each vertex's occupation probability, computed exactly or estimated from exact samples.

A marginal is p = λ/(1 + λ) times the probability that the vertex is free. Counting free vertices instead of
occupied ones removes the variance of the vertex's own Bernoulli draw (Rao-Blackwellization).
"""

import math
from dataclasses import dataclass
lazy from statistics import NormalDist

import numpy as np

from isampler.analysis.sampling.packing import count_free_samples
from isampler.arrays import Array
from isampler.errors import UnprovenError
from isampler.graphs.graph import Graph
from isampler.graphs.model import Model
from isampler.methods.base import SAMPLER_ROUNDING_PER_VERTEX, SampleGenerator, Task
from isampler.planner.execution import Plan, choose_batch_size
from isampler.planner.selection import Planner
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext, RandomStreams

# The fractions of δ for the complete run, for all checkpoints, and for all points at which it can be cut.
COMPLETE_DELTA_FRACTION, CHECKPOINT_DELTA_FRACTION, CUT_DELTA_FRACTION = 0.75, 0.2, 0.05
CHECKPOINT_COUNT, CHECKPOINT_RATIO = 16, 0.75  # the checkpoints are at powers of this fraction of the run
BISECTION_STEP_COUNT = 30


@dataclass(eq=False)
class MarginalEstimates:
    """Estimates (NaN if nothing supports one) and bounds. `reason` says why the bounds are too wide."""

    values: Array
    lower: Array
    upper: Array
    sample_count: int = 0
    reason: str = ""

    def record_marginals(self, indices: Array, values: Array, lower: Array, upper: Array) -> None:
        """Intersect the bounds at `indices` with `lower` and `upper`, which are overwritten."""
        self.values[indices], self.lower[indices] = values, lower.clip(0, out=lower)
        self.upper[indices] = np.minimum(upper, self.upper[indices], out=upper)


@dataclass(frozen=True, eq=False)
class FreeCountJob:
    """Returns, for each vertex, the number of samples of one batch in which it is free."""

    graph: Graph
    sampler: SampleGenerator
    batch_size: int
    streams: RandomStreams

    def __call__(self, batch_index: int, token: CancellationToken) -> Array:
        words = self.sampler.draw_samples(self.streams.create_generator(batch_index), self.batch_size, token)
        return count_free_samples(self.graph, words, self.batch_size)


def estimate_marginals(
    model: Model, eps: float, delta: float, planner: Planner, context: ExecutionContext
) -> MarginalEstimates:
    """Return bounds on all marginals, which hold together with probability 1 - `delta`."""
    upper = np.minimum(model.free_probabilities * (1 + 2.0**-40) + 1e-300, 1)
    estimates = MarginalEstimates(np.full_like(upper, np.nan), np.zeros(len(upper)), upper)
    task = Task("marginals", eps, delta, _compute_sample_count(model, eps, delta))
    try:
        plan = planner.make_plan(model, task, context)
        for candidate in plan.candidates:
            values, error = candidate.solver.compute_marginals(context)
            estimates.record_marginals(
                candidate.submodel.vertex_indices, values, values - error, values + error
            )
        estimates.reason = plan.reason
        if plan.reduced and not plan.reason:
            _sample_marginals(plan, estimates, context)
    except UnprovenError as error:
        estimates.reason = str(error)
    return estimates


def compute_z_score(vertex_count: int, delta: float) -> float:
    """Return the normal quantile that splits `delta` among both tails of every vertex, rounded up."""
    return -NormalDist().inv_cdf(delta / (2 * max(vertex_count, 1))) * (1 + 1e-5)


def bound_binomial_probabilities(counts: Array, sample_count: int, z_score: float) -> Array:
    """Return the rows frequency, lower and upper. Each bound fails with probability at most Φ(-`z_score`).

    By Zubkov and Serov's inequality, they contain the Clopper-Pearson interval. By Pinsker's, they are within
    1/N + `z_score`/(2√N) of the frequency, for N = `sample_count`.
    """
    unique_counts, inverse = np.unique(counts, return_inverse=True)
    # A lower bound is the complement of an upper bound on the probability of the other outcome.
    successes = np.stack((sample_count - unique_counts, unique_counts)) + 1
    shares, complements = successes / sample_count, (sample_count - successes).clip(0) / sample_count
    low, high = np.zeros_like(shares), np.minimum(complements, z_score / (2 * math.sqrt(sample_count)))
    for _ in range(BISECTION_STEP_COUNT):
        offsets = (low + high) / 2
        divergences = -shares * np.log1p(offsets / shares)
        divergences -= complements * np.log1p(-offsets / complements.clip(1e-300))
        is_outside = 2 * sample_count * divergences > z_score**2
        low, high = np.where(is_outside, low, offsets), np.where(is_outside, offsets, high)
    lower, upper = complements[0] - high[0], np.minimum(shares[1] + high[1], 1)
    return np.stack((unique_counts / sample_count, lower, upper))[:, inverse]


def _compute_sample_count(model: Model, eps: float, delta: float) -> int:
    """Return the least N at which p (1/N + z/(2√N)) ≤ `eps` for every vertex."""
    z_score = compute_z_score(model.graph.vertex_count, COMPLETE_DELTA_FRACTION * delta)
    ratio = model.free_probabilities.max(initial=0) / max(eps, SAMPLER_ROUNDING_PER_VERTEX)
    return math.ceil((z_score * ratio / 4 + math.sqrt((z_score * ratio / 4) ** 2 + ratio)) ** 2) or 1


def _sample_marginals(plan: Plan, estimates: MarginalEstimates, context: ExecutionContext) -> None:
    """Each batch count has a fixed part of δ, so the bounds are valid wherever the run stops."""
    assert plan.reduced
    model, indices = plan.reduced.submodel.model, plan.reduced.submodel.vertex_indices
    rounding_error, scales = plan.bound_reduced_sampler_error(), model.free_probabilities
    if (eps := plan.task.eps - rounding_error) <= rounding_error:
        estimates.reason = "`eps` is below the rounding error of sampling"
        return
    sampler = plan.create_reduced_sampler(context)
    batch_size = choose_batch_size(sampler, len(indices))
    job = FreeCountJob(model.graph, sampler, batch_size, context.create_streams("marginals"))
    batch_count = -(-_compute_sample_count(model, eps, plan.task.delta) // batch_size)
    checkpoints = (int(batch_count * CHECKPOINT_RATIO**i) for i in range(1, CHECKPOINT_COUNT + 1))
    fractions = dict.fromkeys(checkpoints, CHECKPOINT_DELTA_FRACTION / CHECKPOINT_COUNT)
    fractions[batch_count] = COMPLETE_DELTA_FRACTION
    free_counts, completed_count = np.zeros(len(indices), np.int64), 0

    def bound_marginals(selected: Array | slice) -> Array:
        delta = plan.task.delta * fractions.get(completed_count, CUT_DELTA_FRACTION / batch_count)
        arguments = completed_count * batch_size, compute_z_score(len(indices), delta)
        return scales[selected] * bound_binomial_probabilities(free_counts[selected], *arguments)

    def is_precise() -> bool:
        """Test the vertex of the largest variance first, since it nearly always decides."""
        variances = scales**2 * free_counts * (completed_count * batch_size - free_counts)
        selections = variances.argmax(keepdims=True), slice(None)
        return all(np.abs(rows[1:] - rows[0]).max() <= eps for rows in map(bound_marginals, selections))

    try:
        for batch in context.map_batches(job, range(batch_count), is_picklable=sampler.is_picklable):
            free_counts, completed_count = free_counts + batch, completed_count + 1
            context.report_progress("sampling", completed_count, batch_count)
            if completed_count in fractions and completed_count < batch_count and is_precise():
                break
    finally:
        if completed_count:
            values, lower, upper = bound_marginals(slice(None))
            estimates.record_marginals(indices, values, lower - rounding_error, upper + rounding_error)
            estimates.sample_count = completed_count * batch_size
