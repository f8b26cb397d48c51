"""The stages of a fit: decide feasibility, approach the targets, and verify the error."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from isampler.analysis.fit import feasibility, infeasibility
from isampler.analysis.fit.exact import ExactFitter
from isampler.analysis.fit.kikuchi import KikuchiApproximation
from isampler.analysis.fit.state import FitState, Targets
from isampler.analysis.fit.stochastic_approximation import AdaptiveChains
from isampler.analysis.fit.verification import FitVerifier, predict_sample_count
from isampler.arrays import Array
from isampler.errors import UnprovenError
from isampler.graphs.model import Model
from isampler.jit.ops import LANES
from isampler.methods.base import Goal, Task
from isampler.methods.registry import METHODS
from isampler.planner.execution import Plan
from isampler.planner.selection import Planner
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext
from isampler.runtime.cost_model import BIASED_DRAW_SECONDS, GLAUBER_VERTEX_SECONDS
lazy from isampler.analysis.estimation.budget import limit_planner
lazy from isampler.analysis.estimation.marginals import estimate_checked_marginals

MAX_CHEAP_STEP_SECONDS = 0.1  # predicted, for exact steps that need no warm start or proof of feasibility
MAX_FEASIBILITY_VERTEX_COUNT = 200  # a larger core is examined locally before any such step
MAX_CERTIFICATE_SECONDS = 1.0  # predicted, for the exact count behind one infeasibility certificate
# Above this fugacity the chains mix slowly, so they run only if an exact sample costs that many sweeps.
MAX_CHAIN_FUGACITY, MAX_SWEEPS_PER_SAMPLE = 4.0, 300
WARM_START_EPS = 0.005  # for the chains, unless samples or estimates will check their result
MAX_SCHEDULE_ATTEMPT_COUNT = 3
MAX_ROUND_COUNT, MAX_STALLED_ROUND_COUNT, MAX_RESIDUAL_RATIO = 30, 6, 0.9
MAX_START_RESIDUAL = 0.02  # chains that end further from the targets did not mix
CONGESTED_FUGACITIES = (1.0, 2.0, 4.0, 16.0)  # thresholds, each tried if the previous region is too large
MAX_LOG_STEP, MIN_GAIN = 2.0, 0.25
MAX_ESTIMATE_COUNT, ESTIMATE_EPS_FRACTION, STDERRS_PER_RADIUS = 4, 0.5, 2
CHAIN_TIME_FRACTION = 0.2  # of the remaining time, where an estimate may follow; the last stage can double it
IMPRECISE_REASON = "the fit did not come within `eps` of the targets"


@dataclass(eq=False)
class Fitter:
    """Updates `state` in place, so that an interrupted fit keeps its best iterate.

    `fugacities` is the next iterate, and `core` holds the targets that are not yet proven feasible.
    """

    state: FitState
    eps: float
    delta: float
    is_best_effort: bool
    planner: Planner
    context: ExecutionContext

    def __post_init__(self) -> None:
        self.targets = self.core = self.state.targets
        self.kikuchi = self.context.run_job(lambda _: KikuchiApproximation(self.targets))
        self.fugacities = self.context.run_job(lambda _: self.kikuchi.compute_fugacities())
        self.state.record_fugacities(self.fugacities)
        self.gain, self.residuals = 1.0, np.zeros(np.count_nonzero(self.targets.is_fitted))

    def fit_targets(self) -> None:
        """Raise InfeasibleTargetsError or UnprovenError, unless the targets are feasible and met."""
        state, context = self.state, self.context
        self.core = context.run_job(lambda _: feasibility.find_core(self.targets))
        self._apply_schedule(None)
        infeasibility.check_clique_constraints(self.core, context)
        if is_core_large := np.count_nonzero(self.core.is_fitted) > MAX_FEASIBILITY_VERTEX_COUNT:
            self._examine_core()
        plan = self._make_plan(None)
        if _is_cheap(plan):
            self._fit_exactly(plan)
        else:
            if not is_core_large:
                self._examine_core()
            self._fit_with_chains(plan)
        if not state.is_feasible.all():
            self._check_divergence()
            if not is_core_large:
                self._examine_core()
        if not state.is_feasible.all():
            raise UnprovenError("the targets may lie on or outside the boundary of the feasible region")
        if not (state.errors <= self.eps).all():
            raise UnprovenError(IMPRECISE_REASON)

    def _fit_with_chains(self, plan: Plan) -> None:
        """Decide the remaining core with the chains' states and fugacities, and then fit in rounds."""
        if self.state.is_feasible.all() and self._correct_congested_region():
            plan = self._make_plan(plan)
        chains = AdaptiveChains(self.targets, self.fugacities, self.context)
        if self.state.is_feasible.all() and _needs_chains(plan):
            plan = self._run_chains(chains, plan, MAX_START_RESIDUAL if plan.reduced else WARM_START_EPS)
        for _ in range(MAX_SCHEDULE_ATTEMPT_COUNT):
            if self.state.is_feasible.all():
                break
            plan = self._run_chains(chains, plan, math.inf)
            slot_count = feasibility.choose_slot_count(len(self.fugacities))
            self._apply_schedule(self.context.run_job(partial(chains.draw_schedule, slot_count)))
            self._check_divergence()
            self._fit_exactly(plan)
            if not plan.reduced and not plan.reason:
                return
        if self.state.is_feasible.all():
            self._fit_in_rounds(plan, chains)

    def _correct_congested_region(self) -> bool:
        """Remove the error that the Kikuchi fugacities have on the subgraph around the largest of them.

        That error comes from chordless cycles of nearly full cliques, and the subgraph has a small treewidth.
        Return False if there is no such subgraph with cheap exact marginals.
        """
        planner = replace(self._get_exact_planner("marginals"), max_seconds=MAX_CHEAP_STEP_SECONDS)
        is_fitted = self.targets.is_fitted
        for threshold in CONGESTED_FUGACITIES:
            is_near = self.targets.sum_neighborhoods(1.0 * (is_fitted & (self.fugacities > threshold))) > 0
            if not 0 < len(indices := np.flatnonzero(is_near & is_fitted)) <= len(is_near) / 2:
                continue
            state = FitState(self.targets.select_vertices(indices))
            start = self.context.run_job(partial(_compute_kikuchi_fugacities, state.targets))
            model = Model(state.targets.graph, np.log(start))
            if _is_cheap(plan := planner.make_plan(model, Task("marginals"), self.context)):
                state.is_feasible[:] = True
                ExactFitter(state, plan, planner, self.context).minimize_error(self.eps / 10)
                log_fugacities = np.log(self.fugacities)
                log_fugacities[indices] += np.log(state.fugacities) - model.log_weights
                self.fugacities = self.targets.round_fugacities(log_fugacities[is_fitted])
                return True
        return False

    def _fit_in_rounds(self, plan: Plan, chains: AdaptiveChains) -> None:
        """Alternate verification with Newton steps. If those stall, try the chains, unless they did worse."""
        verifier = FitVerifier(self.state, self.eps, self.delta, self.context)
        residual, stalled_count = math.inf, 0
        for _ in range(MAX_ROUND_COUNT):
            self._fit_exactly(plan)
            if plan.reason:
                raise UnprovenError(self._fit_by_estimates(plan) if self.is_best_effort else plan.reason)
            if not plan.reduced:
                return
            residuals = verifier.verify_marginals(plan, self.fugacities)
            previous_residual, residual = residual, np.abs(residuals.values).max()
            has_stalled = residual > MAX_RESIDUAL_RATIO * previous_residual
            stalled_count += has_stalled
            if (self.state.errors <= self.eps).all() or stalled_count == MAX_STALLED_ROUND_COUNT:
                return
            self._take_newton_step(residuals.indices, residuals.values)
            if has_stalled and stalled_count > 1 and residuals.is_significant:
                plan = self._run_chains(chains, plan, residual / 4)
            else:
                plan = self._make_plan(plan)

    def _fit_by_estimates(self, plan: Plan) -> str:
        """Alternate checked estimates with Newton steps, and return the reason why the fit is unproven."""
        state, indices = (
            self.state,
            (plan.reduced.submodel if plan.reduced else plan.unassigned).vertex_indices,
        )
        targets, best_error = self.targets.select_vertices(indices), math.inf
        for _ in range(MAX_ESTIMATE_COUNT):
            model = Model(targets.graph, np.log(self.fugacities[indices]))
            eps = ESTIMATE_EPS_FRACTION * self.eps
            estimate = estimate_checked_marginals(model, eps, self.planner.max_bytes, self.context)
            if estimate.failure:
                state.diagnostics = state.diagnostics or estimate.diagnostics
                return f"{plan.reason}; {estimate.failure}"
            values, radii = estimate.values, STDERRS_PER_RADIUS * estimate.stderrs
            if (error := targets.bound_errors(values - radii, values + radii).max()) < best_error:
                state.record_marginals(
                    indices, self.fugacities[indices], (values, values - radii, values + radii)
                )
                state.stderrs, state.sample_count, best_error = np.zeros(len(self.fugacities)), 0, error
                state.stderrs[indices], state.diagnostics = estimate.stderrs, estimate.diagnostics
            if (state.errors <= self.eps).all():
                return plan.reason
            if radii[targets.is_fitted].max(initial=0) > self.eps:  # no step can bring the error within ε
                break
            self._take_newton_step(indices, targets.values - values)
        return f"{plan.reason}; {IMPRECISE_REASON}"

    def _take_newton_step(self, indices: Array, residuals: Array) -> None:
        """The gain is a secant estimate from the largest residuals. It damps overshoot and noise."""
        is_fitted, values = self.targets.is_fitted, np.zeros(len(self.fugacities))
        values[indices] = residuals
        values = values[is_fitted]
        previous = self.residuals * (np.abs(values) >= np.abs(values).max(initial=0) / 2)
        ratio = np.clip(values @ previous / (previous @ previous + 1e-300), -1, 0.5)
        self.gain, self.residuals = np.clip(self.gain / (1 - ratio), MIN_GAIN, 1), values
        step = self.gain * self.context.run_job(lambda _: self.kikuchi.compute_newton_step(values))
        log_fugacities = np.log(self.fugacities[is_fitted]) + step.clip(-MAX_LOG_STEP, MAX_LOG_STEP)
        self.fugacities = self.targets.round_fugacities(log_fugacities)

    def _run_chains(self, chains: AdaptiveChains, plan: Plan, max_residual: float) -> Plan:
        """Adopt the chains' fugacities if their own marginals are within `max_residual` of the targets."""
        needs_precision = self.is_best_effort if plan.reason else plan.reduced
        eps = self.eps if needs_precision else max(self.eps, WARM_START_EPS)
        max_seconds = CHAIN_TIME_FRACTION * self.context.remaining_seconds if plan.reason else math.inf
        fugacities = chains.adapt_fugacities(eps, max_seconds)
        if chains.residual <= max_residual:
            self.fugacities = fugacities
        if np.isnan(self.state.marginals).all():
            self.state.record_fugacities(self.fugacities)
        return self._make_plan(plan)

    def _fit_exactly(self, plan: Plan) -> None:
        if plan.candidates:
            methods = [method for method in self.planner.methods if not method.uses_reductions]
            fitter = ExactFitter(self.state, plan, replace(self.planner, methods=methods), self.context)
            fitter.minimize_error(self.eps)
            self.fugacities[fitter.indices] = self.state.fugacities[fitter.indices]
        if not plan.reduced:
            self.state.sample_count = 0

    def _make_plan(self, previous: Plan | None) -> Plan:
        model = Model(self.targets.graph, np.log(self.fugacities))
        sample_count = predict_sample_count(self.targets, model, self.eps, self.delta)
        task = Task("marginals", self.eps, self.delta, sample_count)
        has_deadline = self.is_best_effort and math.isfinite(self.context.time_limit)
        planner = limit_planner(self.planner, model, self.context) if has_deadline else self.planner
        return planner.make_plan(model, task, self.context, previous)

    def _apply_schedule(self, schedule: Array | None) -> None:
        self._shrink_core(
            self.context.run_job(lambda _: feasibility.prove_feasible_by_schedule(self.core, schedule))
        )

    def _examine_core(self) -> None:
        """Try longest-queue-first scheduling, and seek a local certificate where it fails."""
        if not self.state.is_feasible.all():
            self.context.report_progress("checking feasibility")
            ratios = self.context.run_job(partial(feasibility.schedule_longest_queues, self.core))
            self._shrink_core(feasibility.select_satisfied_components(self.core, ratios > 1))
            infeasibility.check_local_constraints(self.core, ratios, self.context)

    def _shrink_core(self, is_feasible: Array) -> None:
        self.core = self.core.restrict_to(~is_feasible & ~self.state.is_feasible)
        self.state.is_feasible |= feasibility.select_satisfied_components(self.targets, ~self.core.is_fitted)

    def _check_divergence(self) -> None:
        fugacities = np.where(self.state.is_feasible, 1, self.fugacities)
        infeasibility.check_divergent_fugacities(self.core, fugacities, self._bound_log_count)

    def _get_exact_planner(self, goal: Goal) -> Planner:
        return replace(self.planner, methods=[each for each in METHODS if each.goals.get(goal) == "exact"])

    def _bound_log_count(self, model: Model) -> float:
        """Return a deterministic upper bound on ln Z, or infinity if an exact count is too expensive."""
        plan = self._get_exact_planner("log count").make_plan(model, Task("log count"), self.context)
        if not plan.is_exact or plan.predicted_seconds > MAX_CERTIFICATE_SECONDS:
            return math.inf
        return min(bounds.upper for bounds in plan.iter_bounds(plan.task.eps, plan.task.delta, self.context))


def _needs_chains(plan: Plan) -> bool:
    """Return True if Glauber dynamics is predicted to approach the targets faster than `plan` does."""
    sweep_seconds = (GLAUBER_VERTEX_SECONDS + BIASED_DRAW_SECONDS) * len(plan.model.log_weights) / LANES
    if plan.reason or plan.predicted_seconds > MAX_SWEEPS_PER_SAMPLE * sweep_seconds * plan.task.sample_count:
        return True
    return bool(plan.reduced and plan.model.log_weights.max() <= math.log(MAX_CHAIN_FUGACITY))


def _is_cheap(plan: Plan) -> bool:
    return plan.is_exact and not plan.reduced and plan.predicted_seconds <= MAX_CHEAP_STEP_SECONDS


def _compute_kikuchi_fugacities(targets: Targets, _: CancellationToken) -> Array:
    return KikuchiApproximation(targets).compute_fugacities()
