"""Fitting by L-BFGS on exact marginals, with one plan reweighted at every step."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from isampler.analysis.fit.feasibility import prove_feasible_by_margin
from isampler.analysis.fit.kikuchi import KikuchiApproximation
from isampler.analysis.fit.lbfgs import Operator, iter_lbfgs_points
from isampler.analysis.fit.state import MAX_LOG_FUGACITY, FitState
from isampler.arrays import Array
from isampler.errors import UnprovenError
from isampler.graphs.model import Model
from isampler.methods.base import Task
from isampler.planner.execution import Plan
from isampler.planner.selection import Planner
from isampler.runtime.context import ExecutionContext
from isampler.runtime.cost_model import FIT_STEP_SECONDS, FIT_VERTEX_SECONDS

MIN_ERROR = 2e-10  # the resolution of fugacities with ten digits
REFINEMENT_BUDGET_SECONDS = 0.5  # within this predicted time, the fit continues below ε
MAX_STEP_COUNT = 600
DIVERGENT_LOG_INCREASE = 80.0  # such an increase of ln λ suggests that there is no minimum


@dataclass(eq=False)
class ExactFitter:
    """Fits the components that `plan.candidates` cover. `planner` has only exact methods."""

    state: FitState
    plan: Plan
    planner: Planner
    context: ExecutionContext
    predicted_seconds: float = 0.0

    def __post_init__(self) -> None:
        submodels = [candidate.submodel for candidate in self.plan.candidates]
        self.indices = np.sort(np.concatenate([submodel.vertex_indices for submodel in submodels]))
        self.targets = self.state.targets.select_vertices(self.indices)

    def minimize_error(self, eps: float) -> None:
        """Iterate until the error is within `eps` and feasibility is proven, or the iteration fails."""
        state, indices, is_fitted = self.state, self.indices, self.targets.is_fitted
        values, start = self.targets.values[is_fitted], self.plan.model.log_weights[indices][is_fitted]
        precondition: Operator = partial(np.multiply, 1 / (values * (1 - values)))
        if state.is_feasible[indices].all():  # otherwise the Kikuchi entropy may be singular
            precondition = self.context.run_job(
                lambda _: KikuchiApproximation(self.targets)
            ).compute_newton_step
        points = iter_lbfgs_points(self._compute_gradient, start, precondition)
        for step, point in enumerate(points):
            error = state.errors[indices].max()
            self.context.report_progress("fitting", detail=f"largest error {error:.2g}")
            if error <= eps and not state.is_feasible[indices].all():
                fugacities, lower = state.fugacities[indices], state.lower[indices]
                state.is_feasible[indices] |= prove_feasible_by_margin(self.targets, fugacities, lower)
            is_feasible, overflows = state.is_feasible[indices].all(), np.abs(point).max() > MAX_LOG_FUGACITY
            is_over_budget = self.predicted_seconds + self.plan.predicted_seconds > REFINEMENT_BUDGET_SECONDS
            if error <= eps and is_feasible and (error <= MIN_ERROR or is_over_budget):
                return
            if is_feasible and overflows:
                raise UnprovenError("the targets appear to require a fugacity above 1e304")
            diverges = not is_feasible and (point - start).max() > DIVERGENT_LOG_INCREASE
            if step >= MAX_STEP_COUNT or overflows or diverges:
                return

    def _compute_gradient(self, log_fugacities: Array) -> Array:
        fugacities = self.targets.round_fugacities(log_fugacities)
        model = Model(self.targets.graph, np.log(fugacities))
        self.plan = plan = self.planner.make_plan(model, Task("marginals"), self.context, self.plan)
        if plan.reason:
            raise UnprovenError(plan.reason)
        values, errors = np.empty((2, len(fugacities)))
        for candidate in plan.candidates:
            indices = candidate.submodel.vertex_indices
            values[indices], errors[indices] = candidate.solver.compute_marginals(self.context)
        self.predicted_seconds += plan.predicted_seconds + FIT_STEP_SECONDS + FIT_VERTEX_SECONDS * len(values)
        self.state.record_marginals(self.indices, fugacities, (values, values - errors, values + errors))
        return (values - self.targets.values)[self.targets.is_fitted]
