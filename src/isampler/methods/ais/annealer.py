"""Running annealing paths until the bounds on ln Z are close.

Forward paths give the lower bound, and backward paths the upper bound. The schedule, the path length and the
number of batches affect only the cost, never the guarantee.
"""

import itertools
import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from isampler.graphs.model import Model
from isampler.jit.ops import LANES
from isampler.mcmc.bounding import BoundingChain
from isampler.methods.ais.kernels import GROUP_COUNT
from isampler.methods.ais.schedule import STAGE_COUNT, Schedule
from isampler.methods.ais.trajectories import Batch, PathSampler
from isampler.methods.ais.vertex_classes import TiledGraph, build_layout
from isampler.methods.bounds import Bounds
from isampler.runtime import cost_model
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext
from isampler.stats.confidence_sequences import LowerConfidenceSequence, predict_lower_gap

PILOT_SECONDS = 0.02
MIN_SWEEP_COUNT = 16
WIDTH_MARGIN_SIGMAS = 0.5  # standard deviations of the interval's width that a design allows for
EXTRA_BATCH_COUNT = 0.5  # the expected batches beyond the design, since the width often exceeds its target
MAX_SHIFT_FRACTION = 0.25  # of the sweeps, from the backward to the forward direction
MIN_PREVIEW_SECONDS = 4.0  # a longer run starts with short paths, so that an interruption finds useful bounds
PREVIEW_DELTA_FRACTION = 0.01
MAX_WORK_FACTOR = 64  # times the predicted work, after which the weights count as too variable for a proof
MAX_UNPROVEN_SECONDS = 25.0  # of predicted work, for the lower bound alone


@dataclass(frozen=True)
class RunParameters:
    sweep_count: int
    batch_count: int  # in each direction
    bet_fraction: float
    variance: float  # predicted, of a lane's ln W


def choose_run_parameters(variance_scale: float, overhead: float, gap: float, delta: float) -> RunParameters:
    """Return the cheapest parameters that are likely to bring each bound within `gap` of ln Z.

    K sweeps give ln W the variance `variance_scale` / K. `overhead` is a batch's fixed cost, in sweeps.
    """
    batch_counts = np.unique(np.rint(np.geomspace(1, 10 - 4 * math.log(delta) / gap, 120)))[:, None]
    sweep_counts = np.ceil(np.geomspace(1, 100 / gap, 400) * max(variance_scale, MIN_SWEEP_COUNT))
    variances = np.expm1(variance_scale / sweep_counts) * GROUP_COUNT / LANES + 1e-18
    bets, gaps = predict_lower_gap(GROUP_COUNT * batch_counts, variances, delta)
    gaps += WIDTH_MARGIN_SIGMAS * np.sqrt(variances / (2 * GROUP_COUNT * batch_counts))
    costs = np.where(gaps <= gap, (batch_counts + EXTRA_BATCH_COUNT) * (sweep_counts + overhead), np.inf)
    row, column = np.unravel_index(costs.argmin(), costs.shape)
    sweep_count = int(sweep_counts[column])
    return RunParameters(
        sweep_count, int(batch_counts[row, 0]), float(bets[row, column]), variance_scale / sweep_count
    )


class Annealer:
    """One count. Without a bounding chain there are no backward paths, and so no new upper bound."""

    def __init__(
        self,
        model: Model,
        chain: BoundingChain | None,
        bounds: Bounds,
        max_batch_count: int,
        context: ExecutionContext,
    ) -> None:
        """`max_batch_count` batches fit in memory at once."""
        self.context, self.chain, self.bounds, self.batch_numbers = context, chain, bounds, itertools.count()
        self.layout = layout = context.run_job(lambda _: build_layout(model))
        layouts = (layout, layout.reverse_order()) if chain else (layout,)
        graphs = tuple(context.map_batches(lambda each, _: TiledGraph(each), layouts))
        self.max_batch_count = max_batch_count
        pilot = PathSampler(
            layout,
            graphs,
            Schedule.from_layout(layout),
            context.create_streams("anneal pilot"),
            None,
            context.backend,
            True,
        )
        schedule = self._fit_schedule(pilot)
        self.sampler = replace(
            pilot, schedule=schedule, streams=context.create_streams("anneal"), chain=chain, is_pilot=False
        )
        self.directions = (False, True) if chain else (False,)

    def _fit_schedule(self, pilot: PathSampler) -> Schedule:
        """Fit the lag to one forward pilot, and then the spacing and the lag to a second."""
        stage_length = max(PILOT_SECONDS / self.layout.sweep_seconds / 32, len(self.layout.order) / 4000)
        sweep_count, start = STAGE_COUNT * int(np.clip(stage_length, 7, 64)), self.context.elapsed_seconds
        lengths = STAGE_COUNT * (sweep_count // 18), sweep_count
        for number, length in enumerate(lengths):
            self.context.report_progress("fitting the schedule", number, 2)
            weights = self.context.run_job(partial(pilot, Batch(number, length)))
            pilot = replace(pilot, schedule=pilot.schedule.fit_lag(np.array(weights.free_counts)))
        schedule, variance_ratio = pilot.schedule.fit_spacing(np.array(weights.stage_variances))
        variance = float(weights.logs.var())
        self.variance_scale = variance * variance_ratio * sweep_count
        self.measured_sweep_seconds = (self.context.elapsed_seconds - start) / sum(lengths)
        updates = self.bounds.updates + LANES * len(self.layout.order) * sum(lengths)
        self.bounds = self.bounds.intersect_interval(
            float(weights.logs.mean()) + variance / 2, -math.inf, math.inf, updates
        )
        return schedule

    def refine_bounds(self, gap: float, delta: float) -> Iterator[Bounds]:
        """Yield bounds, which all hold with probability 1 - `delta`, until they are at most 2 `gap` apart."""
        yield self.bounds
        self.gap, chain = gap, self.chain
        # An uncoalesced lane counts as 0, so a smaller gap needs a longer start.
        self.start_sweep_count = (
            math.ceil(chain.sweep_count * (1 + 0.2 * math.log(max(0.1 / gap, 1)))) if chain else 0
        )
        overhead = (
            self.start_sweep_count * chain.sweep_seconds / 2 if chain else 0
        ) + cost_model.ANNEALING_BATCH_SECONDS
        parameters = choose_run_parameters(
            self.variance_scale, overhead / self.layout.sweep_seconds, gap, delta / 2
        )
        if not chain:
            parameters = self._limit_work(
                replace(parameters, sweep_count=2 * parameters.sweep_count), MAX_UNPROVEN_SECONDS / 4
            )
        if self._predict_seconds(parameters) > MIN_PREVIEW_SECONDS:
            preview = replace(
                parameters, sweep_count=max(MIN_SWEEP_COUNT, parameters.sweep_count // 50), batch_count=1
            )
            self.sequences = [
                LowerConfidenceSequence(PREVIEW_DELTA_FRACTION * delta / 2, 0.25) for _ in range(2)
            ]
            yield from self._run_round(preview, [])
            delta *= 1 - PREVIEW_DELTA_FRACTION
        self.sequences = [LowerConfidenceSequence(delta / 2, parameters.bet_fraction) for _ in range(2)]
        yield from self._run_rounds(parameters)

    def _run_rounds(self, parameters: RunParameters) -> Iterator[Bounds]:
        """Run the planned batches, and then more. They get longer if the variance was underestimated."""
        remaining_seconds = (
            MAX_WORK_FACTOR * max(self._predict_seconds(parameters), 0.25)
            if self.chain
            else MAX_UNPROVEN_SECONDS
        )
        while remaining_seconds > 0:
            variances: list[float] = []
            yield from self._run_round(self._fit_to_deadline(parameters), variances)
            variance_ratio = float(np.mean(variances)) / max(parameters.variance, self.gap)
            if self.bounds.width <= 2 * self.gap or (
                not self.chain and variance_ratio < 1.5 and self._has_close_lower_bound()
            ):
                return
            remaining_seconds -= self._predict_seconds(parameters)
            if variance_ratio >= 1.5:
                parameters = replace(
                    parameters, sweep_count=math.ceil(parameters.sweep_count * min(variance_ratio, 4))
                )
                for sequence in self.sequences:
                    sequence.reset_mean()
            else:
                parameters = replace(
                    parameters, batch_count=max(1, len(self.sequences[0].log_observations) // 256)
                )
            self.start_sweep_count += 1 + self.start_sweep_count // 8
            if not self.chain and self._predict_seconds(parameters) > remaining_seconds:
                return
        if self.chain:
            yield replace(self.bounds, reason="the annealing weights vary too much for the bounds to close")

    def _run_round(self, parameters: RunParameters, variances: list[float]) -> Iterator[Bounds]:
        # A backward batch also runs the bounding chain. Moving sweeps to the forward one balances them.
        # Out of the cache, the chain takes twice its predicted time, so this is half of the difference.
        start_seconds = self.start_sweep_count * self.chain.sweep_seconds if self.chain else 0
        shift = int(
            min(start_seconds / self.layout.sweep_seconds, MAX_SHIFT_FRACTION * parameters.sweep_count)
        )
        sweep_counts = parameters.sweep_count + shift, parameters.sweep_count - shift
        batches = [
            Batch(next(self.batch_numbers), sweep_counts[is_backward], is_backward, self.start_sweep_count)
            for _ in range(parameters.batch_count)
            for is_backward in self.directions
        ]
        updates, done = self.bounds.updates, 0

        def report_progress(token: CancellationToken | None = None) -> None:
            sweep_count = max(done * parameters.sweep_count, token.completed_work if token else 0)
            self.context.report_progress("annealing", sweep_count, len(batches) * parameters.sweep_count)

        # Threads that share a sweep exchange its words between their caches, so batches get a thread first.
        concurrent_count = min(self.max_batch_count, self.context.thread_count, len(batches))
        results = self.context.map_batches(
            self._get_sampler(-(-self.context.thread_count // concurrent_count)),
            batches,
            is_picklable=True,
            on_wait=report_progress,
            max_concurrency=concurrent_count,
        )
        with closing(results):
            for done, (batch, weights) in enumerate(zip(batches, results, strict=True), 1):
                self.sequences[batch.is_backward].add_observations(weights.get_observations())
                variances.append(weights.estimate_variance())
                updates += weights.updates
                if done == len(batches) or done % (1 + len(batches) // 12) == 0:
                    yield self._update_bounds(updates)
                    report_progress()
                    if self.bounds.width <= 2 * self.gap:
                        return

    def _get_sampler(self, thread_count: int) -> PathSampler:
        """Return the sampler whose sweeps each run on up to `thread_count` threads."""
        if thread_count != self.sampler.backend.thread_count:
            backend = self.context.backend.limit_threads(thread_count)
            chain = self.chain and replace(self.chain, backend=backend)
            self.sampler = replace(self.sampler, backend=backend, chain=chain)
        return self.sampler

    def _update_bounds(self, updates: int) -> Bounds:
        forward, backward = self.sequences
        means = [mean for mean in (forward.get_log_mean(), -backward.get_log_mean()) if math.isfinite(mean)]
        lower, upper = forward.compute_log_lower_bound(), -backward.compute_log_lower_bound()
        self.bounds = self.bounds.intersect_interval(
            float(np.mean(means)) if means else None, lower, upper, updates
        )
        return self.bounds

    def _has_close_lower_bound(self) -> bool:
        """Return True if the lower bound is as close to the estimate as a proof would have needed."""
        estimate = self.bounds.estimate
        return estimate is not None and estimate - self.sequences[0].compute_log_lower_bound() <= self.gap

    def _predict_seconds(self, parameters: RunParameters) -> float:
        return (
            len(self.directions) * parameters.batch_count * parameters.sweep_count * self.layout.sweep_seconds
        )

    def _limit_work(self, parameters: RunParameters, max_seconds: float) -> RunParameters:
        """Reduce the predicted work to `max_seconds`: first with fewer batches, then with shorter paths."""
        batch_count = parameters.batch_count * min(1.0, max_seconds / self._predict_seconds(parameters))
        sweep_count = max(MIN_SWEEP_COUNT, int(parameters.sweep_count * min(1.0, batch_count)))
        return replace(parameters, batch_count=max(1, int(batch_count)), sweep_count=sweep_count)

    def _fit_to_deadline(self, parameters: RunParameters) -> RunParameters:
        """Shorten paths that the time limit would interrupt, since an unfinished batch gives no bound."""
        is_sequential = self.layout.segment_colors is None
        turn_count = math.ceil(len(self.directions) / (self.context.worker_count if is_sequential else 1))
        sweep_seconds = min(self.measured_sweep_seconds, 3 * self.layout.sweep_seconds)
        max_sweep_count = 0.7 * self.context.remaining_seconds / (turn_count * sweep_seconds)
        if parameters.sweep_count <= max_sweep_count:
            return parameters
        return replace(parameters, sweep_count=max(MIN_SWEEP_COUNT, int(max_sweep_count)))
