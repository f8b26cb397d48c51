"""Bounds on the mean size of the set: exact moments where a plan has them, and exact samples elsewhere.

The samples' scores feed two confidence sequences, one for the distance from each end of the score's range.
"""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from isampler.analysis.scan.control_variates import COEFFICIENTS, Score, build_score
from isampler.arrays import Array
from isampler.graphs.model import Model
from isampler.jit.ops import LANES
from isampler.methods.base import Moments, SampleGenerator, get_word_count
from isampler.methods.bounds import ONE, Bounds
from isampler.planner.execution import Plan, choose_batch_size
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext, RandomStreams
from isampler.stats.confidence_sequences import MAX_BET_FRACTION, LowerConfidenceSequence

RELATIVE_ROUNDING = 2.0**-50  # exceeds the rounding error of a sum or a quotient of two floats
MAX_SAMPLE_COUNT = 200_000_000
TYPICAL_SCORE_RANGE_PER_VERTEX = 0.25
SAMPLE_GROWTH_FACTOR = 1.2  # between two updates of the bounds
BLOCK_BET_FRACTION = 0.25  # this bet on the mean of a block is as good as a far smaller one on each score


@dataclass(frozen=True)
class SizeEstimate:
    """The mean size is in [`lower`, `upper`]. `mean` and `variance` are None if nothing supports them.

    If the variance is from samples, `variance_error` is infinite and it has a `variance_stderr`. `reason`
    says why the bounds are too wide.
    """

    mean: float | None
    lower: float
    upper: float
    variance: float | None = None
    variance_error: float = math.inf
    sample_count: int = 0
    reason: str = ""
    variance_stderr: float = 0.0

    @classmethod
    def from_constant(cls, size: int) -> SizeEstimate:
        return cls(size, size, size, 0, 0)

    @classmethod
    def from_moments(cls, moments: Moments) -> SizeEstimate:
        mean, error = moments.mean, moments.mean_error + RELATIVE_ROUNDING * moments.mean
        return cls(mean, max(mean - error, 0), mean + error, moments.variance, moments.variance_error)

    def __add__(self, other: SizeEstimate) -> SizeEstimate:
        """Components are independent, so their means add, and so do their variances."""
        variance = None if self.variance is None or other.variance is None else self.variance + other.variance
        return SizeEstimate(
            None if self.mean is None or other.mean is None else self.mean + other.mean,
            (self.lower + other.lower) * (1 - RELATIVE_ROUNDING),
            (self.upper + other.upper) * (1 + RELATIVE_ROUNDING),
            variance,
            self.variance_error + other.variance_error + RELATIVE_ROUNDING * (variance or 0),
            self.sample_count + other.sample_count,
            self.reason or other.reason,
            math.hypot(self.variance_stderr, other.variance_stderr),
        )


def iter_size_bounds(
    plan: Plan, max_error: float, context: ExecutionContext
) -> Iterator[tuple[SizeEstimate, Bounds | None]]:
    """Yield bounds on the mean size that tighten to ± `max_error`, with ln Z if all moments are exact."""
    if len(plan.unassigned) and not plan.reduced:
        yield bound_size_deterministically(plan.model, plan.reason)[0], None
        return
    exact, log_count = SizeEstimate.from_constant(0), ONE
    for candidate in plan.candidates:
        moments = candidate.solver.compute_moments(context)
        exact, log_count = exact + SizeEstimate.from_moments(moments), log_count * moments.log_count
    if not plan.reduced:
        yield exact, log_count
        return
    for size in iter_sampled_bounds(
        plan, max(max_error - (exact.upper - exact.lower), max_error / 2), context
    ):
        yield exact + size, None


def predict_sample_count(model: Model, max_error: float, delta: float) -> int:
    """Return the approximate sample count for bounds of ± `max_error`. No guarantee depends on it."""
    range_term = TYPICAL_SCORE_RANGE_PER_VERTEX * model.graph.vertex_count / (2 * max_error)
    variance_term = 2 * _predict_variance(model) / max_error / max_error
    return max(math.ceil(min((math.log(2) - math.log(delta)) * (range_term + variance_term), 2.0**60)), LANES)


def bound_size_deterministically(model: Model, reason: str) -> tuple[SizeEstimate, Score]:
    """Return the intersection of all scores' ranges, and the score with the narrowest."""
    scores = [build_score(model, coefficient) for coefficient in COEFFICIENTS]
    score = min(scores, key=lambda score: score.upper - score.lower)
    lower = max(max(each.lower for each in scores) - score.bias, 0)
    return SizeEstimate(None, lower, min(each.upper for each in scores) + score.bias, reason=reason), score


def iter_sampled_bounds(plan: Plan, max_error: float, context: ExecutionContext) -> Iterator[SizeEstimate]:
    """Yield tightening bounds for `plan.reduced`, which hold together with probability 1 - δ."""
    assert plan.reduced
    model, delta, reason = plan.reduced.submodel.model, plan.task.delta, plan.reason
    size, score = bound_size_deterministically(model, reason)
    min_mean, max_mean = size.lower, size.upper
    yield size
    if reason:
        return
    score_range, predicted_count = score.upper - score.lower, predict_sample_count(model, max_error, delta)
    rounding_error = score.bias + score_range * plan.bound_reduced_sampler_error()
    if max_error <= 2 * rounding_error or predicted_count > MAX_SAMPLE_COUNT:
        yield replace(size, reason="`density_eps` is too small for a proof by sampling")
        return
    sampler = plan.create_reduced_sampler(context)
    max_batch_size = LANES * get_word_count(predicted_count // 4)
    batch_size = min(choose_batch_size(sampler, model.graph.vertex_count), max_batch_size)
    bet = max(max_error * score_range / 2 / _predict_variance(model), 1e-9)
    block_size = math.gcd(batch_size, 1 << max(int(math.log2(BLOCK_BET_FRACTION / bet)), 0))
    block_bet = min(bet * block_size, MAX_BET_FRACTION)
    below, above = (LowerConfidenceSequence(delta / 2, block_bet) for _ in range(2))
    job = ScoreJob(score, sampler, batch_size, block_size, context.create_streams("sizes"))
    total_power_sums, score_sum = np.zeros(5), 0.0
    for block_means, power_sums in _iter_batch_groups(job, predicted_count, context):
        total_power_sums += power_sums
        score_sum += float(block_means.mean() * power_sums[0])
        lower = max(min_mean, score.lower + _bound_mean(below, block_means - score.lower) - rounding_error)
        upper = min(max_mean, score.upper - _bound_mean(above, score.upper - block_means) + rounding_error)
        lower, upper = sorted((lower, upper))  # they cross only with probability δ
        sample_count, (variance, stderr) = int(total_power_sums[0]), _estimate_variance(total_power_sums)
        mean = min(max(score_sum / sample_count, lower), upper)
        yield (size := SizeEstimate(mean, lower, upper, variance, math.inf, sample_count, "", stderr))
        if upper - lower <= 2 * max_error:
            return
    yield replace(size, reason="the variance of the size is too large for `density_eps`")


@dataclass(frozen=True, eq=False)
class ScoreJob:
    """Returns each block's mean score, and the sums of the sizes to the powers 0 to 4, for one batch."""

    score: Score
    sampler: SampleGenerator
    batch_size: int
    block_size: int  # divides batch_size
    streams: RandomStreams

    def __call__(self, batch_index: int, token: CancellationToken) -> tuple[Array, Array]:
        words = self.sampler.draw_samples(self.streams.create_generator(batch_index), self.batch_size, token)
        sizes, scores = self.score.evaluate_samples(words)[:, : self.batch_size]
        power_sums = np.vander(sizes, 5, increasing=True).sum(axis=0)
        return scores.reshape(-1, self.block_size).mean(axis=1), power_sums


def _iter_batch_groups(
    job: ScoreJob, predicted_count: int, context: ExecutionContext
) -> Iterator[tuple[Array, Array]]:
    """Yield the merged results of the new batches whenever the sample count has grown by a fixed factor."""
    group, required_count, batch_indices = [], LANES, range(4 * MAX_SAMPLE_COUNT // job.batch_size)
    with closing(context.map_batches(job, batch_indices, is_picklable=job.sampler.is_picklable)) as batches:
        for batch_count, batch in enumerate(batches, 1):
            group.append(batch)
            sample_count = batch_count * job.batch_size
            context.report_progress("sampling", sample_count, max(predicted_count, sample_count))
            if sample_count >= required_count:
                block_means, power_sums = zip(*group, strict=True)
                yield np.concatenate(block_means), np.sum(power_sums, axis=0)
                group, required_count = [], math.ceil(SAMPLE_GROWTH_FACTOR * sample_count)


def _estimate_variance(power_sums: Array) -> tuple[float, float]:
    """Return the sample variance and its standard error, from the sums of the powers 0 to 4."""
    sample_count, (_, mean, second, third, fourth) = (
        float(power_sums[0]),
        (power_sums / power_sums[0]).tolist(),
    )
    variance = max(second - mean**2, 0)
    central_fourth = fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4
    stderr = math.sqrt(max(central_fourth - variance**2, 0) / sample_count)
    return variance * sample_count / (sample_count - 1), stderr


def _bound_mean(sequence: LowerConfidenceSequence, observations: Array) -> float:
    """Add `observations` to `sequence`, and return its lower bound on their expectation."""
    sequence.add_observations(np.log(observations))
    return math.exp(sequence.compute_log_lower_bound())


def _predict_variance(model: Model) -> float:
    """Assume marginals of p/(1 + p·degree), and that neighbors halve each vertex's variance."""
    marginals = model.free_probabilities / (1 + model.free_probabilities * model.graph.degrees)
    return float(marginals.sum()) / 2 + 1e-9
