"""The rows of a scan: a proof for each, and with `best_effort` one estimator for those that stay unproven."""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from isampler.analysis.estimation.budget import PROOF_TIME_FRACTION, ROUGH_EPS, join_reasons, limit_planner
from isampler.analysis.scan.mean_size_bounds import (
    RELATIVE_ROUNDING,
    SizeEstimate,
    bound_size_deterministically,
    iter_size_bounds,
    predict_sample_count,
)
from isampler.analysis.scan.result import ScanRow
from isampler.api.counting import (
    ACCEPTED_EPS_FRACTION,
    TARGET_EPS_FRACTION,
    CountRunner,
    bound_included_weight,
    multiply_included_weights,
)
from isampler.api.options import Request, resolve_methods, supports_goal
from isampler.api.problem import Instance
from isampler.arrays import Array
from isampler.errors import TimeLimitError, UnprovenError
from isampler.methods.base import Method, Task
from isampler.methods.bounds import Bounds, compute_deterministic_bounds, compute_trivial_bounds
from isampler.planner.execution import Plan
from isampler.planner.selection import Planner
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext
lazy from isampler.analysis.scan import estimates

MAX_CONCURRENT_VERTEX_COUNT = 50_000  # one row of a larger graph occupies all threads
CONCURRENT_ROW_COUNT = 2  # fixed, so that each row's share of the memory does not depend on the threads
SIZE_DELTA_FRACTION = 0.25  # of each row's δ, for the density; the count, which costs more, gets the rest
SKIPPED_REASON = "no proof was attempted, since one failed at a smaller fugacity"


class Tolerances(NamedTuple):
    eps: float
    density_eps: float
    delta: float


@dataclass(eq=False)
class Scanner:
    """Computes the rows in order. `plan` is carried from row to row.

    `best_effort_row_count` is the number of rows that share the limits of `best_effort`, or 0 without it.
    """

    request: Request
    methods: list[Method]
    tolerances: Tolerances
    is_auto: bool
    sublattice_indices: Array | None
    best_effort_row_count: int
    plan: Plan | None = None

    def iter_rows(self, fugacities: list[float]) -> Iterator[ScanRow]:
        """Yield the rows. With `best_effort`, those from the first unproven one on wait for the estimates."""
        pending: list[ScanRow] = []
        try:
            for row in self._iter_proof_rows(fugacities):
                if self.best_effort_row_count and (pending or row.reason):
                    pending.append(row)
                else:
                    yield row
            self._add_estimates(pending)
        except KeyboardInterrupt:
            yield from pending
            raise
        yield from pending

    def _iter_proof_rows(self, fugacities: list[float]) -> Iterator[ScanRow]:
        outer, min_failed = self.request.context, math.inf
        is_small, reserved_seconds = (
            self.request.problem.graph.vertex_count <= MAX_CONCURRENT_VERTEX_COUNT,
            0.0,
        )
        if self.best_effort_row_count and math.isfinite(outer.time_limit):
            reserved_seconds = (1 - PROOF_TIME_FRACTION) * max(outer.remaining_seconds, 0)
        suffix_minima = list(accumulate(reversed(fugacities), min))[::-1]
        for index, (fugacity, suffix_minimum) in enumerate(zip(fugacities, suffix_minima, strict=True)):
            context = outer.copy_with_reset_streams()
            # A large fugacity may be intractable, so it leaves time for later, smaller ones.
            context.set_timeout(
                (context.remaining_seconds - reserved_seconds) / (1 + (suffix_minimum < fugacity))
            )
            row = self._compute_row(fugacity, context, index == 0, fugacity < min_failed)
            yield row
            self.request.discard_pilot_results()
            if row.reason and outer.remaining_seconds <= 0:
                return
            if self.best_effort_row_count:
                min_failed = min(min_failed, fugacity) if row.reason else min_failed
            elif self.plan and self.plan.reduced and is_small and math.isinf(outer.time_limit):
                yield from self._iter_concurrent_rows(fugacities[index + 1 :])
                return

    def _iter_concurrent_rows(self, fugacities: list[float]) -> Iterator[ScanRow]:
        """Overlap sampled rows, which share no plan and spend much of their time on one thread."""
        request, completed_count = self.request, 0
        max_bytes, outer = (
            request.max_bytes // CONCURRENT_ROW_COUNT,
            request.context.copy_with_reset_streams(),
        )
        outer.thread_count = min(outer.thread_count, CONCURRENT_ROW_COUNT)

        def compute_row(fugacity: float, token: CancellationToken) -> ScanRow:
            context = request.context.copy_with_reset_streams(progress=lambda _: token.raise_if_cancelled())
            own_request = replace(request, max_bytes=max_bytes, caches=WeakKeyDictionary())
            return replace(self, request=own_request, plan=None)._compute_row(fugacity, context)

        def report_progress(_: CancellationToken) -> None:
            request.context.report_progress("scanning", completed_count, len(fugacities))

        with closing(outer.map_batches(compute_row, fugacities, on_wait=report_progress)) as rows:
            for row in rows:
                completed_count += 1
                yield row

    def _compute_row(
        self, fugacity: float, context: ExecutionContext, is_first: bool = False, is_attempted: bool = True
    ) -> ScanRow:
        """Return the row without unproven estimates. The first row's time includes reading."""
        start_seconds, (eps, density_eps, delta) = (
            0.0 if is_first else context.elapsed_seconds,
            self.tolerances,
        )
        instance = self.request.problem.build_instance(fugacity).require_satisfiable()
        planner = self.request.create_planner(self.methods if is_attempted else [])
        if self.best_effort_row_count:
            planner = limit_planner(planner, instance.model, context, self.best_effort_row_count)
        size, exact_count = self._bound_size(instance, planner, context)
        size += SizeEstimate.from_constant(len(instance.included))
        if exact_count:
            count = multiply_included_weights(instance, exact_count)
        else:
            count = self._bound_count(instance, bool(size.reason), context)
        graph, scale = instance.graph, 1 / max(instance.graph.vertex_count, 1)
        lower = size.lower * scale * (1 - RELATIVE_ROUNDING)
        upper = min(size.upper * scale * (1 + RELATIVE_ROUNDING), 1.0)
        mean, variance = (None, None) if size.reason else (size.mean, size.variance)
        reason, error = size.reason or count.reason, size.variance_error + RELATIVE_ROUNDING * (variance or 0)
        row = ScanRow(
            fugacity=instance.fugacity,
            guarantee="unproven" if reason else "exact" if exact_count else "proven",
            log_estimate=None if reason else count.estimate,
            log_lower=count.lower,
            log_upper=count.upper,
            density=None if mean is None else self._clamp_density(mean * scale, lower, upper),
            density_lower=lower,
            density_upper=upper,
            compressibility=None if variance is None else variance * scale,
            compressibility_error=error * scale if math.isfinite(error) else None,
            compressibility_stderr=None
            if variance is None or math.isfinite(error)
            else size.variance_stderr * scale,
            samples=size.sample_count,
            eps=eps,
            density_eps=density_eps,
            delta=delta,
            seed=context.seed,
            name=graph.name,
            vertices=graph.vertex_count,
            edges=graph.edges,
            seconds=0.0,
            reason=reason or None,
            notes=self._get_notes(),
        )
        if self.sublattice_indices is not None and not reason:
            row = estimates.add_order_from_exact_samples(row, self._build_system(instance), planner, context)
        return replace(row, seconds=context.elapsed_seconds - start_seconds)

    def _bound_size(
        self, instance: Instance, planner: Planner, context: ExecutionContext
    ) -> tuple[SizeEstimate, Bounds | None]:
        """Return the size of the set in the model, and ln Z if everything is exact."""
        model, (_, density_eps, delta) = instance.model, self.tolerances
        max_error = TARGET_EPS_FRACTION * density_eps * max(instance.graph.vertex_count, 1)
        delta *= SIZE_DELTA_FRACTION
        task = Task("moments", density_eps, delta, predict_sample_count(model, max_error, delta))
        size, count = SizeEstimate(None, 0, model.graph.vertex_count), None
        try:
            if self.plan:
                context.check_deadline()
            if not planner.methods:
                return bound_size_deterministically(model, SKIPPED_REASON)[0], None
            self.plan = planner.make_plan(model, task, context, self.plan)
            for size, count in iter_size_bounds(self.plan, max_error, context):  # noqa: B007 (the last is used)
                pass
        except UnprovenError as error:
            size = replace(size, reason=join_reasons(size.reason, str(error)))
        return size, count

    def _bound_count(self, instance: Instance, is_unproven: bool, context: ExecutionContext) -> Bounds:
        """Start from the size's plan, so that the two share a reduction and a pilot."""
        if context.remaining_seconds <= 0:
            bounds = multiply_included_weights(instance, compute_trivial_bounds(instance.model))
            return replace(bounds, reason=str(TimeLimitError()))
        if is_unproven and self.best_effort_row_count:
            return multiply_included_weights(instance, compute_deterministic_bounds(instance.model))
        methods = [method for method in self.methods if supports_goal(method, "log count")]
        methods = resolve_methods("auto", "log count") if self.is_auto or not methods else methods
        eps, _, delta = self.tolerances
        task = Task(
            "log count", max(eps, ROUGH_EPS) if is_unproven else eps, (1 - SIZE_DELTA_FRACTION) * delta
        )
        runner = CountRunner(self.request, task, methods, True, self.best_effort_row_count, self.plan)
        result = runner.prove_count(instance, context)
        return Bounds(result.log_estimate, result.log_lower, result.log_upper, reason=result.reason or "")

    def _add_estimates(self, rows: list[ScanRow]) -> None:
        """Replace the unproven `rows`. Those whose weights differ only by a tilt share one estimator."""
        problem, context = self.request.problem, self.request.context.copy_with_reset_streams()
        indices = [index for index, row in enumerate(rows) if row.reason]
        shared = [index for index in indices if problem.weights is None and rows[index].fugacity]
        groups = list(filter(None, [shared])) + [[index] for index in sorted({*indices} - {*shared})]
        for position, group in enumerate(groups):
            context.set_timeout(self.request.context.remaining_seconds / (len(groups) - position))
            instance = problem.build_instance(max(rows[index].fugacity for index in group))
            system, selected = self._build_system(instance), [rows[index] for index in group]
            for updated in estimates.iter_estimated_rows(selected, system, self.request.max_bytes, context):
                for index, row in zip(group, updated, strict=True):
                    rows[index] = row

    def _build_system(self, instance: Instance) -> "estimates.System":  # noqa: UP037 (it would load the module)
        return estimates.System(
            instance.model,
            instance.fugacity,
            instance.vertex_indices,
            instance.included,
            bound_included_weight(instance).lower,
            self.sublattice_indices,
        )

    def _clamp_density(self, estimate: float, lower: float, upper: float) -> float:
        """Return the value nearest to `estimate` that is within `density_eps` of both bounds, if any."""
        max_error = ACCEPTED_EPS_FRACTION * self.tolerances.density_eps
        low, high = upper - max_error, lower + max_error
        return min(max(estimate, low), high) if low <= high else estimate

    def _get_notes(self) -> tuple[str, ...]:
        weights, notes = self.request.problem.weights, self.request.problem.notes
        if weights is None or np.isnan(weights).any():
            return notes
        return (*notes, "every vertex has a weight of its own, so the fugacity changes nothing")
