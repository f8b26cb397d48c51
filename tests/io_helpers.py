"""Reading graphs from text in the tests, and comparing them by their labels."""

import io

from reference import list_independent_sets

from isampler.io import to_graph


def read_text(text, **options):
    return to_graph(io.BytesIO(text.encode() if isinstance(text, str) else text), **options)


def count_sets(text, **options):
    return len(list_independent_sets(read_text(text, **options)))


def describe_graph(graph):
    """Return the sorted labels and the set of edges of a Graph, as text."""
    texts = list(map(str, graph.get_labels()))
    edges = {
        frozenset((texts[tail], texts[head])) for tail, head in zip(*graph.get_edge_endpoints(), strict=True)
    }
    return sorted(texts), edges


def describe_network(network):
    """Return the sorted labels and the set of edges of a NetworkX graph, as text."""
    edges = {frozenset((str(tail), str(head))) for tail, head in network.edges() if tail != head}
    return sorted(map(str, network)), edges


def get_indexed_edges(graph):
    return graph.vertex_count, sorted(
        zip(*(endpoints.tolist() for endpoints in graph.get_edge_endpoints()), strict=True)
    )


def get_network_edges(network):
    numbers = {label: number for number, label in enumerate(network)}
    return len(network), sorted(
        {tuple(sorted((numbers[u], numbers[v]))) for u, v in network.edges() if u != v}
    )
