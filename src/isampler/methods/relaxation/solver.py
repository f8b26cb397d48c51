"""The solvers of edge relaxation, and the pilots that choose their relaxation."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

from isampler.graphs.model import Model
from isampler.graphs.submodel import Submodel
from isampler.jit.ops import LANES
from isampler.methods.base import (
    CandidatePlan,
    PlanningContext,
    ResourceLimits,
    SampleGenerator,
    Solver,
    Task,
)
from isampler.methods.bounds import Bounds, compute_deterministic_bounds
from isampler.methods.relaxation import cost_functions
from isampler.methods.relaxation.acceptance import SamplingPlan, iter_acceptance_bounds, plan_sampling
from isampler.methods.relaxation.relaxed_model import RejectionSampler, RelaxedModel
from isampler.methods.relaxation.search import Candidate, RelaxationSearch
from isampler.runtime.context import ExecutionContext
from isampler.runtime.cost_model import Cost

CACHE_KEY = "relaxation search"
SUBTASK = Task("log count", eps=0.02, delta=0.005)  # as planned; each run passes its own ε and δ
PILOT_EPS = 0.2  # for measuring the gap
MAX_CENTERING_SECONDS = 1.0  # a proof that samples for less goes on until its estimate needs no clamping
SUBTASK_DELTA_FRACTION = 0.1  # for each of the two subtasks
MIN_SUBTASK_FRACTION, MAX_SUBTASK_FRACTION = 0.02, 0.15  # of the width, for one side of each subtask
MAX_OVERRUN_FACTOR, MIN_OVERRUN_SECONDS = 4, 5.0  # a proof ends unfinished after this much predicted work
MAX_COUNT_ATTEMPTS = 4  # relaxations whose core the planner is asked to count
MIN_RELATIVE_IMPROVEMENT = 0.02  # of the width, for which sampling without a proof is worthwhile
NOT_CLOSED_REASON = "the bounds from edge relaxation did not close, so annealing may have missed heavy sets"


def iter_relaxed_bounds(
    relaxed: RelaxedModel, core_plan: CandidatePlan, eps: float, delta: float, context: ExecutionContext
) -> Iterator[Bounds]:
    """Yield bounds on ln(Z/μ), the count of the relaxation."""
    for bounds in core_plan.solver.iter_bounds(eps, delta, context):
        yield bounds * Bounds.from_value(relaxed.log_factor, relaxed.error)


class RelaxationPilot:
    """The search and the subtasks for one model."""

    def __init__(self, model: Model, max_bytes: int, planning: PlanningContext) -> None:
        self.model, self.max_bytes, self.planning = model, max_bytes, planning
        self._latest: tuple[Candidate, RelaxationSolver] | None = None

    @cached_property
    def search(self) -> RelaxationSearch:
        """The search that a repeated request resumes."""
        cache = self.planning.get_cache(self.model)
        if CACHE_KEY not in cache:
            cache[CACHE_KEY] = RelaxationSearch(self.model, self.planning.context)
        return cast(RelaxationSearch, cache[CACHE_KEY])

    @cached_property
    def model_plan(self) -> CandidatePlan | None:
        """The plan for the lower bound on the model itself."""
        return self._plan_count(self.model)

    def find_solver(self, max_gap: float, max_seconds: float) -> RelaxationSolver | None:
        """Continue the search until the planner can count the core of its best candidate with a guarantee."""
        if cost_functions.check_search_limits(self.model, max_seconds, self.max_bytes):
            return None
        for _ in range(MAX_COUNT_ATTEMPTS):
            candidate = self.search.run_rounds(max_gap, max_seconds, self.planning.context)
            if not candidate or not self.model_plan:
                return None
            if self._latest and self._latest[0] is candidate:
                return self._latest[1]
            if (core_plan := self._plan_count(candidate.relaxed.core)) and core_plan.guarantee != "unproven":
                solver = RelaxationSolver(candidate, self.model_plan, core_plan, self.max_bytes)
                if candidate.gap < cost_functions.MAX_PROOF_GAP:
                    solver = solver.measure_gap(self.planning.context)
                self._latest = candidate, solver
                return solver
            self.search.discard_best()
        return None

    def _plan_count(self, model: Model) -> CandidatePlan | None:
        limits = ResourceLimits(cost_functions.SUBTASK_SECONDS, self.max_bytes)
        reply = self.planning.plan_subtask(Submodel.from_model(model), SUBTASK, limits)
        return reply if isinstance(reply, CandidatePlan) else None


def get_point_estimate(bounds: Bounds) -> float:
    return bounds.lower if bounds.estimate is None else bounds.estimate


@dataclass(frozen=True, eq=False)
class RelaxationSolver(Solver):
    """`model_plan` gives the lower bound, and `core_plan` and the acceptance probability the upper one."""

    candidate: Candidate
    model_plan: CandidatePlan
    core_plan: CandidatePlan
    max_bytes: int

    def measure_gap(self, context: ExecutionContext) -> RelaxationSolver:
        """Return a copy whose gap comes from pilots of the subtasks, and not from belief propagation."""
        eps, delta = PILOT_EPS, SUBTASK.delta
        *_, original = self.model_plan.solver.iter_bounds(eps, delta, context)
        *_, relaxed = iter_relaxed_bounds(self.candidate.relaxed, self.core_plan, eps, delta, context)
        gap = max(get_point_estimate(relaxed) - get_point_estimate(original), 0.0)
        return replace(self, candidate=replace(self.candidate, gap=gap))

    def plan_proof(self, eps: float, delta: float) -> tuple[float, SamplingPlan, Cost]:
        """Return the subtasks' ε, the sampling plan and the total cost that are cheapest for `eps`."""
        width, delta = min(2 * math.atanh(eps), 1.0), (1 - 2 * SUBTASK_DELTA_FRACTION) * delta
        plan = plan_sampling(self.candidate, (1 - 2 * MIN_SUBTASK_FRACTION) * width, delta)
        # The subtasks take `scale`/fraction² seconds, and the sampling is about linear in the fraction.
        scale = (self.model_plan.cost.seconds + self.core_plan.cost.seconds) * (SUBTASK.eps / width) ** 2
        fraction = (scale / (1.5 * plan.seconds)) ** (1 / 3)
        fraction = min(max(fraction, MIN_SUBTASK_FRACTION), MAX_SUBTASK_FRACTION)
        plan = plan_sampling(self.candidate, (1 - 2 * fraction) * width, delta)
        seconds = plan.seconds + scale / fraction**2
        return (
            math.tanh(fraction * width),
            plan,
            Cost(seconds, plan.seconds / seconds, max(plan.task_count, 1)),
        )

    def iter_bounds(self, eps: float, delta: float, context: ExecutionContext) -> Iterator[Bounds]:
        subtask_eps, plan, _ = self.plan_proof(eps, delta)
        subtask_delta = SUBTASK_DELTA_FRACTION * delta
        for bounds in self.model_plan.solver.iter_bounds(subtask_eps, subtask_delta, context):
            yield (bounds := replace(bounds, reason=""))
            if bounds.width <= 2 * math.atanh(eps):
                return
        seconds = plan.seconds
        max_seconds = max(MAX_OVERRUN_FACTOR * seconds, MIN_OVERRUN_SECONDS)
        for bounds in self.iter_upper_bounds(bounds, subtask_eps, plan, delta, max_seconds, context):  # noqa: B020
            yield bounds
            is_centered = bounds.get_valid_estimate_range(eps)[0] <= get_point_estimate(bounds) + eps / 10
            if bounds.width <= 2 * math.atanh(eps) and (is_centered or seconds > MAX_CENTERING_SECONDS):
                return
        if bounds.width > 2 * math.atanh(eps):
            yield replace(bounds, reason=NOT_CLOSED_REASON)

    def iter_upper_bounds(
        self,
        known: Bounds,
        subtask_eps: float,
        plan: SamplingPlan,
        delta: float,
        max_seconds: float,
        context: ExecutionContext,
    ) -> Iterator[Bounds]:
        """Tighten `known`, which used one subtask's part of `delta`, by counting the core and by sampling."""
        subtask_delta, candidate = SUBTASK_DELTA_FRACTION * delta, self.candidate
        for relaxed in iter_relaxed_bounds(
            candidate.relaxed, self.core_plan, subtask_eps, subtask_delta, context
        ):
            yield (bounds := known & Bounds(None, -math.inf, relaxed.upper, relaxed.updates))
        max_task_count = int(max_seconds / plan.task_seconds)
        max_decrease = math.log1p(
            max_task_count
            * LANES
            * plan.schedule.test_count
            * plan.schedule.test_interval
            / (4 * candidate.mean_length)
        )
        if not max_task_count or relaxed.upper - max_decrease > bounds.upper - MIN_RELATIVE_IMPROVEMENT * min(
            bounds.width, 1000 * max_decrease
        ):
            return
        for lower, upper, updates in iter_acceptance_bounds(
            candidate, plan, delta - 2 * subtask_delta, max_task_count, self.max_bytes, context
        ):
            product = relaxed * Bounds(None, lower, upper, updates)
            yield known & product

    def create_sampler(self, context: ExecutionContext) -> SampleGenerator:
        return RejectionSampler(self.candidate.relaxed, self.candidate.chain, min(self.candidate.gap, 100))

    def bound_rounding_error(self, model: Model) -> float:
        """Each set's weight is off by a factor of at most exp(`error`), before and after the rejection."""
        return math.expm1(2 * self.candidate.relaxed.error)


@dataclass(frozen=True, eq=False)
class BoundsOnlySolver(Solver):
    """Finishes the search for the upper bound where no proof is feasible, with `share` of the budgets.

    Unless `is_only_method`, its bounds have no estimate, so that the planner goes on to a better one.
    """

    pilot: RelaxationPilot
    share: float
    is_only_method: bool

    def iter_bounds(self, eps: float, delta: float, context: ExecutionContext) -> Iterator[Bounds]:
        for bounds in self._iter_estimates(eps if self.is_only_method else PILOT_EPS, delta, context):
            yield bounds if self.is_only_method else replace(bounds, estimate=None)

    def _iter_estimates(self, eps: float, delta: float, context: ExecutionContext) -> Iterator[Bounds]:
        yield context.run_job(lambda _: compute_deterministic_bounds(self.pilot.model))
        if not self.pilot.model_plan:
            return
        for known in self.pilot.model_plan.solver.iter_bounds(eps, SUBTASK_DELTA_FRACTION * delta, context):
            yield (known := replace(known, reason=""))
        if solver := self.pilot.find_solver(
            known.width, self.share * cost_functions.get_search_budget(context.time_limit)
        ):
            seconds = self.share * cost_functions.get_sampling_budget(context.time_limit)
            subtask_eps = math.tanh(min(max(solver.candidate.gap / 200, 0.1), 2.0))
            candidate = solver.candidate  # plan for the smallest μ that `seconds` can detect
            gap = candidate.gap - max(candidate.log_seconds - math.log(seconds) - 2, 0)
            plan = plan_sampling(replace(candidate, gap=max(gap, 0)), 1.0, delta)
            yield from solver.iter_upper_bounds(known, subtask_eps, plan, delta, seconds, context)
