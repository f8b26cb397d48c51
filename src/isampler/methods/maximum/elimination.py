"""The maximum-weight set from the exact engines, as the hard-core model at a very low temperature.

At the fugacities exp(βw), a graph with n vertices and the maximum weight W has βW ≤ ln Z ≤ βW + n ln 2. So
ln Z determines W, and all sets of a smaller integer weight have a negligible probability together.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from isampler.arrays import Array
from isampler.graphs.model import Model
from isampler.graphs.submodel import Submodel
from isampler.methods.base import (
    CandidatePlan,
    Incumbent,
    NotApplicable,
    PlanningContext,
    ResourceLimits,
    Solver,
    Task,
)
from isampler.methods.exact.method import ExactMethod
from isampler.methods.maximum import get_weights
from isampler.runtime.context import ExecutionContext

MAX_TOTAL_WEIGHT = 2**44  # keeps the rounding error of ln Z below β/16
MAX_LOG_WEIGHT_TOTAL = 2**57  # keeps the binary exponents within int64
ROUNDING_SLACK = 0.125  # covers the rounding of βw and of the division by β


def get_inverse_temperature(vertex_count: int) -> float:
    return 2.0 * vertex_count + 80


def get_max_total_weight(vertex_count: int) -> int:
    return min(MAX_TOTAL_WEIGHT, int(MAX_LOG_WEIGHT_TOTAL / get_inverse_temperature(vertex_count)))


def has_supported_weights(weights: Array) -> bool:
    return int(weights.sum()) <= get_max_total_weight(len(weights))


class ExactMaximumMethod(ExactMethod):
    goals = {"maximum": "exact"}

    def propose_plans(
        self, submodel: Submodel, task: Task, limits: ResourceLimits, planning: PlanningContext
    ) -> Iterator[CandidatePlan | NotApplicable]:
        weights, beta = get_weights(submodel.model), get_inverse_temperature(len(submodel))
        if not has_supported_weights(weights):
            yield NotApplicable("`weights` have too many digits for variable elimination; round them")
            return
        tilted = Submodel.from_model(Model(submodel.model.graph, beta * weights))
        for reply in super().propose_plans(tilted, Task("samples"), limits, planning):
            if isinstance(reply, NotApplicable):
                yield reply
            else:
                indices = reply.submodel.vertex_indices
                solver = ExactMaximumSolver(reply.solver, weights[indices], beta)
                yield replace(reply, submodel=submodel.select_vertices(indices), solver=solver)


@dataclass(frozen=True, eq=False)
class ExactMaximumSolver(Solver):
    tilted_solver: Solver
    weights: Array
    inverse_temperature: float

    def iter_incumbents(self, start: Incumbent, context: ExecutionContext) -> Iterator[Incumbent]:
        *_, bounds = self.tilted_solver.iter_bounds(0.5, 0.5, context)
        upper_bound = math.floor(bounds.upper / self.inverse_temperature + ROUNDING_SLACK)
        yield Incumbent(start.is_member, upper_bound)
        if self.weights[start.is_member].sum() < upper_bound:
            sampler = self.tilted_solver.create_sampler(context)
            generator = context.create_streams("maximum").create_generator(0)
            words = context.run_job(lambda token: sampler.draw_samples(generator, 1, token))
            yield Incumbent((words[0, :, 0] & np.uint64(1)).astype(bool), upper_bound)
