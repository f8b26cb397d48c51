import io

import igraph
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from io_helpers import describe_graph, describe_network, get_indexed_edges, read_text
from scipy import sparse

from isampler import write_graph
from isampler.errors import InputError
from isampler.io import to_graph


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
def test_networkx_graphs_keep_their_labels(kind):
    network = kind([((0, 1), "a"), ("a", (0, 1)), ("a", 3), (3, 3)])
    network.add_node(frozenset())
    graph = to_graph(network)
    assert graph.labels == list(network) and graph.loops.tolist() == [2]
    assert describe_graph(graph) == describe_network(network)
    assert to_graph(graph) is graph


@pytest.mark.parametrize("convert", [nx.Graph, igraph.Graph.TupleList, list, pd.DataFrame])
def test_labels_that_print_the_same_are_refused(convert):
    with pytest.raises(InputError, match="both print as '1'"):
        to_graph(convert([(1, "a"), ("a", "1")]))


def test_a_stored_zero_is_no_edge():
    matrix = sparse.coo_array(([1, 0, 2, -2], ([0, 1, 2, 2], [1, 2, 3, 3])), shape=(4, 4))
    assert (
        get_indexed_edges(to_graph(matrix))
        == get_indexed_edges(to_graph(sparse.csr_matrix(matrix)))
        == (4, [(0, 1)])
    )
    assert matrix.nnz == 4


def test_a_rectangular_matrix_is_bipartite():
    assert get_indexed_edges(to_graph(sparse.csr_array([[1, 0, 1]]))) == (4, [(0, 1), (0, 3)])


@pytest.mark.parametrize(
    "edges",
    [
        [(5, 7), (7, 9)],
        [[5, 7, {"weight": 0}], [7, 9, {}]],
        np.array([[5, 7], [7, 9]], np.uint64),
        np.array([[5, 7, 0.5], [7, 9, 0.5]]),
        nx.path_graph([5, 7, 9]).edges,
        zip([5, 7], [7, 9], strict=True),
    ],
)
def test_sequences_of_edges(edges):
    graph = to_graph(edges)
    assert describe_graph(graph)[0] == ["5", "7", "9"] and get_indexed_edges(graph) == (3, [(0, 1), (1, 2)])


def test_empty_edge_list_is_empty_graph():
    assert (
        to_graph([]).vertex_count
        == to_graph(np.empty((0, 2), int)).vertex_count
        == to_graph(nx.Graph()).vertex_count
        == 0
    )


@pytest.mark.parametrize(
    "invalid",
    [
        None,
        3,
        b"1 2",
        ["ab"],
        [(1,)],
        {(0, 0): [(0, 1)]},
        np.eye(3),
        np.eye(5),
        np.eye(4).tolist(),
    ],
)
def test_other_objects_are_refused(invalid):
    with pytest.raises(InputError, match=r"must be|matrix"):
        to_graph(invalid)


def test_igraph_keeps_names_and_isolated_vertices():
    network = igraph.Graph(4, [(0, 1), (1, 0), (1, 2)], directed=True)
    assert get_indexed_edges(to_graph(network)) == (4, [(0, 1), (1, 2)])
    network.vs["name"] = list("abcd")
    assert to_graph(network).labels == list("abcd")


@pytest.mark.parametrize(
    "network",
    [
        nx.karate_club_graph(),
        nx.les_miserables_graph(),
        nx.grid_2d_graph(2, 2),
        nx.path_graph(3),
        nx.path_graph("ab"),
        nx.path_graph([7, 3, 5, 1]),
    ],
)
def test_data_frames_keep_their_labels(network):
    edges = nx.to_pandas_edgelist(network)
    for frame in (nx.to_pandas_adjacency(network), edges, edges.assign(year=2020).iloc[:, ::-1]):
        graph = to_graph(frame)
        assert describe_graph(graph) == describe_network(network) and set(graph.get_labels()) == set(network)


def test_columns_and_bipartite_options_apply_to_objects():
    frame = pd.DataFrame({"a1": list("pq"), "b2": list("qr"), "c3": list("rp")})
    with pytest.raises(InputError, match="columns"):
        to_graph(frame)
    assert describe_graph(to_graph(frame, columns=["b2", 3])) == describe_network(nx.path_graph("qrp"))
    assert describe_graph(to_graph([(9, 1, 2)], columns="2,3"))[0] == ["1", "2"]
    assert describe_graph(to_graph([(1, 1)], bipartite=True))[0] == ["L1", "R1"]
    assert get_indexed_edges(to_graph([[0, np.nan], [np.inf, 0]], format="matrix")) == (2, [])


def test_unnamed_square_dataframe_is_ambiguous():
    frame = pd.DataFrame([[5, 6, 1, 9], [6, 7, 2, 9], [7, 8, 1, 9], [8, 9, 3, 9]])
    with pytest.raises(InputError, match="format='matrix'"):
        to_graph(frame)
    assert describe_graph(to_graph(frame, columns=(1, 2))) == describe_network(nx.path_graph(range(5, 10)))
    assert to_graph(frame, format="matrix").edges == 6
    assert get_indexed_edges(to_graph(nx.to_pandas_adjacency(nx.empty_graph(2)))) == (2, [])
    edges = pd.DataFrame({"source": [1, 2], "target": [2, 3], "w": [0.5, 1]}).set_index("source")
    assert sorted(to_graph(edges).get_labels()) == [1, 2, 3]


def test_written_labels_round_trip():
    network = nx.path_graph(
        ["source", "target", "a b", "#c", "1.5", "x,y", "-", "NA", "(0, 1)", 'a"b', "%", "--", "//"]
    )
    network.add_node("isolated vertex")
    write_graph(network, stream := io.StringIO())
    assert describe_graph(read_text(stream.getvalue())) == describe_network(network)
