import itertools
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from networkx.utils import graphs_equal
from reference import build_graph, networks

import isampler
from isampler.errors import InputError
from isampler.graphs.components import label_components
from isampler.graphs.generators import generate_graph
from isampler.graphs.graph import Graph
from isampler.graphs.transforms import Edge, build_complement, build_line_graph, extract_largest_component


@given(networks(min_vertices=0))
def test_complement_matches_networkx(network):
    assert graphs_equal(build_complement(build_graph(network)).to_networkx(), nx.complement(network))


@given(networks())
def test_complement_answers_queries_without_its_adjacency(network):
    complement, expected = build_complement(build_graph(network)), build_graph(nx.complement(network))
    selection = np.arange(len(network))[::2]
    assert complement.edges == expected.edges and complement.degrees.tolist() == expected.degrees.tolist()
    assert all(np.array_equal(complement.get_neighbors(v), expected.get_neighbors(v)) for v in network)
    assert label_components(complement).tolist() == label_components(expected).tolist()
    assert complement.induced_subgraph(selection).has_same_edges(expected.induced_subgraph(selection))
    assert replace(complement, name="copy").has_same_edges(complement)
    assert build_complement(complement).has_same_edges(build_graph(network))
    assert "indices" not in vars(complement)


def test_complement_in_several_blocks(monkeypatch):
    monkeypatch.setattr("isampler.graphs.graph.MAX_BLOCK_ENTRIES", 35)
    network = nx.petersen_graph()
    assert graphs_equal(build_complement(build_graph(network)).to_networkx(), nx.complement(network))


@given(networks(min_vertices=0))
def test_line_graph_matches_networkx(network):
    assert graphs_equal(build_line_graph(build_graph(network)).to_networkx(), nx.line_graph(network))


def test_distinct_edges_print_differently():
    labels = ["".join(letters) for length in range(4) for letters in itertools.product("a-[]", repeat=length)]
    assert len({str(Edge(pair)) for pair in itertools.product(labels, repeat=2)}) == len(labels) ** 2


@pytest.mark.parametrize("label", [("b", "c"), "b-c"])
def test_edge_is_selected_by_its_pair_or_its_text(label):
    path = [("a", "b"), ("b", "c"), ("c", "d")]
    assert isampler.count(path, line_graph=True, exclude=[label]).integer == 4


@given(networks())
def test_largest_component_matches_networkx(network):
    expected = network.subgraph(max(nx.connected_components(network), key=len)).copy()
    assert graphs_equal(extract_largest_component(build_graph(network)).to_networkx(), expected)


def test_metadata_is_preserved():
    graph = Graph.from_edges("abcde", np.array([0, 2, 3, 4]), np.array([1, 3, 4, 4]), "name", ("note",))
    graph = replace(graph, weights=np.array([1, 2, 3, np.nan, 5]), positions=np.arange(10.0).reshape(5, 2))
    component, complement, line_graph = (
        transform(graph) for transform in (extract_largest_component, build_complement, build_line_graph)
    )
    assert component.get_labels() == ["c", "d", "e"] and component.loops.tolist() == [2]
    np.testing.assert_array_equal(component.weights, [3, np.nan, 5])
    np.testing.assert_array_equal(component.positions, graph.positions[2:])
    np.testing.assert_array_equal(complement.weights, graph.weights)
    assert line_graph.weights is None and line_graph.positions.tolist() == [[1, 2], [5, 6], [7, 8]]
    assert {(result.name, result.notes[0]) for result in (component, complement, line_graph)} == {
        ("name", "note")
    }


@pytest.mark.parametrize("transform", [build_complement, build_line_graph])
def test_result_above_the_size_limit_is_rejected(transform):
    with pytest.raises(InputError, match="the limits are"):
        transform(generate_graph("bipartite", [1, 100_000])).get_edge_endpoints()
