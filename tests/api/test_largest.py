"""`largest` with weights, against brute force in rational arithmetic."""

import random
from collections import Counter
from decimal import Decimal

import networkx as nx
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st

import isampler

WEIGHTS = st.sampled_from(["0", "0.1", "0.2", "0.3", "1", "2.5", "1000000.000001"])


@settings(max_examples=60)
@given(network=reference.networks(9), data=st.data(), complement=st.booleans(), levels=st.integers(1, 6))
def test_weight_levels_with_conditions_match_brute_force(network, data, complement, levels):
    weights = {vertex: Decimal(data.draw(WEIGHTS)) for vertex in network}
    selected = data.draw(st.lists(st.sampled_from(list(network)), max_size=3, unique=True))
    include, exclude = set(selected[:1]), set(selected[1:])
    sets = map(set, [[], *nx.enumerate_all_cliques(network if complement else nx.complement(network))])
    totals = Counter(sum(weights[v] for v in s) for s in sets if include <= s and not exclude & s)
    options = {"include": include, "exclude": exclude, "complement": complement, "levels": levels}
    result = isampler.largest(network, weights={v: float(weights[v]) for v in network}, **options)
    assert list(zip(result.decimals, result.integers, strict=True)) == sorted(totals.items())[::-1][:levels]


def test_levels_of_several_submodels_are_multiplied():
    """The isolated vertices are solved apart from the grid, whose two maximum sets have 200 vertices."""
    network = nx.disjoint_union(nx.grid_2d_graph(20, 20), nx.empty_graph(3))
    result = isampler.largest(network, weights={400: 0, 401: 0.25, 402: 0.5}, levels=4)
    assert (result.weights, result.integers) == (("200.75", "200.5", "200.25", "200"), (4, 4, 4, 4))


def test_level_count_may_exceed_the_number_of_totals():
    result = isampler.largest(nx.path_graph(3), weights=[10**6, 1, 7], levels=10**12)
    assert result.weights == ("1000007", "1000000", "7", "1", "0")


def test_long_path_with_many_ties_matches_dynamic_programming():
    """The counts overflow a float, so their width comes from a bound."""
    weights, excluded, included = random.Random(1).choices([0, 2, 4], k=9000), Counter({0: 1}), Counter()
    for weight in weights:
        shifted = Counter({total + weight: count for total, count in excluded.items()})
        excluded, included = Counter(dict(sorted((excluded + included).items())[-3:])), shifted
    expected = sorted((excluded + included).items(), reverse=True)[:3]
    result = isampler.largest(nx.path_graph(len(weights)), weights=weights, levels=3)
    assert expected[0][1] > 2**1024 and list(zip(result.decimals, result.integers, strict=True)) == expected


def test_zero_weights_double_the_count():
    result = isampler.largest(nx.empty_graph(2000), weights=[0] * 1999 + [3])
    assert (result.weights, result.integers) == (("3",), (2**1999,))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1 / 3, 1000]}, "round them"),
        ({"weights": [2**53, 1]}, "below"),
        ({"fugacity": 2}, "fugacity"),
    ],
)
def test_invalid_weights_are_rejected(options, message):
    with pytest.raises(isampler.InputError, match=message):
        isampler.largest(nx.path_graph(2), **options)


@pytest.mark.parametrize("weights", [None, {0: 2}])
def test_rejection_names_maximum(weights):
    with pytest.raises(isampler.UnprovenError, match="maximum can find one largest set"):
        isampler.largest(nx.random_regular_graph(8, 1000, seed=1), weights=weights, time_limit=5)
