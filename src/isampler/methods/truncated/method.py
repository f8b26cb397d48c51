"""Truncated elimination as a method, for near-planar graphs: lattices, meshes and disk graphs."""

import math
from collections.abc import Iterator

from isampler.graphs.expansion import has_high_expansion
from isampler.graphs.model import Model
from isampler.graphs.submodel import Submodel
from isampler.jit.ops import LANES
from isampler.methods.base import CandidatePlan, Method, NotApplicable, PlanningContext, ResourceLimits, Task
from isampler.runtime import cost_model
from isampler.runtime.cost_model import Cost
lazy from isampler.methods.truncated.solvers import Request
lazy from isampler.methods.truncated.strategy_selection import propose_for_components

MIN_HUB_GRAPH_VERTEX_COUNT = 65
HUB_DEGREE_FACTOR = 10  # a hub's degree exceeds this multiple of 1 + edges per vertex


class TruncatedMethod(Method):
    """Approximate bucket elimination, corrected by importance sampling or by rejection sampling."""

    name = "truncated"
    goals = {"log count": "proven", "samples": "exact"}
    uses_reductions = True

    def estimate_cost(self, model: Model, task: Task) -> Cost:
        graph, vertex_count = model.graph, model.graph.vertex_count
        pass_seconds = cost_model.TYPICAL_PASS_VERTEX_SECONDS  # this and the next are for one vertex
        batch_seconds = 2 * cost_model.TYPICAL_PROPOSAL_VERTEX_SECONDS
        if task.goal == "samples":  # the total gap must stay bounded, so the level gets finer with the size
            batch_count = math.ceil(task.sample_count / LANES)
            task_seconds = pass_seconds * vertex_count / 1000 + batch_seconds * batch_count
        else:  # below ε = 10⁻³, a finer pass may be cheaper than more draws
            batch_count = math.ceil((math.log(2) - math.log(task.delta)) / max(task.eps, 1e-3) / LANES)
            task_seconds = (batch_seconds + cost_model.TYPICAL_COALESCENCE_VERTEX_SECONDS) * batch_count
        vertex_seconds = cost_model.FRONT_ORDER_VERTEX_SECONDS + pass_seconds + task_seconds
        seconds = cost_model.TRUNCATED_STARTUP_SECONDS + vertex_count * vertex_seconds
        has_hubs = vertex_count >= MIN_HUB_GRAPH_VERTEX_COUNT and (
            vertex_count * int(graph.degrees.max()) > HUB_DEGREE_FACTOR * (graph.edges + vertex_count)
        )
        return Cost(seconds * (cost_model.HUB_COST_FACTOR if has_hubs else 1))

    def propose_plans(
        self, submodel: Submodel, task: Task, limits: ResourceLimits, planning: PlanningContext
    ) -> Iterator[CandidatePlan | NotApplicable]:
        if math.isfinite(limits.max_seconds) and has_high_expansion(submodel.model.graph):
            yield NotApplicable("the graph is too far from planar for truncated elimination", math.inf)
        else:
            yield from propose_for_components(Request(self, task, limits, planning, len(submodel)), submodel)
