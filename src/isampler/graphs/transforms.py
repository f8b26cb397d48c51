"""The complement, the line graph and the largest component. Each preserves labels, name and notes."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from isampler.graphs.components import label_components
from isampler.graphs.graph import ComplementGraph, Graph, concatenate_ranges
from isampler.runtime.limits import validate_graph_size


class Edge(tuple[Hashable, Hashable]):
    """The label of a line graph's vertex. It equals the pair (u, v), and prints as u-v."""

    __slots__ = ()

    def __str__(self) -> str:
        return "-".join(_escape_endpoint(str(endpoint)) for endpoint in self)


def _escape_endpoint(text: str) -> str:
    """Enclose a label that contains a hyphen in brackets, so that distinct edges print differently."""
    return "[" + text.replace("]", "]]") + "]" if "-" in text or text.startswith("[") else text


def build_complement(graph: Graph) -> Graph:
    """Return the complement, whose independent sets are the cliques of `graph`."""
    if isinstance(graph, ComplementGraph):
        return graph.replace_edges(graph.original_graph)
    return ComplementGraph.from_graph(graph)


def build_line_graph(graph: Graph) -> Graph:
    """Return the line graph, whose independent sets are the matchings of `graph`."""
    degrees, labels, positions = graph.degrees, graph.get_labels(), graph.positions
    validate_graph_size(graph.edges, int((degrees * (degrees - 1) // 2).sum()), "the line graph", graph.name)
    tails, heads = graph.get_edge_endpoints()
    # The edges at each vertex are contiguous in `incident_edges`. Each is paired with the later ones.
    order = np.argsort(np.concatenate((tails, heads)), kind="stable")
    incident_edges = np.tile(np.arange(graph.edges, dtype=np.int32), 2)[order]
    starts = np.arange(1, len(incident_edges) + 1)
    lengths = graph.indptr[graph.tails + 1] - starts
    endpoints = np.repeat(incident_edges, lengths), incident_edges[concatenate_ranges(starts, lengths)]
    edge_labels = [Edge((labels[u], labels[v])) for u, v in zip(tails.tolist(), heads.tolist(), strict=True)]
    midpoints = None if positions is None else (positions[tails] + positions[heads]) / 2
    return replace(Graph.from_edges(edge_labels, *endpoints, graph.name, graph.notes), positions=midpoints)


def extract_largest_component(graph: Graph) -> Graph:
    """Return the component with the most vertices. Ties go to the one with the smallest vertex index."""
    component_indices, labels = label_components(graph), graph.labels
    if not component_indices.any():
        return graph
    vertex_indices = np.flatnonzero(component_indices == np.bincount(component_indices).argmax())
    if isinstance(labels, np.ndarray | range):
        labels = np.asarray(labels)[vertex_indices]
    else:
        labels = [labels[vertex] for vertex in vertex_indices.tolist()]
    note = f"kept the largest component, with {len(vertex_indices):,} of {graph.vertex_count:,} vertices"
    return replace(
        graph.induced_subgraph(vertex_indices),
        labels=labels,
        loops=np.flatnonzero(np.isin(vertex_indices, graph.loops)).astype(np.int32),
        notes=(*graph.notes, note),
        positions=None if graph.positions is None else graph.positions[vertex_indices],
        weights=None if graph.weights is None else graph.weights[vertex_indices],
    )
