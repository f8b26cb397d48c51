"""Branch and bound, for small or dense graphs and for the complements of sparse graphs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from isampler.arrays import Array
from isampler.graphs.graph import ComplementGraph, Graph
from isampler.graphs.model import Model
from isampler.graphs.submodel import Submodel
from isampler.methods.base import (
    CandidatePlan,
    Incumbent,
    Method,
    NotApplicable,
    PlanningContext,
    ResourceLimits,
    Solver,
    Task,
)
from isampler.methods.maximum import INCUMBENT_KEY, get_weights
from isampler.methods.maximum.kernels import branch_and_bound as kernels
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext
from isampler.runtime.cost_model import BRANCH_AND_BOUND_WORD_SECONDS, Cost
from isampler.runtime.number_format import format_bytes
lazy from isampler.methods.cliques.subproblems import DegeneracySplit

MAX_VERTEX_COUNT = 8192  # unless the graph is an implicit complement
MAX_PILOT_SET_SIZE = 200  # with a larger incumbent, the method is only a last resort
PILOT_WORK, PROBE_COUNT = 5 * 10**6, 1024
PROBE_WORK = 10**7  # the probes stop early beyond it
MAX_PREDICTED_SECONDS, UNLIMITED_WORK = 1e12, 1 << 62
ROUND_COUNT, TASKS_PER_ROUND = 4, 32  # tasks share improvements only between rounds, to be reproducible


class BranchAndBoundMethod(Method):
    name = "branch and bound"
    goals = {"maximum": "exact"}

    def estimate_cost(self, model: Model, task: Task) -> Cost:
        return Cost(0.0)

    def propose_plans(
        self, submodel: Submodel, task: Task, limits: ResourceLimits, planning: PlanningContext
    ) -> Iterator[CandidatePlan | NotApplicable]:
        model, cache = submodel.model, planning.get_cache(submodel)
        is_member = planning.get_cache(submodel.parent_model)[INCUMBENT_KEY].is_member[
            submodel.vertex_indices
        ]
        if not isinstance(model.graph, ComplementGraph):
            if len(submodel) > MAX_VERTEX_COUNT:
                yield NotApplicable("the graph is too large for branch and bound")
                return
            if is_member.sum() > MAX_PILOT_SET_SIZE and math.isfinite(limits.max_seconds):
                yield NotApplicable("the sets are too large for branch and bound", MAX_PREDICTED_SECONDS)
                return
        if self.name not in cache:  # a method that has declined is asked again
            cache[self.name] = planning.context.run_job(
                partial(_plan_search, model, is_member, limits.max_bytes)
            )
        if isinstance(solver := cache[self.name], NotApplicable):
            yield solver
        elif solver.predicted_seconds > limits.max_seconds:
            yield NotApplicable("the search tree of branch and bound is too large", solver.predicted_seconds)
        else:
            cost = Cost(solver.predicted_seconds, 1.0, TASKS_PER_ROUND)
            yield CandidatePlan(self.name, submodel, "exact", cost, solver)


@dataclass(eq=False)
class BranchAndBoundSolver(Solver):
    """Vertex i of `graph` is vertex `order[i]` of the model. The roots below `first_root` are finished."""

    graph: kernels.OrderedGraph
    order: Array
    weights: Array
    best_set: Array
    first_root: int = 0
    predicted_seconds: float = 0.0

    def search_roots(
        self, roots: Array, token: CancellationToken, max_work: int = UNLIMITED_WORK, probe_seed: int = 0
    ) -> tuple[Array, int, float]:
        """Return the better of `best_set` and the best set of `roots`, the finished roots, and the work."""
        space = create_workspace(self.graph, int(self.weights[self.best_set].sum()))
        counters = space.counters
        work = kernels.search_roots(self.graph, space, roots, max_work, probe_seed, token.cancel_flag)
        token.raise_if_cancelled()
        members = self.order[space.best_set[: counters[kernels.BEST_SIZE]]]
        return members if len(members) else self.best_set, int(counters[kernels.FINISHED_COUNT]), work

    def run_pilot(self, token: CancellationToken) -> None:
        """Search for a short time, and predict the rest from random probes."""
        vertex_count, max_work = len(self.order), PILOT_WORK + 16 * len(self.graph.indices)
        self.best_set, self.first_root, _ = self.search_roots(np.arange(vertex_count), token, max_work)
        if remaining_count := vertex_count - self.first_root:
            # A golden-ratio sequence covers the roots evenly, wherever the probes stop.
            fractions = np.arange(PROBE_COUNT) * (math.sqrt(5) - 1) / 2 % 1
            roots = vertex_count - 1 - (fractions * remaining_count).astype(np.int64)
            self.best_set, probe_count, work = self.search_roots(roots, token, PROBE_WORK, probe_seed=1)
            work = max(work * remaining_count / max(probe_count, 1), PILOT_WORK)
            self.predicted_seconds = min(work * BRANCH_AND_BOUND_WORD_SECONDS, MAX_PREDICTED_SECONDS)

    def iter_incumbents(self, start: Incumbent, context: ExecutionContext) -> Iterator[Incumbent]:
        yield self._update_incumbent(np.flatnonzero(start.is_member), start.upper_bound)
        roots, finished_count = np.arange(self.first_root, len(self.order)), 0
        for round_roots in np.array_split(roots, ROUND_COUNT):
            tasks = [
                round_roots[i::TASKS_PER_ROUND].copy() for i in range(min(TASKS_PER_ROUND, len(round_roots)))
            ]
            frozen = BranchAndBoundSolver(self.graph, self.order, self.weights, self.best_set)
            for members, root_count, _ in context.map_batches(frozen.search_roots, tasks):
                finished_count += root_count
                context.report_progress(BranchAndBoundMethod.name, finished_count, len(roots))
                yield self._update_incumbent(members, start.upper_bound)
        yield self._update_incumbent(self.best_set, int(self.weights[self.best_set].sum()))

    def _update_incumbent(self, members: Array, upper_bound: int) -> Incumbent:
        if self.weights[members].sum() > self.weights[self.best_set].sum():
            self.best_set = members
        is_member = np.zeros(len(self.order), bool)
        is_member[self.best_set] = True
        return Incumbent(is_member, upper_bound)


def _plan_search(
    model: Model, is_member: Array, max_bytes: int, token: CancellationToken
) -> BranchAndBoundSolver | NotApplicable:
    graph, order = order_vertices(model.graph, get_weights(model))
    if (required_bytes := 40 * math.prod(_get_workspace_shape(graph))) > max_bytes:
        return NotApplicable(f"branch and bound needs a `max_memory` of {format_bytes(required_bytes)}")
    solver = BranchAndBoundSolver(graph, order, get_weights(model), np.flatnonzero(is_member))
    solver.run_pilot(token)
    return solver


def order_vertices(graph: Graph, weights: Array) -> tuple[kernels.OrderedGraph, Array]:
    """Return the graph in an order in which each vertex has few smaller non-neighbors, and that order."""
    if isinstance(graph, ComplementGraph):
        order = DegeneracySplit(graph.original_graph).order[::-1]
        relabeled, is_complement = graph.original_graph.induced_subgraph(order), 1
    else:
        order = _order_by_complement_degeneracy(graph)
        relabeled, is_complement = graph.induced_subgraph(order), 0
    is_smaller = relabeled.indices < relabeled.tails
    indptr = np.append(0, np.cumsum(is_smaller))[relabeled.indptr]
    return kernels.OrderedGraph(indptr, relabeled.indices[is_smaller], weights[order], is_complement), order


def create_workspace(graph: kernels.OrderedGraph, best_weight: int) -> kernels.Workspace:
    (size, word_count), counters = _get_workspace_shape(graph), np.zeros(kernels.COUNTER_COUNT, np.int64)
    counters[kernels.BEST_WEIGHT] = best_weight
    buffers: list[Array] = [*np.empty((10, size), np.int64), np.empty(size)]
    buffers += [np.empty(row_count * word_count, np.int64) for row_count in (size, size, size, 2 * size + 1)]
    return kernels.Workspace._make([np.full(len(graph.weights), -1, np.int32), *buffers, counters])


def _get_workspace_shape(graph: kernels.OrderedGraph) -> tuple[int, int]:
    """Return bounds on the number of a root's candidates and on the words of a bitset."""
    sizes = np.diff(graph.indptr)
    size = int((sizes if graph.is_complement else np.arange(len(sizes)) - sizes).max(initial=0)) + 3
    return size, size // 64 + 1


def _order_by_complement_degeneracy(graph: Graph) -> Array:
    """Repeatedly move a vertex of maximum degree to the end."""
    degrees, order = graph.degrees, np.empty(graph.vertex_count, np.int64)
    for index in reversed(range(graph.vertex_count)):
        order[index] = vertex = int(degrees.argmax())
        degrees[graph.get_neighbors(vertex)] -= 1
        degrees[vertex] = -1
    return order
