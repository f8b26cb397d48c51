import csv
import io

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from io_helpers import count_sets, describe_graph, describe_network, read_text
from reference import networks

from isampler.errors import InputError
from isampler.io import graph_builder


def parse_description(text):
    """'a~b c' is the edge a b and the isolated vertex c; an underscore stands for a blank."""
    parts = [[label.replace("_", " ") for label in part.split("~")] for part in text.split()]
    return sorted({label for part in parts for label in part}), {frozenset(p) for p in parts if len(p) == 2}


EXPECTED_GRAPHS = {
    "1 2\n2 3": "1~2 2~3",
    "1 0": "1~0",
    "0 1\n1 0\n": "0~1",
    "1 2\n3\n": "1~2 3",
    "- a, b\n- b, c\n- d\n": "a~b b~c d",
    "* [1, 2]\n* [2, 3]\n": "1~2 2~3",
    "1. a, b\n2. b, c\n3. c, a\n": "a~b b~c c~a",
    "1) a - b\n2) b - c\n": "a~b b~c",
    "1. 2.\n2. 3.\n": "1~2 2~3",
    "('a', \"O'Neil\")\n('b, c', 'a')\n(\"O'Neil\", 'b, c')\n": "a~O'Neil b,_c~a O'Neil~b,_c",
    "Roads, 2024 edition\n1 2\n2 3\n": "1~2 2~3",
    "cat dog\nfriend person\ndog fox\n": "cat~dog friend~person dog~fox",
    "from to\n1 2 0.5\n2 3 0.5\n": "1~2 2~3",
    "id,friend,since\n1,2,2020\n2,3,2021\n": "1~2 2~3",
    "id,node1,node2\n1,a,b\n2,b,c\n": "a~b b~c",
    "Source Node Target Node\n1 2 7\n2 3 7\n": "1~2 2~3",
    "Roads from Ayr to Oban\nsource target\na b\n": "a~b",
    "trip,start_station,end_station\n7,a,b\n": "a~b",
    "u v\nv w\n": "u~v v~w",
    "s 1\n1 2\n2 t\n": "s~1 1~2 2~t",
    "hub 1\nhub 2\n1 2\n": "hub~1 hub~2 1~2",
    "C O\nC N\n": "C~O C~N",
    "C#,F#\nF#,Go\n": "C#~F# F#~Go",
    "01 1\n1 2\n": "01~1 1~2",
    "-1 1\n": "-1~1",
    "1,2.0\n2,3.0\n4,\n": "1~2 2~3 4",
    "1.000000000000000000e+00 2.000000000000000000e+00\n": "1~2",
    "1e+05 2\n100000 3\n": "100000~2 100000~3",
    "9007199254740993 9007199254740992\n": "9007199254740993~9007199254740992",
    "123456789012345678901 123456789012345678902\n": "123456789012345678901~123456789012345678902",
    "# c\n% c\n// c\n\n1 2\n  # c\n2 3\n": "1~2 2~3",
    "1 2 0\n2 3 0\n": "1~2 2~3",
    "1 2 1\n2 3 1\n3 1 1\n": "1~2 2~3 3~1",
    "0 1 5\n1 2 3\n2 0 1\n": "0~1 1~2 2~0",
    "1 2\n2 3 0.5\n": "1~2 2~3",
    "1 2 0,5\n2 3 1\n": "1~2 2~3",
    "a;b;0,5\nb;c;1,5\n": "a~b b~c",
    "1,2,x;y\n2,3,x;y;z\n": "1~2 2~3",
    "a,\tb\nb,\tc\n": "a~b b~c",
    "0 1\n1 2\n": "0~1 1~2",
    "winner,loser\n1,2\n": "1~2",
    "1 2 # first, and best\n2 3\n": "1~2 2~3",
    "1 2 {'weight': 3, 'color': 'red'}\n2 3 {}\n": "1~2 2~3",
    "1\t2\n2 3\n": "1~2 2~3",
    "1, 2\n2 ,3\n": "1~2 2~3",
    "1|2\n2|3\n": "1~2 2~3",
    "a -> b\nb -> c\n": "a~b b~c",
    "Doe, J;Roe, R\nRoe, R;Poe\n": "Doe,_J~Roe,_R Roe,_R~Poe",
    "\ufeffZoë;René\r\n;\r\n\r\nRené;Åsa\r\n": "Zoë~René René~Åsa",
    "1 2\r2 3\r": "1~2 2~3",
    ",1,2\n,2,3\n": "1~2 2~3",
    "Source,Target,Type,Id\na,b,Undirected,0\n": "a~b",
    "Id,Weight,Source,Target\n7,1,a,b\n": "a~b",
    ",source,target\n0,a,b\n1,b,c\n": "a~b b~c",
    ",0,1\n0,5,6\n1,6,7\n": "5~6 6~7",
    '"from" "to"\n"1" "a" "b"\n"2" "b" "c"\n': "a~b b~c",
    "FromNodeId\tToNodeId\n1\t2\n": "1~2",
    "u v\n1 2\n": "1~2",
    "Person A,Person B\nAnn,Bob\n": "Ann~Bob",
    "protein1 protein2 score\nP53 MDM2 900\n": "P53~MDM2",
    "wer,wen,wie oft\nAnn,Bob,3\n": "Ann~Bob",
    "from,to\na,b\nfrom,to\nb,c\n": "a~b b~c",
    "Roads of the north\n1 2\n2 3\n": "1~2 2~3",
    "Roads;\nExported 2024, May;\n;\nSOURCE;TARGET\na;b\n": "a~b",
    "Roads\n\nExported in May\nsource,target\n1,2\n": "1~2",
    "% sym\n2 4 4\n1 2\n2 3\n": "1~2 2~3 4",
    "# Nodes: 4 Edges: 1\n10 20\n": "10~20 1 2",
    "# Nodes: 3 Edges: 2\na b\nb a\n": "a~b 1",
    "# Nodes: 2 Edges: 0\n": "1 2",
    "% bip unweighted\n1 1\n1 2\n": "L1~R1 L1~R2",
    "% bip\n% 1 2 1\n1 1\n": "L1~R1 L2",
}


AMBIGUOUS_FILES = [
    ("1\n2 3\n", {"header": False}, "1 2~3"),
    ("a\nb\nc\n", {"header": False}, "a b c"),
    ("a b\nc d\ne f\n", {"header": False}, "a~b c~d e~f"),
    ("v1 v2\nv3 v4\n", {"header": False}, "v1~v2 v3~v4"),
    ("node1 node2\nnode3 node4\n", {"header": False}, "node1~node2 node3~node4"),
    ("Alice\nBob Carol\n", {"header": False}, "Alice Bob~Carol"),
    ("c d\ne f\n", {"header": False}, "c~d e~f"),
    ("a\x1b[31m b\n", {"header": False}, "a\x1b[31m~b"),
    ("[bold] x\n", {"header": False}, "[bold]~x"),
    ("(0, 0) (0, 1) {}\n", {"header": False}, "(0,_0)~(0,_1)"),
    ("a' b'\n", {"header": False}, "a'~b'"),
    ("sep=;\na;b\n", {"header": False}, "a~b"),
    ("from,to,count\nup,to,4\n", {"header": True}, "up~to"),
    ("a b friend\nb c foe\n", {"columns": "1,2"}, "a~b b~c"),
    ("p q 1 2\nq r 3 4\n", {"columns": "1,2"}, "p~q q~r"),
    ('a,b,"two\n1,2"\nb,c,x\n', {"columns": "1,2"}, "a~b b~c"),
    ("a,b,1\nb,d,x\ne,f,2\n", {"columns": "1,2"}, "a~b b~d e~f"),
    ("a #b\n", {"comments": "keep", "header": False}, "a~#b"),
    (
        "New York,Boston\nErie,Boston\nSan Jose\n",
        {"format": "edgelist"},
        "New_York~Boston Erie~Boston San_Jose",
    ),
    (
        "New York\tLos Angeles\nNew York\tErie\nSan Jose\n",
        {"format": "edgelist"},
        "New_York~Los_Angeles New_York~Erie San_Jose",
    ),
    ("```csv\nZoë,a\nZoë,b\n```\n", {"header": False, "labels": "casefold"}, "Zoë~a Zoë~b"),
]


@pytest.mark.parametrize(("text", "options", "expected"), AMBIGUOUS_FILES)
def test_ambiguous_file_is_read_with_the_named_option(text, options, expected):
    with pytest.raises(InputError, match=f"`{next(iter(options))}"):
        read_text(text)
    assert describe_graph(read_text(text, **options)) == parse_description(expected)


@pytest.mark.parametrize("text", EXPECTED_GRAPHS)
def test_file_is_read_as_expected_graph(text):
    assert describe_graph(read_text(text)) == parse_description(EXPECTED_GRAPHS[text])


EXPECTED_ERRORS = {
    "": "empty",
    "# only a comment\n": "no vertices",
    "source,target\n": "no vertices",
    "1 2 3\n2 3\n3\n": "format='adjlist'",
    "a b c\nb a c\nc a b\n": "format='adjlist'",
    "0 1 2\n1\n2\n": "format='adjlist'",
    "0 1 1 0\n1 0 0 1\n": "bipartite=True",
    "0 2 3\n2 0 1\n3 1 0\n": "format='matrix'",
    "6 7\n2 3 4\n1 3\n1 2 5\n": "format='metis'",
    "30 60\n" + "".join(f"{v + 1} {v + 2} {v + 3} {v + 4}\n" for v in range(12)): "format='metis'",
    "Roads\n1 2\n2 3\n": "header=True",
    "3 2\n2 1\n1 0\n": "header=False",
    "3 1\n1 2\n": "header=False",
    "3\n0 1\n1 2\n": "header=True",
    "a b 0,5\nb c 1,5\n": "split at",
    "regulator,regulated\nG1,G2\nG3,G4\nG5,G6\n": "header=True",
    "a,b\nb c\nb,d\n": "line 2.*another separator",
    "1,2\n2 3\n3 4\n": "line 1.*another separator",
    "Staff in 2024\nAnn Lee,Bob Roe\nBob Roe,Cy Poe\n": "line 1.*title",
    "My small graph\n1 2 3\n2 3\n3\n": "format='adjlist'",
    "node,neighbor1,neighbor2\n1,2,3\n2,3,\n": "format='adjlist'",
    'node,neighbors\na,"b, c"\nb,a\nc,a\n': "header=True",
    "a,b,c,d,\n0,1,0,0,a\n1,0,1,0,b\n0,1,0,0,c\n0,0,0,0,d\n": "which columns",
    "1-2\n2-3\n": "no row has two",
    "New York,Boston\nBoston,Erie\nSan Jose\nSanta Fe\nEl Paso\n": "line",
    "My friends\n\na b\nb c\nc d\n": "header=True",
    "Boston Salem\nNew York Boston\nBoston Lynn\n": "double quotes",
    "Ann Lee Bob Roe {}\n": "double quotes",
    'a,"b\nc,d\n': "line 1.*never closed",
    "a #b\n#b c\n": "may hold a comment",
    "# Nodes: 3 Edges: 5\n1 2\n": "line 1.*truncated",
    "# Nodes: 2 Edges: 2\n1 2\n2 3\n": "declares 2 vertices",
    "".join(f"{v} {v + 1}\n" for v in range(30)) + "3": "line 31.*truncated",
    "from,to,km\na,b,1\nb,c,2\nTotal,,3\n": "line 4.*no second endpoint",
    "from,to\n(id),\n1,2\n2,3\n": "line 2.*if it holds labels",
    "1,2\n2,NaN\n2,3\n": "line 2.*'NaN'",
    "1,2\n#N/A,3\n": "line 2.*#N/A",
    '{"nodes": []}': "JSON",
}


@pytest.mark.parametrize("text", EXPECTED_ERRORS)
def test_ambiguous_file_is_refused_with_cause(text):
    with pytest.raises(InputError, match=EXPECTED_ERRORS[text]):
        read_text(text)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("a b\nc d\n", {"header": True}, "c~d"),
        ("0,1\n5,6\n", {"header": True}, "5~6"),
        ("My roads\nfrom to\na b\n", {"header": True}, "a~b"),
        ("p q\nv1 v2\nv3 v4\n", {"header": True, "format": "edgelist"}, "v1~v2 v3~v4"),
        ("Roads\n1 2\n", {"header": True}, "1~2"),
        ("Roads\n1 2\n", {"header": False}, "Roads 1~2"),
        ("source target\n1 2\n", {"header": False}, "source~target 1~2"),
        ("3 1\n1 2\n", {"header": True}, "1~2 3"),
        ("3 1\n1 2\n", {"header": False}, "1~2 3~1"),
        ("3\n0 1\n1 2\n", {"header": True}, "0~1 1~2"),
        ("1 2 3\n2 3\n3\n", {"format": "edgelist"}, "1~2 2~3"),
        ("1 2 3\n2 3\n3\n", {"format": "adjlist"}, "1~2 1~3 2~3"),
    ],
)
def test_options_resolve_ambiguity(text, options, expected):
    assert describe_graph(read_text(text, **options)) == parse_description(expected)


def test_comment_markers_in_labels_are_preserved():
    assert count_sets("C#,F#\nF#,Go\n") == count_sets("1 2\n2 3\n") == 5


def test_notes_report_dropped_rows():
    graph = read_text("My roads\nfrom,to\n1,2\n2,1\n3,3\n")
    assert graph.loops.tolist() == [2] and graph.vertex_count == 3
    assert all(part in " ".join(graph.notes) for part in ("My roads", "from,to", "1 repeated", "1 loop"))


def test_large_integer_file_stores_labels_in_array(monkeypatch):
    monkeypatch.setattr(graph_builder, "_SEARCH_BATCH_SIZE", 7000)
    endpoints = np.random.default_rng(0).integers(0, 10**12, (30_000, 2))
    graph = read_text("".join(f"{tail}\t{head}\n" for tail, head in endpoints.tolist()))
    assert isinstance(graph.labels, np.ndarray)
    assert describe_graph(graph) == describe_network(nx.Graph(endpoints.tolist()))


@given(
    networks(min_vertices=4).filter(lambda network: network.size() > 1),
    st.sampled_from(["{}", "Zoë {}", "n{}#", 'say "{}"', "Doe, {}"]),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from([[], [["Survey of 2024", ""], ["", ""]]]),
    st.sampled_from([["Source", "Target"], ["from", "to"], ["Node 1", "Node 2"]]),
)
def test_spreadsheet_export_round_trips(network, pattern, separator, quoting, title, header):
    network = nx.relabel_nodes(network, pattern.format)
    rows = [*title, header, *network.edges, ["", ""], *([isolated, ""] for isolated in nx.isolates(network))]
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows(rows)
    assert describe_graph(read_text(text.getvalue().encode("utf-8-sig"))) == describe_network(network)


def test_single_edge_between_0_and_1_is_not_a_header():
    assert read_text("0 1\n").edges == 1
