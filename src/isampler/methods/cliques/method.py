"""The exact method for the complement of a sparse graph, which never builds that complement."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from isampler.errors import InputError, UnprovenError, format_parameter
from isampler.graphs.graph import ComplementGraph, Graph
from isampler.graphs.model import Model
from isampler.graphs.submodel import Submodel
from isampler.methods.base import CandidatePlan, Method, NotApplicable, PlanningContext, ResourceLimits, Task
from isampler.runtime.context import ExecutionContext
from isampler.runtime.cost_model import CHEAP_EXACT_SECONDS, MAX_EXACT_SECONDS, MAX_ONLY_METHOD_SECONDS, Cost
from isampler.runtime.limits import validate_graph_size
from isampler.runtime.number_format import format_bytes, format_duration
lazy from isampler.methods.cliques.solver import CliqueSolver
lazy from isampler.methods.cliques.subproblems import DegeneracySplit

MAX_DEGENERACY, MAX_LEVEL_COUNT = 2047, 10_000
MAX_COMPETITIVE_EDGE_RATIO = 2  # of the complement to the graph; above it, no other method is faster
MAX_HINT_SECONDS = 86_400  # the pilot stops at this prediction, and no time limit is suggested
PILOT_ERROR_FACTOR = 3  # by which a prediction may be too high or too low
MAX_INLINE_EDGE_COUNT = 200_000  # the order of a larger graph is computed on a thread, to allow Ctrl-C


class CliqueMethod(Method):
    """It shares its name with the general exact method, so `method="exact"` selects both."""

    name = "exact"
    goals = dict.fromkeys(("count", "log count", "polynomial", "largest", "heaviest"), "exact")

    def estimate_cost(self, model: Model, task: Task) -> Cost:
        if not (graph := _get_original_graph(model, task)):
            return Cost(math.inf)
        return Cost(0.0 if graph.edges < model.graph.edges else CHEAP_EXACT_SECONDS)

    def propose_plans(
        self, submodel: Submodel, task: Task, limits: ResourceLimits, planning: PlanningContext
    ) -> Iterator[CandidatePlan | NotApplicable]:
        model, context = submodel.model, planning.context
        if not (graph := _get_original_graph(model, task)):
            return
        max_seconds = PILOT_ERROR_FACTOR * context.time_limit
        if math.isinf(max_seconds):
            max_seconds = MAX_ONLY_METHOD_SECONDS if limits.is_only_method else MAX_EXACT_SECONDS
        pilot_seconds, cache = max(max_seconds, MAX_HINT_SECONDS), planning.get_cache(submodel)
        if (key := (CliqueSolver, task)) not in cache:  # a method that has declined is asked again
            split = _split_graph(graph, model, context)
            if reason := _check_degeneracy(split, task, limits.max_bytes):
                yield _decline_model(model, reason)
                return
            solver = CliqueSolver(split, model, task, limits.max_bytes)
            solver.run_pilot(pilot_seconds, context)
            cache[key] = solver
        seconds = (solver := cache[key]).predicted_seconds
        has_alternative = model.graph.edges <= MAX_COMPETITIVE_EDGE_RATIO * graph.edges
        alternative_seconds = limits.max_seconds if has_alternative else math.inf
        if solver.is_finished or seconds <= min(max_seconds, alternative_seconds):
            yield CandidatePlan(self.name, submodel, "exact", Cost(seconds, 1.0), solver)
        elif seconds > pilot_seconds:
            duration = format_duration(pilot_seconds)
            yield _decline_model(model, f"counting the cliques would take over {duration} on one thread")
        else:
            hint = format_parameter("time_limit", math.ceil(float(f"{PILOT_ERROR_FACTOR * seconds:.1g}")))
            reason = f"counting the cliques would take about {format_duration(seconds)} on one thread"
            yield _decline_model(model, reason + f" (pass {hint})" * (seconds > max_seconds), seconds)


def _check_degeneracy(split: DegeneracySplit, task: Task, max_bytes: int) -> str:
    """Return why a subproblem is too large, if it is. Each level of its search holds two values."""
    size = split.degeneracy + 1
    coefficient_count = {"polynomial": size, "largest": min(task.level_count, size)}.get(task.goal, 1)
    if split.degeneracy > MAX_DEGENERACY:
        return f"the degeneracy is {split.degeneracy:,}, and at most {MAX_DEGENERACY:,} is supported"
    if (byte_count := 16 * size * coefficient_count * split.word_count) > max_bytes:
        return f"counting the cliques needs {format_bytes(byte_count)}, which exceeds `max_memory`"
    return ""


def _split_graph(graph: Graph, model: Model, context: ExecutionContext) -> DegeneracySplit:
    create_split = partial(DegeneracySplit, graph, np.isfinite(model.log_weights), model.maximal)
    is_small = graph.edges <= MAX_INLINE_EDGE_COUNT
    return create_split() if is_small else context.run_job(lambda _: create_split())


def _get_original_graph(model: Model, task: Task) -> Graph | None:
    """Return the graph whose complement the model has, if it is sparse or if branch and bound applies."""
    graph, is_pruned = model.graph, task.goal in ("largest", "heaviest")
    has_many_levels = task.goal == "heaviest" and task.level_count > MAX_LEVEL_COUNT
    if has_many_levels or not isinstance(graph, ComplementGraph):
        return None
    return graph.original_graph if is_pruned or graph.original_graph.edges < graph.edges else None


def _decline_model(model: Model, reason: str, predicted_seconds: float | None = None) -> NotApplicable:
    """Raise UnprovenError if no other method can be asked, because the complement is too large to build."""
    try:
        validate_graph_size(model.graph.vertex_count, model.graph.edges, "the complement")
    except InputError:
        raise UnprovenError(reason) from None
    return NotApplicable(reason, predicted_seconds)
