"""Assigning a model's components to methods.

The methods propose plans in order of their cost estimates, and each must beat the best remaining alternative.
Those that declined because of cost are then asked again, cheapest first, without a time limit. Every choice
depends on predicted costs and seeded pilots, not on the clock or the thread count, so a seed fixes the plan.
"""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from isampler.graphs.graph import ComplementGraph
from isampler.graphs.model import Model
from isampler.graphs.submodel import Submodel
from isampler.methods.base import CandidatePlan, Goal, Method, NotApplicable, ResourceLimits, Task
from isampler.methods.registry import METHODS
from isampler.planner import precompilation
from isampler.planner.execution import Plan, ReducedModel
from isampler.results import Guarantee
from isampler.runtime.context import ExecutionContext
from isampler.runtime.cost_model import CHEAP_EXACT_SECONDS, Cost
lazy from isampler.graphs.reductions import reduce_model

logger = logging.getLogger("isampler.planner")

PRECOMPILED_METHOD_COUNT = 2  # the methods after these are seldom needed

# The goal on the reduced model. Reductions preserve Z and lift samples, but lose digits, sizes and marginals.
REDUCED_GOALS: dict[Goal, Goal] = {
    "count": "log count",
    "log count": "log count",
    "samples": "samples",
    "marginals": "samples",
    "moments": "samples",
}


@dataclass(frozen=True, eq=False)
class Planner:
    """Plans tasks with `methods`. Its plans share the pilot results in `caches`."""

    methods: Sequence[Method]
    max_bytes: int
    caches: WeakKeyDictionary[Any, dict[Any, Any]] = field(default_factory=WeakKeyDictionary)
    callers: tuple[Method, ...] = ()  # the methods whose subtask this planner plans
    max_seconds: float = math.inf  # for that subtask

    def make_plan(
        self, model: Model, task: Task, context: ExecutionContext, previous: Plan | None = None
    ) -> Plan:
        """Return a plan, reusing the candidates or the reduction of `previous` where that is valid."""
        selector = MethodSelector(self, Plan(model, task, Submodel.from_model(model)), context)
        plan = (previous and selector.reuse_plan(previous)) or selector.select_methods()
        if logger.isEnabledFor(logging.INFO):
            outcome = f"unproven: {plan.reason}" if plan.reason else "with a guarantee"
            logger.info("selected %s, %.3g s on one thread, %s", plan.method, plan.predicted_seconds, outcome)
        return plan


@dataclass(frozen=True, eq=False)
class MethodPlanningContext:
    """The `PlanningContext` of one method."""

    planner: Planner
    method: Method
    context: ExecutionContext

    def get_cache(self, owner: object) -> dict[Any, Any]:
        return self.planner.caches.setdefault(owner.model if isinstance(owner, Submodel) else owner, {})

    def plan_subtask(
        self, submodel: Submodel, task: Task, limits: ResourceLimits
    ) -> CandidatePlan | NotApplicable:
        logger.info("%s requests a subtask", self.method.name)
        callers = (*self.planner.callers, self.method)
        methods = [method for method in METHODS if method not in callers]
        planner = Planner(methods, limits.max_bytes, self.planner.caches, callers, limits.max_seconds)
        plan = planner.make_plan(submodel.model, task, self.context)
        if plan.reason and not plan.fallbacks:
            return NotApplicable(plan.reason)
        guarantee: Guarantee = "unproven" if plan.reason else "exact" if plan.is_exact else "proven"
        return CandidatePlan(
            plan.method, submodel, guarantee, Cost(plan.predicted_seconds), plan, plan.reason
        )


class MethodSelector:
    """Completes one plan."""

    def __init__(self, planner: Planner, plan: Plan, context: ExecutionContext) -> None:
        self.planner, self.plan, self.context = planner, plan, context
        model, task = plan.model, plan.task
        self.reduced_task = task._replace(goal=REDUCED_GOALS.get(task.goal, task.goal))
        is_reducible = task.goal in REDUCED_GOALS and not model.maximal
        logger.info(
            "planning %r for %d vertices, %d edges", task.goal, len(plan.unassigned), model.graph.edges
        )
        self.estimated_seconds: dict[Method, float] = {}
        for method in planner.methods:
            own_task = self.reduced_task if method.uses_reductions else task
            if own_task.goal in method.goals and (is_reducible or not method.uses_reductions):
                self.estimated_seconds[method] = seconds = method.estimate_cost(model, own_task).seconds
                logger.info("%s: cost estimate %.3g s", method.name, seconds)
        self.reasons: dict[Method, str] = {}
        self.previous_reduced: ReducedModel | None = None
        self.unproven_candidates: dict[Method, list[CandidatePlan]] = {}

    def select_methods(self) -> Plan:
        is_small = len(self.plan.unassigned) < precompilation.SUBGRAPH_VERTEX_COUNT
        if is_small or self.context.thread_count == 1 or isinstance(self.plan.model.graph, ComplementGraph):
            return self._ask_methods()
        methods = sorted(self.estimated_seconds, key=self.estimated_seconds.__getitem__)
        methods = [method for method in methods if method.uses_reductions][:PRECOMPILED_METHOD_COUNT]
        create_planning = partial(MethodPlanningContext, Planner([], precompilation.LIMITS.max_bytes))
        with precompilation.precompile_on_cache_miss(
            self.plan.model, self.reduced_task, methods, create_planning
        ):
            return self._ask_methods()

    def _ask_methods(self) -> Plan:
        """Ask each method, then those that deferred because of cost, and then collect the fallbacks."""
        pending, deferred = dict(self.estimated_seconds), dict[Method, float]()
        while pending and len(self.plan.unassigned):
            del pending[method := min(pending, key=pending.__getitem__)]
            limits = self._get_limits(method, min([*pending.values(), *deferred.values()], default=math.inf))
            seconds = self._assign_components(method, limits)
            if seconds is not None and limits.max_seconds < self.planner.max_seconds:
                deferred[method] = seconds
        for method in sorted(deferred, key=deferred.__getitem__):
            if len(self.plan.unassigned):
                self._assign_components(method, self._get_limits(method))
        self._collect_fallbacks()
        return self.plan

    def reuse_plan(self, previous: Plan) -> Plan | None:
        """Return the candidates of `previous` at the new weights, if they cover the unreduced graph."""
        model, self.previous_reduced = self.plan.model, previous.reduced
        if previous.reduced or len(previous.unassigned) or previous.task.goal != self.plan.task.goal:
            return None
        if not model.has_same_graph(previous.model):
            return None
        alternatives = [
            seconds for method, seconds in self.estimated_seconds.items() if method.uses_reductions
        ]
        max_seconds = max(min(alternatives, default=math.inf), CHEAP_EXACT_SECONDS)
        limits = ResourceLimits(max_seconds, self.planner.max_bytes)
        candidates = [
            candidate.solver.propose_reweighted_plan(candidate.submodel.replace_weights(model), limits)
            for candidate in previous.candidates
        ]
        if not all(candidates):
            return None
        self.plan.accept_candidates(list(filter(None, candidates)))
        return self.plan

    def _get_limits(self, method: Method, alternative_seconds: float = math.inf) -> ResourceLimits:
        if not method.uses_reductions and self.plan.task.goal != "samples":
            alternative_seconds = max(alternative_seconds, CHEAP_EXACT_SECONDS)
        is_only_method = len({each.name for each in self.estimated_seconds}) == 1 and not self.planner.callers
        max_seconds = min(alternative_seconds, self.planner.max_seconds)
        return ResourceLimits(max_seconds, self.planner.max_bytes, is_only_method)

    def _assign_components(self, method: Method, limits: ResourceLimits) -> float | None:
        """Accept the method's guaranteed candidates, and return its predicted seconds for the rest."""
        plan = self.plan
        if method.uses_reductions and not plan.reduced:
            self._reduce_model()
        elif (
            not method.uses_reductions
            and plan.reduced
            and not plan.reduced.candidates
            and plan.task != self.reduced_task
        ):
            # Only the unreduced components can give every digit.
            unreduced = plan.reduced.submodel
            candidates, seconds = self._collect_candidates(method, unreduced, plan.task, limits)
            if not len(unreduced.remove_submodels([candidate.submodel for candidate in candidates])):
                plan.reduced, plan.unassigned = None, unreduced
                plan.accept_candidates(candidates)
                return None
            if not candidates and len(plan.unassigned) == len(unreduced):
                return seconds  # the reduced model is no smaller
        if not len(plan.unassigned):
            return None
        task = self.reduced_task if plan.reduced else plan.task
        candidates, seconds = self._collect_candidates(method, plan.unassigned, task, limits)
        plan.accept_candidates(candidates)
        return seconds

    def _reduce_model(self) -> None:
        submodel, reduced = self.plan.unassigned, self.previous_reduced
        if not (
            reduced
            and reduced.submodel.parent_model is submodel.parent_model
            and np.array_equal(reduced.submodel.vertex_indices, submodel.vertex_indices)
        ):
            self.context.report_progress("reducing")
            reduction = self.context.run_job(lambda _: reduce_model(submodel.model))
            # An irreducible model stays the same object, so that it keeps its pilot results.
            is_smaller = len(reduction.vertex_indices) < len(submodel)
            model = reduction.reduced_model if is_smaller else submodel.model
            reduced = ReducedModel(submodel, reduction, Submodel.from_model(model))
        self.plan.reduced, self.plan.unassigned = replace(reduced, candidates=[]), reduced.reduced_submodel
        logger.info("reductions leave %d of %d vertices", len(self.plan.unassigned), len(submodel))

    def _collect_candidates(
        self, method: Method, submodel: Submodel, task: Task, limits: ResourceLimits
    ) -> tuple[list[CandidatePlan], float | None]:
        """Return the candidates that have a guarantee, and the least predicted seconds of the refusals."""
        if task.goal not in method.goals:
            return [], None
        planning = MethodPlanningContext(self.planner, method, self.context)
        replies = list(method.propose_plans(submodel, task, limits, planning))
        if logger.isEnabledFor(logging.INFO):
            for reply in replies:
                logger.info(
                    "%s, limit %.3g s: %s", method.name, limits.max_seconds, self._describe_reply(reply)
                )
        candidates = [reply for reply in replies if isinstance(reply, CandidatePlan)]
        self.unproven_candidates[method] = [each for each in candidates if each.guarantee == "unproven"]
        self.reasons[method] = next((reply.reason for reply in reversed(replies) if reply.reason), "")
        seconds = [reply.predicted_seconds for reply in replies if isinstance(reply, NotApplicable)]
        min_seconds = min((value for value in seconds if value is not None), default=None)
        return [each for each in candidates if each.guarantee != "unproven"], min_seconds

    def _describe_reply(self, reply: CandidatePlan | NotApplicable) -> str:
        if isinstance(reply, NotApplicable):
            return f"not applicable: {reply.reason}"
        worker_count = self.context.worker_count
        return (
            f"{reply.guarantee} candidate for {len(reply.submodel)} vertices, {reply.cost.seconds:.3g} s on "
            f"one thread and {reply.cost.predict_elapsed(worker_count):.3g} s on {worker_count}"
        )

    def _collect_fallbacks(self) -> None:
        """Collect each method's unproven candidates for `unassigned`, which may have shrunk since."""
        plan = self.plan
        methods = [method for method in self.estimated_seconds if self.unproven_candidates.get(method)]
        while len(plan.unassigned) and (stale := [each for each in methods if not self._has_fallback(each)]):
            self._assign_components(stale[0], self._get_limits(stale[0]))
            if not self._has_fallback(stale[0]):
                methods.remove(stale[0])
        if len(plan.unassigned):
            plan.fallbacks = [self.unproven_candidates[method] for method in methods]
            reasons = dict.fromkeys(filter(None, reversed(self.reasons.values())))
            plan.reason = "; ".join(reasons) or f"no method supports the goal {plan.task.goal!r}"

    def _has_fallback(self, method: Method) -> bool:
        """Return True if the method's unproven candidates partition `unassigned`."""
        submodels = [candidate.submodel for candidate in self.unproven_candidates[method]]
        unassigned = self.plan.unassigned
        return (
            all(submodel.parent_model is unassigned.parent_model for submodel in submodels)
            and sum(map(len, submodels)) == len(unassigned)
            and not len(unassigned.remove_submodels(submodels))
        )
