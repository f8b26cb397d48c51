"""Regression tests for the fixed rules, the options that resolve ambiguity, and the limits."""

import io
import json
import tracemalloc

import igraph
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from io_helpers import count_sets, get_indexed_edges, read_text
from scipy import sparse

from isampler.errors import InputError
from isampler.io import to_graph
from isampler.io.input_text import format_for_message
from isampler.io.weights import read_weights
from isampler.runtime.cancellation import BatchCancelledError, CancellationToken

SHIFT_JIS_XML = '<?xml version="1.0" encoding="shift_jis"?><graphml><graph><node id="東"/></graph></graphml>'


@pytest.mark.parametrize(
    ("text", "options", "expected_count"),
    [
        ("winner,loser\nspain,italy\nitaly,france\nbrazil,chile\n", {"header": True}, 15),
        ("source,target\nx,Apt # A\ny,Apt # B\n", {"comments": "keep"}, 9),
        ("a,b # first\nb,c\nc,a\n", {"comments": "strip"}, 4),
        ("source,target\nAnn,Bob\nbob,Cy\nCy,Ann\n", {"labels": "casefold"}, 4),
        ("source,target\nAnn,Bob\nbob,Cy\nCy,Ann\n", {"labels": "exact"}, 8),
        (b"source,target\nZ\xc3\xbcrich,Bern\nZ\xfcrich,Basel\n", {"labels": "casefold"}, 5),
        ("1 2\n".encode("utf-16-le"), {"encoding": "utf-16-le"}, 3),
        (SHIFT_JIS_XML.encode("shift_jis"), {"encoding": "shift_jis"}, 2),
        ("Drug_ID,Drug,Y\nethanol,CCO,0.1\n", {"format": "smiles"}, 5),
        ("5 7\n1 2\n2 3\n3 4\n4 1\n1 3\n2 4\n4 5\n", {"header": True}, 9),
        ("2\nregister\nRb 0.0 0.0 0.0\nRb 0.0 0.0 5.0\n", {"radius": 6}, 3),
    ],
)
def test_error_names_the_option_that_gives_the_expected_count(text, options, expected_count):
    with pytest.raises(InputError, match=f"`{next(iter(options))}"):
        read_text(text)
    assert count_sets(text, **options) == expected_count


@pytest.mark.parametrize(
    ("text", "options", "expected_count"),
    [
        ("source,target\n'tis,Jones'\nb,c\nc,d\n", {}, 15),
        ("source,target\n1000000000000001,1000000000000002.0\n1000000000000002,3\n3,\n", {}, 5),
        ('[{"source":"a","target":"x"},{"source":"b","target":null},{"source":"c","target":null}]', {}, 12),
        ('{"num_vertices": 5, "edges": [[0,1],[1,2],[2,3]]}', {}, 16),
        ("p cnf 4 3\n-1 -2 0\n-2 -3 0\n-3 -4 0\n", {}, 8),
        ("graph { a -- b # c -- d\n}", {}, 3),
        ("graph { subgraph A { subgraph s { a } } subgraph B { x -- subgraph s { b } } }", {}, 6),
        ("graph { " + " + ".join(['"a"'] * 3000) + " -- b }", {}, 3),
        ("graph [ node [ id 1 ] node [ id 2 ] edge [ Source 2 source 1 target 2 ] ]", {}, 3),
        ("%%MatrixMarket matrix coordinate complex general\n3 3 0\n", {}, 8),
        ("%%MatrixMarket matrix coordinate integer general\n3 3 3\n1 2 1\n1 2 -1\n2 3 1\n", {}, 6),
        ("id,structure\nm1,CCO\n", {"columns": "structure"}, 5),
        ("[[0, 0], [0, 5], [5, 0], [5, 5], [10, 5]]", {"radius": 6}, 12),
        ('[{"x": 0, "y": 0}, {"x": 0, "y": 5}]', {"radius": 6}, 3),
        ("x\n0\n5\n10\n15\n", {"radius": 6}, 8),
        ("[0, 5, 10, 15]", {"radius": 6, "box": "20"}, 7),
        ("x,y\n0,0\n1,0\n2,0\n-1,0\n", {"radius": 1, "box": "4,9"}, 7),
        ("row,col,weight\n0,0,1\n0,1,2\n0,2,1\n0,3,2\n", {"radius": 1}, 8),
        ("x,y\n0,0\n300,0\n600,0\n900,0\n1e20,1e20\n", {"radius": 100}, 32),
        ("x,y\n0,0\n1000,0\n2001,0\n3001,0\n4002,0\n5002,0\n", {"radius": 1000.5}, 27),
        ("x,y\n1e-200,0\n2e-200,0\n5e-200,0\n", {"radius": 1.5e-200}, 6),
    ],
    ids=lambda value: str(value)[:40],
)
def test_unambiguous_file_has_expected_count(text, options, expected_count):
    assert count_sets(text, **options) == expected_count


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[[1,2],["1",3],[2,3]]', "both print as '1'"),
        ('[["\\ud800", "a"]]', "surrogate"),
        ('{"nodes": [{"id": "\\ud800"}], "edges": []}', "surrogate"),
        ("p cnf 2 1\n-1 2 0\n", "line 2.*not a clause"),
        ("p htd 5 2\n1 2 3 4\n2 4 5\n", "not a graph"),
        ("<graphml><graph><locator/></graph></graphml>", "locator"),
        ("source,target\r\na,b\r\n".encode("utf-16") + b"c,d\r\nd,e\r\n", "is not text"),
        (" ".join(f"word{index}" for index in range(1000)), "which columns"),
        ('"' * 100_001, "is one label"),
        ("a," + '"' * 100_001, "never closed"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_invalid_file_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        read_text(text)


def test_numpy_files():
    matrix = nx.to_numpy_array(nx.path_graph(3))
    for save, array in (
        (np.save, matrix),
        (np.savez, [[0, 1], [1, 2]]),
        (sparse.save_npz, sparse.csr_array(matrix)),
    ):
        save(stream := io.BytesIO(), array)
        assert get_indexed_edges(read_text(stream.getvalue())) == (3, [(0, 1), (1, 2)])
        with pytest.raises(InputError, match="not a valid NumPy file"):
            read_text(stream.getvalue()[:-9])


def test_rdkit_molecule():
    assert to_graph(pytest.importorskip("rdkit.Chem").MolFromSmiles("CCO")).labels == ["C1", "C2", "O3"]


def test_dataframe_keeps_large_integers_and_skips_null_endpoints():
    frame = pd.DataFrame({"source": [2**60, 2**60 + 1], "target": pd.array([5, None], "Int64"), "w": 0.5})
    assert to_graph(frame).get_labels() == [2**60, 5, 2**60 + 1]


def test_weight_attribute():
    network = nx.path_graph(2)
    nx.set_node_attributes(network, {0: 2.0, 1: 0.5}, "weight")
    texts = [
        *(
            "\n".join(generate(network))
            for generate in (nx.generate_gml, nx.generate_graphml, nx.generate_gexf)
        ),
        json.dumps(nx.node_link_data(network)),
        "graph { node [weight=2]; a -- b [weight=9]; b [weight=0.5] }",
        "p edge 2 1\nn 1 2\nn 2 0.5\ne 1 2\n",
        "2 1 10\n2 2\n0.5 1\n",
    ]
    for source in (network, igraph.Graph.from_networkx(network), *texts):
        read_graph = read_text if isinstance(source, str) else to_graph
        assert read_graph(source, weight_attribute="weight").weights.tolist() == [2, 0.5]
        assert read_graph(source).weights is None
        with pytest.raises(InputError, match="weight_attribute='mass'"):
            read_graph(source, weight_attribute="mass")
    weights = read_text("x,y,mass\n0,0,2\n0,1,\n", radius=1, weight_attribute="mass").weights
    assert np.array_equal(weights, [2, np.nan], equal_nan=True)


def test_weights_honor_encoding():
    stream = io.BytesIO("東 2\n".encode("shift_jis"))
    assert read_weights(to_graph([("東", "a")]), stream, encoding="shift_jis")[0][0] == 2


@pytest.mark.parametrize("edge", ["1 2", "a b\nb c"])
def test_declared_isolated_vertices_allocate_no_python_objects(edge):
    tracemalloc.start()
    graph = read_text(f"# Nodes: 2000000\n{edge}\n")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert graph.vertex_count == 2_000_000 and peak_bytes < 40 * graph.vertex_count


def test_cancelled_reader_stops():
    (token := CancellationToken()).cancel()
    with pytest.raises(BatchCancelledError, match=r"^$"):
        token.run_job(lambda text, _: read_text(text), "1 2\n")


def test_backticks_in_user_text_are_escaped():
    assert format_for_message("`header`") == r"'\x60header\x60'"
