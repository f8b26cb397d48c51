"""The exact engines as a method: which components they accept, and at what predicted cost."""

import math
from collections.abc import Iterator
from functools import partial
from typing import get_args

import numpy as np

from isampler.errors import format_parameter
from isampler.graphs.model import Model
from isampler.graphs.submodel import Submodel
from isampler.methods import base
from isampler.methods.base import CandidatePlan, NotApplicable, PlanningContext, ResourceLimits, Task
from isampler.methods.exact import component_classification as classification
from isampler.methods.exact.engine import Engine
from isampler.methods.exact.query import Query
from isampler.methods.exact.solver import ExactSolver
from isampler.runtime import cost_model
from isampler.runtime.context import ExecutionContext
from isampler.runtime.cost_model import CHEAP_EXACT_SECONDS, MAX_EXACT_SECONDS, MAX_ONLY_METHOD_SECONDS, Cost
from isampler.runtime.number_format import format_bytes, format_duration
lazy from isampler.methods.exact import small_components
lazy from isampler.methods.exact.engine_selection import select_engine

INTRACTABLE_SECONDS = 3.15576e10  # no longer search makes such a prediction feasible
MAX_HINT_SECONDS, MAX_HINT_BYTES = 7 * 86_400, 10**12  # a reason suggests no larger limit
HINT_MARGIN_FACTOR = 1.5  # covers the planning, and a different result of the search
MAX_SEARCH_VERTICES = 50_000  # up to this size, the last attempt searches even if minimum degree fails
PLANNING_VERTEX_BYTES, PLANNING_LEVEL_BYTES = 1000, 96  # the second is for each vertex and weight level
MIN_BULK_VERTICES = 4096  # in small components; fewer are left to the engines
BULK_GOALS = ("count", "log count", "samples", "marginals", "moments")
HIGH_TREEWIDTH = NotApplicable("the treewidth is too large for an exact answer", math.inf)


class ExactMethod(base.Method):
    name = "exact"
    goals = dict.fromkeys((goal for goal in get_args(base.Goal) if goal != "maximum"), "exact")

    def estimate_cost(self, model: Model, task: Task) -> Cost:
        if task.goal.endswith("samples"):
            vertex_seconds = cost_model.TYPICAL_EXACT_SAMPLE_VERTEX_SECONDS * task.sample_count
            return Cost(model.graph.vertex_count * vertex_seconds, 1.0)
        return Cost(model.graph.vertex_count * cost_model.CLASSIFY_VERTEX_SECONDS)

    def propose_plans(
        self, submodel: Submodel, task: Task, limits: ResourceLimits, planning: PlanningContext
    ) -> Iterator[CandidatePlan | NotApplicable]:
        context, graph, is_feasible = planning.context, submodel.model.graph, True
        context.report_progress("planning")
        has_alternative = math.isfinite(limits.max_seconds)
        if len(submodel) > (classification.BALL_VERTEX_COUNT if has_alternative else MAX_SEARCH_VERTICES):
            job = partial(classification.find_high_treewidth_vertices, graph, planning.get_cache(graph))
            if len(rejected_indices := context.run_job(job)):
                yield HIGH_TREEWIDTH
                if len(rejected_indices) == len(submodel):
                    return
                mask = np.isin(np.arange(len(submodel)), rejected_indices, invert=True, kind="table")
                submodel, is_feasible = submodel.select_vertices(mask), False
        if len(submodel) >= MIN_BULK_VERTICES and task.goal in BULK_GOALS and not submodel.model.maximal:
            is_small = context.run_job(lambda _: small_components.find_small_components(submodel.model.graph))
            if np.count_nonzero(is_small) >= MIN_BULK_VERTICES:
                small, submodel = submodel.select_vertices(is_small), submodel.select_vertices(~is_small)
                blocks = context.run_job(lambda _: small_components.split_into_blocks(small.model.graph))
                yield small_components.SmallComponentSolver(small.model, task, blocks).create_candidate(small)
                if not len(submodel):
                    return
        level_count = Query(submodel.model, task).level_count if task.goal == "heaviest" else 0
        planning_bytes = (PLANNING_VERTEX_BYTES + PLANNING_LEVEL_BYTES * level_count) * len(submodel)
        if planning_bytes > limits.max_bytes:
            required, allowed = format_bytes(planning_bytes), format_bytes(limits.max_bytes)
            yield NotApplicable(f"planning an exact answer needs {required}, but only {allowed} are allowed")
        else:
            yield from _propose_engines(submodel, task, limits, context, is_feasible)


def _propose_engines(
    submodel: Submodel, task: Task, limits: ResourceLimits, context: ExecutionContext, is_feasible: bool
) -> Iterator[CandidatePlan | NotApplicable]:
    """Plan the easy components together and each hard one alone. One reply covers all that are rejected."""
    max_seconds, free_bytes = min(limits.max_seconds, context.time_limit), limits.max_bytes
    may_exceed_budget = math.isinf(max_seconds) and task.goal in ("samples", "marginals")  # if its count fits
    if math.isinf(max_seconds):
        max_seconds = MAX_ONLY_METHOD_SECONDS if limits.is_only_method else MAX_EXACT_SECONDS
    free_seconds, easy_seconds = max_seconds, min(max_seconds, CHEAP_EXACT_SECONDS)
    query = Query(submodel.model, task)
    easy, easy_indices, hard = classification.classify_components(query, easy_seconds, free_bytes, context)
    planned = [(easy, 1.0)] if easy else []  # each with the fraction of the remaining time that it gets
    rejected: list[Engine | None] = []
    if easy and (easy.exceeds_memory or easy.predicted_seconds > max(max_seconds, MAX_ONLY_METHOD_SECONDS)):
        rejected.append(easy)
    elif easy:
        free_seconds -= easy.predicted_seconds
        free_bytes = max(free_bytes - easy.retained_bytes, 1)
        yield ExactSolver(easy).create_candidate(submodel.select_vertices(easy_indices))
    pending_count = sum(map(len, hard))
    for component in map(submodel.select_vertices, sorted(hard, key=len)):
        budget = max(free_seconds, 0) * len(component) / pending_count
        allowed = ResourceLimits(MAX_ONLY_METHOD_SECONDS if may_exceed_budget else budget, free_bytes)
        engine = select_engine(Query(component.model, task), allowed, min(budget, MAX_EXACT_SECONDS), context)
        planned += [(engine, len(component) / pending_count)] if engine else []
        pending_count -= len(component)
        is_countable = engine and engine.count_seconds <= budget and not engine.exceeds_memory
        if engine and is_countable and engine.predicted_seconds <= allowed.max_seconds:
            free_seconds -= min(engine.predicted_seconds, budget)
            free_bytes = max(free_bytes - engine.retained_bytes, 1)
            yield ExactSolver(engine).create_candidate(component)
        else:
            rejected.append(engine)
    if None in rejected:
        yield HIGH_TREEWIDTH
    elif rejected:
        yield _explain_rejection(planned * is_feasible, list(filter(None, rejected)), limits, max_seconds)


def _explain_rejection(
    planned: list[tuple[Engine, float]], rejected: list[Engine], limits: ResourceLimits, max_seconds: float
) -> NotApplicable:
    """Return the predicted time, and the limits under which all of `planned` would be accepted, if any."""
    predicted_seconds = sum(engine.predicted_seconds for engine in rejected)
    if predicted_seconds > INTRACTABLE_SECONDS:
        return NotApplicable(f"an exact answer would take over {format_duration(INTRACTABLE_SECONDS)}")
    fits, duration = not any(engine.exceeds_memory for engine in rejected), format_duration(predicted_seconds)
    reason = f"an exact answer would take {'about' if fits else 'more than'} {duration} on one thread"
    reason += "" if fits else f" in {format_bytes(limits.max_bytes)}"
    spent_seconds = required_seconds = retained_bytes = required_bytes = 0.0
    for engine, fraction in planned:
        engine = engine if fits else engine.remove_cutset()
        budget = max(engine.predicted_seconds, engine.count_seconds) / fraction
        required_seconds = max(required_seconds, HINT_MARGIN_FACTOR * (spent_seconds + budget))
        required_bytes = max(required_bytes, HINT_MARGIN_FACTOR * (retained_bytes + engine.peak_bytes))
        spent_seconds += engine.predicted_seconds
        retained_bytes += engine.retained_bytes
    hints = {} if fits else {"max_memory": max(required_bytes, HINT_MARGIN_FACTOR * limits.max_bytes)}
    hints |= {"time_limit": required_seconds} if required_seconds > max_seconds else {}
    is_in_time = required_seconds <= min(MAX_HINT_SECONDS, limits.max_seconds)
    if planned and hints and is_in_time and (fits or required_bytes <= MAX_HINT_BYTES):
        spans = (format_parameter(name, math.ceil(float(f"{value:.2g}"))) for name, value in hints.items())
        reason += f" (pass {' and '.join(spans)})"
    return NotApplicable(reason, predicted_seconds if fits else math.inf)
