"""Choosing an elimination order, and building its decision diagram within a memory limit."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from isampler.analysis.diagram.kernels import construction as kernels
from isampler.arrays import Array
from isampler.graphs.components import label_components
from isampler.graphs.graph import Graph
from isampler.methods.exact.orders import (
    HIGH_TEMPERATURE,
    anneal_order,
    iter_sweep_orders,
    order_by_minimum_degree,
)
from isampler.runtime.cancellation import CancellationToken

MAX_SEPARATOR_SIZE = 62
GROWTH_PER_VERTEX = 1.8  # roughly, of the number of independent subsets of a separator
MIN_SEARCH_LINK_COUNT = 10**5  # if minimum degree promises fewer links, no other order is tried
MIN_ANNEALED_VERTEX_COUNT, ANNEALING_MOVE_COUNT = 100, 2 * 10**6
MIN_LINK_COUNT, MAX_LINK_COUNT, LINKS_PER_VERTEX = 1 << 14, 1 << 26, 64
BYTES_PER_LINK = 20  # at most, with the nodes and the hash table


class DecisionDiagram(NamedTuple):
    """Vertex v ≥ 1 of `arrays` is vertex `vertex_indices[v - 1]` of the graph."""

    arrays: kernels.Diagram
    vertex_indices: Array

    @property
    def independence_number(self) -> int:
        return int(self.arrays.max_sizes[0])


def build_diagram(graph: Graph, max_bytes: int, token: CancellationToken) -> DecisionDiagram | None:
    """Return the diagram of the most promising order, or None if it is too large."""
    best_order, min_link_count = None, np.inf
    for order in _iter_orders(graph, token):
        if tree := _build_tree(graph, order):
            separator_sizes = np.bitwise_count(tree.separator_masks[tree.parents]).astype(float)
            link_count = (GROWTH_PER_VERTEX**separator_sizes).sum()
            if link_count < min_link_count:
                best_order, min_link_count = order, link_count
        token.raise_if_cancelled()
        if min_link_count < MIN_SEARCH_LINK_COUNT + LINKS_PER_VERTEX * graph.vertex_count:
            break
    return None if best_order is None else build_ordered_diagram(graph, best_order, max_bytes, token)


def build_ordered_diagram(
    graph: Graph, order: Array, max_bytes: int, token: CancellationToken
) -> DecisionDiagram | None:
    """Return the diagram of the subgraph on the vertices of the elimination order `order`, if it fits."""
    tree, link_count = _build_tree(graph, order), MIN_LINK_COUNT + LINKS_PER_VERTEX * len(order)
    max_link_count = min(max_bytes // BYTES_PER_LINK, max(MAX_LINK_COUNT, link_count), 1 << 29)
    while tree:
        link_count = max(min(link_count, max_link_count), 4)
        starts, offsets = np.empty((2, len(order) + 2), np.int64)
        links, max_sizes = np.empty((2, link_count & ~1), np.int32)
        arrays = kernels.Diagram(tree.parents, starts, offsets, links, max_sizes)
        subsets, slots = np.empty(link_count // 2, np.int64), np.zeros(link_count, np.int32)
        used_count = kernels.build_nodes(tree, arrays, subsets, slots, token.cancel_flag)
        token.raise_if_cancelled()
        if used_count >= 0:
            arrays = arrays._replace(links=links[:used_count], max_sizes=max_sizes[: 2 * starts[-1]])
            return DecisionDiagram(arrays, order[::-1][tree.vertex_indices[1:]])
        if link_count >= max_link_count:
            break
        link_count *= 64  # unused pages are never touched
    return None


def _build_tree(graph: Graph, order: Array) -> kernels.EliminationTree | None:
    subgraph, buffers = graph.induced_subgraph(order[::-1]), np.full((4, len(order) + 1), -1)
    tree = kernels.EliminationTree(*np.zeros((5, len(order) + 1), np.int64))
    return tree if kernels.build_tree(subgraph.indptr, subgraph.indices, buffers, tree) else None


def _iter_orders(graph: Graph, token: CancellationToken) -> Iterator[Array]:
    """Yield the minimum-degree order, and then its variants with other orders of the largest component."""
    eliminated, remaining = order_by_minimum_degree(graph, MAX_SEPARATOR_SIZE, token)
    yield (order := np.append(eliminated, remaining))
    component_indices = label_components(graph)
    is_largest = component_indices == np.bincount(component_indices).argmax()
    vertex_indices, prefix = np.flatnonzero(is_largest), order[~is_largest[order]]
    component = graph.induced_subgraph(vertex_indices)
    for sweep in iter_sweep_orders(component):
        yield np.append(prefix, vertex_indices[sweep])
    if not len(remaining) and len(vertex_indices) >= MIN_ANNEALED_VERTEX_COUNT:
        initial_order = vertex_indices.searchsorted(order[is_largest[order]])
        _, annealed = anneal_order(component, initial_order, HIGH_TEMPERATURE, ANNEALING_MOVE_COUNT, token)
        yield np.append(prefix, vertex_indices[annealed])
