"""Whatever reuses a plan, a sampler or a graph agrees with fresh runs, also where methods are mixed."""

import io
import math

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import (
    build_graph,
    build_model,
    compute_exact_distribution,
    list_independent_sets,
    passes_chi_squared_test,
)

import isampler

PIECES = {
    "edge": nx.path_graph(2),
    "star": nx.star_graph(5),
    "cycle": nx.cycle_graph(70),
    "dense": nx.gnp_random_graph(70, 0.5, seed=1),  # the bounding chain stalls
    "wide": nx.random_regular_graph(3, 500, seed=1),  # too wide for an exact count
    "tailed": nx.compose(nx.gnp_random_graph(66, 0.4, seed=2), nx.path_graph(range(65, 70))),
}


def union(names, seed):
    """The pieces side by side, with their vertices interleaved."""
    joined = nx.disjoint_union_all([PIECES[name] for name in names])
    shuffled = nx.empty_graph(np.random.default_rng(seed).permutation(len(joined)).tolist())
    shuffled.add_edges_from(joined.edges)
    return shuffled


def assert_agree(first, second):
    assert "unproven" not in (first.guarantee, second.guarantee)
    assert max(first.log_lower, second.log_lower) <= min(first.log_upper, second.log_upper)
    if first.integer and second.integer:
        assert first.integer == second.integer


@settings(max_examples=10)
@given(
    st.lists(st.sampled_from(sorted(PIECES)), min_size=2, max_size=4),
    st.lists(st.sampled_from([0, 0.5, 1, 1, 2]), min_size=2, max_size=3),
    st.booleans(),
    st.integers(0, 1000),
)
def test_a_list_of_fugacities_agrees_with_fresh_runs(names, fugacities, conditioned, seed):
    network, sure = union(names, seed), {"eps": 0.3, "delta": 1e-6, "seed": seed}
    weights, excluded = ({0: 3, 2: 1}, [1, 3]) if conditioned else (None, [])
    listed = isampler.count_at(network, iter(fugacities), weights=weights, exclude=iter(excluded), **sure)
    for fugacity, result in zip(fugacities, listed, strict=True):
        assert_agree(
            result, isampler.count(network, fugacity=fugacity, weights=weights, exclude=excluded, **sure)
        )


def test_a_plan_for_the_remainder_is_reused_on_the_right_vertices():
    network = nx.disjoint_union(nx.path_graph(2), nx.gnp_random_graph(120, 0.15, seed=1))
    assert [result.integer for result in isampler.count_at(network, [1, 1], seed=1)] == [3009516811263] * 2


def test_every_argument_is_read_once():
    karate = nx.karate_club_graph()
    assert [r.integer for r in isampler.count_at(karate, [1, 1], exclude=karate.neighbors(0))] == [19628] * 2
    spent = {"include": iter([0]), "weights": iter([5, 1, 1])}
    assert [r.integer for r in isampler.count_at(iter([(0, 1), (1, 2)]), iter([1, 1]), **spent)] == [10, 10]
    assert [r.integer for r in isampler.count_at(io.BytesIO(b"1 2\n2 3\n"), "1,2")] == [5, 11]
    assert isampler.sample([("ab", "c")], steps=0, start=iter(["ab"]))[0] == {"ab"}


def test_a_collection_agrees_with_fresh_runs():
    networks = [
        union(names, 1) for names in (["edge", "star"], ["dense", "cycle"], ["star"], ["wide", "edge"])
    ]
    text = b"".join(nx.to_graph6_bytes(network, header=False) for network in networks)
    outcomes = isampler.Collection([io.BytesIO(text)], seed=1, exclude=iter([0])).apply(isampler.count)
    for outcome in outcomes:
        assert outcome.result.count == isampler.count(outcome.graph, seed=1, exclude=[0]).count


def test_repeated_draws_follow_the_law_of_each_component():
    names = ["star", "dense", "wide"]
    network = union(names, 1)
    sampler = isampler.Sampler(network, seed=1)
    components = sorted(nx.connected_components(network), key=len)
    for _ in range(2):
        samples = sampler.draw(3000)
        assert not any(
            samples.array[:, ends].all(axis=1).any()
            for ends in np.stack(samples.graph.get_edge_endpoints(), 1)
        )
        star, dense = (list(component) for component in components[:2])
        subgraph = nx.empty_graph(star)
        subgraph.add_edges_from(network.subgraph(star).edges)
        seen = [frozenset(star.index(v) for v in members if v in star) for members in samples]
        assert passes_chi_squared_test(seen, compute_exact_distribution(build_model(subgraph)))
        sizes = np.bincount([len(members) for members in list_independent_sets(build_graph(PIECES["dense"]))])
        assert passes_chi_squared_test(
            [len(members.intersection(dense)) for members in samples], dict(enumerate(sizes / sizes.sum()))
        )


def test_marginals_of_mixed_components_agree_with_each_alone():
    network = union(["tailed", "wide", "star"], 2)
    together = isampler.marginals(network, eps=0.03, delta=1e-6, seed=1)
    for component in nx.connected_components(network):
        alone = isampler.marginals(network.subgraph(component), eps=0.03, delta=1e-6, seed=2)
        for vertex, (lower, upper) in alone.intervals.items():
            assert max(lower, together.intervals[vertex][0]) <= min(upper, together.intervals[vertex][1])


@pytest.mark.parametrize(
    ("text", "values"), [("0.1:10:3", [0.1, 1, 10]), ("2, 1:4:3", [2, 1, 2, 4]), ("3:3:1", [3]), ("-0", [0])]
)
def test_lists_of_fugacities(text, values):
    assert isampler.fugacity_list(text) == values
    assert all(math.copysign(1, value) == 1 for value in isampler.fugacity_list(text))


@pytest.mark.parametrize(
    "text", ["", "1:2", "0:1:5", "1:2:1", "1:2:1e9", "nan", "1e999", "1e-320", "1e-999", "a"]
)
def test_bad_lists_of_fugacities(text):
    with pytest.raises(isampler.InputError):
        isampler.fugacity_list(text)
