"""Edge relaxation as a method: the last resort for a guarantee where the bounding chain stalls."""

import math
from collections.abc import Iterator

import numpy as np

from isampler.graphs.model import Model
from isampler.graphs.submodel import Submodel
from isampler.jit.ops import LANES
from isampler.methods.base import CandidatePlan, Method, NotApplicable, PlanningContext, ResourceLimits, Task
from isampler.runtime.cost_model import (
    MAX_EXACT_SECONDS,
    MAX_ONLY_METHOD_SECONDS,
    MAX_PROOF_SECONDS,
    PILOT_BUDGET_FRACTION,
    Cost,
)
lazy from isampler.graphs.components import label_components
lazy from isampler.graphs.expansion import has_high_expansion
lazy from isampler.mcmc.coalescence_test import is_known_to_stall
lazy from isampler.methods.relaxation import cost_functions
lazy from isampler.methods.relaxation.solver import BoundsOnlySolver, RelaxationPilot
lazy from isampler.runtime.number_format import format_duration

MAX_GROUP_COUNT = 16  # gaps add, so each of the largest components is relaxed by itself
MIN_SHARE = 0.05  # of the budgets, for a small group
MIN_EPS = 1e-4  # the subtasks need a fraction of it
MIN_LANE_SECONDS = 1e-6  # of a proof, for each unit of exp(gap)
NO_RELAXATION_REASON = "edge relaxation leaves too wide a gap"


class RelaxationMethod(Method):
    """Deletes edges until the bounding chain coalesces, and tests them on samples of the rest."""

    name = "relaxed"
    goals = {"log count": "proven", "samples": "exact"}
    uses_reductions = True

    def estimate_cost(self, model: Model, task: Task) -> Cost:
        return Cost(math.inf)  # unknown without a search; it neither precedes nor limits another method

    def propose_plans(
        self, submodel: Submodel, task: Task, limits: ResourceLimits, planning: PlanningContext
    ) -> Iterator[CandidatePlan | NotApplicable]:
        cache = planning.get_cache(submodel)
        if math.isfinite(limits.max_seconds) and not (
            is_known_to_stall(cache)
            and (limits.max_seconds <= MAX_EXACT_SECONDS or has_high_expansion(submodel.model.graph))
        ):  # a method that was deferred is likely to succeed, and sooner than its limit suggests
            yield NotApplicable("", math.inf)
            return
        for group in _split_components(submodel):
            share = max(len(group) / len(submodel), MIN_SHARE)
            max_seconds = share * cost_functions.get_search_budget(planning.context.time_limit)
            if (
                reason := cost_functions.check_search_limits(group.model, max_seconds, limits.max_bytes)
            ) and len(group) == len(submodel):
                yield NotApplicable(reason)
                return
            pilot = RelaxationPilot(group.model, limits.max_bytes, planning)
            own_limits = limits._replace(max_seconds=share * limits.max_seconds)
            reply = self._propose_proof(group, pilot, task, own_limits, max_seconds)
            yield reply
            if isinstance(reply, NotApplicable) and task.goal == "log count":
                solver = BoundsOnlySolver(pilot, share, limits.is_only_method)
                yield CandidatePlan(self.name, group, "unproven", Cost(2 * max_seconds), solver, reply.reason)

    def _propose_proof(
        self,
        group: Submodel,
        pilot: RelaxationPilot,
        task: Task,
        limits: ResourceLimits,
        search_seconds: float,
    ) -> CandidatePlan | NotApplicable:
        context, is_count = pilot.planning.context, task.goal == "log count"
        if is_count and task.eps < MIN_EPS:
            return NotApplicable(f"edge relaxation needs `eps` of at least {MIN_EPS}")
        budget = MAX_ONLY_METHOD_SECONDS if limits.is_only_method else MAX_PROOF_SECONDS
        if not is_count and task.sample_count <= LANES:  # a nominal count: the caller may draw far fewer
            budget = max(budget, cost_functions.MAX_SAMPLE_SECONDS * task.sample_count)
        if math.isfinite(context.time_limit):
            budget = max(budget, cost_functions.TIME_LIMIT_PROOF_FACTOR * context.time_limit)
        max_seconds = min(limits.max_seconds, budget)
        search_seconds = min(search_seconds, PILOT_BUDGET_FRACTION * limits.max_seconds)
        if not (solver := pilot.find_solver(math.log(max_seconds / MIN_LANE_SECONDS), search_seconds)):
            return NotApplicable(NO_RELAXATION_REASON, math.inf)
        if is_count:
            cost = solver.plan_proof(task.eps, task.delta)[2]
        else:
            cost = Cost(
                solver.create_sampler(context).seconds_per_sample * task.sample_count, 1.0, task.sample_count
            )
        if cost.seconds <= max_seconds:
            return CandidatePlan(self.name, group, self.goals[task.goal], cost, solver)
        amount = "" if is_count else f" for {task.sample_count} samples"
        reason = f"edge relaxation would take about {format_duration(cost.seconds)} on one thread{amount}"
        return NotApplicable(reason, cost.seconds if cost.seconds <= budget else None)


def _split_components(submodel: Submodel) -> list[Submodel]:
    """Return the largest components one by one, and the others together."""
    labels = label_components(submodel.model.graph)
    ranks = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))
    groups = ranks[labels].clip(max=MAX_GROUP_COUNT - 1)
    return [submodel.select_vertices(groups == group) for group in np.unique(groups)]
