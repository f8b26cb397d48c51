import io
import itertools
import math

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import FALSE_ALARM_RATE, build_graph, networks, passes_chi_squared_test

import isampler
from isampler.errors import InputError
from isampler.graphs.generators import FAMILIES, generate_graph, is_random_family

ADJACENCY_PREDICATES = {
    "king": lambda dy, dx: max(abs(dy), abs(dx)) == 1,
    "queen": lambda dy, dx: dy * dx == 0 or abs(dy) == abs(dx),
    "knight": lambda dy, dx: abs(dy * dx) == 2,
    "triangular": lambda dy, dx: (dy, dx) in ((0, 1), (1, 0), (1, 1)),
}
EXAMPLE_SIZES = {"gnp": [30, 0.05], "geometric": [30, 0.2], "regular": [30, 3], "bipartite": [2, 3]}
EXAMPLE_SIZES["barabasi-albert"] = [30, 2]


def get_edge_set(graph):
    return set(zip(*(endpoints.tolist() for endpoints in graph.get_edge_endpoints()), strict=True))


def get_structure(graph):
    return graph.vertex_count, get_edge_set(graph)


def get_labeled_structure(network):
    return sorted(map(str, network)), {frozenset(map(str, edge)) for edge in network.edges}


def build_reference_lattice(sides, is_adjacent):
    cells = list(itertools.product(*map(range, sides)))
    pairs = itertools.combinations(range(len(cells)), 2)
    return len(cells), {(u, v) for u, v in pairs if is_adjacent(*np.subtract(cells[v], cells[u]))}


def write_and_read(graph):
    stream = io.BytesIO()
    isampler.write_graph(graph, stream)
    return isampler.read_graph(io.BytesIO(stream.getvalue()))


@pytest.mark.parametrize("family", ADJACENCY_PREDICATES)
@pytest.mark.parametrize("sides", [(1, 1), (1, 4), (5, 2), (3, 6), (4, 4)])
def test_boards_match_their_definitions(family, sides):
    expected = build_reference_lattice(sides, ADJACENCY_PREDICATES[family])
    assert get_structure(generate_graph(family, sides)) == expected


@given(st.lists(st.integers(1, 4), min_size=1, max_size=3))
def test_grids_and_tori_match_their_definitions(sides):
    grid, torus = generate_graph("grid", sides), generate_graph("torus", sides)
    assert get_structure(grid) == build_reference_lattice(sides, lambda *offset: np.abs(offset).sum() == 1)
    expected = build_reference_lattice(sides, lambda *d: np.minimum(np.abs(d), sides - np.abs(d)).sum() == 1)
    assert get_structure(torus) == expected and not len(torus.loops)


@pytest.mark.parametrize(
    ("family", "sizes", "network"),
    [
        ("path", ["1e1"], nx.path_graph(10)),
        ("cycle", [5.0], nx.cycle_graph(5)),
        ("complete", [5], nx.complete_graph(5)),
        ("bipartite", [2, 3], nx.complete_bipartite_graph(2, 3)),
        ("hypercube", [4], nx.hypercube_graph(4)),
        ("hypercube", [0], nx.empty_graph(1)),
        ("gnp", [6, 1], nx.complete_graph(6)),
        ("gnp", [6, 0], nx.empty_graph(6)),
        ("geometric", [6, 1.5], nx.complete_graph(6)),
    ],
)
def test_families_match_networkx(family, sizes, network):
    assert get_structure(generate_graph(family, sizes, 1)) == get_structure(build_graph(network))


@given(st.integers(1, 30), st.integers(0, 29), st.integers(0, 100))
def test_regular_graphs_have_the_requested_degree(half_vertex_count, degree, seed):
    degree %= 2 * half_vertex_count
    assert (generate_graph("regular", [2 * half_vertex_count, degree], seed).degrees == degree).all()


def test_gnp_has_each_edge_with_the_same_probability():
    """Hoeffding's inequality gives FALSE_ALARM_RATE. The negative control has P = 0.5."""
    graph_count, pairs = 600, list(itertools.combinations(range(4), 2))
    tolerance = math.sqrt(math.log(2 * len(pairs) / FALSE_ALARM_RATE) / (2 * graph_count))

    def compute_max_deviation(probability):
        edge_sets = [
            get_edge_set(generate_graph("gnp", [4, probability], seed)) for seed in range(graph_count)
        ]
        return max(abs(np.mean([pair in edges for edges in edge_sets]) - 0.3) for pair in pairs)

    assert compute_max_deviation(0.3) < tolerance < compute_max_deviation(0.5)


@pytest.mark.parametrize("family", FAMILIES)
def test_only_random_families_depend_on_the_seed(family):
    sizes = EXAMPLE_SIZES.get(family, [3])
    first, repeated, other = (get_structure(generate_graph(family, sizes, seed)) for seed in (1, 1, 2))
    assert first == repeated and (first != other) == is_random_family(family, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("moon 3", "unknown family 'moon'"),
        ("grid", "expected grid SIDE"),
        ("path 1 2", "expected path N"),
        *(
            (f"grid {side}", f"SIDE must be an integer of at least 1, got '{side}'")
            for side in (0, 2.5, "x", "inf")
        ),
        ("gnp 5 2", r"P must be a number in \[0, 1\], got '2'"),
        ("regular 5 3", "got N = 5, D = 3"),
        ("barabasi-albert 4 4", "got N = 4, M = 4"),
        ("barabasi-albert 1e7 1e6", "the limits are"),
        ("regular 4 4", "got N = 4, D = 4"),
        ("hypercube 1e12", "at most 28 dimensions"),
        *(
            (f"{family} 1e12", "the limits are")
            for family in ("path", "complete", "queen", "king", "honeycomb")
        ),
        *((f"{family} 1e6 0.5", "the limits are") for family in ("gnp", "geometric")),
        ("bipartite 1e6 1e6", "the limits are"),
        ("regular 1e7 1e6", "the limits are"),
        ("queen 1 1e7", "the limits are"),
    ],
)
def test_invalid_sizes_are_rejected(arguments, message):
    family, *sizes = arguments.split()
    with pytest.raises(InputError, match=message):
        generate_graph(family, sizes, 1)


@pytest.mark.parametrize(("name", "value"), [("periodic", True), ("fill", 1.5), ("fill", None), ("seed", -1)])
def test_invalid_parameters_are_rejected(name, value):
    with pytest.raises(InputError, match=f"`{name}.*{value}"):
        isampler.generate("complete", 4, **{name: value})


@given(networks(max_vertices=13, min_vertices=0))
def test_edge_list_round_trip(network):
    assert get_structure(write_and_read(build_graph(network))) == get_structure(build_graph(network))


def test_edge_list_round_trip_in_several_chunks_and_with_quoted_labels():
    quoted = isampler.read_graph([("a b", "#c"), ('d"', "e,f"), ("é", "a b")])
    for graph in (generate_graph("grid", [200, 200]), quoted):
        expected = get_labeled_structure(graph.to_networkx())
        assert get_labeled_structure(write_and_read(graph).to_networkx()) == expected


@pytest.mark.parametrize(
    ("family", "degree"), [("grid", 4), ("triangular", 6), ("king", 8), ("honeycomb", 3)]
)
def test_periodic_lattice_is_regular_and_contains_the_open_lattice(family, degree):
    periodic_lattice = generate_graph(family, [4, 5], periodic=True)
    assert set(periodic_lattice.degrees.tolist()) == {degree}
    assert get_edge_set(generate_graph(family, [4, 5])) < get_edge_set(periodic_lattice)


def test_honeycomb_has_girth_six_and_its_smallest_torus_is_the_cube():
    assert nx.girth(generate_graph("honeycomb", [4, 5]).to_networkx()) == 6
    assert nx.is_isomorphic(generate_graph("honeycomb", [2], periodic=True).to_networkx(), nx.cubical_graph())


def test_toroidal_queen_graphs():
    assert generate_graph("queen", [2, 3], periodic=True).edges == math.comb(6, 2)
    assert set(generate_graph("queen", [5], periodic=True).degrees.tolist()) == {16}


def test_fill_keeps_a_seeded_fraction_of_the_sites():
    first, repeated, other = (isampler.generate("king", 10, fill=0.8, seed=seed) for seed in (1, 1, 2))
    assert first.vertex_count == 80 and first.get_labels() == repeated.get_labels() != other.get_labels()
    expected = isampler.generate("king", 10).to_networkx().subgraph(first.get_labels())
    assert get_labeled_structure(write_and_read(first).to_networkx()) == get_labeled_structure(expected)


@pytest.mark.parametrize("sides", [(1, 1), (1, 3), (4, 2), (3, 5)])
def test_kagome_joins_the_sites_at_unit_distance(sides):
    rotation = np.exp(1j * np.pi / 3)
    cells = itertools.product(*map(range, sides))
    points = [2 * (column + row * rotation) + site for row, column in cells for site in (0, 1, rotation)]
    pairs = itertools.combinations(range(len(points)), 2)
    expected = {(u, v) for u, v in pairs if abs(points[u] - points[v]) < 1.01}
    assert get_structure(generate_graph("kagome", sides)) == (len(points), expected)


def test_periodic_kagome_is_the_line_graph_of_the_periodic_honeycomb():
    kagome, honeycomb = (generate_graph(name, [3, 4], periodic=True) for name in ("kagome", "honeycomb"))
    assert nx.is_isomorphic(kagome.to_networkx(), nx.line_graph(honeycomb.to_networkx()))


@given(st.integers(1, 20), st.integers(1, 40), st.integers(0, 100))
def test_barabasi_albert_attaches_each_vertex_by_distinct_edges(degree, added_count, seed):
    graph = generate_graph("barabasi-albert", [degree + added_count, degree], seed)
    expected = [0] + [1] * degree + [degree] * (added_count - 1)
    assert np.bincount(graph.get_edge_endpoints()[1]).tolist() == expected


def test_barabasi_albert_has_the_exact_distribution():
    """At FALSE_ALARM_RATE. The negative control is the distribution of uniform attachment."""

    def compute_distribution(exponent):
        distribution = {frozenset({(0, 1), (0, 2)}): 1.0}
        for vertex in (3, 4):
            previous, distribution = distribution, {}
            for edges, probability in previous.items():
                weights = np.bincount(np.ravel(list(edges))) ** exponent
                weights = weights / weights.sum()
                for u, v in itertools.combinations(range(vertex), 2):
                    pair_probability = weights[u] * weights[v] * (1 / (1 - weights[u]) + 1 / (1 - weights[v]))
                    distribution[edges | {(u, vertex), (v, vertex)}] = probability * pair_probability
        return distribution

    graphs = (generate_graph("barabasi-albert", [5, 2], seed) for seed in range(2000))
    samples = [frozenset(get_edge_set(graph)) for graph in graphs]
    assert passes_chi_squared_test(samples, compute_distribution(1))
    assert not passes_chi_squared_test(samples, compute_distribution(0))
