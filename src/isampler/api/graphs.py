"""`isampler.read_graph`, `read_graphs` and `info`."""

from collections.abc import Iterator
from typing import Unpack

from isampler import io
from isampler.api.counting import TARGET_EPS_FRACTION
from isampler.api.options import Options, Request, create_request, read_with_timeout, resolve_methods
from isampler.api.problem import GraphSource, TransformOptions, load_and_transform_graph
from isampler.api.signatures import expand_options
from isampler.errors import InputError, TimeLimitError, UnprovenError
from isampler.graphs.components import label_components
from isampler.graphs.graph import ComplementGraph, Graph
from isampler.io.options import ReadOptions
from isampler.methods.base import Task
from isampler.results import GraphInfo
from isampler.runtime.context import ExecutionContext

MIN_TIMEOUT_EDGE_COUNT, PLANNING_TIMEOUT_SECONDS = 200_000, 3.0  # for `info`


@expand_options(TransformOptions)
def read_graph(
    source: GraphSource, *, time_limit: float | None = None, **options: Unpack[TransformOptions]
) -> Graph:
    """Read one graph, and apply the transformations.

    Parameters
    ----------

    Returns
    -------
    Graph

    Raises
    ------
    InputError
        If the graph or a parameter is invalid.

    Examples
    --------
    >>> isampler.read_graph([("a", "b"), ("b", "c")], complement=True).edges
    1
    """
    if unknown_names := options.keys() - TransformOptions.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown_names)!r}")
    context = ExecutionContext(0, 1, time_limit)
    return read_with_timeout(lambda: load_and_transform_graph(source, options)[0], context)


@expand_options(ReadOptions)
def read_graphs(source: GraphSource, **options: Unpack[ReadOptions]) -> Iterator[Graph]:
    """Yield each graph of a file or binary stream.

    Parameters
    ----------

    Returns
    -------
    iterator of Graph

    Raises
    ------
    InputError
        If the graph or a parameter is invalid.

    Examples
    --------
    >>> import io
    >>> [graph.edges for graph in isampler.read_graphs(io.BytesIO(b"A_\\nBw"), format="graph6")]
    [1, 3]
    """
    for graph in io.read_graphs(source, **options):
        if isinstance(graph, InputError):
            raise graph
        yield graph


@expand_options(Options)
def info(graph: GraphSource, **options: Unpack[Options]) -> GraphInfo:
    """Return the graph's size, and the method that `count` would select by default.

    Parameters
    ----------

    Returns
    -------
    GraphInfo

    Raises
    ------
    InputError
        If the graph or a parameter is invalid.

    Examples
    --------
    >>> isampler.info([("a", "b"), ("b", "c")]).max_degree
    2
    """
    request = create_request(graph, options)
    graph, (method, predicted_seconds) = request.problem.graph, _predict_method(request)
    return GraphInfo(
        name=graph.name,
        vertices=graph.vertex_count,
        edges=graph.edges,
        isolated=int((graph.degrees == 0).sum()),
        loops=len(graph.loops),
        components=int(label_components(graph).max(initial=-1)) + 1,
        max_degree=int(graph.degrees.max(initial=0)),
        method=method,
        predicted_seconds=predicted_seconds,
        notes=request.problem.notes,
    )


def _predict_method(request: Request) -> tuple[str, float]:
    """Return the planner's method and predicted seconds or, after a timeout, the best cost estimate's."""
    graph, model = request.problem.graph, request.problem.build_instance().model
    task, methods = Task("count", TARGET_EPS_FRACTION * 0.1, 0.05), resolve_methods("auto", "count")
    # A cost estimate describes no method for the complement of a sparse graph, whose planning is linear.
    is_implicit = isinstance(graph, ComplementGraph) and graph.original_graph.edges < graph.edges
    if graph.edges > MIN_TIMEOUT_EDGE_COUNT and not is_implicit:
        request.context.set_timeout(PLANNING_TIMEOUT_SECONDS)
    try:
        plan = request.plan(model, task, methods)
    except TimeLimitError:
        task = task._replace(goal="log count")
        methods = [method for method in methods if method.uses_reductions and task.goal in method.goals]
        seconds, name = min((method.estimate_cost(model, task).seconds, method.name) for method in methods)
        return f"{name}, if it suits the graph", seconds
    except UnprovenError:  # the cliques are intractable, and the complement is too large for other methods
        return "exact, unproven", 0.0
    return plan.method + (", unproven" if plan.reason else ""), plan.predicted_seconds
