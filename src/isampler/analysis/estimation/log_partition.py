"""Checked estimates of ln Z, by annealing in both directions between states that have converged.

A *segment* joins two consecutive targets, and the first starts where the set is nearly always empty. Backward
paths sweep in reverse order, so the two directions satisfy Crooks' relation, and Bennett's acceptance ratio
estimates the ratio of the partition functions. Forward paths that miss a phase do not overlap the others.
"""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from isampler.analysis.estimation.budget import join_reasons
from isampler.analysis.estimation.estimator import Estimator, Target, summarize_target
from isampler.arrays import Array
from isampler.errors import UnprovenError
from isampler.graphs.model import Model
from isampler.graphs.reductions import reduce_model
from isampler.jit.ops import LANES
from isampler.mcmc.replica_exchange import to_cluster_means
from isampler.methods.bounds import Bounds
from isampler.results import Diagnostics
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext
from isampler.stats import diagnostics
from isampler.stats.diagnostics import Estimate

logger = logging.getLogger("isampler.estimator")

MAX_ANNEALING_SECONDS = 20.0  # predicted, on one thread
MISSING_ESTIMATE_EXTRA_BUDGET = 2  # this multiple of it is added while a target has no estimate at all
MIN_STDERR = 1e-3  # a smaller one is never the goal
START_TOTAL_FUGACITY = 1e-3  # there, ln Z is the total fugacity to within half its square
MIN_STEP_COUNT, MAX_STEP_COUNT, LAUNCH_STEP_COUNT = 64, 1 << 20, 256
SCHEDULE_POINT_COUNT, SCHEDULE_VERTEX_COUNT = 128, 1024
STAGE_COUNT, MIN_STAGE_FRACTION = 32, 0.1  # no stage gets less than about this fraction of the mean length
MIN_OVERLAP = 0.05
MAX_RELATIVE_GAP = 1e-3  # without overlap, the two directions must agree on ln Z to this fraction
CROOKS_TOLERANCE = 1e-3
MAX_BOUND_VIOLATION = 4  # in standard errors


class LogRatio(NamedTuple):
    """A sum of segments' estimates, each cluster's first-order effect on it, and a bound on its bias."""

    value: float
    influences: Array
    bias: float
    is_consistent: bool

    @property
    def stderr(self) -> float:
        return math.hypot(diagnostics.compute_stderr(self.influences), self.bias / 2)


@dataclass(eq=False)
class Segment:
    """`distances` is the predicted thermodynamic length up to each of `tilts`. `words` has the end states."""

    tilts: Array
    distances: Array
    words: Array
    step_count: int = 0
    ratio: LogRatio | None = None


class CheckedLogCount(NamedTuple):
    """`estimate` is None if `failure` says why the diagnostics did not pass."""

    estimate: Estimate | None
    diagnostics: Diagnostics
    failure: str

    def restrict_to_bounds(self, log_factor: float, bounds: Bounds) -> CheckedLogCount:
        """Add `log_factor` to the estimate and clamp it to `bounds`, or drop it if they refute it."""
        if not self.estimate:
            return self
        value, stderr = self.estimate.value + log_factor, self.estimate.stderr
        clamped = min(max(value, bounds.lower), bounds.upper)
        if abs(clamped - value) <= MAX_BOUND_VIOLATION * stderr + START_TOTAL_FUGACITY**2:
            return self._replace(estimate=Estimate(clamped, min(stderr, bounds.width / 2)))
        failure = "no estimate, since the chains contradict the bounds"
        return CheckedLogCount(None, replace(self.diagnostics, converged=False), failure)


def estimate_log_count(
    model: Model, eps: float, max_bytes: int, context: ExecutionContext
) -> CheckedLogCount:
    """Estimate ln Z to a standard error of `eps` / 2, or as well as the budget and the deadline allow."""
    estimator, estimates, stop_reason, log_factor = None, dict[Target, Estimate](), "", 0.0
    try:
        reduction = context.run_job(lambda _: reduce_model(model))
        if reduction.reduced_model.graph.vertex_count:
            model, log_factor = reduction.reduced_model, reduction.log_factor
        estimator = Estimator(model, [0.0], max_bytes, context)
        estimator.run_until_converged()
        for estimates in iter_log_partitions(estimator, eps / 2):  # noqa: B007 (the last is the best)
            pass
    except UnprovenError as error:
        stop_reason = str(error)
    checked = check_log_count(estimator, 0, estimates, stop_reason)
    checked = checked._replace(diagnostics=replace(checked.diagnostics, converged=not checked.failure))
    return checked.restrict_to_bounds(log_factor, Bounds(None, -math.inf, math.inf))


def check_log_count(
    estimator: Estimator | None, index: int, estimates: dict[Target, Estimate], stop_reason: str
) -> CheckedLogCount:
    """Return the estimate of target `index`, or why it has none. `stop_reason` is why the run ended early.

    The diagnostics are those of the chains, which may have converged although annealing has not.
    """
    checks, failure = summarize_target(estimator, index, stop_reason)
    if estimator and not failure and (estimate := estimates.get(estimator.targets[index])):
        return CheckedLogCount(estimate, checks, "")
    cause = "forward and backward annealing disagree" if not stop_reason else "annealing had not converged"
    failure = failure or join_reasons(f"no estimate of ln Z, since {cause}", stop_reason)
    return CheckedLogCount(None, checks, failure)


def iter_log_partitions(estimator: Estimator, stderr: float) -> Iterator[dict[Target, Estimate]]:
    """Yield ever more precise estimates of ln Z at the targets that have converged and pass the checks."""
    model, words, stderr = estimator.model, estimator.get_target_words(), max(stderr, MIN_STDERR)
    indices = [index for index, target in enumerate(estimator.targets) if target.averages]
    if not (targets := [estimator.targets[index] for index in indices]):
        return
    total_weight = float(model.layout.weights.sum())
    first_tilt = min(math.log(START_TOTAL_FUGACITY / total_weight), targets[0].tilt - 1)
    ends = [(first_tilt, np.zeros_like(words[0])), *((estimator.targets[i].tilt, words[i]) for i in indices)]
    segments = [_create_segment(model.model, *start, *end) for start, end in pairwise(ends)]
    length = sum(segment.distances[-1] for segment in segments)
    remaining_steps = budget_steps = estimator.get_budget_seconds(MAX_ANNEALING_SECONDS) / (
        2 * model.sweep_seconds
    )
    steps_per_length = min(length / 4, remaining_steps / length / 16)
    pending = {each: max(MIN_STEP_COUNT, int(steps_per_length * each.distances[-1])) for each in segments}
    while pending:
        for segment, step_count in pending.items():
            _anneal_segment(estimator, segment, step_count)
        total, estimates = LogRatio(total_weight * math.exp(first_tilt), np.zeros(1), 0.0, True), {}
        for segment, target in zip(segments, targets, strict=True):
            ratio = segment.ratio
            assert ratio
            sums = total.value + ratio.value, total.influences + ratio.influences, total.bias + ratio.bias
            total = LogRatio(*sums, total.is_consistent and ratio.is_consistent)
            if total.is_consistent and total.bias <= MAX_RELATIVE_GAP * total.value:
                estimates[target] = Estimate(total.value, total.stderr)
        yield estimates
        if len(estimates) == len(targets) and total.stderr <= stderr:
            return
        remaining_steps -= sum(pending.values())
        extra_steps = MISSING_ESTIMATE_EXTRA_BUDGET * budget_steps * (len(estimates) < len(targets))
        pending = _choose_step_counts(segments, stderr**2 / length, remaining_steps + extra_steps)


def _choose_step_counts(
    segments: list[Segment], variance_per_length: float, max_total: float
) -> dict[Segment, int]:
    """Return longer paths for the segments that exceed their share of the variance or are inconsistent."""
    step_counts = {}
    for segment in segments:
        assert segment.ratio
        excess = segment.ratio.stderr**2 / (variance_per_length * segment.distances[-1])
        if excess > 1 or not segment.ratio.is_consistent:
            step_counts[segment] = min(segment.step_count * min(max(1.3 * excess, 2), 6), MAX_STEP_COUNT)
    scale = min(max_total / max(sum(step_counts.values()), 1), 1)
    return {
        each: int(scale * count)
        for each, count in step_counts.items()
        if scale * count > 1.4 * each.step_count
    }


def _create_segment(model: Model, start: float, start_words: Array, end: float, end_words: Array) -> Segment:
    """Predict each vertex's share of the size's variance as p(1 - p)/(1 + p·degree), with p = λ/(1 + λ)."""
    tilts, stride = (
        np.linspace(start, end, SCHEDULE_POINT_COUNT),
        len(model.log_weights) // SCHEDULE_VERTEX_COUNT + 1,
    )
    probabilities = np.exp(-np.logaddexp(0, -(tilts[:, None] + model.log_weights[::stride])))
    variances = probabilities * (1 - probabilities) / (1 + probabilities * model.graph.degrees[::stride])
    speeds = np.sqrt(stride * variances.sum(axis=1) + START_TOTAL_FUGACITY)
    distances = np.append(0, np.cumsum(np.diff(tilts) * (speeds[1:] + speeds[:-1]) / 2))
    return Segment(tilts, distances, np.stack((start_words, end_words)))


def _anneal_segment(estimator: Estimator, segment: Segment, step_count: int) -> None:
    """Run both directions, and rescale the segment's distances by the variance that each stage added."""
    stage_step_count, length, context = step_count // STAGE_COUNT, segment.distances[-1], estimator.context
    segment.step_count = step_count = STAGE_COUNT * stage_step_count
    tilts = np.interp(np.linspace(0, length, step_count + 1), segment.distances, segment.tilts)
    paths, is_reversed = np.column_stack((tilts, tilts[::-1])), np.array([False, True])
    replicas = estimator.create_replicas(segment.words)

    def compute_log_weights(token: CancellationToken) -> Array:
        log_weights = np.zeros((STAGE_COUNT, 2, LANES))
        for stage, start in enumerate(range(0, step_count, stage_step_count)):
            for first in range(start, end := start + stage_step_count, LAUNCH_STEP_COUNT):
                rows, token.completed_work = paths[first : min(first + LAUNCH_STEP_COUNT, end) + 1], first
                sizes = replicas.run_annealing_sweeps(rows[:-1], is_reversed, token)
                log_weights[stage] += np.einsum("sr,srl->rl", np.diff(rows, axis=0), sizes)
        return log_weights

    def report_progress(token: CancellationToken) -> None:
        context.report_progress("estimating ln Z", token.completed_work, step_count)

    log_weights = context.run_job(compute_log_weights, report_progress)
    segment.ratio = _compute_log_ratio(*log_weights.sum(axis=0))
    seconds = estimator.model.predict_seconds(2, step_count)
    logger.info(
        "annealed for %d sweeps, %.3g s: standard error %.3g", step_count, seconds, segment.ratio.stderr
    )
    variances = log_weights.var(axis=2)
    deviations = np.sqrt(variances[:, 0] + variances[::-1, 1])
    knots = np.append(0, np.cumsum(deviations + MIN_STAGE_FRACTION * deviations.mean() + 1e-300))
    segment.distances = np.interp(
        segment.distances, np.linspace(0, length, STAGE_COUNT + 1), length * knots / knots[-1]
    )


def _compute_log_ratio(forward: Array, backward: Array) -> LogRatio:
    value, accepted_forward, accepted_backward = diagnostics.solve_acceptance_ratio(forward, backward)
    if (overlap := accepted_forward.mean()) < MIN_OVERLAP:
        # By Jensen's inequality, the ratio lies between the expectations of `forward` and of -`backward`.
        midpoints, half_gap = to_cluster_means(forward - backward) / 2, abs((forward + backward).mean()) / 2
        return LogRatio(float(midpoints.mean()), midpoints, float(half_gap), True)
    # Crooks' relation gives these residuals the expectation 0.
    residuals = to_cluster_means(
        accepted_forward**2 + accepted_backward**2 - (accepted_forward + accepted_backward) / 2
    )
    crooks_z_score = abs(residuals.mean()) / (
        diagnostics.compute_stderr(residuals) + CROOKS_TOLERANCE * overlap
    )
    influences = to_cluster_means(accepted_forward - accepted_backward) / overlap
    z_score = max(float(crooks_z_score), float(diagnostics.compute_group_z_scores(influences)))
    return LogRatio(value, influences, 0.0, z_score <= diagnostics.get_max_z_score(2, len(influences)))
