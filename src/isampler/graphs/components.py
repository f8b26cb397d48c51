"""Breadth-first search and connected components."""

import numpy as np

from isampler.arrays import Array
from isampler.graphs.graph import ComplementGraph, Graph
from isampler.graphs.kernels.traversal import breadth_first


def breadth_first_search(graph: Graph, roots: Array) -> tuple[Array, Array]:
    """Search from each root in turn. Return the visit order, and each vertex's depth (-1 if unreached)."""
    order, depths = np.empty(graph.vertex_count, np.int64), np.full(graph.vertex_count, -1, np.int64)
    visited_count = breadth_first(graph.indptr, graph.indices, np.asarray(roots, np.int64), order, depths)
    return order[:visited_count], depths


def label_components(graph: Graph) -> Array:
    """Return each vertex's component index. Components are ordered by their smallest vertex."""
    if isinstance(graph, ComplementGraph) and graph.vertex_count:
        graph = _sparsify_complement(graph)
    order, depths = breadth_first_search(graph, np.arange(graph.vertex_count))
    component_indices = np.empty(graph.vertex_count, np.int64)
    component_indices[order] = np.cumsum(depths[order] == 0) - 1
    return component_indices


def _sparsify_complement(complement: ComplementGraph) -> Graph:
    """Return a subgraph with the same components, whose size is linear in that of the original graph.

    It has the edges at a vertex of maximum degree, and at the at most 2m/n vertices not adjacent to that one.
    """
    hub = int(complement.degrees.argmax())
    vertices = [hub, *complement.original_graph.get_neighbors(hub).tolist()]
    heads = np.concatenate([complement.get_neighbors(vertex) for vertex in vertices])
    return Graph.from_edges(complement.labels, np.repeat(vertices, complement.degrees[vertices]), heads)


def group_by_component(component_indices: Array, vertex_indices: Array) -> list[Array]:
    """Split `vertex_indices` into one array for each component, preserving their order within it."""
    grouped = vertex_indices[np.argsort(component_indices[vertex_indices], kind="stable")]
    return np.split(grouped, np.flatnonzero(np.diff(component_indices[grouped])) + 1) if len(grouped) else []
