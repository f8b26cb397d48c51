"""Annealing as a method: proven where the bounding chain coalesces, and a lower bound where it stalls."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from isampler.graphs.model import Model
from isampler.graphs.submodel import Submodel
from isampler.methods.base import (
    CandidatePlan,
    Method,
    NotApplicable,
    PlanningContext,
    ResourceLimits,
    Solver,
    Task,
)
from isampler.methods.bounds import Bounds, compute_deterministic_bounds
from isampler.runtime import cost_model
from isampler.runtime.context import ExecutionContext
from isampler.runtime.cost_model import Cost
lazy from isampler.mcmc.bounding import BoundingChain
lazy from isampler.mcmc.coalescence_test import STALLED_REASON
lazy from isampler.methods.ais.annealer import Annealer
lazy from isampler.methods.coalescence import check_coalescence_within

MIN_GAP = 9e-6  # in ln Z; below it, the allowance for rounding would fill the interval
BATCH_BYTES_PER_VERTEX = 300  # the bounding chain's bounds, the paths' words, and one copy of those


class AnnealingMethod(Method):
    name = "anneal"
    goals = {"log count": "proven"}
    uses_reductions = True

    def estimate_cost(self, model: Model, task: Task) -> Cost:
        vertex_count, eps = model.graph.vertex_count, max(task.eps, MIN_GAP)
        sweep_count = vertex_count / eps**2 * (math.log(2) - math.log(task.delta)) / 2000 + 100 / eps
        sweep_seconds = cost_model.TYPICAL_ANNEALING_VERTEX_SECONDS * vertex_count
        return Cost(sweep_count * (sweep_seconds + cost_model.GLAUBER_EDGE_SECONDS * model.graph.edges), 1.0)

    def propose_plans(
        self, submodel: Submodel, task: Task, limits: ResourceLimits, planning: PlanningContext
    ) -> Iterator[CandidatePlan | NotApplicable]:
        report = check_coalescence_within(submodel, limits, planning, BATCH_BYTES_PER_VERTEX)
        if isinstance(report, NotApplicable):
            yield report
            return
        if chain := report.chain:
            solver = AnnealingSolver(report.coalescing.model, chain, limits.max_bytes, report.updates)
            seconds = (
                self.estimate_cost(solver.model, task).seconds + 2 * chain.sweep_count * chain.sweep_seconds
            )
            yield CandidatePlan(self.name, report.coalescing, "proven", Cost(seconds, 1.0), solver)
        if len(report.stalled):
            solver = AnnealingSolver(
                report.stalled.model, None, limits.max_bytes, 0 if chain else report.updates
            )
            cost = self.estimate_cost(solver.model, task)
            yield CandidatePlan(self.name, report.stalled, "unproven", cost, solver, STALLED_REASON)


@dataclass(frozen=True, eq=False)
class AnnealingSolver(Solver):
    """Without a bounding chain there are no backward paths, and so only a deterministic upper bound."""

    model: Model
    chain: "BoundingChain | None"  # noqa: UP037 (the dataclass would load its module)
    max_bytes: int
    pilot_updates: int = 0

    def iter_bounds(self, eps: float, delta: float, context: ExecutionContext) -> Iterator[Bounds]:
        bounds, gap = (
            replace(compute_deterministic_bounds(self.model), updates=self.pilot_updates),
            math.atanh(eps),
        )
        if bounds.width <= 2 * gap:
            yield bounds.with_midpoint_estimate()
        elif gap < MIN_GAP:
            yield replace(bounds, reason="annealing cannot prove an `eps` below 1e-05")
        else:
            yield bounds
            max_batch_count = max(
                1, self.max_bytes // (BATCH_BYTES_PER_VERTEX * self.model.graph.vertex_count)
            )
            yield from Annealer(self.model, self.chain, bounds, max_batch_count, context).refine_bounds(
                gap, delta
            )
