from dataclasses import replace

import networkx as nx
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from networkx.utils import graphs_equal
from reference import build_graph, networks

from isampler.graphs.graph import Graph


@given(networks(min_vertices=0))
def test_networkx_round_trip(network):
    converted = build_graph(network).to_networkx()
    assert graphs_equal(converted, network) and list(converted) == list(network)


def test_to_networkx_keeps_labels_loops_positions_and_weights():
    graph = Graph.from_edges(["a", (1, 2), 7], np.array([0, 1, 2]), np.array([1, 0, 2]), "example")
    graph = replace(graph, positions=np.arange(6.0).reshape(3, 2), weights=np.array([0.5, np.nan, 0]))
    network = graph.to_networkx()
    assert network.name == "example" and list(network.edges) == [("a", (1, 2)), (7, 7)]
    assert dict(network.nodes(data=True)) == {
        "a": {"pos": (0, 1), "weight": 0.5},
        (1, 2): {"pos": (2, 3)},
        7: {"pos": (4, 5), "weight": 0},
    }


@given(networks(), st.data())
def test_induced_subgraph_matches_networkx(network, data):
    vertex_indices = data.draw(st.lists(st.sampled_from(list(network)), unique=True))
    subgraph = build_graph(network).induced_subgraph(vertex_indices).to_networkx()
    assert list(subgraph) == vertex_indices and {type(label) for label in subgraph} <= {int}
    assert graphs_equal(subgraph, nx.induced_subgraph(network, vertex_indices).copy())
