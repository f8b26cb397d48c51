import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import build_graph, list_independent_sets, networks

from isampler.graphs.local_search import find_heavy_independent_set
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import RandomStreams


def run_search(graph, weights, seed=0, max_work=20_000, token=None):
    generator = RandomStreams(seed, ()).create_generator(0)
    is_member = find_heavy_independent_set(graph, weights, generator, max_work, token or CancellationToken())
    assert not (is_member[graph.tails] & is_member[graph.indices]).any()
    return is_member


@given(networks(11), st.data())
def test_finds_the_optimum_of_small_graphs(network, data):
    graph, values = build_graph(network), st.sampled_from([0.0, 0.25, 1.0, 1.0, 2.0, 7.5])
    weights = np.array(data.draw(st.lists(values, min_size=len(network), max_size=len(network))))
    is_member = run_search(graph, weights)
    assert weights[is_member].sum() == max(weights[list(s)].sum() for s in list_independent_sets(graph))
    assert weights[is_member].all()


@pytest.mark.parametrize("periodic", [False, True])
def test_finds_both_sides_of_a_bipartite_lattice(periodic):
    graph = build_graph(nx.grid_2d_graph(30, 30, periodic))
    sets = [run_search(graph, np.ones(900), seed) for seed in range(12)]
    assert {is_member.sum() for is_member in sets} == {450}
    assert {is_member[0] for is_member in sets} == {False, True}


def test_finds_a_planted_set_that_the_degrees_do_not_reveal():
    random = np.random.default_rng(1)
    probabilities = np.full((300, 300), 0.3)
    probabilities[:30, 30:], probabilities[:30, :30] = 1 / 3, 0  # every expected degree is about 90
    graph = build_graph(nx.Graph(np.triu(random.random((300, 300)) < probabilities, 1)))
    assert np.flatnonzero(run_search(graph, np.ones(300), max_work=5_000_000)).tolist() == list(range(30))


def test_improves_on_the_greedy_set_and_depends_only_on_the_generator():
    graph, weights = build_graph(nx.random_regular_graph(5, 400, 1)), np.arange(400) % 10 + 1.0
    greedy, first, second = (run_search(graph, weights, max_work=work) for work in (0, 10**6, 10**6))
    assert weights[first].sum() > weights[greedy].sum()
    assert np.array_equal(first, second)


def test_returns_a_maximal_set_when_cancelled():
    network, token = nx.random_regular_graph(4, 200, 1), CancellationToken()
    token.cancel()
    is_member = run_search(build_graph(network), np.ones(200), max_work=10**18, token=token)
    assert nx.is_dominating_set(
        nx.convert_node_labels_to_integers(network), np.flatnonzero(is_member).tolist()
    )


def test_accepts_extreme_weights_and_the_empty_graph():
    graph = build_graph(nx.path_graph(4))
    assert run_search(graph, np.array([1e308, 1e308, 0, 1e-308])).sum() == 2
    assert not len(run_search(build_graph(nx.Graph()), np.ones(0)))
