import csv
import io
import itertools
import math
from fractions import Fraction

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from isampler.errors import InputError
from isampler.io import to_graph
from isampler.io.labels import find_vertices
from isampler.io.weights import read_weights

GRAPH = to_graph([("a", "b"), ("b", 3)])


def load_weights(graph, weights, default):
    return np.nan_to_num(read_weights(graph, weights)[0], nan=default)


def format_as_fit_output(label):
    """Escape a label as the released `fit` command does."""
    text = str(label).replace("\t", "\\t")
    return f"'{text}" if text[0] in "=+-@" else text


def to_stream(text):
    return io.BytesIO(text.encode())


@pytest.mark.parametrize(
    "text",
    [
        "a 0.5\n3 0\n",
        "0,1\na,0.5\n3,0\n",
        ";0\na;0,5\n3;0\n",
        "# weights\na,5e-1\n\n3,0",
        "\ufeffWeights for 2024;\r\nVertex;Weight\r\n;\r\na;0,5\r\n3;0\r\n",
        'who\thow much\n"a"\t.5\n3\t0\n',
        "weight,color,label\n0.5,red,a\n0,blue,3\n",
    ],
)
def test_weight_files(text):
    assert load_weights(GRAPH, to_stream(text), 2).tolist() == [0.5, 2, 0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a 1\nb -1\n", "line 2.*nonnegative"),
        ("a nan\nb 1\n", "line 1"),
        ("a inf\n", "line 1"),
        ("a result\nb 1\n", "line 1"),
        ("a 1\nc 1\n", "line 2.*no vertex 'c'"),
        ("0,1\n3,2\n", "line 1.*no vertex '0'"),
        ("a 1\na 1\n", "line 2.*already"),
        ("a 1\nb\n", "line 2"),
        ("a,0,5\n", "line 1"),
        ("a;1,000\n", "thousands"),
        ("a;0,5\nb;1.480\n", "line 2.*thousands"),
        ("a 1e-999\n", "too small"),
        ("label weight\n", "no 'label value' row"),
    ],
)
def test_invalid_weight_file_is_refused(text, cause, tmp_path):
    (path := tmp_path / "weights.txt").write_text(text)
    with pytest.raises(InputError, match=f"weights.txt.*{cause}"):
        load_weights(GRAPH, path, 1)


def test_mappings_and_sequences():
    assert load_weights(GRAPH, {"3": 4, "a": 0}, 1.5).tolist() == [0, 1.5, 4]
    assert load_weights(GRAPH, (1, 2, 0), 1.5).tolist() == [1, 2, 0]


@pytest.mark.parametrize(
    "weights", [{"c": 1}, {3: 1, "3": 1}, {"a": None}, [1, 2], [1, -2, 3], [1, math.nan, 3], 2]
)
def test_invalid_weights_are_refused(weights):
    with pytest.raises(InputError, match=r"weight|no vertex"):
        load_weights(GRAPH, weights, 1)


def test_vertices_are_found_by_label_or_by_text():
    graph = to_graph(nx.Graph([(1, "a"), (2, (0, 1))]))
    assert find_vertices(graph, ["a", 1, "2", "(0, 1)"]).tolist() == [1, 0, 2, 3]
    with pytest.raises(InputError, match="no vertex '5'"):
        find_vertices(graph, [5])


@settings(max_examples=200)
@given(st.lists(st.sampled_from([*'\n\n ,;\t"#ab3.-', "weight", "label", "nan"]), max_size=14))
def test_any_text_gives_weights_or_input_error(fragments):
    try:
        assert all(0 <= value < math.inf for value in load_weights(GRAPH, to_stream("".join(fragments)), 2))
    except InputError as error:
        assert str(error).startswith("stdin")


@pytest.mark.parametrize(
    "text",
    [
        ",station,weight\n0,1,10\n1,2,1\n2,0,2\n",
        ",0\n1,10\n2,1\n0,2\n",
        ",weight,color\n0,2,red\n1,10,red\n2,1,blue\n",
        '"x"\n"1" 10\n"2" 1\n"0" 2\n',
        '"node" "rate"\n"1" 1 10\n"2" 2 1\n"3" 0 2\n',
        "| vertex | λ |\n|---|---|\n| 0 | 2 |\n| 1 | 10 |\n| 2 | 1 |\n",
        "0.0 2.0\n1.0 10.0\n2.0 1.0\n",
        "0.000000e+00 2.0e+00\n1.000000e+00 1.0e+01\n2.000000e+00 1.0e+00\n",
        "Rates 2024,\nnode,rate\n0,2\n1,10\n2,1\n",
    ],
)
def test_exported_weights_are_assigned_to_their_vertices(text):
    values, (note,) = read_weights(to_graph([(0, 1), (1, 2)]), to_stream(text))
    assert values.tolist() == [2, 10, 1] and note.startswith("read 3 weights from columns")


@pytest.mark.parametrize(
    "text",
    ["0=2\n1 3\n", "0 1 2\n1 2 3\n", "id,node,weight\n0,1,5\n1,0,6\n", "node,a,b\n0,1.5,2.5\n", "0 1e-320\n"],
)
def test_ambiguous_weights_are_refused(text):
    with pytest.raises(InputError, match=r"stdin, line"):
        read_weights(to_graph([(0, 1), (1, 2)]), to_stream(text))


def test_printed_labels_read_back():
    labels = [
        "#a",
        "# b",
        "a b",
        "=1+1",
        "-x",
        'say "x"',
        "a,b",
        "tab\there",
        "label",
        (0, 1),
        "% c",
        "'q'",
        "a # b",
        "--",
        "(x",
    ]
    graph, values = to_graph(list(itertools.pairwise(labels))), list(range(1, len(labels) + 1))
    rows = list(zip(map(format_as_fit_output, labels), values, strict=True))
    csv.writer(table := io.StringIO()).writerows([("label", "fugacity"), *rows])
    for text in ("".join(f"{label}\t{value}\n" for label, value in rows), table.getvalue()):
        assert read_weights(graph, to_stream(text))[0].tolist() == values


def test_an_iterator_is_read_and_tiny_weights_are_refused():
    assert read_weights(GRAPH, iter([1, 2, 0]))[0].tolist() == [1, 2, 0]
    for weights in ([1, 5e-324, 1], {"a": 1e-310}, {"a": Fraction(1, 10**400)}):
        with pytest.raises(InputError, match="too small"):
            read_weights(GRAPH, weights)
