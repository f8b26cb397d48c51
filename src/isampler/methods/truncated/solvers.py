"""The solvers of truncated elimination's candidate plans."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from isampler.graphs.model import Model
from isampler.graphs.submodel import Submodel
from isampler.methods.base import CandidatePlan, Method, PlanningContext, ResourceLimits, Solver, Task
from isampler.methods.bounds import Bounds, compute_deterministic_bounds
from isampler.methods.truncated import pilot_runs
from isampler.methods.truncated.cost_functions import CountCostModel, compute_gap_penalty, predict_sample_time
from isampler.methods.truncated.counting import BoundingChainSampler, BoundRefiner
from isampler.methods.truncated.ordered_model import OrderedModel
from isampler.methods.truncated.pilot_runs import MAX_OVERRUN_FACTOR, LevelChoice, PilotResult
from isampler.methods.truncated.proposal import RejectionSampler
from isampler.runtime import cost_model
from isampler.runtime.context import ExecutionContext

MAX_NEAR_PLANAR_GAP_PER_VERTEX = 0.02
ACCEPTANCE_ERROR_PER_GAP = 2.0**-48  # in total variation
SUBTASK_DELTA_FRACTION = 0.02  # reserved for another method, in case the bounds do not converge


class Request(NamedTuple):
    """The arguments of one call of `propose_plans`, whose submodel has `vertex_count` vertices."""

    method: Method
    task: Task
    limits: ResourceLimits
    planning: PlanningContext
    vertex_count: int


@dataclass(frozen=True, eq=False)
class GuaranteedCountSolver(Solver):
    """Proves a count. `pilot` has the cheapest level for the task's ε; finer ones may take `max_seconds`."""

    ordered: OrderedModel
    pilot: PilotResult
    sampler: BoundingChainSampler | None
    max_seconds: float
    request: Request

    def iter_bounds(self, eps: float, delta: float, context: ExecutionContext) -> Iterator[Bounds]:
        runner, sampler = self.ordered.full_runner, self.sampler and self.sampler.extend_sweeps(eps)
        subtask_delta = SUBTASK_DELTA_FRACTION * delta if sampler else 0.0
        chain_seconds = sampler.batch_seconds if sampler else math.inf
        costs = CountCostModel.from_model(runner.model, eps, delta - subtask_delta, chain_seconds)
        refiner = BoundRefiner(runner, Bounds(None, 0.0, math.inf), costs, context)
        if refiner.run_pass(self.pilot):
            yield refiner.bounds
        levels = pilot_runs.get_levels_from(self.pilot.level)
        choice = runner.search_levels(levels, costs, LevelChoice(), self.max_seconds, math.inf, context)
        yield from refiner.iter_proven_bounds(choice.pilot or self.pilot, sampler)
        if sampler and not refiner.has_converged:  # q omits sets of high weight, which its pilots cannot show
            submodel, task = Submodel.from_model(sampler.model), Task("log count", eps, subtask_delta)
            limits = ResourceLimits(math.inf, self.request.limits.max_bytes)
            subtask = self.request.planning.plan_subtask(submodel, task, limits)
            if isinstance(subtask, CandidatePlan):
                for bounds in subtask.solver.iter_bounds(eps, subtask_delta, context):
                    yield bounds & refiner.bounds


@dataclass(frozen=True, eq=False)
class RejectionSolver(Solver):
    """Draws exact samples. The pass of `pilot` has succeeded on the full graph."""

    ordered: OrderedModel
    pilot: PilotResult

    def create_sampler(self, context: ExecutionContext) -> RejectionSampler:
        proposal, order = self.ordered.full_runner.get_proposal(self.pilot.level, context), self.ordered.order
        assert proposal
        return RejectionSampler(proposal, order, predict_sample_time(len(order), self.pilot))

    def bound_rounding_error(self, model: Model) -> float:
        # The acceptance step's error grows with the gap, which the deterministic bounds limit.
        return super().bound_rounding_error(model) + ACCEPTANCE_ERROR_PER_GAP * self.pilot.width


@dataclass(frozen=True, eq=False)
class UnprovenSolver(Solver):
    """Gives a deterministic upper bound and a lower confidence bound.

    On a graph that is far from planar, other methods estimate better, so the confidence bound is omitted
    unless `always_estimates`. `reason` is attached to every bound.
    """

    ordered: OrderedModel
    always_estimates: bool
    reason: str = ""

    def iter_bounds(self, eps: float, delta: float, context: ExecutionContext) -> Iterator[Bounds]:
        return (replace(bounds, reason=self.reason) for bounds in self._iter_bounds(eps, delta, context))

    def _iter_bounds(self, eps: float, delta: float, context: ExecutionContext) -> Iterator[Bounds]:
        model, runner, max_seconds = self.ordered.model, self.ordered.patch_runner, self._get_budget(context)
        costs = CountCostModel.from_model(model, eps, delta, 0.0)
        bounds = context.run_job(lambda _: compute_deterministic_bounds(model))
        refiner = BoundRefiner(self.ordered.full_runner, bounds, costs, context)
        yield refiner.bounds
        if not (pilot := self._find_lowest_upper_bound(context)):
            return
        refiner.run_pass(pilot, MAX_OVERRUN_FACTOR * max_seconds)
        yield refiner.bounds
        if not (self.always_estimates or self._is_near_planar(pilot)):
            return
        best = LevelChoice(pilot, pilot.pass_seconds + costs(pilot))
        levels, budget_seconds = pilot_runs.LOW_VARIANCE_LEVELS, runner.spent_seconds + max_seconds / 8
        best = runner.search_levels(levels, costs, best, max_seconds, budget_seconds, context)
        if proposal := refiner.run_pass(best.pilot or pilot, MAX_OVERRUN_FACTOR * max_seconds):
            yield from refiner.iter_lower_bounds(proposal, best.pilot or pilot, max_seconds)

    def _find_lowest_upper_bound(self, context: ExecutionContext) -> PilotResult | None:
        """Return the pilot with the lowest upper bound, among the levels that are worth their time."""
        runner, max_seconds = self.ordered.patch_runner, self._get_budget(context)
        levels, limits = pilot_runs.MAJORIZING_LEVELS, (max_seconds, runner.spent_seconds + max_seconds / 2)
        best = runner.search_levels(levels, compute_gap_penalty, LevelChoice(), *limits, context).pilot
        if best and self._is_near_planar(best):
            return best
        pilots: list[PilotResult] = []
        for level in pilot_runs.SHORT_INDICATOR_LEVELS:
            if pilot := runner.run_pilot(level, context, max_seconds / 2):
                if pilots and pilot.upper > pilots[-1].upper:  # longer indicators are worse still
                    break
                pilots.append(pilot)
        return min(filter(None, [best, *pilots]), key=lambda pilot: pilot.upper, default=None)

    def _is_near_planar(self, pilot: PilotResult) -> bool:
        return pilot.gap < MAX_NEAR_PLANAR_GAP_PER_VERTEX * len(self.ordered.order)

    def _get_budget(self, context: ExecutionContext) -> float:
        size_seconds = cost_model.FIRST_PILOT_VERTEX_SECONDS * len(self.ordered.order)
        return min(cost_model.UNPROVEN_BOUNDS_SECONDS + size_seconds, context.time_limit / 4)
