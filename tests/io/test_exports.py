"""Files as other programs export them: each is read correctly, or refused with a usable hint."""

import ast
import io
import json
import re
from typing import get_args

import networkx as nx
import pytest
from io_helpers import describe_graph, describe_network, read_text

from isampler.errors import InputError
from isampler.io import FORMATS, read_graphs, to_graph
from isampler.io.options import FormatName

PATH = nx.path_graph(4)
PATHS = [
    '{"source": {"0": "a", "1": "b", "2": "c"}, "target": {"0": "b", "1": "c", "2": "d"}}',
    '{"source": {"0": "a", "1": "b", "2": "c"}, "target": {"2": "d", "1": "c", "0": "b"}}',
    '{"from": [1, 2, 3], "to": [2, 3, 4], "km": [5, 5, 5]}',
    '{"columns": ["source", "target"], "index": [0, 1, 2], "data": [[1, 2], [2, 3], [3, 4]]}',
    '{"source": 1, "target": 2}\n{"source": 2, "target": 3}\n{"source": 3, "target": 4}\n',
    '{"source": ["a"], "a": ["b"], "b": ["target"], "target": []}',
    "17,5,92,40\n0,1,0,0\n1,0,1,0\n0,1,0,1\n0,0,1,0\n",
    # pandas, R, Gephi, Cytoscape, STRING, Excel and PowerShell
    ",teacher,pupil\n0,a,b\n1,b,c\n2,c,d\n",
    "Unnamed: 0,u,v\n0,5,6\n1,6,7\n2,7,8\n",
    ",u,v,weight\n0,5,6,1\n1,6,7,2\n2,7,8,1\n",
    "id,u,v\n1,5,6\n2,6,7\n3,7,8\n",
    "t i j\n20 1 2\n40 2 3\n60 3 4\n",
    '"","V1","V2"\n"1","a","b"\n"2","b","c"\n"3","c","d"\n',
    '"V1" "V2"\n"1" 5 6\n"2" 6 7\n"3" 7 8\n',
    "  from to\n1    5  6\n2    6  7\n3    7  8\n",
    "     [,1] [,2]\n[1,]    5    6\n[2,]    6    7\n[3,]    7    8\n",
    "year,team1,team2\n2020,ajax,psv\n2020,psv,az\n2021,az,nec\n",
    "2020,ajax,psv\n2020,psv,az\n2021,az,nec\n",
    "2020-01-05,1,2\n2020-01-06,2,3\n2020-01-07,3,4\n",
    "node1,interaction,node2\na,pp,b\nb,pp,c\nc,pp,d\n",
    "#node1\tnode2\tscore\nTP53\tMDM2\t0.9\nMDM2\tATM\t0.8\nATM\tCHEK2\t0.7\n",
    "# id source target\n1 7 8\n2 8 9\n3 9 10\n",
    '#TYPE System.Management.Automation.PSCustomObject\n"From","To"\n"a","b"\n"b","c"\n"c","d"\n',
    "source;target\r\nZoë;José\r\nJosé;René\r\nRené;Œuf\r\n".encode("cp1252"),
    "source,target\n#python,alice\nalice,%java\n%java,bob\n",
    "from,to,type\na,b,\nb,c,road\nc,d,\n",
    "a,b,3\nb,c,\nc,d,4\n",
    "source\ttarget\n#python\talice\nalice\tbob\nbob\tcy\n",
    "start,end,u,v\n1,5,a,b\n2,7,b,c\n3,9,c,d\n",
    ",0,1,2\n0,0,1,0.5\n1,1,2,0.5\n2,2,3,1.5\n",
    "  teacher pupil\n0     ann   bob\n1     bob    cy\n2      cy   dee\n",
    "\t0\t1\n0\t0\t1\n1\t1\t2\n2\t2\t3\n",
    "a b 3\nb 1 2\n1 2 5\n",
    # pasted text
    "[1, 2]\n[2, 3]\n[3, 4]\n",
    "('a', 'b'),\n('b', 'c'),\n('c', 'd'),\n",
    "{1,2}\n{2,3}\n{3,4}\n",
    "[[1 2]\n [2 3]\n [3 4]]\n",
    "[(1, 2), (2, 3), (3, 4)]\n",
    "[[1, 2],\n [2, 3],\n [3, 4]]\n",
    "[((0, 0), (0, 1)), ((0, 1), (1, 1)), ((1, 1), (1, 2))]",
    "| who | whom |\n|:--|--:|\n| a | b |\n| b | c |\n| c | d |\n",
    "+---+---+\n| u | v |\n+---+---+\n| 1 | 2 |\n| 2 | 3 |\n| 3 | 4 |\n+---+---+\n",
    "1 2 // first\n2 3 % second\n3 4 #third\n",
    "1 2;\n2 3;\n3 4;\n",
    "a -- b;\nb -- c;\nc -- d;\n",
    "\ufeffa b\r\nb c\r\n\ufeffc d\r\n",
    "4 3\n1 2 0.5\n2 3 0.5\n3 4 0.5\n",
    "4 4 3\n1 2\n2 3\n3 4\n",
    # matrices
    "nan 1 nan nan\n1 nan 1 nan\nnan 1 nan 1\nnan nan 1 nan\n",
    "0 7 inf inf\n7 0 2 inf\ninf 2 0 1\ninf inf 1 0\n",
    '"","V1","V2","V3","V4"\n"1",0,1,NA,0\n"2",1,0,1,0\n"3",0,1,0,1\n"4",0,0,1,0\n',
    '"","X1","X2","X3","New.York"\n"1",0,1,0,0\n"2",1,0,1,0\n"3",0,1,0,1\n"New York",0,0,1,0\n',
    "0,1,2,3\n0,1,0,0\n1,0,1,0\n0,1,0,1\n0,0,1,0\n",
    "A,B,C,D\n0,5,0,0\n3,0,1,0\n0,0,0,2\n0,0,3,0\n",
    ",1,,\n1,,1,\n,1,,1\n,,1,\n",
    "     [,1] [,2] [,3] [,4]\n[1,] 0 1 0 0\n[2,] 1 0 1 0\n[3,] 0 1 0 1\n[4,] 0 0 1 0\n",
    "[[0 1 0 0]\n [1 0 1 0]\n [0 1 0 1]\n [0 0 1 0]]\n",
    "[[0, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 1], [0, 0, 1, 0]]\n",
    "4\n0 1 0 0\n1 0 1 0\n0 1 0 1\n0 0 1 0\n",
    "%%MatrixMarket matrix coordinate real general\n4 4 5\n1 2 .5\n2 3 -1\n3 4 2\n1 3 nan\n1 4 inf\n",
    "%%MatrixMarket matrix coordinate pattern symmetric\n%4 4 3\n2 1\n3 2\n4 3\n",
    # other formats
    json.dumps(nx.node_link_data(PATH, edges="links")),
    json.dumps(nx.node_link_data(nx.grid_2d_graph(1, 4), edges="edges")),
    json.dumps(nx.adjacency_data(PATH)),
    json.dumps(nx.cytoscape_data(PATH)),
    json.dumps(nx.to_dict_of_lists(PATH)),
    str(nx.to_dict_of_dicts(PATH)),
    json.dumps([{"from": tail, "to": head} for tail, head in PATH.edges]),
    json.dumps(
        {
            "nodes": [{"name": name} for name in "abcd"],
            "links": [{"source": k, "target": k + 1} for k in range(3)],
        }
    ),
    'strict digraph "a b" { rankdir=LR; node [label="x -> y"]; a:n -> b /* -> z */ -> "c"'
    " [w=1][x=<<b>y</b>>]\n c -> d }",
    "graph { b -- {a c}; subgraph cluster_0 { label = x; d } // e\n c -- subgraph cluster_0 {} }",
    '*Partition p\n*Vertices 2\n1\n1\n*Network n\n*Vertices 4\n*Arcs :1 "likes"\n1 2\n2 3\n'
    "*Edges\n3 4\n*Vector v\n*Vertices 1\n1\n",
    "4 3 10 % header\n0.5 2\n1.25 1 3\n2.5 2 4\n1.5 3\n",
]


def is_path(graph):
    vertices, edges = describe_graph(graph)
    return len(vertices) == 4 and nx.is_isomorphic(nx.Graph(map(tuple, edges)), PATH)


@pytest.mark.parametrize("text", PATHS)
def test_exported_path_graph_is_read(text):
    assert is_path(read_text(text))


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("Exam,Conflict\nmath,physics\nphysics,chem\nchem,bio\n", "header=True"),
        ("teacher,pupil\nann,bob\nbob,cy\ncy,dee\n", "header=True"),
        ("Roads of the north\na b\nb c\nc d\n", "header=True"),
        ("Roads of the north\n\na,b\nb,c\nc,d\n", "header=True"),
        ("0,1\nann,bob\nbob,cy\ncy,dee\n", "header=True"),
        ("4 3\n1 2\n2 3\n3 4\n", "header=True"),
        ("4\n0 1\n1 2\n2 3\n", "header=True"),
        ("source target\nsource a\na b\n", "header=False"),
        ("4 2\n1 3\n3 2\n", "header=False"),
        ("1.1 1.10\n1.10 1.2\n1.2 2.1\n", "columns=1,2"),
        ("from to\n1 5 6\n2 6 7\n3 7 8\n", "columns=2,3"),
        ("x,y\n1,2\n2,3\n3,4\n", "columns='x,y'"),
        ("a,b,c\nb,c,a\nc,d,a\n", "columns=1,2"),
        ("1 2\n2 3 7\n3 4\n", "columns='1,2'"),
        ("2 1 3\n3 4\n", "format='adjlist'"),
        ("# a\nb\n# b\nc\n# c\nd\n", "format='lgl'"),
        ("0,1,2\n5,6,0.5\n6,7,0.25\n7,8,1.5\n", "header=True"),
        ("exam1,exam2\ncs101,ma201\nma201,ph110\nph110,ch120\n", "header=True"),
        ("a,b\nann,bob\nbob,cy\ncy,dee\n", "header=True"),
        ("Exam,Clash\nmath,art\nart,bio\nExam,Clash\nbio,law\n", "header=True"),
        ("1 2\n2 3\n3 NaN\n", "format='edgelist'"),
        ("from,to,w\na,b,1\na,c,0\na,d,0\nb,c,2\nb,d,0\nc,d,1\n", "columns='1,2,3'"),
        ("1 -1 0 0\n-1 2 -1 0\n0 -1 2 -1\n0 0 -1 1\n", "format='matrix'"),
        (",x1,y1\nann,1,0\nbob,1,1\n", "bipartite=True"),
        (",p,q,r,s\na,0,1,0,0\nb,1,0,1,0\nc,0,1,0,1\nd,0,0,1,0\n", "bipartite=False"),
        ("user,movie\n1,1\n2,1\n2,2\n", "bipartite=True"),
        ("name,x,y\na,0,0\nb,1,0\nc,2,0\nd,3,0\n", "radius=1"),
    ],
)
def test_following_hint_gives_expected_graph(text, hint):
    name, _, value = hint.partition("=")
    with pytest.raises(InputError, match=re.escape(f"`{name}" if name in ("columns", "radius") else hint)):
        read_text(text)
    assert is_path(read_text(text, **{name: ast.literal_eval(value)}))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("-1 1 -1 1\n1 -1 1 -1\n-1 1 -1 1\n1 -1 1 -1\n", "negative"),
        ("a b {'note': 'two\n lines'}\nb c {}\n", "attribute dictionary"),
        ("source,target\na,b\n# a remark, with a comma\nb,c\n", "line 3.*comment"),
        ("a,b #first\nb,c\n", "comment"),
        ('"a",NA\n"b","a"\n"c","b"\n', "'NA'"),
        ("Id,Label\n1,Ann\n2,Bob\n", "which columns"),
        ("source,weight\na,1\nb,2\n", "which columns"),
        ("ap0 3.5 2.5\nap1 1.5 0.5\n", "radius"),
        ("1 2\n2 3\n3 4\n4 5\nEOF\n", "line 5.*'EOF'"),
        ("@<TRIPOS>MOLECULE\nx\n2 1\n", "MOL2"),
        ("1 One\n2 Two\n#\n1 2\n", "Trivial Graph Format"),
        ("id,name\n1,ann\n2,bob\n", "which columns"),
        ("SUID,interaction,name\n101,pp,a (pp) b\n102,pp,b (pp) c\n", "which columns"),
        ("{1 <-> 2, 2 <-> 3}\n", "line 1"),
        ("1 2\n2 3\n-1 -1\n", "line 3.*footer"),
        ("a,b\nb,c\nsource,target\nc,d\n", "line 3"),
        ("from,to\n(id),(id)\na,b\n", "line 2"),
        ("ann,bob\n#java,cy\n", "line 2.*comment"),
        (",a,b,c\na,0,1,0\nb,1,0,1\n", "only some"),
        (",a,b,Total\na,0,1,1\nb,1,0,1\nTotal,1,1,2\n", "totals"),
        ("graph { a -- b", "truncated"),
        ('{"source": ["a"], "a": ["b"], "target": ["b"]}', "neither"),
        ("1. a-b\n2. b-c\n", "no row has two"),
        ("from,to\nNew York,Le Havre\nSource: the census\n", "line 3"),
        ("from|to\nNew York|Le Havre\n(1 row)\n", "line 3"),
        ('{"nodes": [{"id": 1}], "edges": [{"source": 1, "target": 2}]}', "no node"),
    ],
)
def test_invalid_file_error_names_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        read_text(text)


@pytest.mark.parametrize("suffix", ["gml", "graphml", "json", "dot", "net", "col", "graph", "sif", "lgl"])
def test_a_suffix_never_falls_back_to_an_edge_list(suffix, tmp_path):
    (path := tmp_path / f"graph.{suffix}").write_text("1 2\n2 3\n3 4\n")
    with pytest.raises(InputError, match=r"graph\."):
        to_graph(path)
    assert is_path(to_graph(path, format="edgelist"))


@pytest.mark.parametrize(
    "first_line", ["5 nodes 2 edges", "# 5 vertices, 2 edges", "% n = 5, m = 2", "# nodes 5 edges 2"]
)
def test_size_phrase_adds_isolated_vertices(first_line):
    assert read_text(f"{first_line}\n1 2\n2 3\n").vertex_count == 5


def test_header_is_skipped_in_adjacency_list_and_sif():
    text = "node,friend1,friend2\n2,1,3\n3,4,\n"
    with pytest.raises(InputError, match="header=True"):
        read_text(text, format="adjlist")
    assert is_path(read_text(text, format="adjlist", header=True))
    assert is_path(read_text("source interaction target\nb pp a c\nc pp d\n", format="sif"))


def test_sif_has_multiple_targets_and_isolated_vertices():
    expected = nx.Graph([("a b", "c"), ("a b", "d")])
    expected.add_node("e f")
    assert describe_graph(read_text("a b\tpp\tc\td\ne f\n", format="sif")) == describe_network(expected)


@pytest.mark.parametrize(
    "text",
    [
        "graph [ node [ id 0 ] node [ id 1 ] ] graph [ node [ id 0 ] ]",
        '<graphml><graph><node id="a"/><node id="b"/></graph><graph><node id="a"/></graph></graphml>',
        "*Network a\n*Vertices 2\n*Edges\n*Partition p\n*Vertices 2\n1\n1\n*Network b\n*Vertices 1\n*Arcs\n",
        "graph { a b } digraph { a }",
    ],
)
def test_several_graphs_in_a_file(text):
    graphs = read_graphs(io.StringIO(text))
    assert [(graph.name, graph.vertex_count) for graph in graphs] == [("stdin:1", 2), ("stdin:2", 1)]


def test_generated_edge_list_overrides_suffix(tmp_path):
    (path := tmp_path / "sparse.graph").write_text("# Nodes: 5 Edges: 2\n3 1\n0 1\n2\n4\n")
    assert describe_graph(to_graph(path)) == (list("01234"), {frozenset("31"), frozenset("01")})
    assert read_text("# Nodes: 1 Edges: 0\n0\n").vertex_count == 1


def test_the_option_names_every_format():
    assert set(get_args(FormatName)) == set(FORMATS)
