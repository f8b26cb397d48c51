import itertools

import networkx as nx
import numpy as np
import pytest
from chain_reference import (
    ASYMMETRIC_MODEL,
    bounds_contain_mixing_time,
    build_dense_chain,
    compute_max_distance,
    to_sets,
)
from hypothesis import given
from hypothesis import strategies as st
from reference import build_model, models

from isampler.analysis.mixing import matrix_powers, orbits, spectrum, state_space, worst_case_distance
from isampler.analysis.mixing.analysis import analyze_mixing
from isampler.errors import InputError, TimeLimitError
from isampler.option_types import CHAINS
from isampler.runtime.context import ExecutionContext


def analyze_exactly(model, **options):
    return analyze_mixing(model, ExecutionContext(1, 1), method="exact", **options)


def compute_reference_gap(matrix, stationary):
    root = np.sqrt(stationary)
    return 1 - np.linalg.eigvalsh(matrix * root[:, None] / root)[-2]


@given(models(7), st.sampled_from(CHAINS), st.sampled_from([0.6, 0.25, 0.01, 1e-6]))
def test_result_matches_dense_reference(model, chain, eps):
    result, (states, matrix, stationary) = (
        analyze_exactly(model, chain=chain, eps=eps),
        build_dense_chain(model, chain),
    )
    order = [states.index(state) for state in to_sets(result.sets.toarray())]
    assert sorted(order) == list(range(result.states)) == list(range(len(states)))
    assert result.matrix.toarray() == pytest.approx(matrix[np.ix_(order, order)], abs=1e-13)
    assert result.stationary == pytest.approx(stationary[order])
    assert result.spectral_gap == pytest.approx(compute_reference_gap(matrix, stationary))
    assert result.aperiodic == nx.is_aperiodic(nx.DiGraph(matrix > 1e-12))
    assert bounds_contain_mixing_time(result, matrix, stationary)
    assert (
        result.guarantee == "exact"
        or abs(compute_max_distance(matrix, stationary, result.lower) - eps) < 1e-10
    )
    for steps, value in list(zip(result.curve.steps, result.curve.values, strict=True))[::9]:
        assert value == pytest.approx(compute_max_distance(matrix, stationary, steps), abs=1e-10)


@pytest.mark.parametrize("chain", CHAINS)
def test_conductance_and_its_bounds(chain, monkeypatch):
    _, matrix, stationary = build_dense_chain(ASYMMETRIC_MODEL, chain)
    cuts = np.array(list(itertools.product([0, 1], repeat=len(stationary))))[1:]
    ratios = ((cuts * stationary) @ matrix * (1 - cuts)).sum(axis=1) / (cuts @ stationary)
    expected = ratios[cuts @ stationary <= 0.5].min()
    assert analyze_exactly(ASYMMETRIC_MODEL, chain=chain).conductance == pytest.approx(expected)
    monkeypatch.setattr(spectrum, "MAX_CONDUCTANCE_STATE_COUNT", 0)
    result = analyze_exactly(ASYMMETRIC_MODEL, chain=chain)
    assert result.conductance is None
    assert result.conductance_lower <= expected <= result.conductance_upper + 1e-12 <= 2 * expected


@pytest.mark.parametrize(("size", "method"), [(3, "exact"), (500, "auto")])
def test_toggle_without_edges_is_periodic(size, method):
    result = analyze_mixing(
        build_model(nx.empty_graph(size)), ExecutionContext(1), chain="toggle", method=method
    )
    assert (result.aperiodic, result.period, result.upper) == (False, 2, None)
    assert "periodic" in result.reason


def test_tie_is_resolved_only_in_rational_arithmetic():
    pair = nx.empty_graph(2)  # after one step at λ = 1, the distance is exactly 1/4
    assert (analyze_exactly(build_model(pair)).guarantee, analyze_exactly(build_model(pair)).upper) == (
        "exact",
        1,
    )
    result = analyze_exactly(build_model(pair, 1 + 2**-50))
    assert (result.guarantee, result.lower, result.upper) == ("proven", 1, 2)


def test_no_vertices():
    result = analyze_mixing(build_model(nx.empty_graph(0)), ExecutionContext(1), method="coupling")
    assert (result.guarantee, result.lower, result.upper, result.states) == ("exact", 0, 0, 1)


@pytest.mark.parametrize("fugacity", [1e3, 1e9, 1e12, 1e40, 1e290])
def test_slow_chains_have_valid_bounds(fugacity):
    # On one edge, the difference between its endpoints decays by this fraction at each step.
    gap, result = 1 / (2 + 2 * fugacity), analyze_exactly(build_model(nx.path_graph(2), fugacity))
    tau = np.log(2) / -np.log1p(-gap)
    assert tau / 3 < result.lower <= tau + 2
    assert result.upper >= tau - 2 if fugacity < 1e13 else result.guarantee == "unproven"
    assert result.spectral_gap in (None, pytest.approx(gap, rel=1e-3))
    assert (result.guarantee == "exact") == (fugacity < 1e6)


def test_eps_below_the_rounding_error():
    result = analyze_exactly(build_model(nx.empty_graph(3)), eps=1e-40)
    tau = np.log(1e-40 / 0.75) / np.log(2 / 3)  # the distance tends to 3/4 (2/3)^t
    assert result.guarantee == "proven" and result.lower <= tau + 1 and tau <= result.upper < 1.2 * tau


@pytest.mark.parametrize("cache_bytes", [1e9, 6e5])
def test_low_rank_factors_and_cache_eviction_preserve_mixing_time(cache_bytes, monkeypatch):
    monkeypatch.setattr(matrix_powers, "SKETCH_RANK", 40)
    monkeypatch.setattr(matrix_powers, "BLOCK_ROW_COUNT", 50)
    monkeypatch.setattr(worst_case_distance, "MAX_CACHE_BYTES", cache_bytes)
    model = build_model(nx.complete_bipartite_graph(7, 6), np.linspace(1, 3, 13))
    result = analyze_exactly(model)
    assert result.guarantee == "exact" and result.upper > 3000
    assert bounds_contain_mixing_time(result, *build_dense_chain(model, "glauber")[1:])


@pytest.mark.parametrize("chain", ["glauber", "swap"])
def test_sparse_analysis_returns_gap_and_bounds(chain, monkeypatch):
    monkeypatch.setattr(state_space, "MAX_DENSE_STATE_COUNT", 10)
    monkeypatch.setattr(spectrum, "MAX_DIRECT_STATE_COUNT", 10)
    model = build_model(nx.path_graph(11), np.linspace(0.2, 2, 11))
    result, (_, matrix, stationary) = (
        analyze_exactly(model, chain=chain, delta=1e-6),
        build_dense_chain(model, chain),
    )
    assert result.spectral_gap == pytest.approx(compute_reference_gap(matrix, stationary))
    assert result.guarantee == "proven" and bounds_contain_mixing_time(result, matrix, stationary)


@pytest.mark.parametrize("network", [nx.empty_graph(22), nx.path_graph(31), nx.grid_2d_graph(90, 90)])
def test_large_state_space_raises_input_error(network):
    with pytest.raises(InputError, match="at most 2,500,000"):
        analyze_exactly(build_model(network))


def test_conductance_with_underflowing_probabilities():
    # The two leaves have the weight 1e-400. The best cut is one vertex, which is removed when selected.
    result = analyze_exactly(build_model(nx.path_graph(3), 1e-200))
    assert result.stationary.min() == 0 and result.conductance == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("network", "weights", "orbit_count"),
    [
        (nx.cycle_graph(10), 3.0, 14),  # binary bracelets with no two ones adjacent
        (nx.cycle_graph(6), np.array([1.0, 2, 1, 2, 1, 2]), 8),
        (nx.petersen_graph(), 2.0, 6),
        (nx.complete_bipartite_graph(4, 4), 2.0, 5),
        (nx.path_graph(7), np.linspace(1, 2, 7), 34),
    ],
)
@pytest.mark.parametrize("chain", ["glauber", "swap"])
def test_orbits_preserve_mixing_time(network, weights, orbit_count, chain, monkeypatch):
    monkeypatch.setattr(matrix_powers, "BLOCK_ROW_COUNT", 3)
    model = build_model(network, weights)
    result = analyze_exactly(model, chain=chain, eps=0.01)
    assert (
        len(orbits.find_orbits(model, result.sets, result.sets @ model.log_weights).offsets[1:])
        == orbit_count
    )
    assert result.guarantee == "exact" and bounds_contain_mixing_time(
        result, *build_dense_chain(model, chain)[1:]
    )


def test_invalid_automorphism_is_rejected(monkeypatch):
    model = build_model(nx.path_graph(4), np.array([1.0, 2, 2, 3]))
    proposals = map(np.array, itertools.permutations(range(4)))
    sets = analyze_exactly(model).sets
    monkeypatch.setattr(orbits, "propose_automorphisms", lambda *_: proposals)
    assert len(orbits.find_orbits(model, sets, sets @ model.log_weights).offsets[1:]) == 8


def test_small_gap_is_found_by_inverse_iteration(monkeypatch):
    monkeypatch.setattr(spectrum, "MAX_DIRECT_STATE_COUNT", 10)
    monkeypatch.setattr(spectrum, "DENSE_RESTART_COUNT", 3)
    model = build_model(nx.cycle_graph(12), 1000.0)
    assert analyze_exactly(model).spectral_gap == pytest.approx(
        compute_reference_gap(*build_dense_chain(model, "glauber")[1:]), 1e-5
    )


def test_search_keeps_bounds_after_timeout():
    def raise_timeout(progress):
        if progress.stage == "powers of the matrix" and progress.done == 5:
            raise TimeLimitError

    result = analyze_mixing(
        build_model(nx.cycle_graph(6), 50.0),
        ExecutionContext(1, 1, progress=raise_timeout),
        method="exact",
        eps=0.6,
    )
    assert (result.guarantee, result.lower, result.reason) == ("unproven", 17, "the time limit was reached")
