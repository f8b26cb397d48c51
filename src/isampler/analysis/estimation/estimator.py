"""The estimator behind `best_effort`: windows of doubling length, then replica exchange if they fail.

The lanes form four start groups: one is annealed from the empty set, and three start from different heavy
independent sets. A window is used only if it passes its diagnostics and the previous one showed no bias,
since a bias just under the limit would exceed the standard error. Consecutive such windows are pooled. Every
choice depends on the seed and on predicted costs, never on the clock.
"""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from isampler.analysis.estimation import windows
from isampler.analysis.estimation.budget import join_reasons
from isampler.analysis.estimation.windows import Averages, Check, Sublattices
from isampler.arrays import Array
from isampler.errors import UnprovenError
from isampler.graphs.local_search import find_heavy_independent_set
from isampler.graphs.model import Model
from isampler.jit.ops import LANES
from isampler.mcmc.replica_exchange import (
    MAX_LOG_WEIGHT,
    SWEEPS_PER_ROUND,
    Replicas,
    SweepModel,
    to_cluster_means,
)
from isampler.results import Diagnostics
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext
from isampler.runtime.number_format import format_bytes
from isampler.stats.diagnostics import START_GROUP_COUNT

logger = logging.getLogger("isampler.estimator")

MAX_CONVERGENCE_SECONDS = 150.0  # predicted, on one thread, unless there is a time limit
MAX_REFINEMENT_SECONDS = 60.0  # the same, for reaching the requested precision
MIN_BUDGET_SWEEP_COUNT = 4096  # the budgets of a large graph
MAX_WINDOW_SWEEP_COUNT = 1 << 19
WARMUP_SWEEP_COUNT = 64
SEARCH_WORK_PER_ARC, MIN_SEARCH_WORK, MAX_SEARCH_WORK = 200, 2_000_000, 50_000_000
PREVIOUS_SET_WEIGHT_FACTOR = 0.01  # steers the local search away from the sets that it has found
LAUNCH_MEASUREMENT_COUNT = 32
FIRST_MEASUREMENT_COUNT, TYPICAL_MEASUREMENT_COUNT, MAX_MEASUREMENT_COUNT = 64, 256, 1 << 15
PLAIN_WINDOW_SWEEP_COUNT = 4096  # if a window of this length fails, replicas are added
PROBE_REPLICA_COUNT, PROBE_FIRST_STEP, PROBE_INTERVAL = 16, 0.1, 2
PROBE_TOLERANCE = 0.02
REPLICA_SPACING = 1.2  # the step in tilt times the standard deviation of the size; 40% of exchanges succeed
MIN_LADDER_SWEEP_COUNT = 4 * PLAIN_WINDOW_SWEEP_COUNT  # a ladder is built only if this many fit the budget
FREE_COUNT_BYTES_PER_VERTEX = 2 * LANES + 3 * 8 * 64
REPLICA_COPY_COUNT = 3  # exist at once while replicas are rebuilt


@dataclass(eq=False)
class Target:
    """One requested tilt: the `check` of its latest window, and its `averages` once it has converged."""

    tilt: float
    check: Check | None = None
    averages: Averages | None = None
    size_offset: float = 0.0

    @property
    def has_passed(self) -> bool:
        return self.check is not None and not self.check.failure


class Estimator:
    """Estimates expectations under `model` at each of the distinct ascending `tilts`.

    If `vertex_tolerance` is given, each vertex's marginal is measured and checked. With `exact_words`, 512
    exact samples at each tilt, the chains are stationary from the start and need no diagnostics.
    """

    def __init__(
        self,
        model: Model,
        tilts: Sequence[float],
        max_bytes: int,
        context: ExecutionContext,
        sublattices: Sublattices | None = None,
        vertex_tolerance: float | None = None,
        exact_words: Array | None = None,
    ) -> None:
        self.context, self.max_bytes, self.sublattices = context, max_bytes, sublattices
        self.vertex_tolerance, self.is_stationary = vertex_tolerance, exact_words is not None
        self.targets, self.tilts = [Target(tilt) for tilt in tilts], np.array(tilts, float)
        self.sweep_count, self.spent_seconds = 0, 0.0
        self._measurement_count, self._measurement_interval = FIRST_MEASUREMENT_COUNT, 1
        if not model.graph.vertex_count:
            raise UnprovenError("the model has no vertices")
        if not self.is_stationary and max(model.log_weights.max(), 0) + max(tilts[-1], 0) > MAX_LOG_WEIGHT:
            raise UnprovenError("the fugacities are too large for an estimate from Markov chains")
        classes = sublattices.indices if sublattices else np.zeros(model.graph.vertex_count, np.int64)
        class_count = max(len(sublattices.sizes) if sublattices else 0, int(classes.max()) + 1)
        self.model = context.run_job(lambda _: SweepModel.from_model(model, classes, class_count))
        if (byte_count := self._predict_bytes(len(tilts), len(tilts) * bool(vertex_tolerance))) > max_bytes:
            raise UnprovenError(f"an estimate needs {format_bytes(byte_count)}, which exceeds `max_memory`")
        if exact_words is None:
            self._start_sets = context.run_job(self._find_start_sets)
            self.replicas = self._create_dispersed_replicas(self.tilts)
        else:
            self.replicas = self.create_replicas(exact_words[:, self.model.order])

    @property
    def window_sweep_count(self) -> int:
        return SWEEPS_PER_ROUND * self._measurement_count * self._measurement_interval

    def get_budget_seconds(self, seconds: float) -> float:
        """Return a budget of predicted `seconds`, or more for a large graph."""
        return max(seconds, MIN_BUDGET_SWEEP_COUNT * len(self.targets) * self.model.sweep_seconds)

    def get_target_words(self) -> Array:
        return self.replicas.get_words()[self.tilts.searchsorted([target.tilt for target in self.targets])]

    def create_replicas(self, words: Array) -> Replicas:
        """Return replicas with new random streams."""
        generator = self.context.create_streams("replicas").create_generator(0)
        return Replicas(self.model, words, generator, self.context.backend)

    def run_until_converged(self) -> None:
        """Run windows until every target has averages, or the budget is spent."""
        time_limit, has_ladder = self.context.time_limit, self.is_stationary
        budget_seconds = self.get_budget_seconds(MAX_CONVERGENCE_SECONDS)
        max_seconds = budget_seconds if math.isinf(time_limit) else math.inf
        while not all(target.averages for target in self.targets):
            if self.sweep_count and not all(target.has_passed for target in self.targets):
                if not has_ladder and self.window_sweep_count >= PLAIN_WINDOW_SWEEP_COUNT:
                    has_ladder = True
                    self._build_ladder(max(budget_seconds, 0 if math.isinf(time_limit) else time_limit))
                elif (
                    self.spent_seconds + 2 * self._predict_window_seconds() > max_seconds
                    or not self._double_window(TYPICAL_MEASUREMENT_COUNT)
                ):
                    return
            self._run_window()

    def run_until_precise(self, is_precise: Callable[[Averages], bool], max_seconds: float = 0.0) -> None:
        """Run longer windows until the targets that have converged are precise, or the budget is spent."""
        max_seconds = self.spent_seconds + (max_seconds or self.get_budget_seconds(MAX_REFINEMENT_SECONDS))
        converged = [target for target in self.targets if target.averages]
        while not all(target.averages and is_precise(target.averages) for target in converged):
            if self.spent_seconds + self._predict_window_seconds() > max_seconds:
                return
            if self.spent_seconds + 2 * self._predict_window_seconds() <= max_seconds:
                is_correlated = any(target.check and target.check.r_hat > 1.01 for target in converged)
                if not self._double_window(TYPICAL_MEASUREMENT_COUNT if is_correlated else math.inf):
                    return
            self._run_window()

    def _predict_bytes(self, replica_count: int, free_row_count: int) -> int:
        free_bytes = free_row_count * FREE_COUNT_BYTES_PER_VERTEX * self.model.vertex_count
        count_bytes = 4 * LANES * LAUNCH_MEASUREMENT_COUNT * len(self.model.layout.class_starts)
        return replica_count * (REPLICA_COPY_COUNT * self.model.replica_bytes + count_bytes) + free_bytes

    def _predict_window_seconds(self) -> float:
        return self.model.predict_seconds(len(self.tilts), self.window_sweep_count)

    def _double_window(self, max_measurement_count: float) -> bool:
        if self.window_sweep_count >= MAX_WINDOW_SWEEP_COUNT:
            return False
        # Measuring the vertices costs about as much as a round, so the measurements are spaced first.
        if self._measurement_interval > 1 and self._measurement_count < min(
            max_measurement_count, MAX_MEASUREMENT_COUNT
        ):
            self._measurement_count *= 2
        else:
            self._measurement_interval *= 2
        return True

    def _find_start_sets(self, token: CancellationToken) -> list[Array]:
        """Return masks of heavy sets in sweep order, each of which avoids the earlier ones where it can."""
        model, start_sets = self.model.model, []
        generator = self.context.create_streams("start sets").create_generator(0)
        weights = np.logaddexp(0, model.log_weights + self.tilts[-1])
        work = int(np.clip(SEARCH_WORK_PER_ARC * len(model.graph.indices), MIN_SEARCH_WORK, MAX_SEARCH_WORK))
        for _ in range(START_GROUP_COUNT - 1):
            is_member = find_heavy_independent_set(model.graph, weights, generator, work, token)
            weights = np.where(is_member, PREVIOUS_SET_WEIGHT_FACTOR * weights, weights)
            start_sets.append(is_member[self.model.order])
        return start_sets

    def _get_disordered_tilt(self) -> float:
        """Return a tilt at which every vertex's neighbors have a total fugacity of at most 1/2."""
        graph, weights = self.model.model.graph, np.exp(self.model.model.log_weights)
        return -math.log(2 * max(np.bincount(graph.tails, weights[graph.indices], 1).max(), 1e-100))

    def _create_dispersed_replicas(self, tilts: Array) -> Replicas:
        """Anneal the first group, since one sweep by colors at a large fugacity would order a lattice."""
        words = np.zeros((len(tilts), self.model.vertex_count, 8), np.uint64)
        ramps = np.linspace(np.minimum(self._get_disordered_tilt(), tilts), tilts, WARMUP_SWEEP_COUNT)
        replicas = self.create_replicas(words)
        self.context.run_job(partial(replicas.run_annealing_sweeps, ramps, np.zeros(len(tilts), bool)))
        words[:] = replicas.get_words()
        for group, is_member in zip(np.split(words, START_GROUP_COUNT, 2)[1:], self._start_sets, strict=True):
            group[:] = np.where(is_member, ~np.uint64(0), np.uint64(0))[:, None]
        return self.create_replicas(words)

    def _run_window(self) -> None:
        counts = self._measurement_count, self._measurement_interval
        results = self._measure_window(
            self.replicas, self.tilts, self.targets, *counts, self.vertex_tolerance
        )
        self.sweep_count += self.window_sweep_count
        for target, (averages, check) in zip(self.targets, results, strict=True):
            check = check._replace(failure="") if self.is_stationary else check
            if self.is_stationary or (not check.failure and target.check and target.check.is_burned_in):
                target.averages = target.averages + averages if target.averages else averages
            else:
                target.averages, target.size_offset = None, round(averages.estimate_mean_size().value)
            target.check = check
        failure = next((check.failure for _, check in results if check.failure), "passed")
        logger.info(
            "%d sweeps of %d replicas, %.3g s: %s",
            self.sweep_count,
            len(self.tilts),
            self.spent_seconds,
            failure,
        )

    def _measure_window(
        self,
        replicas: Replicas,
        tilts: Array,
        targets: list[Target],
        measurement_count: int,
        interval: int,
        vertex_tolerance: float | None,
    ) -> list[tuple[Averages, Check]]:
        """Advance `replicas` by one window, and return the averages and the diagnostics of each target."""
        replica_indices = tilts.searchsorted([target.tilt for target in targets])
        vertex_rows = np.full(len(tilts), -1)
        vertex_rows[replica_indices] = np.arange(len(targets)) if vertex_tolerance else -1
        free_counts = replicas.allocate_free_counts(len(targets) if vertex_tolerance else 0)
        sums = np.zeros((len(targets), 2, windows.MOMENT_COUNT, LANES))
        sweep_count = SWEEPS_PER_ROUND * measurement_count * interval

        def run_launches(token: CancellationToken) -> list[tuple[Averages, Check]]:
            for first in range(0, measurement_count, LAUNCH_MEASUREMENT_COUNT):
                counts = replicas.run_exchange_rounds(
                    tilts, LAUNCH_MEASUREMENT_COUNT, interval, token, free_counts, vertex_rows
                )
                for halves, target, index in zip(sums, targets, replica_indices, strict=True):
                    moments = windows.sum_moments(counts[:, index], target.size_offset, self.sublattices)
                    halves[2 * first // measurement_count] += moments
                token.completed_work = SWEEPS_PER_ROUND * interval * (first + LAUNCH_MEASUREMENT_COUNT)
            rows = free_counts if vertex_tolerance else [None] * len(targets)
            return list(map(summarize_window, targets, sums / (measurement_count // 2), rows, strict=True))

        def summarize_window(target: Target, halves: Array, counts: Array | None) -> tuple[Averages, Check]:
            rows = windows.check_moments(halves, measurement_count // 2, self.sublattices is not None)
            moments = to_cluster_means(halves.mean(axis=0))
            averages = Averages(moments, moments[:0], target.size_offset, sweep_count, measurement_count)
            if vertex_tolerance and counts is not None:
                fugacities = self.model.layout.weights * math.exp(target.tilt)
                probabilities = fugacities / (1 + fugacities)
                fractions, row = windows.check_vertices(
                    counts, measurement_count, probabilities, vertex_tolerance
                )
                averages, rows = replace(averages, free_fractions=fractions), [*rows, row]
            statistic_count = 2 * len(rows) + len(averages.free_fractions)
            return averages, windows.combine_checks(rows, statistic_count * len(targets), moments.shape[1])

        def report_progress(token: CancellationToken) -> None:
            detail = f"{len(tilts)} replicas" if len(tilts) > 1 else ""
            done, total = self.sweep_count + token.completed_work, self.sweep_count + sweep_count
            self.context.report_progress("estimating", done, total, detail)

        self.spent_seconds += self.model.predict_seconds(len(tilts), sweep_count)
        self.context.report_progress("estimating", self.sweep_count, self.sweep_count + sweep_count)
        return self.context.run_job(run_launches, report_progress)

    def _build_ladder(self, max_seconds: float) -> None:
        """Add replicas from the highest failed target down to a tilt that mixes quickly, if they fit."""
        top = max(target.tilt for target in self.targets if not target.has_passed)
        depth = max(top - self._get_disordered_tilt(), 1.0)
        offsets = np.geomspace(PROBE_FIRST_STEP, depth + PROBE_FIRST_STEP, PROBE_REPLICA_COUNT)
        probes = [Target(tilt) for tilt in (top + PROBE_FIRST_STEP - offsets)[::-1]]
        max_count = (max_seconds - self.spent_seconds) / self.model.sweep_seconds / MIN_LADDER_SWEEP_COUNT
        if max_count < len(probes) or self._predict_bytes(len(probes), len(probes)) > self.max_bytes:
            return
        tilts = np.array([probe.tilt for probe in probes])
        replicas, counts = self._create_dispersed_replicas(tilts), (FIRST_MEASUREMENT_COUNT, PROBE_INTERVAL)
        replicas.has_exchanges = False
        self._measure_window(replicas, tilts, [], *counts, None)
        results = self._measure_window(replicas, tilts, probes, *counts, PROBE_TOLERANCE)
        first = max(
            next((i for i, (_, check) in enumerate(results) if check.failure), len(probes) - 1) - 1, 0
        )
        # R-hat² is the ratio of the total variance to that within a lane, which excludes distant phases.
        variances = [each.estimate_size_variance().value / check.r_hat**2 for each, check in results]
        ladder = _space_tilts(tilts[first:], np.array(variances[first:]), self.tilts)
        if len(ladder) <= max_count and self._predict_bytes(len(ladder), len(self.targets)) <= self.max_bytes:
            del replicas
            self.tilts, self.replicas = ladder, self._create_dispersed_replicas(ladder)
            for target in self.targets:
                assert target.check
                target.averages = None
                failure = target.check.failure or "replicas were added"
                target.check = target.check._replace(failure=failure, is_burned_in=False)


def summarize_target(estimator: Estimator | None, index: int, stop_reason: str) -> tuple[Diagnostics, str]:
    """Return a target's diagnostics, and why it has no averages. `stop_reason` is why the run ended early."""
    if not estimator or not (check := estimator.targets[index].check):
        return Diagnostics(False, None, None, 0, None, 0), join_reasons(
            "no estimate was reached", stop_reason
        )
    is_converged, sweep_count = estimator.targets[index].averages is not None, estimator.sweep_count
    diagnostics = Diagnostics(
        is_converged,
        check.r_hat,
        check.effective_sample_size,
        sweep_count,
        check.z_score,
        len(estimator.tilts),
    )
    cause = check.failure or "no second window confirmed the first that passed"
    failure = f"no estimate, since the diagnostics failed after {sweep_count:,} sweeps: {cause}"
    if math.isinf(estimator.context.time_limit) and estimator.window_sweep_count < MAX_WINDOW_SWEEP_COUNT:
        stop_reason = stop_reason or "with a long `time_limit`, the chains run until it is reached"
    return diagnostics, "" if is_converged else join_reasons(failure, stop_reason)


def _space_tilts(probe_tilts: Array, variances: Array, required_tilts: Array) -> Array:
    """Return `required_tilts`, and tilts at equal thermodynamic distances over the range of `probe_tilts`."""
    speeds = np.sqrt(variances + 1)
    distances = np.append(0, np.cumsum(np.diff(probe_tilts) * (speeds[1:] + speeds[:-1]) / 2))
    knots = np.union1d(np.interp(required_tilts, probe_tilts, distances), 0)
    added = [
        np.linspace(start, end, math.ceil((end - start) / REPLICA_SPACING), endpoint=False)[int(start > 0) :]
        for start, end in pairwise(knots)
    ]
    return np.union1d(required_tilts, np.interp(np.concatenate(added), distances, probe_tilts))
