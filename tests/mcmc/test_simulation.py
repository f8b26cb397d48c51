"""Simulated chains against their transition matrices. Each chi-squared test's false-alarm rate is 1e-6."""

import pickle

import networkx as nx
import numpy as np
import pytest
from chain_reference import (
    ASYMMETRIC_MODEL,
    PAW_WITH_TAIL,
    build_dense_chain,
    compute_distribution,
    compute_max_distance,
    iter_moves,
    to_sets,
)
from hypothesis import given
from hypothesis import strategies as st
from reference import build_model, compute_exact_distribution, models, passes_chi_squared_test

import isampler
from isampler.errors import InputError, TimeLimitError, UnprovenError
from isampler.mcmc.simulation import EVENTS, run_chains, trace_chain
from isampler.mcmc.transition_rules import build_transition_rule
from isampler.option_types import CHAINS
from isampler.runtime.context import CancellationToken, ExecutionContext

HIGH_DEGREE_MODEL = build_model(
    nx.compose(nx.star_graph(9), nx.complete_graph(range(1, 8))), np.linspace(0.2, 3, 10)
)


def simulate_rows(model, chain, step_count, sample_count, seed=1, threads=1, start=None):
    batches = run_chains(model, chain, step_count, sample_count, ExecutionContext(seed, threads), start)
    return np.concatenate(list(batches))


@pytest.mark.parametrize("chain", CHAINS)
@pytest.mark.parametrize(
    "model",
    [ASYMMETRIC_MODEL, HIGH_DEGREE_MODEL, build_model(PAW_WITH_TAIL)],
    ids=["branchless", "high degree", "unit fugacity"],
)
def test_rows_match_distribution_at_exact_step_count(model, chain):
    samples = to_sets(simulate_rows(model, chain, 3, 30_000))
    assert passes_chi_squared_test(samples, compute_distribution(model, chain, 3))
    assert not passes_chi_squared_test(samples, compute_distribution(model, chain, 4))


@pytest.mark.parametrize("chain", CHAINS)
def test_chains_use_initial_state(chain):
    samples = to_sets(
        simulate_rows(ASYMMETRIC_MODEL, chain, 4, 20_000, start=np.array([0, 1, 0, 1, 0], np.uint8))
    )
    assert passes_chi_squared_test(
        samples, compute_distribution(ASYMMETRIC_MODEL, chain, 4, frozenset({1, 3}))
    )
    assert not passes_chi_squared_test(samples, compute_distribution(ASYMMETRIC_MODEL, chain, 4))


def test_successive_rows_are_independent():
    samples = to_sets(simulate_rows(ASYMMETRIC_MODEL, "toggle", 2, 40_000))
    distribution = compute_distribution(ASYMMETRIC_MODEL, "toggle", 2)
    joint = {(a, b): p * q for a, p in distribution.items() for b, q in distribution.items()}
    assert passes_chi_squared_test(zip(samples[::2], samples[1::2], strict=True), joint)
    assert not passes_chi_squared_test(zip(samples[::2], samples[::2], strict=True), joint)


def test_rows_depend_only_on_the_seed():
    rows = simulate_rows(HIGH_DEGREE_MODEL, "swap", 50_000, 100)
    assert rows.shape == (100, 10) and rows.dtype == np.uint8
    assert (rows[:70] == simulate_rows(HIGH_DEGREE_MODEL, "swap", 50_000, 70, threads=3)).all()
    assert (rows != simulate_rows(HIGH_DEGREE_MODEL, "swap", 50_000, 100, seed=2)).any()


@given(models(), st.sampled_from(CHAINS), st.sampled_from([0, 1, 700, 40_000]))
def test_trace_ends_at_the_first_row(model, chain, step_count):
    blocks = list(trace_chain(model, chain, step_count, ExecutionContext(5)))
    assert (blocks[-1].state == simulate_rows(model, chain, step_count, 2, seed=5)[0]).all()
    assert np.array_equal(np.concatenate([block.steps for block in blocks]), np.arange(1, step_count + 1))
    assert all(block.sizes[-1] == block.state.sum() for block in blocks if step_count)


def test_trace_events_match_reference_moves():
    (block,), state = trace_chain(ASYMMETRIC_MODEL, "swap", 3000, ExecutionContext(1)), frozenset()
    for vertex, event, size in zip(block.vertices.tolist(), block.events, block.sizes, strict=True):
        is_blocked = state & set(ASYMMETRIC_MODEL.graph.get_neighbors(vertex).tolist())
        move = "swapped" if is_blocked else "removed" if vertex in state else "added"
        assert EVENTS[event] in (move, "blocked" if is_blocked else "held")
        if EVENTS[event] == move:
            ((state, _),) = iter_moves(ASYMMETRIC_MODEL, "swap", state, vertex)
        assert size == len(state)
    assert to_sets([block.state]) == [state] and len(set(block.events)) == len(EVENTS)


@pytest.mark.parametrize("chain", CHAINS)
def test_empty_graph_and_extreme_fugacities_are_simulated(chain):
    assert simulate_rows(build_model(nx.empty_graph(0)), chain, 10**12, 3).shape == (3, 0)
    model = build_model(nx.empty_graph(2), np.array([np.finfo(float).max, 5e-324]))
    assert (simulate_rows(model, chain, 500, 50) == [1, 0]).all()


def test_jobs_are_picklable():
    class PicklingContext(ExecutionContext):
        def map_batches(self, job, items, *, is_picklable=False, on_wait=None):
            assert is_picklable
            yield from (pickle.loads(pickle.dumps(job))(item, CancellationToken()) for item in items)

    rows = next(run_chains(HIGH_DEGREE_MODEL, "swap", 99, 9, PicklingContext(1)))
    assert (rows == simulate_rows(HIGH_DEGREE_MODEL, "swap", 99, 9)).all()


def test_long_run_stops_at_the_time_limit():
    with pytest.raises(TimeLimitError, match="time limit"):
        next(run_chains(ASYMMETRIC_MODEL, "glauber", 10**12, 10**7, ExecutionContext(1, 1, time_limit=0.2)))


@pytest.mark.parametrize(("chain", "step_count"), [("gibbs", 1), ("swap", -1), ("swap", 2**63)])
def test_invalid_parameters_raise_input_error(chain, step_count):
    with pytest.raises(InputError, match="chain" if chain == "gibbs" else "steps"):
        run_chains(ASYMMETRIC_MODEL, chain, step_count, 1, ExecutionContext(1))


@pytest.mark.parametrize("chain", CHAINS)
def test_almost_uniform_step_count_is_sufficient(chain):
    graph, weights = ASYMMETRIC_MODEL.graph, np.exp(ASYMMETRIC_MODEL.log_weights)
    step_count = isampler.Sampler(graph, weights=weights, chain=chain, eps=1e-9, seed=1).steps
    assert compute_max_distance(*build_dense_chain(ASYMMETRIC_MODEL, chain)[1:], step_count) <= 1e-9
    samples = to_sets(simulate_rows(ASYMMETRIC_MODEL, chain, step_count, 5000))
    assert passes_chi_squared_test(samples, compute_exact_distribution(ASYMMETRIC_MODEL))


def test_almost_uniform_step_count_matches_coupon_collector_bound():
    step_count = isampler.Sampler(nx.empty_graph(200), eps=1e-9, seed=1, threads=1).steps
    assert 100 * (1 - 1 / 200) ** step_count < 1e-9  # the excess in the mean size, from the full set
    assert step_count < 3 * 200 * np.log(200 / 1e-9)


def test_unproven_step_count_raises_unproven_error():
    with pytest.raises(UnprovenError, match="toggle"):
        isampler.Sampler(nx.path_graph(40), chain="toggle", eps=0.1, seed=1)


def test_largest_fugacities_are_not_clipped():
    model = build_model(nx.path_graph(2), np.finfo(float).max * np.array([1, 0.5]))
    expected = [1 / 4, np.exp(model.log_weights[1] - model.log_weights[0]) / 4]
    assert build_transition_rule(model, "swap").swap == pytest.approx(expected, rel=1e-15, abs=0)
