"""Running a count until it ends or is interrupted, and deciding its guarantee."""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from isampler.analysis.estimation.budget import (
    ROUGH_EPS,
    join_reasons,
    limit_planner,
    limit_time,
    select_cheap_fallbacks,
)
from isampler.api.options import Request
from isampler.api.problem import Instance, Problem
from isampler.errors import Interrupted, TimeLimitError, UnprovenError
from isampler.methods.base import Method, Task
from isampler.methods.bounds import ONE, Bounds, compute_trivial_bounds
from isampler.planner.execution import Plan
from isampler.results import CountResult, Guarantee
from isampler.runtime import number_format
from isampler.runtime.context import ExecutionContext
lazy from isampler.analysis.estimation import log_partition

# Methods aim at 0.99 ε. A result is proven if it is within 0.992 ε, which leaves room for printing.
TARGET_EPS_FRACTION, ACCEPTED_EPS_FRACTION = 0.99, 0.992


@dataclass(eq=False)
class CountRunner:
    """Counts one problem at successive fugacities. Only `plan` is carried from one to the next.

    Without `is_provable`, the fixed-length run of method "edges" is reported as it is, and claims nothing.
    `best_effort_row_count` is the number of counts that share the limits of `best_effort`, or 0 without it.
    """

    request: Request
    task: Task
    methods: list[Method]
    is_provable: bool = True
    best_effort_row_count: int = 0
    plan: Plan | None = None

    def count(self, instance: Instance, context: ExecutionContext) -> CountResult:
        """Return the result of `prove_count`, with an estimate if it is unproven and `best_effort` is set."""
        if not self.best_effort_row_count or not self.is_provable or instance.model.maximal:
            return self.prove_count(instance, context)
        with limit_time(context):
            result = self.prove_count(instance, context)
        if not result.reason:
            return result
        self.request.discard_pilot_results()
        start_seconds, max_bytes = context.elapsed_seconds - result.seconds, self.request.max_bytes
        try:
            checked = log_partition.estimate_log_count(instance.model, self.task.eps, max_bytes, context)
        except KeyboardInterrupt:
            raise Interrupted(result) from None
        bounds = Bounds(None, result.log_lower, result.log_upper)
        checked = checked.restrict_to_bounds(bound_included_weight(instance).lower, bounds)
        return replace(
            result,
            log_estimate=checked.estimate and checked.estimate.value,
            log_estimate_stderr=checked.estimate and checked.estimate.stderr,
            diagnostics=checked.diagnostics,
            reason=join_reasons(result.reason, checked.failure),
            seconds=context.elapsed_seconds - start_seconds,
        )

    def prove_count(self, instance: Instance, context: ExecutionContext) -> CountResult:
        """Return the count or its bounds. On Ctrl-C, raise `Interrupted` with the bounds so far."""
        start_seconds = context.elapsed_seconds if self.plan else 0.0
        if instance.conflict:
            return self._build_result(instance, Bounds.from_integer(0), None, context, start_seconds)
        plan, bounds, stop = None, None, None
        try:
            task = self.task._replace(eps=TARGET_EPS_FRACTION * self.task.eps)
            planner = self.request.create_planner(self.methods)
            if self.best_effort_row_count and not instance.model.maximal:
                planner = limit_planner(planner, instance.model, context, self.best_effort_row_count)
            self.plan = plan = planner.make_plan(instance.model, task, context, self.plan)
            eps = max(task.eps, ROUGH_EPS) if plan.reason and math.isfinite(planner.max_seconds) else task.eps
            plan.fallbacks = select_cheap_fallbacks(plan.fallbacks, planner.max_seconds)
            for bounds in plan.iter_bounds(eps, task.delta, context):  # noqa: B007 (the last is the answer)
                pass
        except (UnprovenError, KeyboardInterrupt) as error:
            stop = error.with_traceback(None)  # the frames hold the solvers' arrays
        bounds = multiply_included_weights(instance, bounds or compute_trivial_bounds(instance.model))
        if stop:
            bounds = replace(bounds, reason=join_reasons(bounds.reason, str(stop) or "interrupted"))
        result = self._build_result(instance, bounds, plan, context, start_seconds)
        if isinstance(stop, KeyboardInterrupt):
            raise Interrupted(result) from None
        return result

    def iter_expired_results(self, fugacities: list[float], maximal: bool) -> Iterator[CountResult]:
        """Yield the rows that start after the deadline, each in constant time."""
        problem, context = self.request.problem, self.request.context
        bounds, instance = ConstantTimeBounds(problem, maximal), problem.build_instance(1.0)
        for fugacity in fugacities:
            row = replace(instance, fugacity=fugacity)
            yield self._build_result(
                row, bounds.compute_bounds(fugacity), None, context, context.elapsed_seconds
            )

    def _build_result(
        self,
        instance: Instance,
        bounds: Bounds,
        plan: Plan | None,
        context: ExecutionContext,
        start_seconds: float,
    ) -> CountResult:
        guarantee, text, estimate = _decide_guarantee(
            bounds, plan is not None and plan.is_exact, self.task.eps
        )
        if not self.is_provable and plan:
            guarantee, text, estimate = "unproven", None, bounds.estimate
        requested = self.methods[0].name if len({each.name for each in self.methods}) == 1 else "auto"
        return CountResult(
            guarantee=guarantee,
            count=text,
            log_estimate=estimate,
            log_lower=bounds.lower,
            log_upper=bounds.upper,
            eps=self.task.eps,
            delta=self.task.delta,
            method=plan.method if plan else "exact" if guarantee == "exact" else requested,
            seed=context.seed,
            name=instance.graph.name,
            vertices=instance.graph.vertex_count,
            edges=instance.graph.edges,
            fugacity=instance.fugacity,
            seconds=context.elapsed_seconds - start_seconds,
            updates=bounds.updates,
            reason=None if text else bounds.reason or "the rounding error exceeds `eps`",
            notes=self.request.problem.notes,
            integer=bounds.integer,
        )


def _decide_guarantee(
    bounds: Bounds, is_exact: bool, eps: float
) -> tuple[Guarantee, str | None, float | None]:
    """Return the guarantee, the number to print and its logarithm. Both are None without a guarantee."""
    if bounds.integer is not None:
        return "exact", number_format.format_integer(bounds.integer), bounds.estimate
    if is_exact and not bounds.reason:
        return "exact", number_format.format_exp_interval(bounds.lower, bounds.upper), bounds.estimate
    low, high = bounds.get_valid_estimate_range(ACCEPTED_EPS_FRACTION * eps)
    if low > high:
        return "unproven", None, None
    estimate = min(max((low + high) / 2 if bounds.estimate is None else bounds.estimate, low), high)
    return "proven", number_format.format_exp(estimate, number_format.get_decimal_places(eps) + 1), estimate


def multiply_included_weights(instance: Instance, bounds: Bounds) -> Bounds:
    """Return the instance's bounds from its model's. The empty set gives the model Z ≥ 1."""
    if bounds.lower < 0 and not instance.model.maximal:
        estimate = bounds.estimate and max(bounds.estimate, 0.0)
        bounds = replace(bounds, estimate=estimate, lower=0.0, upper=max(bounds.upper, 0.0))
    return bound_included_weight(instance) * bounds


class ConstantTimeBounds:
    """Deterministic bounds on ln Z at any fugacity, in constant time after a linear-time set-up.

    The vertices with fixed weights and those that take the fugacity induce two subgraphs. Z is at least
    either's partition function, and at most their product. See docs/guarantees.md.
    """

    def __init__(self, problem: Problem, maximal: bool) -> None:
        fixed, full = problem.build_instance(0.0), problem.build_instance(1.0)
        graph = problem.graph.induced_subgraph(
            np.setdiff1d(full.vertex_indices, fixed.vertex_indices, assume_unique=True)
        )
        self.vertex_count, self.edge_count, self.maximal = graph.vertex_count, graph.edges, maximal
        self.conflicts = fixed.conflict, full.conflict
        self.fixed_bounds, self.included_bounds = (
            compute_trivial_bounds(fixed.model),
            bound_included_weight(full),
        )
        self.included_count = int(np.count_nonzero(fixed.included_weights == 0))

    def compute_bounds(self, fugacity: float) -> Bounds:
        if self.conflicts[fugacity > 0]:
            return Bounds.from_integer(0)
        log, softplus = math.log(fugacity or sys.float_info.min), math.log1p(fugacity)
        exponent = log - softplus * self.edge_count / max(self.vertex_count, 1)
        lower = self.vertex_count * math.log1p(math.exp(min(exponent, 700))) if fugacity else 0.0
        upper = self.fixed_bounds.upper + self.vertex_count * softplus
        lower = -math.inf if self.maximal else max(lower * (1 - 1e-9), self.fixed_bounds.lower)
        bounds = Bounds(None, lower, upper * (1 + 1e-9), reason=str(TimeLimitError()))
        if count := self.included_count:
            bounds *= Bounds.from_value(count * log, 2.0**-50 * count * (1 + abs(log)))
        return self.included_bounds * bounds


def bound_included_weight(instance: Instance) -> Bounds:
    """Return bounds on the logarithm of the product of the included vertices' weights."""
    weights = instance.included_weights.tolist()
    if all(weight.is_integer() and weight < 2**53 for weight in weights):
        return ONE if (product := math.prod(map(int, weights))) == 1 else Bounds.from_integer(product)
    logs = [math.log(weight) for weight in weights]
    return Bounds.from_value(math.fsum(logs), 2.0**-51 * sum(1 + abs(log) for log in logs))
