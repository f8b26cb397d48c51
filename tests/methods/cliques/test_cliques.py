"""Cliques through `complement=True`, against NetworkX's enumeration and closed formulas."""

import math
from collections import Counter
from fractions import Fraction

import networkx as nx
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from reference import build_graph

import isampler
from isampler.graphs import graph as graph_module
from isampler.methods.cliques import accumulators, method, solver, subproblems
from isampler.methods.cliques.subproblems import DegeneracySplit
from isampler.planner.selection import Planner
from isampler.runtime.cancellation import CancellationToken

property_settings = settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture(autouse=True)
def forbid_explicit_complement(monkeypatch):
    def fail_test(*_):
        pytest.fail("the complement was built")

    monkeypatch.setattr(graph_module, "validate_graph_size", fail_test)


@pytest.fixture(params=["default limits", "low limits"])
def work_limits(request, monkeypatch):
    """With low limits, small graphs pass through every round, the pilot's sampling and the splitting."""
    if request.param == "low limits":
        monkeypatch.setattr(accumulators, "COUNTING_WORK_LIMITS", (40, 256))
        monkeypatch.setattr(accumulators, "ENUMERATION_WORK_LIMITS", (20, 80))
        monkeypatch.setattr(subproblems, "MAX_LISTING_WORK", 30)
        monkeypatch.setattr(subproblems, "SPLIT_COUNT", 3)
        for name in ("PILOT_WORK", "MIN_TASK_WORK", "MAX_SPLIT_BATCH_COUNT", "MIN_PILOT_COUNT"):
            monkeypatch.setattr(solver, name, 2)


@st.composite
def sparse_networks(draw):
    """A dense random graph and a path, with enough isolated vertices to keep every condition sparse."""
    core_size, density = draw(st.integers(0, 14)), draw(st.sampled_from([0.2, 0.5, 0.8, 0.95]))
    network = nx.gnp_random_graph(core_size, density, seed=draw(st.integers(0, 10**6)))
    nx.add_path(network, range(max(core_size - 1, 0), core_size + draw(st.integers(0, 4))))
    network.add_nodes_from(range(len(network) + core_size + 4))
    return network


def list_cliques(network, maximal=False):
    return list(nx.find_cliques(network)) if maximal else [[], *nx.enumerate_all_cliques(network)]


def count_by_size(cliques):
    sizes = Counter(map(len, cliques))
    return tuple(sizes[size] for size in range(max(sizes, default=0) + 1))


@property_settings
@given(sparse_networks(), st.booleans(), st.sets(st.integers(0, 3), max_size=2))
def test_polynomial_matches_enumeration(work_limits, network, maximal, excluded):
    cliques = [clique for clique in list_cliques(network, maximal) if excluded.isdisjoint(clique)]
    result = isampler.polynomial(network, complement=True, maximal=maximal, exclude=excluded, threads=1)
    assert result.integers == count_by_size(cliques)
    assert result.edges == nx.complement(network).number_of_edges()


@property_settings
@given(sparse_networks(), st.sampled_from([1, 2, 3, 100]))
def test_largest_matches_enumeration(work_limits, network, levels):
    expected, result = (
        count_by_size(list_cliques(network)),
        isampler.largest(network, complement=True, levels=levels),
    )
    assert result.integers == expected[::-1][:levels] and result.sizes[0] == len(expected) - 1


@property_settings
@given(
    sparse_networks(), st.booleans(), st.sampled_from([[1], [3], [0, 1], [0, 1, 2, 2**52 + 1]]), st.randoms()
)
def test_integer_count_matches_enumeration(work_limits, network, maximal, choices, random):
    weights = {
        vertex: random.choice(choices) if network.degree(vertex) else choices[-1] for vertex in network
    }
    expected = sum(math.prod(map(weights.get, clique)) for clique in list_cliques(network, maximal))
    assert isampler.count(network, complement=True, maximal=maximal, weights=weights).integer == expected


@property_settings
@given(sparse_networks(), st.sampled_from([[0.3], [1e-200, 0.7, 1.0, 1e200], [1.0, 2.0]]), st.randoms())
def test_log_count_bounds_contain_the_rational_value(work_limits, network, choices, random):
    weights = {vertex: random.choice(choices) for vertex in network}
    total = sum(math.prod(Fraction(weights[v]) for v in clique) for clique in list_cliques(network))
    exponent = total.numerator.bit_length() - total.denominator.bit_length()
    expected = math.log(total / Fraction(2) ** exponent) + exponent * math.log(2)
    result = isampler.count(network, complement=True, weights=weights, log=True)
    assert result.guarantee == "exact"
    assert result.log_lower <= expected <= result.log_upper < result.log_lower + 1e-10


@property_settings
@given(
    sparse_networks(), st.sampled_from([[0], [2], [0, 1, 5], range(2**50)]), st.integers(1, 6), st.randoms()
)
def test_heaviest_cliques_match_enumeration(work_limits, network, choices, level_count, random):
    weights, complement = (
        [random.choice(choices) for _ in network],
        isampler.read_graph(network, complement=True),
    )
    totals = Counter(sum(weights[vertex] for vertex in clique) for clique in list_cliques(network))
    model = isampler.Model(complement, np.zeros(len(network)), np.array(weights))
    task, context = isampler.Task("heaviest", level_count=level_count), isampler.ExecutionContext(1, 1)
    (candidate,) = Planner([method.CliqueMethod()], 1 << 30).make_plan(model, task, context).candidates
    assert candidate.solver.compute_weight_levels(context) == sorted(totals.items())[::-1][:level_count]


@property_settings
@given(sparse_networks())
def test_maximal_cliques_are_listed_once(work_limits, network):
    split = DegeneracySplit(build_graph(network), is_maximal=True)
    vertices = np.concatenate(
        list(split.iter_maximal_cliques(split.create_subproblems(), CancellationToken()))
    )
    cliques = [sorted(block[:-1]) for block in np.split(vertices, np.flatnonzero(vertices < 0)[:-1] + 1)]
    assert sorted(cliques) == sorted(map(sorted, nx.find_cliques(network)))
    assert split.degeneracy == max(nx.core_number(network).values())


@pytest.mark.parametrize("maximal", [False, True])
def test_included_vertices_and_loops_keep_their_meaning(maximal):
    network = nx.wheel_graph(12)
    looped = nx.Graph([*network.edges, (5, 5)])
    network.remove_node(5)
    result = isampler.polynomial(looped, complement=True, maximal=maximal, include=[0], loops="forbid")
    assert result.integers == count_by_size([each for each in list_cliques(network, maximal) if 0 in each])


def test_counts_beyond_two_words_are_exact():
    """The cocktail party graph on 2k vertices has the clique polynomial (1 + 2x)^k."""
    pair_count, isolated_count = 50, 200
    network = nx.complete_multipartite_graph(*[2] * pair_count)
    network.add_nodes_from(range(2 * pair_count + isolated_count))
    expected = [math.comb(pair_count, size) << size for size in range(pair_count + 1)]
    expected[1] += isolated_count
    assert isampler.polynomial(network, complement=True).integers == tuple(expected)
    assert isampler.largest(network, complement=True, levels=2).integers == (expected[-1], expected[-2])
    assert isampler.count(network, complement=True, fugacity=7).integer == 15**pair_count + 7 * isolated_count


def test_maximal_cliques_with_two_words():
    network = nx.complete_graph(70)
    network.remove_edges_from([(0, 69), (1, 68), (68, 2), (30, 64)])
    network.add_edges_from((vertex, vertex % 70) for vertex in range(70, 200))
    expected = count_by_size(list_cliques(network, maximal=True))
    assert isampler.polynomial(network, complement=True, maximal=True).integers == expected


def test_graph_with_an_oversized_complement_is_counted():
    graph = isampler.generate("king", 250, 250)
    assert isampler.polynomial(graph, complement=True).integers == (
        1,
        62_500,
        graph.edges,
        4 * 249**2,
        249**2,
    )
    assert isampler.count(graph, complement=True, maximal=True, method="exact").integer == 249**2
    summary = isampler.info(graph, complement=True)
    assert (summary.method, summary.components, summary.edges) == (
        "exact",
        1,
        math.comb(62_500, 2) - graph.edges,
    )


def test_result_is_independent_of_the_thread_count(work_limits):
    network = nx.gnp_random_graph(40, 0.3, seed=1)
    results = [isampler.count(network, complement=True, fugacity=0.37, threads=threads) for threads in (1, 3)]
    assert results[0].log_lower == results[1].log_lower


def test_intractable_graph_is_refused_without_its_complement(monkeypatch):
    monkeypatch.setattr(accumulators, "COUNTING_WORK_LIMITS", (256, 1024))
    monkeypatch.setattr(solver, "PILOT_WORK", 1)
    network = nx.gnp_random_graph(60, 0.9, seed=1)
    network.add_nodes_from(range(50_000))
    monkeypatch.setattr(method, "MAX_ONLY_METHOD_SECONDS", 1e-6)
    with pytest.raises(
        isampler.UnprovenError, match=r"cliques would take about .* \(pass `time_limit=\d+`\)"
    ):
        isampler.polynomial(network, complement=True)


@pytest.mark.parametrize("fugacity", [1.0, 0.3])
def test_timeout_keeps_the_finished_subproblems_as_a_lower_bound(monkeypatch, fugacity):
    monkeypatch.setattr(accumulators, "COUNTING_WORK_LIMITS", (64, 1 << 20))
    monkeypatch.setattr(solver, "PILOT_WORK", 1)
    network = nx.gnp_random_graph(60, 0.45, seed=1)
    model = isampler.Model.from_weights(isampler.read_graph(network, complement=True), fugacity)
    context = isampler.ExecutionContext(1, 1)
    plan = Planner([method.CliqueMethod()], 1 << 30).make_plan(model, isampler.Task("count"), context)
    expected = math.log(sum(fugacity ** len(clique) for clique in list_cliques(network)))
    context.set_timeout(0)
    for _ in range(2):  # a later call must not mistake the empty queue for a finished count
        (bounds,) = plan.iter_bounds(0.1, 0.05, context)
        assert 0 < bounds.lower < expected < bounds.upper < 25 and "time limit" in bounds.reason
        context.set_timeout(math.inf)


def test_largest_cliques_of_a_dense_graph_are_counted_by_branch_and_bound():
    network = nx.gnp_random_graph(30, 0.75, seed=1)
    model = isampler.Model.from_weights(isampler.read_graph(network, complement=True))
    context = isampler.ExecutionContext(1, 1)
    plan = Planner([method.CliqueMethod()], 1 << 30).make_plan(model, isampler.Task("largest"), context)
    *smaller_counts, count = count_by_size(list_cliques(network, maximal=True))
    assert plan.candidates[0].solver.compute_coefficients(context) == (len(smaller_counts), [count])
