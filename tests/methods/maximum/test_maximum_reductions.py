import networkx as nx
import numpy as np
import pytest
from reference import build_graph

from isampler.graphs.components import label_components
from isampler.methods.maximum.clique_bound import bound_components, build_clique_cover
from isampler.methods.maximum.reductions import (
    WeightedReduction,
    apply_local_rules,
    apply_lp_rule,
    iter_reductions,
)
from isampler.runtime.cancellation import CancellationToken


def find_optimum(graph, weights):
    """Return the mask of a maximum-weight set, from NetworkX's clique search."""
    network = nx.empty_graph(graph.vertex_count)
    network.add_edges_from(zip(graph.tails.tolist(), graph.indices.tolist(), strict=True))
    complement = nx.complement(network)
    nx.set_node_attributes(complement, dict(enumerate(weights.tolist())), "weight")
    return np.isin(np.arange(graph.vertex_count), nx.max_weight_clique(complement)[0])


def iter_random_problems(problem_count):
    random = np.random.default_rng(1)
    for seed in range(problem_count):
        vertex_count = int(random.integers(1, 28))
        network = nx.gnp_random_graph(vertex_count, random.choice([2.5, 4, 6, 10]) / vertex_count, seed)
        if seed % 4 == 0:  # twins
            network.add_edges_from([(vertex_count, neighbor) for neighbor in network[0]])
        yield build_graph(network), random.integers(1, random.choice([2, 4, 100, 2**56]), len(network))


@pytest.mark.parametrize("apply_rules", [apply_local_rules, apply_lp_rule])
def test_rules_preserve_the_optimum_and_lift_every_set(apply_rules):
    for graph, weights in iter_random_problems(400):
        reduction = apply_rules(WeightedReduction(graph, weights), CancellationToken())
        assert np.array_equal(
            reduction.graph.induced_subgraph(np.arange(len(reduction.weights))).indices,
            reduction.graph.indices,
        )
        optimum = find_optimum(reduction.graph, reduction.weights)
        for is_member in (optimum & (np.arange(len(optimum)) % 2 == 0), optimum):
            lifted = reduction.lift_set(is_member)
            assert not (lifted[graph.tails] & lifted[graph.indices]).any()
            assert weights[lifted].sum() == reduction.offset + reduction.weights[is_member].sum()
        assert weights[lifted].sum() == weights[find_optimum(graph, weights)].sum()


@pytest.mark.parametrize(
    ("network", "expected"),
    [
        (nx.cycle_graph(1001), 500),
        (nx.hypercube_graph(7), 64),
        (nx.grid_2d_graph(20, 20, periodic=True), 200),
        (nx.complete_graph(60), 1),
        (nx.complete_multipartite_graph(30, 40, 35), 40),
    ],
)
def test_reductions_solve_cycles_cliques_and_multipartite_graphs(network, expected):
    problem = WeightedReduction(build_graph(network), np.ones(len(network), np.int64))
    *_, reduction = iter_reductions(problem, CancellationToken())
    assert (reduction.offset, len(reduction.weights)) == (expected, 0)


def test_reductions_solve_a_weighted_bipartite_graph():
    weights = np.random.default_rng(1).integers(5, 11, 1600)
    problem = WeightedReduction(build_graph(nx.grid_2d_graph(40, 40)), weights)
    *_, reduction = iter_reductions(problem, CancellationToken())
    assert not len(reduction.weights)


def test_clique_cover_has_every_edge_and_no_other_pair():
    for graph, _ in iter_random_problems(40):
        starts, members = build_clique_cover(graph)
        pairs = {(u, v) for clique in np.split(members, starts[1:]) for u in clique for v in clique if u != v}
        assert pairs == set(zip(graph.tails, graph.indices, strict=True))


def test_clique_bound_is_valid_in_each_component():
    for graph, weights in iter_random_problems(100):
        indices, is_member = label_components(graph), find_optimum(graph, weights)
        for index, bound in enumerate(bound_components(graph, weights, indices, CancellationToken())):
            assert weights[is_member & (indices == index)].sum() <= bound <= weights[indices == index].sum()


def test_clique_bound_is_tight_on_a_rook_graph():
    graph = build_graph(nx.line_graph(nx.complete_bipartite_graph(9, 12)))
    bounds = bound_components(graph, np.ones(108, np.int64), np.zeros(108, np.int64), CancellationToken())
    assert bounds.tolist() == [9]
