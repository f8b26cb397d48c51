"""Seeded property tests: a table is read as the graph that was written, or refused with a usable hint."""

import ast
import csv
import io
import itertools
import json
import random
import re

import igraph
import networkx as nx
import pytest
from io_helpers import describe_graph, describe_network, read_text

from isampler.errors import InputError
from isampler.io import to_graph
from isampler.io.delimited import scanner
from isampler.io.delimited.columns import is_number
from isampler.io.writer import iter_edge_list_chunks

WORDS = ["ash", "birch", "cedar", "elm", "fir", "hazel", "larch", "maple", "oak", "pine", "rowan", "yew"]
AWKWARD_LABELS = [
    *(
        "Apt # A",
        "Apt # B",
        "#tag",
        "# x",
        "%p",
        "5 % 2",
        "a // b",
        "http://x.org",
        "O'Neil",
        "'tis",
        "Jones'",
    ),
    *('say "x"', "Doe, J", "a;b", "a|b", "New York", "Zoë", "東京", "bob", "Bob", "01", "1", "1.5", "-"),
    *("NA", "source", "target", "(0, 1)", "[x", "a&b<c>", "x:y", "--", "v1", "v2", "CCO", "a\\b", "Total"),
]
LABEL_POOLS = {
    "integers from 0": list(map(str, range(10))),
    "integers from 1": list(map(str, range(1, 11))),
    "letters": list("abcdefghijuv"),
    "words": WORDS,
    "codes": [f"v{number}" for number in range(12)],
    "awkward": AWKWARD_LABELS,
}
HEADERS = [
    None,
    None,
    ("source", "target"),
    ("winner", "loser"),
    ("Exam", "Conflict"),
    ("From", "To"),
    ("p", "q"),
]


def create_network(rng, labels):
    vertex_count = rng.randint(3, 9)
    labels = rng.sample(labels, vertex_count)
    edges = list(nx.gnm_random_graph(vertex_count, rng.randint(2, 2 * vertex_count), seed=rng).edges)
    rng.shuffle(edges)
    return [tuple(labels[vertex] for vertex in rng.sample(edge, 2)) for edge in edges]


def has_word_above_numbers(edges):
    """Return True if the first row is a header by rule."""
    return not any(map(is_number, edges[0])) and any(
        all(map(is_number, c)) for c in zip(*edges[1:], strict=True)
    )


def describe_or_refuse(text, **options):
    """Return the vertices and the edges of `text` as frozen sets, or None if it is refused."""
    try:
        return tuple(map(frozenset, describe_graph(read_text(text, **options))))
    except InputError:
        return None


def read_with_hints(text, true_options):
    """Read `text`, adding each true option that an error names. Every error must name one."""
    options = {}
    while True:
        try:
            return read_text(text, **options)
        except InputError as error:
            hints = {
                (name, ast.literal_eval(value)) for name, value in re.findall(r"`(\w+)=([^`]+)`", str(error))
            }
            usable = hints & (true_options.items() - options.items())
            assert usable, (text, options, str(error))
            options.update([min(usable, key=str)])


@pytest.mark.parametrize("pool", LABEL_POOLS)
def test_any_header_and_row_order_is_read_correctly_after_following_hints(pool):
    rng = random.Random(pool)
    for _ in range(250):
        edges, header, stream = create_network(rng, LABEL_POOLS[pool]), rng.choice(HEADERS), io.StringIO()
        if pool == "awkward" and not header and has_word_above_numbers(edges):
            continue
        delimiter = rng.choice(",;\t" if pool == "awkward" else ",;\t ")
        csv.writer(stream, delimiter=delimiter).writerows([header, *edges] if header else edges)
        truth = {
            "header": bool(header),
            "comments": "keep",
            "labels": "exact",
            "format": "edgelist",
            "columns": "1,2",
        }
        graph = read_with_hints(stream.getvalue(), truth)
        assert describe_graph(graph) == describe_network(nx.Graph(edges)), stream.getvalue()


@pytest.mark.parametrize("delimiter", " ,;\t|")
def test_row_order_never_turns_one_graph_into_another(delimiter):
    rng = random.Random(delimiter)
    for _ in range(40):
        edges = create_network(rng, rng.choice([LABEL_POOLS["integers from 1"], WORDS]))[:4]
        edges.append(
            rng.choice([("ann", "bob"), ("from", "to"), ("ann", edges[0][0]), ("ann", "77"), ("0", "1")])
        )
        rows = [delimiter.join(edge) for edge in edges]
        graphs = {describe_or_refuse("\n".join(rows[k:] + rows[:k])) for k in range(len(rows))}
        assert len(graphs - {None}) <= 1, rows


@pytest.mark.parametrize("pool", ["integers from 1", "words"])
def test_header_that_shares_a_label_is_no_edge_if_its_columns_show_a_header(pool):
    rng = random.Random(pool)
    for _ in range(40):
        edges = create_network(rng, LABEL_POOLS[pool])
        rows = [
            (edges[0][0] if pool == "words" else "who", "whom", "cost"),
            *((*edge, "0.5") for edge in edges),
        ]
        expected = tuple(map(frozenset, describe_network(nx.Graph(edges))))
        text = "\n".join(map(",".join, rows))
        assert (
            describe_or_refuse(text) in (None, expected) and describe_or_refuse(text, header=True) == expected
        )


@pytest.mark.parametrize(("delimiter", "inner"), list(itertools.permutations(",;|\t", 2)))
def test_two_separators_on_every_line_are_ambiguous_until_one_is_quoted(delimiter, inner):
    rng = random.Random(delimiter + inner)
    for _ in range(10):
        edges = [(f"{tail}{inner}{tail}", head) for tail, head in create_network(rng, WORDS)]
        with pytest.raises(InputError, match="may be split at"):
            read_text("".join(f"{tail}{delimiter}{head}\n" for tail, head in edges), header=False)
        graph = read_text(
            "".join(f'"{u}"{delimiter}{v}\n' for u, v in edges), header=False, format="edgelist"
        )
        assert describe_graph(graph) == describe_network(nx.Graph(edges))


@pytest.mark.parametrize("title", ["", "Trees\n", "Trees,of,the north\n"])
def test_forced_header_never_skips_an_edge(title):
    rng = random.Random(title)
    for _ in range(40):
        edges = create_network(rng, rng.choice([LABEL_POOLS["integers from 1"], WORDS]))
        edges.insert(rng.randint(0, 2), ("ann", "bob"))
        text = (title or "winner,loser\n") + "\n".join(map(",".join, edges))
        if not (title and has_word_above_numbers(edges)):
            expected = tuple(map(frozenset, describe_network(nx.Graph(edges))))
            assert describe_or_refuse(text, header=True) in (None, expected), text


def test_cells_separated_by_pipes_are_never_read_as_graph6():
    rng = random.Random(0)
    for labels in (["Dh", "Ek", "c", "g", "w"], ["ann@mail", "bob@mail", "cy@mail"]) * 20:
        edges = [rng.sample(labels, 2) for _ in range(4)]
        graph = read_with_hints("\n".join(map("|".join, edges)), {"format": "edgelist", "header": False})
        assert describe_graph(graph) == describe_network(nx.Graph(edges))


def write_with_networkx(write):
    def write_network(network, _):
        write(network, stream := io.BytesIO())
        return stream.getvalue()

    return write_network


def write_with_igraph(method):
    def write_network(network, path):
        graph = igraph.Graph.TupleList(network.edges)
        graph.vs["label"] = graph.vs["name"]
        getattr(graph, method)(str(path))
        return path.read_bytes()

    return write_network


WRITERS = {
    **{
        name: write_with_networkx(getattr(nx, f"write_{name}"))
        for name in ("edgelist", "adjlist", "gml", "graphml", "gexf", "pajek")
    },
    **{f"igraph {name}": write_with_igraph(f"write_{name}") for name in ("gml", "graphml", "pajek")},
    "node-link": lambda network, _: json.dumps(nx.node_link_data(network)),
    "pandas csv": lambda network, _: nx.to_pandas_edgelist(network).to_csv(),
    "pandas tsv": lambda network, _: nx.to_pandas_edgelist(network).to_csv(sep="\t", index=False),
    "pandas json": lambda network, _: nx.to_pandas_edgelist(network).to_json(orient="records"),
    "pandas matrix": lambda network, _: nx.to_pandas_adjacency(network).to_csv(),
}


@pytest.mark.parametrize("name", WRITERS)
def test_library_output_with_awkward_labels_round_trips_or_is_refused(name, tmp_path):
    rng, read_count = random.Random(name), 0
    # NetworkX's two blank-separated formats cannot represent a label that holds a blank.
    labels = [label for label in AWKWARD_LABELS if " " not in label or name not in ("edgelist", "adjlist")]
    for _ in range(40):
        network = nx.Graph(create_network(rng, labels))
        text = WRITERS[name](network, tmp_path / "graph")
        try:
            graph = read_text(text)
        except InputError:
            continue
        read_count += 1
        assert nx.is_isomorphic(nx.Graph(map(tuple, describe_graph(graph)[1])), network), text
        assert graph.vertex_count == len(network), text
    assert read_count


def test_dataframe_with_awkward_labels_round_trips():
    rng = random.Random(0)
    for _ in range(30):
        network = nx.Graph(create_network(rng, [*AWKWARD_LABELS, " a", "a", "", 2**60, 2**60 + 1]))
        assert describe_graph(to_graph(nx.to_pandas_edgelist(network).astype(object))) == describe_network(
            network
        )


def format_as_first_release(network):
    """Return the edge list of the first release, which left labels such as `--` unquoted."""
    rows = [*network.edges, *([vertex] for vertex in nx.isolates(network))]
    quoted = {
        text: text if re.fullmatch(r"[\w.+-]+", text) else '"' + text.replace('"', '""') + '"'
        for text in network
    }
    body = "".join(" ".join(map(quoted.get, row)) + "\n" for row in rows)
    return f"# Nodes: {len(network)} Edges: {network.size()}\n{body}".encode()


@pytest.mark.parametrize("min_kernel_bytes", [0, 1 << 19])
def test_generated_edge_lists_round_trip_with_any_labels(min_kernel_bytes, monkeypatch):
    monkeypatch.setattr(scanner, "MIN_KERNEL_BYTES", min_kernel_bytes)
    rng = random.Random(0)
    labels = [
        *AWKWARD_LABELS,
        "",
        " a",
        "a\nb",
        "a\rb",
        "\0",
        "1.0",
        "---",
        "Zoe\u0308",
        "\ufeff",
        "p",
        "edge",
    ]
    for _ in range(150):
        network = nx.Graph(create_network(rng, rng.choice([labels, LABEL_POOLS["integers from 0"]])))
        network.add_nodes_from(rng.sample(labels, rng.randint(0, 2)))
        for text in (format_as_first_release(network), b"".join(iter_edge_list_chunks(to_graph(network)))):
            assert describe_graph(read_text(text)) == describe_network(network), text
