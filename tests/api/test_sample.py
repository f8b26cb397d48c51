import math

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from reference import (
    build_asymmetric_model,
    build_model,
    compute_exact_distribution,
    models,
    passes_chi_squared_test,
)

import isampler

MODEL = build_asymmetric_model()
OPTIONS = {"weights": np.exp(MODEL.log_weights), "seed": 1}


def condition_distribution(probabilities, condition):
    selected = {members: probability for members, probability in probabilities.items() if condition(members)}
    return {members: probability / sum(selected.values()) for members, probability in selected.items()}


@settings(max_examples=20)
@given(models(max_vertices=8))
def test_exact_samples_follow_the_distribution(model):
    samples = isampler.sample(model.graph, weights=np.exp(model.log_weights), samples=5000, seed=1)
    assert samples.guarantee == "exact"
    assert passes_chi_squared_test(samples, compute_exact_distribution(model))


@pytest.mark.parametrize(("options", "guarantee"), [({"steps": 2000}, "unproven"), ({"eps": 1e-6}, "proven")])
def test_long_chains_follow_the_distribution_and_short_ones_do_not(options, guarantee):
    samples = isampler.sample(MODEL.graph, samples=10_000, **options, **OPTIONS)
    assert samples.guarantee == guarantee
    assert passes_chi_squared_test(samples, compute_exact_distribution(MODEL))
    assert not passes_chi_squared_test(
        isampler.sample(MODEL.graph, samples=10_000, steps=15, **OPTIONS), compute_exact_distribution(MODEL)
    )


@pytest.mark.parametrize("options", [{}, {"steps": 1000}])
def test_conditions(options):
    samples = isampler.sample(MODEL.graph, samples=5000, include=[3], exclude=[0], **options, **OPTIONS)
    assert passes_chi_squared_test(
        samples,
        condition_distribution(
            compute_exact_distribution(MODEL), lambda members: 3 in members and 0 not in members
        ),
    )


@pytest.mark.parametrize("size", [1, 2, 3])
def test_samples_of_one_size(size):
    samples = isampler.sample(MODEL.graph, samples=5000, size=size, **OPTIONS)
    assert passes_chi_squared_test(
        samples,
        condition_distribution(compute_exact_distribution(MODEL), lambda members: len(members) == size),
    )


def test_the_largest_size_and_one_more():
    assert len(set(isampler.sample(nx.grid_2d_graph(6, 6), samples=50, size=18, seed=1))) == 2
    with pytest.raises(isampler.InputError, match="no independent set"):
        isampler.sample(nx.grid_2d_graph(6, 6), size=19, seed=1)


def test_a_dense_graph_beside_a_sparse_one():
    network = nx.disjoint_union(nx.gnp_random_graph(60, 0.8, seed=1), nx.cycle_graph(5))
    samples = isampler.sample(network, samples=60_000, fugacity=5, seed=1)
    assert passes_chi_squared_test(samples, compute_exact_distribution(build_model(network, 5.0)))


def test_an_intractable_graph_has_samples_only_with_best_effort():
    network, options = nx.gnp_random_graph(50, 0.25, seed=1), {"method": "coupling", "fugacity": 4, "seed": 1}
    with pytest.raises(isampler.UnprovenError, match="intractable"):
        isampler.sample(network, **options)
    samples = isampler.sample(network, samples=3, best_effort=True, **options)
    assert samples.guarantee == "unproven" and samples.diagnostics.converged
    assert all(len(members) > 5 and not network.subgraph(members).edges for members in samples)


@pytest.mark.parametrize("size", [2, "max"])
def test_marginals_of_one_size_count_the_included_vertices(size):
    distribution = condition_distribution(compute_exact_distribution(MODEL), lambda members: 3 in members)
    expected_size = max(map(len, distribution)) if size == "max" else size
    distribution = condition_distribution(distribution, lambda members: len(members) == expected_size)
    result = isampler.marginals(MODEL.graph, size=size, include=[3], delta=1e-6, **OPTIONS)
    for vertex, (lower, upper) in result.intervals.items():
        expected = math.fsum(
            probability for members, probability in distribution.items() if vertex in members
        )
        assert lower - 1e-12 <= expected <= upper + 1e-12 <= lower + 0.021


@pytest.mark.parametrize("function", [isampler.sample, isampler.marginals])
@pytest.mark.parametrize("size", ["min", -1, 1.5])
def test_an_invalid_size_is_rejected(function, size):
    with pytest.raises(isampler.InputError, match="`size` must be"):
        function([(0, 1)], size=size)


def test_a_prepared_sampler_draws_new_samples_independently_of_the_thread_count():
    samplers = [isampler.Sampler(nx.grid_2d_graph(12, 12), seed=5, threads=threads) for threads in (1, 3)]
    (first, second), (same, _) = ([sampler.draw(30_000).array for _ in range(2)] for sampler in samplers)
    assert first.shape == (30_000, 144)
    assert (first == same).all()
    assert len({row.tobytes() for row in np.vstack([first, second])}) == 60_000
    assert len(samplers[0].draw(0)) == 0


def test_a_start_must_be_independent():
    assert isampler.sample([("a", "b")], steps=0, start=["b"])[0] == {"b"}
    with pytest.raises(isampler.InputError, match="not an independent set"):
        isampler.sample([("a", "b")], steps=1, start=["a", "b"])


@pytest.mark.parametrize(
    ("options", "guarantee", "error"), [({}, "exact", 1e-12), ({"max_memory": 1}, "proven", 0.01)]
)
def test_marginals_match_the_distribution(options, guarantee, error):
    result = isampler.marginals(MODEL.graph, delta=1e-6, include=[3], **options, **OPTIONS)
    distribution = condition_distribution(compute_exact_distribution(MODEL), lambda members: 3 in members)
    assert result.guarantee == guarantee
    for vertex, (lower, upper) in result.intervals.items():
        expected = math.fsum(
            probability for members, probability in distribution.items() if vertex in members
        )
        assert lower - 1e-15 <= expected <= upper + 1e-15
        assert abs(result.marginals[vertex] - expected) <= error
    assert result.mean_size == pytest.approx(
        sum(len(s) * probability for s, probability in distribution.items()), abs=8 * error
    )
