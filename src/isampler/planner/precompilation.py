"""Compiling the kernels of later methods while the planner waits for those of the current one.

A kernel's signature is known only when it is called. So a background thread runs each later method on a small
subgraph, with its own random streams, and discards the results.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np

from isampler.graphs.model import Model
from isampler.graphs.submodel import Submodel
from isampler.jit.dispatcher import compile_listeners
from isampler.methods.base import CandidatePlan, Method, PlanningContext, ResourceLimits, Task
from isampler.runtime.context import ExecutionContext
lazy from isampler.graphs.components import breadth_first_search

SUBGRAPH_VERTEX_COUNT = 1000  # a smaller graph is usually solved by the first method
SUBGRAPH_FUGACITY = 0.5  # at which every method applies and is fast
LIMITS = ResourceLimits(max_seconds=0.5, max_bytes=1 << 27)

PlanningFactory = Callable[[Method, ExecutionContext], PlanningContext]


@contextmanager
def precompile_on_cache_miss(
    model: Model, task: Task, methods: Sequence[Method], create_planning: PlanningFactory
) -> Iterator[None]:
    """Start the background thread if the block has to compile a kernel. With a warm cache, do nothing."""
    thread = threading.Thread(target=_run_methods, args=(model, task, methods, create_planning), daemon=True)

    def start_thread() -> None:
        with suppress(RuntimeError):  # it has been started already
            thread.start()

    compile_listeners.append(start_thread)
    try:
        yield
    finally:
        compile_listeners.remove(start_thread)


def _run_methods(
    model: Model, task: Task, methods: Sequence[Method], create_planning: PlanningFactory
) -> None:
    with suppress(Exception):  # the planner meets and reports any error that matters
        context = ExecutionContext(0, 1)
        order = breadth_first_search(model.graph, np.arange(model.graph.vertex_count))[0]
        # It is not reduced, since the planner compiles that kernel meanwhile.
        subgraph = model.graph.induced_subgraph(np.sort(order[:SUBGRAPH_VERTEX_COUNT]))
        submodel = Submodel.from_model(Model.from_weights(subgraph, SUBGRAPH_FUGACITY))
        for method in methods:
            for reply in method.propose_plans(submodel, task, LIMITS, create_planning(method, context)):
                if isinstance(reply, CandidatePlan) and task.goal == "log count":
                    list(reply.solver.iter_bounds(0.5, 0.5, context))
