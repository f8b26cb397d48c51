"""Every format against an independent writer, by path and by stream, intact and corrupt."""

import bz2
import gzip
import io
import lzma
import subprocess
import sys
from compression import zstd

import networkx as nx
import numpy as np
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st
from io_helpers import (
    count_sets,
    describe_graph,
    describe_network,
    get_indexed_edges,
    get_network_edges,
    read_text,
)
from reference import networks

from isampler.errors import InputError
from isampler.io import FORMATS, input_text, read_graphs, to_graph


def create_writer(write):
    def write_network(network):
        write(network, stream := io.BytesIO())
        return stream.getvalue()

    return write_network


def create_dimacs_writer(first, prefix):
    def write_network(network):
        edges = "".join(f"{prefix}{tail + 1} {head + 1}\n" for tail, head in network.edges)
        return f"c made for a test\np {first} {len(network)} {network.size()}\n{edges}".encode()

    return write_network


def create_metis_writer(flags, before, after):
    def write_network(network):
        rows = [before + " ".join(f"{other + 1}{after}" for other in network[vertex]) for vertex in network]
        return "\n".join([f"% a comment\n{len(network)} {network.size()} {flags}", *rows, ""]).encode()

    return write_network


LABELED_WRITERS = {
    "adjlist": create_writer(nx.write_adjlist),
    "multiline": create_writer(nx.write_multiline_adjlist),
    "gml": create_writer(nx.write_gml),
    "graphml": create_writer(nx.write_graphml),
    "gexf": create_writer(nx.write_gexf),
    "pajek": create_writer(nx.write_pajek),
}
SIZED_WRITERS = {  # the formats that state their size or mark their end
    "dimacs": create_dimacs_writer("edge", "e "),
    "pace": create_dimacs_writer("tw", ""),
    "metis": create_metis_writer("", "", ""),
    "metis, vertex weights": create_metis_writer("10", "7 ", ""),
    "metis, edge weights": create_metis_writer("001", "", " 9"),
    "metis, everything": create_metis_writer("111 2", "1 0 3 ", " 2"),
    "mtx": create_writer(
        lambda network, stream: scipy.io.mmwrite(stream, nx.to_scipy_sparse_array(network) / 2)
    ),
    "mtx array": create_writer(lambda network, stream: scipy.io.mmwrite(stream, nx.to_numpy_array(network))),
    "graph6": create_writer(nx.write_graph6),
    "bare graph6": lambda network: nx.to_graph6_bytes(network, header=False),
}
WRITERS = (
    LABELED_WRITERS
    | SIZED_WRITERS
    | {
        "sparse6": create_writer(nx.write_sparse6),
        "bare sparse6": lambda network: nx.to_sparse6_bytes(network, header=False),
        "matrix": create_writer(lambda network, stream: np.savetxt(stream, nx.to_numpy_array(network))),
        "matrix csv": create_writer(
            lambda network, stream: np.savetxt(stream, nx.to_numpy_array(network), "%d", ",")
        ),
    }
)
EXAMPLE = nx.gnp_random_graph(24, 0.3, seed=1)


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=25)
@given(networks(min_vertices=3, max_vertices=17))
def test_each_format_is_detected_by_content(name, network):
    assert get_indexed_edges(read_text(WRITERS[name](network))) == get_network_edges(network)


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_accepts_bom_and_crlf(name):
    text = b"\xef\xbb\xbf" + WRITERS[name](EXAMPLE).replace(b"\n", b"\r\n") + b"\r\n"
    assert get_indexed_edges(read_text(text)) == get_network_edges(EXAMPLE)


@pytest.mark.parametrize("name", [*LABELED_WRITERS, "edgelist"])
@pytest.mark.parametrize(
    "network", [nx.florentine_families_graph(), nx.karate_club_graph(), nx.grid_2d_graph(3, 3)]
)
def test_labels_are_kept(name, network):
    network = nx.relabel_nodes(
        network, lambda label: label if isinstance(label, int) else f"{label}".replace("i", "ï")
    )
    network.graph.clear()
    assert describe_graph(
        read_text(LABELED_WRITERS.get(name, create_writer(nx.write_edgelist))(network))
    ) == describe_network(network)


@pytest.mark.parametrize(
    "name", [*SIZED_WRITERS, "gml", "graphml", "gexf", "adjlist", "multiline", "matrix csv"]
)
@pytest.mark.parametrize("fraction", [0.4, 0.5, 0.8])
def test_truncated_file_is_refused(name, fraction):
    text = WRITERS[name](EXAMPLE)
    with pytest.raises(InputError, match=r"stdin"):
        read_text(text[: int(fraction * len(text))])


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress, zstd.compress])
def test_compressed_input_is_read(compress, tmp_path):
    compressed = compress(WRITERS["dimacs"](EXAMPLE))
    (path := tmp_path / "graph").write_bytes(compressed)
    assert (
        get_indexed_edges(to_graph(path))
        == get_indexed_edges(read_text(compressed))
        == get_network_edges(EXAMPLE)
    )
    assert (to_graph(path).name, read_text(compressed).name) == (str(path), "stdin")
    with pytest.raises(InputError, match="truncated"):
        read_text(compressed[:-12])


def test_decompression_is_bounded(monkeypatch):
    monkeypatch.setattr(input_text, "MIN_DECOMPRESSION_LIMIT_BYTES", 1000)
    with pytest.raises(InputError, match="the limit"):
        read_text(bz2.compress(b"1 2\n" * 200_000))


@pytest.mark.parametrize(
    ("text", "expected_count"),
    [
        ("p edge 4 1\ne 1 2\n", 12),
        ("P EDGE 4 1\nn 1 5\nE 1 2\n", 12),
        ("p edge 2 2\ne 1 2\ne 2 1\n", 3),
        ("p sp 3 1\na 1 2 40\n", 6),
        ("4 1\n\n3\n2\n\n", 12),
        ("3 2 10\n5 2\n6 1 3\n7 2\n", 5),
        ("%%MatrixMarket matrix coordinate real general\n3 3 2\n1 2 0.0\n2 3 -1e-3\n", 6),
        ("%%MatrixMarket matrix coordinate complex general\n3 3 2\n1 2 0 0\n2 3 0 1\n", 6),
        ("%%MatrixMarket matrix coordinate pattern general\n1 2 1\n1 1\n", 6),
        ("%%MatrixMarket matrix array real general\n0 1\n", 2),
        (",a,b,c\na,0,1,0\nb,1,0,1\nc,0,1,0\n", 5),
        ("Who knows whom\n;a;b;c\na;;1;\nb;1;;1\nc;;1;\n", 5),
        ("a b c\na 0 1 0\nb 1 0 1\nc 0 1 0\n", 5),
        ("a,b,c\n0,1,0\n1,0,1\n0,1,0\n", 5),
        (",0,1,2\n0,0,1,0\n1,1,0,1\n2,0,1,0\n", 5),
        ("0 2 0 0\n2 0 .5 0\n0 .5 0 0\n0 0 0 0\n", 10),
        ("1: 2, 3\n2: 1\n3:\n", 5),
        ("*Vertices 4\n*Arcslist\n1 2 3\n", 10),
        ("*Vertices 3\n*Matrix\n0 1 0\n0 0 0\n0 0 0\n", 6),
        ("*Vertices 3 1\n*Matrix\n1 1\n", 5),
        ('graph [ node [ id 1 label "a" ] node [ id 2 label "a" ] edge [ source 1 target 2 ] ]', 3),
        ("&BP_\n", 4),
    ],
)
def test_small_files_have_expected_count(text, expected_count):
    assert count_sets(text) == expected_count


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("p edge 3 1\ne 1 4\n", "line 2.*vertex numbers from 1 to 3"),
        ("p edge 3 1\ne 0 1\n", "line 2"),
        ("p edge 3 1\ne 1 2\np edge 3 0\n", "line 3"),
        ("e 1 2\ne 2 3\n", "p edge"),
        ("graph [ node [ id 1 ]\nedge [ source 1 target 2 ] ]", "line 2.*no node"),
        ("graph [ node [ id 1 ] node [ id 1 ] ]", "two nodes"),
        ('<!DOCTYPE a [<!ENTITY b SYSTEM "c">]><graphml>&b;</graphml>', "entity"),
        ("<graphml><graph><hyperedge/></graph></graphml>", "hyperedges"),
        ("%%MatrixMarket matrix array real symmetric\n2 1\n1\n1\n1\n", "must be square"),
        ("*Vertices 3\n1 a\n", "truncated"),
        ("1 2\n".encode("utf-16-le"), "UTF-8"),
    ],
)
def test_invalid_file_error_names_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        read_text(text)


@pytest.mark.parametrize(
    ("text", "format"),
    [
        ("p edge {} 1\ne 1 2\n", None),
        ("# Nodes: {} Edges: 1\n1 2\n", None),
        ("%%MatrixMarket matrix coordinate pattern general\n{0} {0} 1\n1 2\n", None),
        ("*Vertices {}\n*Edges\n1 2\n", None),
        ("{} 1\n2\n1\n", "metis"),
        ("{} 3\n1 2 1\n2 3 1\n3 4 1\n", None),
        (":~~~~~~~~\n", None),
    ],
)
def test_a_huge_declared_size_is_refused(text, format):
    with pytest.raises(InputError, match="the limits are"):
        read_text(text.format(10**12), format=format)


def test_missing_file_and_unknown_format_are_refused(tmp_path):
    for path in (tmp_path / "absent", tmp_path):
        with pytest.raises(InputError, match="cannot be read"):
            to_graph(path)
    with pytest.raises(InputError, match="must be one of"):
        read_text("1 2", format="xlsx")


def test_invalid_record_does_not_abort_later_records():
    large = nx.gnp_random_graph(70, 0.2, seed=2)
    text = b"Bw\nDh\n" + nx.to_graph6_bytes(large, header=False) + nx.to_sparse6_bytes(large, header=False)
    triangle, failure, *others = results = list(read_graphs(io.BytesIO(text)))
    assert [result.name for result in results] == [f"stdin:{number}" for number in (1, 2, 3, 4)]
    assert triangle.edges == 3 and isinstance(failure, InputError) and "line 2" in str(failure)
    assert [get_indexed_edges(graph) for graph in others] == [get_network_edges(large)] * 2
    with pytest.raises(InputError, match="several graphs"):
        read_text(text)


def test_small_files_import_no_large_library():
    script = (
        "import io, sys, isampler.io as formats; assert 'numpy' not in sys.modules;"
        "[formats.to_graph(x) for x in (io.BytesIO(b'1 2'), io.BytesIO(b'p tw 1 0'), [(1, 2)])];"
        "assert not {'scipy', 'networkx', 'llvmlite', 'numba', 'rdkit'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


SEEDS = [write(nx.bull_graph()) for write in WRITERS.values()] + [
    b'Title\nsource,target\n"a",b\nb,c\n',
    b"% bip\n% 2 2 2\n1 2\n2 1\n",
    b"3 2\n1 2\n2 3\n",
    b",a,b\na,0,1\nb,1,0\n",
    b"smiles,name\nCCO,ethanol\n",
]
FRAGMENTS = st.sampled_from(
    [*(bytes([byte]) for byte in b"\n\n \t,;\"'#%[]<>:~*-019ae{"), b"", b"9" * 25, "²".encode()]
)


@settings(max_examples=600)
@given(
    st.sampled_from([*SEEDS, b""]),
    st.lists(st.tuples(st.integers(0, 2000), st.sampled_from([0, 0, 1, 5, 2000]), FRAGMENTS), max_size=6),
    st.none() | st.sampled_from(FORMATS),
    st.sampled_from([None, None, True, False]),
)
def test_corrupt_input_raises_only_input_error(text, edits, format, header):
    for index, length, fragment in edits:
        index %= len(text) + 1
        text = text[:index] + fragment + text[index + length :]
    try:
        results = list(read_graphs(io.BytesIO(text), format=format, header=header))
    except InputError as error:
        results = [error]
    for result in results:
        assert isinstance(result, InputError) or (
            len(result.labels) == result.vertex_count and (result.indices < result.vertex_count).all()
        )
