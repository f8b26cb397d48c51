"""The estimator against exact answers. A comparison allows 5 standard errors, with false alarms at 5e-6."""

import math

import networkx as nx
import numpy as np
import pytest
from reference import (
    build_asymmetric_model,
    build_model,
    compute_exact_distribution,
    compute_log_count,
    passes_chi_squared_test,
    unpack_lane_sets,
)

import isampler
from isampler.analysis.estimation import estimator, log_partition
from isampler.analysis.estimation.log_partition import CheckedLogCount, estimate_log_count
from isampler.analysis.estimation.marginals import estimate_checked_marginals
from isampler.analysis.estimation.samples import create_checked_sampler
from isampler.runtime.cancellation import CancellationToken
from isampler.stats.diagnostics import Estimate

MAX_BYTES = 1 << 30


def create_context(seed=1, threads=1):
    return isampler.ExecutionContext(seed, threads)


def compute_exact_marginals(model):
    result = isampler.marginals(model.graph, weights=np.exp(model.log_weights), method="exact")
    return np.array(list(result.marginals.values()))


def build_crown_model(side_size, left_weight, right_weight):
    """K(n, n) without a perfect matching has two phases like K(n, n), but no reduction applies to it."""
    network = nx.complete_bipartite_graph(side_size, side_size)
    network.remove_edges_from((vertex, side_size + vertex) for vertex in range(side_size))
    return build_model(network, np.repeat([left_weight, right_weight], side_size))


def build_planted_model():
    network = nx.gnp_random_graph(150, 0.5, seed=1)
    network.remove_edges_from(nx.complete_graph(30).edges)
    return build_model(network)


@pytest.fixture
def short_budget(monkeypatch):
    monkeypatch.setattr(estimator, "MAX_WINDOW_SWEEP_COUNT", 8192)


def test_marginals_are_within_their_standard_errors():
    model = build_asymmetric_model()
    result = estimate_checked_marginals(model, 0.002, MAX_BYTES, create_context())
    assert result.diagnostics.converged and result.stderrs.max() <= 0.0005
    assert (abs(result.values - compute_exact_marginals(model)) <= 5 * result.stderrs).all()


def test_two_standard_errors_cover_ln_z_and_biased_draws_are_detected(monkeypatch):
    model = build_asymmetric_model()

    def count_misses(run_count):
        estimates = [
            estimate_log_count(model, 0.02, MAX_BYTES, create_context(seed)) for seed in range(run_count)
        ]
        expected = compute_log_count(model)
        return sum(not each or abs(each.value - expected) > 2 * each.stderr for each, *_ in estimates)

    assert count_misses(60) <= 13  # at a miss rate of 0.05, more have a probability of 2e-6
    monkeypatch.setattr("isampler.mcmc.replica_exchange._to_factors", lambda tilts: 1.1 * np.exp(tilts))
    assert count_misses(10) == 10


def test_a_symmetric_ordered_phase_needs_replicas_and_gets_unbiased_marginals():
    model = build_model(nx.grid_2d_graph(8, 8, periodic=True), 30.0)
    result = estimate_checked_marginals(model, 0.02, MAX_BYTES, create_context())
    assert result.diagnostics.converged and result.diagnostics.replicas > 1
    assert (abs(result.values - compute_exact_marginals(model)) <= 5 * result.stderrs).all()


@pytest.mark.usefixtures("short_budget")
def test_without_replicas_the_ordered_phase_has_no_marginals(monkeypatch):
    monkeypatch.setattr(estimator, "PLAIN_WINDOW_SWEEP_COUNT", math.inf)
    model = build_model(nx.grid_2d_graph(8, 8, periodic=True), 30.0)
    result = estimate_checked_marginals(model, 0.02, MAX_BYTES, create_context())
    assert not result.diagnostics.converged and np.isnan(result.values).all()
    assert "a vertex's marginal" in result.failure


@pytest.mark.usefixtures("short_budget")
@pytest.mark.parametrize("model", [build_crown_model(50, 1.0, 1.05), build_planted_model()])
def test_a_model_with_a_hidden_phase_fails_or_is_right(model):
    estimate, diagnostics, failure = estimate_log_count(model, 0.1, MAX_BYTES, create_context())
    expected = isampler.count(model.graph, weights=np.exp(model.log_weights), method="exact").log_estimate
    assert diagnostics.converged == (estimate is not None) == (not failure)
    assert not estimate or abs(estimate.value - expected) <= 5 * estimate.stderr
    result = estimate_checked_marginals(model, 0.02, MAX_BYTES, create_context())
    assert (
        result.failure
        or (abs(result.values - compute_exact_marginals(model)) <= 5 * result.stderrs + 1e-4).all()
    )


def test_annealing_that_misses_the_heavy_phase_gives_no_estimate():
    generator = np.random.default_rng(1)
    lower, upper = generator.normal([[10], [-30]], 1, (2, 512))
    ratio = log_partition._compute_log_ratio(lower, upper)
    assert (
        ratio.bias == pytest.approx(10, abs=0.2) and ratio.bias > log_partition.MAX_RELATIVE_GAP * ratio.value
    )
    # These overlap, but their variance is too large for their means to satisfy Crooks' relation.
    assert not log_partition._compute_log_ratio(*generator.normal(0, 2, (2, 512))).is_consistent


def test_ln_z_is_right_or_withheld_at_extreme_weights():
    model = build_model(nx.cycle_graph(7), np.array([1e130, 1e-200, 1, 2, 1e-9, 3, 1]))
    estimate, _, failure = estimate_log_count(model, 0.1, MAX_BYTES, create_context())
    assert failure or abs(estimate.value - compute_log_count(model)) <= 5 * estimate.stderr


def test_bounds_clamp_or_refute_an_estimate():
    checked = CheckedLogCount(Estimate(4.0, 0.1), isampler.Diagnostics(True, 1.0, 9e3, 512, 1.0, 1), "")
    assert checked.restrict_to_bounds(1.0, isampler.Bounds(None, 5.1, 9.0)).estimate == (5.1, 0.1)
    refuted = checked.restrict_to_bounds(1.0, isampler.Bounds(None, 6.0, 9.0))
    assert (refuted.estimate, refuted.diagnostics.converged) == (None, False)


def test_samples_follow_the_distribution_across_two_phases():
    model = build_crown_model(5, 30.0, 33.0)
    sampler, diagnostics = create_checked_sampler(model, MAX_BYTES, create_context())
    generator = create_context().create_streams("test").create_generator(0)
    samples = unpack_lane_sets(sampler.draw_samples(generator, 10_000, CancellationToken()))
    assert diagnostics.replicas > 1 and passes_chi_squared_test(samples, compute_exact_distribution(model))
    assert not passes_chi_squared_test(samples, compute_exact_distribution(build_crown_model(5, 30.0, 30.0)))


def test_a_seed_fixes_the_estimate_on_any_threads():
    model = build_model(nx.grid_2d_graph(8, 8, periodic=True), 3.0)
    first, second = (
        estimate_log_count(model, 0.1, MAX_BYTES, create_context(threads=count)) for count in (1, 3)
    )
    assert first.estimate and first == second


@pytest.mark.parametrize(
    ("weight", "max_bytes", "cause"), [(1.0, 1000, "exceeds `max_memory`"), (1e200, MAX_BYTES, "too large")]
)
def test_limits_give_a_failure_and_no_estimate(weight, max_bytes, cause):
    result = estimate_checked_marginals(
        build_model(nx.cycle_graph(9), weight), 0.01, max_bytes, create_context()
    )
    assert cause in result.failure and result.diagnostics == isampler.Diagnostics(
        False, None, None, 0, None, 0
    )
