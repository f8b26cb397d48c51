"""Selecting truncated elimination's strategy for each group of components.

A count's upper bound is deterministic, or comes from the bounded weights W ≤ U of the proposal's draws, or
from the reciprocal weights 1/W of the bounding chain's exact samples. Only the last needs the chain to
coalesce, and that pilot is expensive, so it runs only if the strategy is forecast to be the cheapest. Samples
come from rejection. All times are predicted seconds.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from isampler.graphs.expansion import has_high_expansion
from isampler.graphs.submodel import Submodel
from isampler.mcmc.coalescence_test import STALLED_REASON, check_coalescence, is_known_to_stall
from isampler.methods.base import CandidatePlan, NotApplicable, Solver, get_word_count
from isampler.methods.truncated.cost_functions import CountCostModel, predict_rejection_time
from isampler.methods.truncated.counting import MEMORY_REASON, SMALL_EPS_REASON, BoundingChainSampler
from isampler.methods.truncated.ordered_model import OrderedModel
from isampler.methods.truncated.pilot_runs import (
    LOW_VARIANCE_LEVELS,
    CostFunction,
    LevelChoice,
)
from isampler.methods.truncated.solvers import GuaranteedCountSolver, RejectionSolver, Request, UnprovenSolver
from isampler.results import Guarantee
from isampler.runtime import cost_model
from isampler.runtime.cost_model import Cost

Replies = Iterator[CandidatePlan | NotApplicable]

MIN_SEPARATE_FRACTION, MIN_SEPARATE_VERTEX_COUNT = 1 / 16, 100  # for a component to form its own group
SPLIT_GROUP_COUNT = 8  # small components that are too expensive together are split into this many groups
MIN_BUDGET_FRACTION = 0.05  # of the limits, for a group of any size
FULL_GRAPH_SWEEP_FACTOR = 1.4  # the full graph's coalescence time over that of its patches
MAX_PLANNING_FRACTION = 0.7  # of the time limit, for a large graph's pass and its pilot
SUNK_COST_FACTOR = 4  # after the full pass, a candidate may exceed its time budget by this factor
SLOW_CHAIN_FACTOR = 10  # the alternatives need the same chain, so a slow one may exceed the budget by this
COARSE_EPS = 0.1  # `eps` is blamed for a failure only if a proof is feasible at this value
LARGE_GAP_REASON = "truncated elimination is too inaccurate on this graph"
SLOW_REASON = "truncated elimination is slower than another method"
TIME_LIMIT_REASON = "`time_limit` is too short for a proof by truncated elimination"


def propose_for_components(request: Request, submodel: Submodel, is_stalled: bool = False) -> Replies:
    """Yield replies for each large component, and for the small ones together.

    `is_stalled` states that the bounding chain coalesces on no component of `submodel`.
    """
    is_stalled = is_stalled or is_known_to_stall(request.planning.get_cache(submodel))
    fraction = max(len(submodel) / request.vertex_count, MIN_BUDGET_FRACTION)
    ordered = OrderedModel.from_submodel(submodel, int(request.limits.max_bytes * fraction), request.planning)
    starts, sizes = ordered.component_starts, np.diff(ordered.component_starts, append=len(submodel))
    is_large = sizes >= max(MIN_SEPARATE_FRACTION * len(submodel), MIN_SEPARATE_VERTEX_COUNT)
    if ordered.is_connected or not is_large.any():
        yield from StrategySelector(request, submodel, ordered, is_stalled, fraction).propose_plans()
        return
    components = [ordered.order[starts[index] :][: sizes[index]] for index in np.flatnonzero(is_large)]
    groups = [submodel.select_vertices(np.sort(vertex_indices)) for vertex_indices in components]
    for group in filter(len, [*groups, submodel.remove_submodels(groups)]):
        yield from propose_for_components(request, group, is_stalled)


class StrategySelector:
    """Selects the strategy for one component, or for many small ones, within `fraction` of the limits."""

    def __init__(
        self, request: Request, submodel: Submodel, ordered: OrderedModel, is_stalled: bool, fraction: float
    ) -> None:
        self.request, self.submodel, self.ordered, self.is_stalled = request, submodel, ordered, is_stalled
        self.method, self.task, limits, self.planning, _ = request
        self.limits, self.context = limits, self.planning.context
        self.fraction, self.is_sampling = fraction, self.task.goal == "samples"
        self.choices: list[LevelChoice] = []  # that of the reciprocal weights first, if they were considered
        estimate = self.method.estimate_cost(submodel.model, self.task).seconds
        base = cost_model.MAX_ONLY_METHOD_SECONDS if limits.is_only_method else cost_model.MAX_PROOF_SECONDS
        self.alternative_seconds = fraction * self.limits.max_seconds
        self.max_proof_seconds = fraction * base + cost_model.MAX_COST_ESTIMATE_FACTOR * estimate
        self.max_seconds = min(self.alternative_seconds, self.max_proof_seconds)
        if not ordered.is_connected:
            size_seconds = cost_model.JOINT_GROUP_VERTEX_SECONDS * len(submodel) + 4 * estimate
            self.max_seconds = min(self.max_seconds, cost_model.JOINT_GROUP_SECONDS + size_seconds)
        budget = cost_model.PILOT_BUDGET_FRACTION * self.alternative_seconds
        budget = min(budget + cost_model.TRUNCATED_STARTUP_SECONDS, self.context.time_limit / 3)
        self.pilot_budget_seconds = ordered.patch_runner.spent_seconds + budget

    def propose_plans(self) -> Replies:
        is_only_method, has_alternative = self.limits.is_only_method, math.isfinite(self.alternative_seconds)
        if has_alternative and self.ordered.has_high_variance(self.context):
            yield NotApplicable(SLOW_REASON, self.max_proof_seconds)
            return
        if self.is_stalled and not (is_only_method or has_alternative) and self._is_far_from_planar():
            yield from self._propose_fallbacks()
            return
        if not self.is_stalled and (is_only_method or not self.is_sampling):
            chain_seconds = self._forecast_chain_seconds()
            if self.is_sampling:
                seconds = chain_seconds * get_word_count(self.task.sample_count)
            else:
                seconds = self._select_reciprocal_level(chain_seconds).predicted_seconds
            if seconds <= self.max_seconds:
                yield from self._compare_with_chain(seconds, chain_seconds)
                return
        candidate = self._propose_without_chain(self.max_seconds)
        yield from [candidate] if candidate else self._propose_fallbacks()

    def _is_far_from_planar(self) -> bool:
        is_expander = self.ordered.is_connected and has_high_expansion(self.submodel.model.graph)
        return is_expander and self.ordered.has_high_variance(self.context)

    def _forecast_chain_seconds(self) -> float:
        """Return the time of a batch of exact samples. For a large graph, run a pilot on its patches."""
        if not (self.ordered.is_large and self.ordered.is_connected):
            return cost_model.TYPICAL_COALESCENCE_VERTEX_SECONDS * len(self.submodel)
        runner = self.ordered.patch_runner
        report = check_coalescence(Submodel.from_model(runner.model), {}, self.context)
        if not report or not report.chain or len(report.stalled):
            return math.inf
        return FULL_GRAPH_SWEEP_FACTOR * runner.scale * report.chain.sweep_count * report.chain.sweep_seconds

    def _compare_with_chain(self, seconds: float, chain_seconds: float) -> Replies:
        """Run the chain's pilot, unless a strategy without the chain beats its forecast of `seconds`."""
        pilot = self.choices[0].pilot if self.ordered.is_large and not self.is_sampling else None
        max_planning_seconds = MAX_PLANNING_FRACTION * self.context.time_limit
        if pilot and pilot.pass_seconds + pilot.batch_seconds > max_planning_seconds:
            # An interrupted pass leaves no bounds. "proven" keeps the slower alternatives from running.
            solver = UnprovenSolver(self.ordered, True, TIME_LIMIT_REASON)
            yield self._create_candidate("proven", Cost(seconds), solver)
            return
        seconds += max(2 * chain_seconds, cost_model.TRUNCATED_STARTUP_SECONDS)  # for the chain's pilot
        candidate = self._propose_without_chain(min(self.max_seconds, seconds))
        yield from [candidate] if candidate else self._run_chain_pilot(self.choices[-1].min_seconds / 2)

    def _run_chain_pilot(self, seconds: float) -> Replies:
        """Check coalescence. If that takes more than `seconds`, first retry the other strategies."""
        submodel, ordered = self.submodel, self.ordered
        max_seconds = SLOW_CHAIN_FACTOR * self.alternative_seconds
        chain_submodel = Submodel.from_model(ordered.model) if ordered.is_large else submodel
        cache = self.planning.get_cache(chain_submodel)
        report = check_coalescence(chain_submodel, cache, self.context, min(seconds, max_seconds))
        if not report:
            candidate = self._propose_without_chain(min(self.max_seconds, 4 * SLOW_CHAIN_FACTOR * seconds))
            if candidate or seconds >= max_seconds:
                yield candidate or NotApplicable(SLOW_REASON, max_seconds)
            else:
                yield from self._run_chain_pilot(math.inf)
        elif report.chain and not len(report.stalled):
            order, sweep_count = slice(None) if ordered.is_large else ordered.order, report.chain.sweep_count
            sampler = BoundingChainSampler(chain_submodel.model, report.chain, order, sweep_count)
            yield from self._propose_with_chain(sampler)
        else:
            stalled = report.stalled
            if ordered.is_large:
                stalled = submodel.select_vertices(np.sort(ordered.order[stalled.vertex_indices]))
            yield from propose_for_components(self.request, stalled, is_stalled=True)
            if report.chain:
                yield from propose_for_components(self.request, submodel.remove_submodels([stalled]))

    def _propose_with_chain(self, sampler: BoundingChainSampler) -> Replies:
        """Select the cheapest strategy, given the chain's coalescence time."""
        chain_seconds = sampler.extend_sweeps(self.task.eps).batch_seconds
        self.pilot_budget_seconds += chain_seconds
        batch_count = get_word_count(self.task.sample_count) if self.is_sampling else 1
        if candidate := self._propose_without_chain(min(self.max_seconds, batch_count * chain_seconds)):
            yield candidate
        elif self.is_sampling:
            yield self.planning.plan_subtask(self.submodel, self.task, self.limits)
        else:
            self.max_seconds += SLOW_CHAIN_FACTOR * chain_seconds
            self.max_proof_seconds += cost_model.MAX_COST_ESTIMATE_FACTOR * chain_seconds
            choice = self._select_reciprocal_level(chain_seconds)
            candidate = self._propose_without_chain(min(self.max_seconds, choice.predicted_seconds))
            candidate = candidate or self._confirm_choice(choice, self.max_seconds, sampler, chain_seconds)
            yield from [candidate] if candidate else self._propose_fallbacks()

    def _get_cost_function(self, chain_seconds: float = math.inf) -> CostFunction:
        if self.is_sampling:
            return partial(predict_rejection_time, self.task.sample_count, len(self.submodel))
        return CountCostModel.from_model(self.ordered.model, self.task.eps, self.task.delta, chain_seconds)

    def _select_reciprocal_level(self, chain_seconds: float) -> LevelChoice:
        costs, limits = self._get_cost_function(chain_seconds), (self.max_seconds, self.pilot_budget_seconds)
        runner = self.ordered.patch_runner
        choice = runner.search_levels(LOW_VARIANCE_LEVELS, costs, LevelChoice(), *limits, self.context)
        self.choices = [choice]
        return choice

    def _propose_without_chain(self, max_seconds: float) -> CandidatePlan | None:
        limits = max_seconds, self.pilot_budget_seconds
        self.choices.append(self.ordered.select_level(self._get_cost_function(), *limits, self.context))
        return self._confirm_choice(self.choices[-1], max_seconds)

    def _confirm_choice(
        self,
        choice: LevelChoice,
        max_seconds: float,
        sampler: BoundingChainSampler | None = None,
        chain_seconds: float = math.inf,
    ) -> CandidatePlan | None:
        """Return a candidate if `choice` takes at most `max_seconds` and a full pass confirms it."""
        if not choice.pilot or choice.predicted_seconds > max_seconds:
            return None
        if not (sampler or self.is_sampling) and choice.pilot.pass_seconds > self.context.time_limit:
            return None  # a coarser pass at least gives bounds
        max_seconds = min(SUNK_COST_FACTOR * max_seconds, self.max_proof_seconds)
        costs = self._get_cost_function(chain_seconds)
        choice = self.ordered.confirm_level(choice, costs, max_seconds, self.context)
        if not (pilot := choice.pilot) or choice.predicted_seconds > max_seconds:
            self.choices = [choice]
            return None
        # The pass has one task for each strip, and the rest one for each batch, or more.
        job_count = costs(pilot) / (pilot.batch_seconds + (chain_seconds / 2 if sampler else 0))
        strip_count, seconds = len(self.ordered.full_runner.strips), choice.predicted_seconds
        cost = Cost(seconds, 1.0 if strip_count > 1 else costs(pilot) / seconds, max(job_count, strip_count))
        if self.is_sampling:
            return self._create_candidate("exact", cost, RejectionSolver(self.ordered, pilot))
        solver = GuaranteedCountSolver(self.ordered, pilot, sampler, self.max_proof_seconds, self.request)
        return self._create_candidate("proven", cost, solver)

    def _propose_fallbacks(self) -> Replies:
        """Defer to a faster method, split the group, or propose a candidate without a guarantee."""
        starts = self.ordered.component_starts
        self.ordered.full_runner.release_proposal()
        if self.alternative_seconds <= self.max_seconds:
            yield NotApplicable(SLOW_REASON, min(choice.min_seconds for choice in self.choices))
        elif len(starts) > 1:
            cuts = starts[np.unique(np.arange(1, SPLIT_GROUP_COUNT) * len(starts) // SPLIT_GROUP_COUNT)]
            for vertex_indices in filter(len, np.split(self.ordered.order, cuts)):
                group = self.submodel.select_vertices(np.sort(vertex_indices))
                yield from propose_for_components(self.request, group, self.is_stalled)
        elif math.isfinite(self.limits.max_seconds):
            yield NotApplicable(LARGE_GAP_REASON, math.inf)
        elif self.is_sampling:
            yield NotApplicable(self._explain_failure())
        else:
            cost = Cost(cost_model.UNPROVEN_BOUNDS_SECONDS * self.fraction)
            solver = UnprovenSolver(self.ordered, self.limits.is_only_method)
            yield self._create_candidate("unproven", cost, solver, self._explain_failure())

    def _explain_failure(self) -> str:
        """Return the reason. It names a parameter only if the pilots show that another value would help."""
        if self.ordered.exceeds_memory_limit:
            return MEMORY_REASON
        is_feasible = any(choice.min_seconds <= self.max_seconds for choice in self.choices)
        if is_feasible and math.isfinite(self.context.time_limit):
            return TIME_LIMIT_REASON
        if self.task.eps < COARSE_EPS and not self.is_sampling:
            costs = CountCostModel.from_model(self.ordered.model, COARSE_EPS, self.task.delta, math.inf)
            if any(costs(pilot) <= self.max_seconds for pilot in self.ordered.patch_runner.results.values()):
                return SMALL_EPS_REASON
        reason = LARGE_GAP_REASON
        return f"{STALLED_REASON}; {reason}" if self.is_stalled and self.limits.is_only_method else reason

    def _create_candidate(
        self, guarantee: Guarantee, cost: Cost, solver: Solver, reason: str = ""
    ) -> CandidatePlan:
        return CandidatePlan(self.method.name, self.submodel, guarantee, cost, solver, reason)
