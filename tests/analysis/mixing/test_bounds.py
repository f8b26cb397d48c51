"""Each bound has `delta=1e-6`, unless its test states another false-alarm rate."""

import math
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from chain_reference import (
    ASYMMETRIC_MODEL,
    bounds_contain_mixing_time,
    build_dense_chain,
    compute_max_distance,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import build_model, list_independent_sets, models
from scipy import stats

from isampler.analysis.mixing import coupling
from isampler.analysis.mixing.analysis import analyze_mixing
from isampler.analysis.mixing.kernels.coalescence import measure_coalescence
from isampler.analysis.mixing.lower_bounds import (
    bound_by_bottleneck,
    bound_by_start_size,
    bound_by_statistic,
    find_distant_starts,
)
from isampler.errors import InputError, Interrupted
from isampler.mcmc.kernels.single_site import run_steps
from isampler.mcmc.simulation import create_random_buffer
from isampler.mcmc.transition_rules import build_step_tables, build_transition_rule, encode_state
from isampler.option_types import CHAINS
from isampler.runtime.context import ExecutionContext

COUPLED_CHAINS = ("glauber", "metropolis", "swap")


@settings(max_examples=150)
@given(models(7), st.sampled_from(COUPLED_CHAINS), st.integers(0, 1000), st.sampled_from([3, 15, 10**6]))
def test_bounding_chain_encloses_every_initial_state(model, chain, seed, timeout):
    size, tables, streams = (
        model.graph.vertex_count,
        build_step_tables(model, chain),
        ExecutionContext(seed).create_streams("test"),
    )
    bounds, (times, cancel_flag) = np.empty((2, size), np.int32), np.zeros((2, 1), np.int64)
    measure_coalescence(
        tables, create_random_buffer(streams.create_generator(0)), bounds, timeout, times, cancel_flag
    )
    lower, upper = bounds
    assert (times[0] > 0) == (lower == upper).all()
    for start in list_independent_sets(model.graph):
        rows = encode_state(model.graph, np.isin(range(size), list(start)))[None]
        run_steps(tables, create_random_buffer(streams.create_generator(0)), rows, abs(times[0]), cancel_flag)
        assert ((lower & 1) <= (rows & 1)).all() and ((rows & 1) <= (upper & 1)).all()


@given(st.integers(1, 5000), st.floats(1e-4, 0.99), st.floats(1e-12, 0.9))
def test_binomial_quantile_matches_scipy(runs, probability, delta):
    quantile = coupling.find_binomial_quantile(runs, probability, math.log(delta))
    assert (
        stats.binom.cdf(quantile, runs, probability)
        <= delta
        < stats.binom.cdf(quantile + 1, runs, probability) * 1.00001
    )


def test_upper_bound_failure_rate_is_at_most_delta(monkeypatch):
    """Six isolated vertices coalesce when all have been selected. The false-alarm rate is 1e-6."""
    monkeypatch.setattr(coupling, "MAX_RUN_COUNT", 40)
    model = build_model(nx.empty_graph(6))
    results = [
        coupling.bound_by_coupling(model, "glauber", 0.25, math.log(0.1), 1.0, ExecutionContext(seed, 1))
        for seed in range(200)
    ]

    def count_failures(steps):
        return sum(
            sum((-1) ** (k + 1) * math.comb(6, k) * (1 - k / 6) ** t for k in range(1, 6)) > 0.25
            for t in steps
        )

    max_failure_count = stats.binom.isf(1e-6, 200, 0.1)
    assert count_failures(upper for upper, _ in results) <= max_failure_count
    assert count_failures(times[27] for _, times in results) > max_failure_count


@pytest.mark.parametrize("eps", [0.25, 0.01])
def test_isolated_vertices_match_coupon_collector_bound(eps):
    result = analyze_mixing(
        build_model(nx.empty_graph(1000)),
        ExecutionContext(1, 1),
        eps=eps,
        method="coupling",
        is_two_sided=False,
    )
    assert result.upper == pytest.approx(1000 * math.log(1000 / eps), rel=0.1)
    assert 1000 <= result.meeting_min < result.meeting_median < result.upper < result.meeting_max


@settings(max_examples=15)
@given(
    models(7, weights=(0.3, 1.0, 2.0)), st.sampled_from(COUPLED_CHAINS), st.sampled_from([0.7, 0.25, 0.02])
)
def test_coupling_bounds_contain_mixing_time(model, chain, eps):
    result = analyze_mixing(
        model, ExecutionContext(1, 1), chain=chain, eps=eps, delta=1e-6, method="coupling"
    )
    assert result.guarantee == "proven"
    assert bounds_contain_mixing_time(result, *build_dense_chain(model, chain)[1:])


def test_reference_rejects_incorrect_bounds():
    result, expected = (
        analyze_mixing(ASYMMETRIC_MODEL, ExecutionContext(1)),
        build_dense_chain(ASYMMETRIC_MODEL, "glauber")[1:],
    )
    assert bounds_contain_mixing_time(result, *expected)
    assert not bounds_contain_mixing_time(replace(result, lower=result.lower + 1), *expected)
    assert not bounds_contain_mixing_time(replace(result, upper=result.upper - 1), *expected)


@settings(max_examples=150)
@given(models(7, weights=(0.05, 1.0, 7.5, 90.0)), st.sampled_from(CHAINS), st.sampled_from([0.9, 0.25, 0.01]))
def test_deterministic_lower_bounds_hold(model, chain, eps):
    starts, (_, matrix, stationary) = find_distant_starts(model.graph), build_dense_chain(model, chain)
    steps = max(
        bound_by_bottleneck(model, build_transition_rule(model, chain), starts, eps)[0],
        bound_by_start_size(model, starts[0], eps),
    )
    assert steps == 0 or compute_max_distance(matrix, stationary, steps - 1) > eps


@pytest.mark.parametrize("chain", CHAINS)
def test_both_lower_bounds_are_close_on_a_bottleneck(chain):
    model = build_model(nx.complete_bipartite_graph(5, 5))
    result = analyze_mixing(model, ExecutionContext(1), chain=chain)
    starts, tau = find_distant_starts(model.graph), result.upper
    assert tau / 8 < bound_by_bottleneck(model, build_transition_rule(model, chain), starts, 0.25)[0] <= tau
    lower, _ = bound_by_statistic(
        model, starts, replace(result, lower=0), math.log(1e-6), ExecutionContext(1, 1)
    )
    assert tau / 2 < lower <= tau


@pytest.mark.parametrize("chain", CHAINS)
def test_complete_bipartite_graph_is_proven_slow(chain, monkeypatch):
    monkeypatch.setattr(coupling, "TIMEOUT_OPERATIONS", 1e6)
    network = nx.disjoint_union(nx.path_graph(9), nx.complete_bipartite_graph(30, 30))
    result = analyze_mixing(build_model(network), ExecutionContext(1, 1), chain=chain)
    assert (result.guarantee, result.upper) == ("unproven", None)
    assert result.lower > 10**6 and result.reason


def test_grid_bounds_are_tight_and_independent_of_thread_count():
    one, three = (
        analyze_mixing(build_model(nx.grid_2d_graph(12, 12)), ExecutionContext(1, threads))
        for threads in (1, 3)
    )
    assert one == three and one.curve == three.curve
    assert one.lower < one.upper < 10 * one.lower


def test_time_limit_and_ctrl_c_keep_the_lower_bound():
    def raise_interrupt(_):
        raise KeyboardInterrupt

    model = build_model(nx.complete_bipartite_graph(60, 60))
    result = analyze_mixing(model, ExecutionContext(1, 1, time_limit=1e-9))
    assert result.guarantee == "unproven" and "time limit" in result.reason
    with pytest.raises(Interrupted, match=r"^$") as caught:
        analyze_mixing(model, ExecutionContext(1, 1, progress=raise_interrupt))
    assert caught.value.result.lower == result.lower > 10**15


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"chain": "toggle", "method": "coupling"}, "never coalesce"),
        ({"chain": "gibbs"}, "chain"),
        ({"method": "guess"}, "method"),
        ({"eps": math.nan}, "eps"),
        ({"delta": 1}, "delta"),
    ],
)
def test_invalid_parameters_raise_input_error(options, cause):
    with pytest.raises(InputError, match=cause):
        analyze_mixing(ASYMMETRIC_MODEL, ExecutionContext(1), **options)
