"""One linear-time pass that classifies components as easy, hard or intractable for an exact answer."""

from typing import Any

import numpy as np

from isampler.arrays import Array
from isampler.graphs.components import breadth_first_search, group_by_component, label_components
from isampler.graphs.graph import Graph
from isampler.methods.base import ResourceLimits
from isampler.methods.exact.branching import BranchingEngine
from isampler.methods.exact.branching_workspace import BitGraph
from isampler.methods.exact.contraction import Contraction, build_contraction
from isampler.methods.exact.engine import Engine
from isampler.methods.exact.kernels.circuit import UNLIMITED, CircuitLimits
from isampler.methods.exact.kernels.join_tree import MAX_BAG_SIZE
from isampler.methods.exact.orders import order_by_minimum_degree
from isampler.methods.exact.query import Query
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext
lazy from isampler.methods.exact.variable_elimination import select_elimination_engine

MAX_INLINE_VERTICES, INLINE_TRIAL_SECONDS = 64, 0.003  # for a trial of branching on the calling thread
BALL_VERTEX_COUNT = 8192  # branching accepts no larger component
MAX_EASY_DEGREE = 40
EASY_LIMITS = CircuitLimits(max_nodes=2048, max_overflows=UNLIMITED)
NEGLIGIBLE_VERTEX_SECONDS = 5e-6  # reading the graph, or any other method, costs as much for each vertex
MAX_SLICING_SECONDS = 100.0  # easy components that take longer are not sliced to fit the memory
MAX_EASY_SECONDS = 0.1  # for a slower component, the search for a better order saves time

# One engine for all easy components, the vertices that it covers, and the vertices of each other component.
type Classification = tuple[Engine | None, Array, list[Array]]


def find_high_treewidth_vertices(graph: Graph, cache: dict[Any, Any], token: CancellationToken) -> Array:
    """Return the component of a vertex of maximum degree if minimum degree fails on a ball in it."""
    if "high treewidth" not in cache:  # a list of fugacities repeats the query for one graph
        reached, is_wide = breadth_first_search(graph, np.array([graph.degrees.argmax()]))[0], False
        if len(reached) > BALL_VERTEX_COUNT:
            ball = graph.induced_subgraph(np.sort(reached[:BALL_VERTEX_COUNT]))
            is_wide = len(order_by_minimum_degree(ball, MAX_BAG_SIZE - 1, token)[1]) > MAX_BAG_SIZE
        cache["high treewidth"] = reached[: len(reached) * is_wide].astype(np.int32)
    return cache["high treewidth"]


def classify_components(
    query: Query, max_seconds: float, max_bytes: int, context: ExecutionContext
) -> Classification:
    """The easy components together are predicted to take at most about `max_seconds`."""
    if (vertex_count := query.model.graph.vertex_count) <= MAX_INLINE_VERTICES:
        bucket_count = 128 if query.graph.edges <= 48 or vertex_count <= 32 else 2048
        engine = BranchingEngine(query, BitGraph(query.graph, query.first_guard), bucket_count)
        if (work := engine.try_count(INLINE_TRIAL_SECONDS, CancellationToken())) is not None:
            engine.set_predictions(work, max_bytes)
            return engine, np.arange(vertex_count), []
    return context.run_job(lambda token: _classify_by_elimination(query, max_seconds, max_bytes, token))


def _classify_by_elimination(
    query: Query, max_seconds: float, max_bytes: int, token: CancellationToken
) -> Classification:
    labels, engine = label_components(query.model.graph), None
    order, remaining = order_by_minimum_degree(query.graph, MAX_EASY_DEGREE, token)
    is_easy = ~np.isin(labels, labels[query.owner_indices[remaining]], kind="table")
    subquery, contraction = _build_subquery(query, order, is_easy, token)
    if contraction:
        sublabels = labels[is_easy][subquery.owner_indices]
        if len(expensive := _find_expensive_components(contraction, sublabels, max_seconds, max_bytes)):
            is_easy &= ~np.isin(labels, expensive, kind="table")
            subquery, contraction = _build_subquery(query, order, is_easy, token)
    if contraction:
        limits = ResourceLimits(MAX_SLICING_SECONDS * (contraction.peak_bytes > max_bytes), max_bytes)
        engine = select_elimination_engine(subquery, contraction, limits, token, has_cluster=False)
    return engine, np.flatnonzero(is_easy), group_by_component(labels, np.flatnonzero(~is_easy))


def _build_subquery(
    query: Query, order: Array, mask: Array, token: CancellationToken
) -> tuple[Query, Contraction | None]:
    """Return the query on the model's vertices in `mask`, and its contraction in the restricted `order`."""
    if mask.any() and not mask.all():
        is_kept = mask[query.owner_indices]
        order = (np.cumsum(is_kept) - 1)[order[is_kept[order]]]
        query = Query(query.model.induced_model(np.flatnonzero(mask)), query.task)
    return query, build_contraction(query.workloads[0], order, EASY_LIMITS, token) if mask.any() else None


def _find_expensive_components(
    contraction: Contraction, labels: Array, max_seconds: float, max_bytes: int
) -> Array:
    """Return the labels that remain after the cheapest components use `max_seconds`, or else `max_bytes`."""
    joins, sizes, has_bag = contraction.joins, np.bincount(labels), contraction.joins["bag_size"] > 0
    join_labels = labels[contraction.order[contraction.circuit.bags[joins["bag_start"][has_bag]]]]
    join_seconds = contraction.join_seconds[has_bag] * contraction.workload.pass_count
    seconds = np.bincount(join_labels, join_seconds, len(sizes))
    # With tiny bags the cost comes from the length of the integers, which no other order reduces.
    has_large_bag = np.bincount(join_labels, joins["bag_size"][has_bag] > 3, len(sizes)) > 0
    candidates = np.flatnonzero(has_large_bag & (seconds > NEGLIGIBLE_VERTEX_SECONDS * sizes))
    candidates = candidates[np.argsort(seconds[candidates], kind="stable")]
    is_slow = (np.cumsum(seconds[candidates]) > max_seconds) | (seconds[candidates] > MAX_EASY_SECONDS)
    return candidates if contraction.peak_bytes > max_bytes and not is_slow.any() else candidates[is_slow]
