"""The arithmetic of `Bounds`, and the deterministic bounds against brute force."""

import math

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from reference import build_model, compute_log_count, models

from isampler.methods import bounds as bounds_module
from isampler.methods.bounds import Bounds, compute_deterministic_bounds, compute_trivial_bounds


@settings(max_examples=200)
@given(models(max_vertices=10, weights=(1e-12, 0.05, 0.3, 1.0, 2.0, 7.5, 1e9)))
def test_deterministic_bounds_contain_the_count(model):
    trivial, tight = compute_trivial_bounds(model), compute_deterministic_bounds(model)
    assert trivial.lower <= tight.lower <= compute_log_count(model) <= tight.upper <= trivial.upper


@pytest.mark.parametrize("max_edge_count", [0, 1 << 20])
def test_degree_bound_is_exact_on_complete_bipartite_graphs(monkeypatch, max_edge_count):
    monkeypatch.setattr(bounds_module, "MAX_TRIVIAL_EDGE_COUNT", max_edge_count)
    network = nx.disjoint_union(nx.complete_bipartite_graph(30, 50), nx.empty_graph(1))
    model = build_model(network, np.repeat([3.0, 1.25, 4.0], [30, 50, 1]))
    expected = math.log(5 * (4**30 + 2.25**50 - 1))
    assert expected <= compute_deterministic_bounds(model).upper <= expected + 1e-9


def test_trivial_lower_bound_finds_a_large_set_in_a_dense_graph():
    model = build_model(nx.disjoint_union_all([nx.complete_graph(40)] * 25))
    assert compute_trivial_bounds(model).lower >= 25 * math.log(2) - 1e-6


def test_product_adds_the_bounds_and_multiplies_integers():
    product = Bounds(1.5, 1.0, 2.0, updates=3) * Bounds(None, 0.5, 4.0, updates=4, reason="stalled")
    assert product == Bounds(None, math.nextafter(1.5, 0), math.nextafter(6.0, 7), 7, reason="stalled")
    assert (Bounds.from_integer(6) * Bounds.from_integer(7)).integer == 42


def test_intersection_clamps_the_estimate_of_the_higher_lower_bound():
    assert Bounds(1.2, 1.0, 3.0) & Bounds(3.5, 2.0, 4.0) == Bounds(3.0, 2.0, 3.0)
    assert (Bounds(1.2, 1.0, 3.0) & Bounds(None, 1.1, 4.0)).estimate == 1.2
