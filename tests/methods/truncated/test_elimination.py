"""The pass and its proposal, on graphs small enough to enumerate every independent set."""

import math
from dataclasses import replace
from decimal import Decimal
from itertools import pairwise

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import (
    FALSE_ALARM_RATE,
    build_asymmetric_model,
    build_graph,
    build_model,
    compute_exact_distribution,
    compute_log_count,
    list_independent_sets,
    models,
    passes_chi_squared_test,
    unpack_lane_sets,
)
from scipy import stats

import isampler
from isampler.graphs.model import Model
from isampler.jit.ops import LANES
from isampler.methods.truncated import elimination, ordering
from isampler.methods.truncated.elimination import MAX_LOG_WEIGHT, EliminationPass, MemoryLimitError, Strip
from isampler.methods.truncated.kernels import term_truncation
from isampler.methods.truncated.ordering import FrontSorter, split_into_strips
from isampler.methods.truncated.proposal import (
    LOG_PROBABILITY_ERROR,
    Chunk,
    RejectionSampler,
    select_accepted_lanes,
)
from isampler.methods.truncated.workspace import UNIT, PendingTerms, TruncationLevel, build_softplus_table
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext

EXTREME_WEIGHTS = (1e-300, 1e-30, 1e-9, 1.0, 3.0, 1e9, 1e30, 1e300)
EXACT_LEVEL = TruncationLevel(0.0, 1024, False)
COARSE_LEVELS = [
    TruncationLevel(0.5, 64, False),
    TruncationLevel(0.3, 64, True),
    TruncationLevel(0.05, 2, True, 3),
    TruncationLevel(0.05, 2, False, 2),
]
sizes = st.sampled_from([1, 2, 5, 1024])
levels = st.builds(TruncationLevel, st.sampled_from([0.0, 0.01, 0.3, 5.0]), sizes, st.booleans(), sizes)


def run_pass(model, level, strips=None, thread_count=2, **options):
    return EliminationPass(model, level, CancellationToken(), **options).run(
        strips or [Strip()], thread_count
    )


def compute_order(graph, thread_count=1):
    return FrontSorter(thread_count, CancellationToken()).compute_order(graph)


def build_ordered_model(*family, fugacity=1.0):
    return Model.from_weights(compute_order(isampler.generate(*family))[1], fugacity)


def create_generator():
    return ExecutionContext(1).create_streams("test").create_generator(0)


def enumerate_weights(model, proposal):
    """Return every independent set, its ln w and its ln W."""
    sets, vertex_count = list_independent_sets(model.graph), model.graph.vertex_count
    is_member = np.array([[vertex in members for members in sets] for vertex in range(vertex_count)])
    padded = np.pad(is_member, ((0, 0), (0, -len(sets) % LANES)))
    words = np.packbits(padded, axis=1, bitorder="little").view(np.uint64).reshape(vertex_count, -1, 8)
    batches = [proposal.compute_log_weights(states, CancellationToken()) for states in words.swapaxes(0, 1)]
    return sets, model.log_weights @ is_member, np.concatenate(batches)[: len(sets)]


def check_proposal(model, proposal):
    """Assert that the bounds hold, that W is unbiased, and that W is at most U."""
    _, log_set_weights, log_weights = enumerate_weights(model, proposal)
    assert proposal.lower <= np.logaddexp.reduce(log_set_weights) <= proposal.upper
    assert log_weights.max() + proposal.rounding_error <= proposal.log_weight_bound
    # q = w/W sums to 1 exactly when E[W] = Z under q, and E[1/W] = 1/Z under the hard-core distribution.
    assert abs(np.logaddexp.reduce(log_set_weights - log_weights)) <= proposal.rounding_error


@settings(max_examples=400, deadline=None, derandomize=True)
@given(st.one_of(models(11), models(9, EXTREME_WEIGHTS)), levels, st.booleans(), st.data())
def test_bounds_hold_and_weights_are_unbiased_and_bounded(model, level, is_compressed, data):
    """The strips are arbitrary. A huge front accepts any mismatch, and a tiny one almost none."""
    vertex_count, strips = model.graph.vertex_count, [Strip()]
    starts = sorted(data.draw(st.sets(st.integers(0, vertex_count - 1), max_size=3)) - {0})
    for start, end in pairwise([*starts, vertex_count]):
        checkpoints = sorted(data.draw(st.lists(st.integers(start, end), min_size=1, max_size=3)))
        strips.append(Strip(start, checkpoints, data.draw(st.sampled_from([1e30, 1e30, 1.0]))))
    proposal = run_pass(model, level, strips, is_compressed=is_compressed)
    check_proposal(model, proposal)
    states, log_weights = proposal.draw_batch(create_generator(), CancellationToken(), 3)
    assert (log_weights == proposal.compute_log_weights(states, CancellationToken())).all()
    assert set(unpack_lane_sets(states[None])) <= set(list_independent_sets(model.graph))


@pytest.mark.parametrize("level", [EXACT_LEVEL, *COARSE_LEVELS])
def test_large_log_weights_are_covered_up_to_the_limit_and_refused_beyond_it(level):
    graph, signs = build_asymmetric_model().graph, np.array([1, -1, 0, 1, 1e-3, -0.5, 1e-7, 0.3])
    for scale in 1e3, 1e5, MAX_LOG_WEIGHT:
        model = Model(graph, scale * signs)
        check_proposal(model, run_pass(model, level))
    for sign in 1, -1:
        assert run_pass(Model(graph, np.full(8, sign * 1.01 * MAX_LOG_WEIGHT)), level) is None


@pytest.mark.parametrize("is_majorizing", [False, True])
def test_pass_without_truncation_is_exact(is_majorizing):
    model = build_model(nx.triangular_lattice_graph(3, 6), np.linspace(0.2, 5, 16))
    proposal = run_pass(model, TruncationLevel(0.0, 1024, is_majorizing))
    assert proposal.lower == pytest.approx(compute_log_count(model), abs=1e-6) == proposal.upper


@pytest.mark.parametrize(("front_size", "strip_count"), [(1e30, 2), (1.0, 1)])
def test_mismatch_between_strips_widens_the_bounds_or_repeats_the_pass(front_size, strip_count):
    model = build_model(nx.grid_2d_graph(7, 3), np.linspace(0.2, 5, 21))
    proposal = run_pass(model, EXACT_LEVEL, [Strip(), Strip(9, [12], front_size)])
    check_proposal(model, proposal)
    assert len(proposal.strips) == strip_count and (proposal.upper - proposal.lower > 0.1) == (
        strip_count > 1
    )


def test_mismatch_holds_for_buckets_with_more_variables_than_a_mask_has_bits():
    """Vertex 0 of the one polynomial has the terms x_v for 100 variables, and the other has them reversed."""
    variables, terms = np.arange(1, 101, dtype=np.int32), np.zeros((100, 4), np.int64)
    terms[:, :3] = np.column_stack((np.ones(100), variables, np.arange(100)))
    pending = PendingTerms(np.zeros(100, np.int64), terms, variables)
    differences = pending.subtract_terms(pending._replace(variables=variables[::-1]), 101)
    expected = 2 * variables[:63] - 101
    assert sorted(differences) == sorted([*expected, *variables[63:], *-variables[:37]])


@pytest.mark.parametrize("fugacity", [0.5, 1.6])
def test_overlap_adapts_until_strips_are_as_accurate_as_a_sequential_pass(fugacity):
    model, level = build_ordered_model("grid", 400, 12, fugacity=fugacity), TruncationLevel(1e-4, 1024, True)
    sequential, striped = (
        run_pass(model, level),
        run_pass(model, level, strips := split_into_strips(model.graph)),
    )
    assert len(striped.strips) == len(strips) == 4
    assert striped.upper - striped.lower < 1.05 * (sequential.upper - sequential.lower)
    assert max(striped.lower, sequential.lower) < min(striped.upper, sequential.upper)
    first_vertex = striped.chunks[striped.strips[1][0]].conditionals.first_vertex
    assert (first_vertex == strips[1].checkpoints[0]) == (fugacity < 1)


@pytest.mark.parametrize("fugacity", [1.0, 30.0])  # speculative draws converge only at the first
def test_pass_and_draws_do_not_depend_on_the_thread_count(fugacity, monkeypatch):
    monkeypatch.setattr(elimination, "CHUNK_VERTEX_COUNT", 7)
    monkeypatch.setattr(elimination, "MAX_MISMATCH_FRONTS", math.inf)
    monkeypatch.setattr(ordering, "MAX_OVERLAP_FRACTIONS", {16: 1.0})
    model, results = build_ordered_model("grid", 200, 8, fugacity=fugacity), []
    for thread_count in 1, 2, 7:
        strips = split_into_strips(model.graph)
        proposal = run_pass(
            model, TruncationLevel(1e-3, 256, False), strips, thread_count, is_compressed=True
        )
        states, log_weights = proposal.draw_batch(create_generator(), CancellationToken(), thread_count)
        assert (log_weights == proposal.compute_log_weights(states, CancellationToken(), thread_count)).all()
        results.append((len(proposal.strips), proposal.lower, proposal.upper, states.tobytes()))
    assert results[0] == results[1] == results[2] and results[0][0] == 16


def test_compression_shrinks_the_proposal_and_keeps_its_variance():
    model, level = build_ordered_model("grid", 40, 40), TruncationLevel(3e-4, 4096, False)
    wide, narrow = (run_pass(model, level, is_compressed=each) for each in (False, True))
    assert narrow.chunks[0].byte_count < 0.3 * wide.chunks[0].byte_count and narrow.upper > wide.upper - 1e-9
    variances = [each.draw_batch(create_generator(), CancellationToken())[1].var() for each in (wide, narrow)]
    assert variances[1] < 1.5 * variances[0]


@pytest.mark.parametrize(
    ("variable", "mask", "coefficient", "item_size"),
    [
        (9, 3, -32767, 2),
        (1 << 16, 3, 1, 4),
        (9, 1 << 16, 1, 4),
        (9, 3, 1 << 15, 4),
        (9, 1 << 32, 1, 8),
        (9, 3, -1 << 30, 8),
    ],
)
def test_chunk_format_holds_every_value_and_sum(variable, mask, coefficient, item_size):
    rows = [0, 1], [variable], [0, 2], [mask, 1], [coefficient] * 2
    conditionals, is_narrow = Chunk.from_arrays(0, 5, np.zeros(1, np.int64), *map(np.array, rows))
    assert tuple(array.tolist() for array in conditionals[3:]) == rows
    assert conditionals.coefficients.itemsize == item_size and is_narrow == (item_size < 8)


@pytest.mark.parametrize("strips", [None, [Strip(), Strip(2, [3], 1e30), Strip(5, [6], 1e30)]])
@pytest.mark.parametrize("level", COARSE_LEVELS)
def test_draws_follow_the_probabilities_in_their_weights(level, strips):
    model, generator = build_asymmetric_model(), create_generator()
    proposal = run_pass(model, level, strips, is_compressed=bool(strips))
    sets, log_set_weights, log_weights = enumerate_weights(model, proposal)
    batches = [proposal.draw_batch(generator, CancellationToken(), 2) for _ in range(80)]
    draws = unpack_lane_sets(np.array([states for states, _ in batches]))
    assert log_weights.std() > 0.05  # terms were dropped
    expected = [log_weights[sets.index(members)] for members in draws]
    assert np.concatenate([batch[1] for batch in batches]).tolist() == expected
    assert passes_chi_squared_test(draws, dict(zip(sets, np.exp(log_set_weights - log_weights), strict=True)))
    # Negative control: the probabilities of another proposal.
    assert not passes_chi_squared_test(draws, compute_exact_distribution(model))


@pytest.mark.parametrize("level", COARSE_LEVELS)
def test_accepted_samples_follow_the_hard_core_distribution(level):
    model, order = build_asymmetric_model(), np.array([3, 0, 7, 5, 1, 2, 6, 4])
    proposal = run_pass(model.induced_model(order), level)

    def is_exact(proposal):
        sampler = RejectionSampler(proposal, order, 0.0)
        samples = unpack_lane_sets(sampler.draw_samples(create_generator(), 40_000, CancellationToken()))
        return passes_chi_squared_test(samples[:40_000], compute_exact_distribution(model))

    assert is_exact(proposal)
    # Negative control: a bound U that some weights exceed.
    log_weights = enumerate_weights(model.induced_model(order), proposal)[2]
    assert not is_exact(replace(proposal, upper=float(log_weights.min())))


def test_acceptance_rates_match_the_probabilities():
    probabilities, generator = np.array([1, 0.9, 0.5, 0.3, 0.11, 0.02, 1e-3, 1e-300]), create_generator()
    log_probabilities = np.repeat(np.log(probabilities), 64)
    lane_indices = np.concatenate([select_accepted_lanes(log_probabilities, generator) for _ in range(1000)])
    counts = np.bincount(lane_indices // 64, minlength=8)
    for factor, expected in (1, True), (0.9, False):  # the second is the negative control
        low, high = stats.binom.interval(1 - FALSE_ALARM_RATE / 8, 64_000, factor * probabilities)
        assert ((low <= counts) & (counts <= high)).all() == expected


def test_acceptance_of_a_tiny_probability_needs_as_many_zero_bits(monkeypatch):
    """With 53 bits alone, an all-zero draw would accept every probability in (0, 2^-53)."""
    values = iter([0, 0, 0, 2**64 - 1])
    kernel = "isampler.methods.truncated.proposal.seed_generators"
    monkeypatch.setattr(kernel, lambda _, bits: bits.fill(next(values)))
    exponents = np.append([0.5, 60.5, 106.5], np.full(LANES - 3, 107.5))
    assert select_accepted_lanes(-exponents * math.log(2), None).tolist() == [0, 1, 2]


def test_only_the_requested_lanes_are_filled():
    proposal = run_pass(build_model(nx.empty_graph(3), 1e30), COARSE_LEVELS[0])
    words = RejectionSampler(proposal, np.arange(3), 0.0).draw_samples(
        create_generator(), 700, CancellationToken()
    )
    assert [len(members) for members in unpack_lane_sets(words)] == [3] * 700 + [0] * 324


def test_softplus_is_within_one_unit(monkeypatch):
    monkeypatch.setattr(term_truncation, "load_element", lambda array, index: array.flat[index])
    # A Taylor polynomial's error is largest at the ends of its interval.
    count = term_truncation.INTERVAL_COUNT + 9
    ends = np.arange(-count, count, 3) << term_truncation.FRACTION_BITS - term_truncation.INTERVAL_BITS
    for value in [*ends.tolist(), *(ends - 1).tolist(), 0, 1 << 50, -1 << 50]:
        expected = max(value, 0) + (1 + (-abs(value) * Decimal(UNIT)).exp()).ln() / Decimal(UNIT)
        assert abs(term_truncation.compute_softplus(build_softplus_table(), value) - expected) < 0.6


def test_simulated_probabilities_are_positive_and_close_to_the_ideal_ones():
    for log_weight in [*np.linspace(-45, 45, 181), *np.log(2) * (np.arange(-9, 9) + 0.5), -700, 700]:
        model = build_model(nx.empty_graph(1), math.exp(log_weight))
        log_weights = enumerate_weights(model, run_pass(model, COARSE_LEVELS[0]))[2]
        assert np.isfinite(log_weights).all()
        assert (log_weights - np.logaddexp(0, log_weight) < LOG_PROBABILITY_ERROR).all()


def test_long_path_is_summed_in_chunks():
    vertex_count, golden_ratio = 10_000, (1 + math.sqrt(5)) / 2
    proposal = run_pass(build_model(nx.path_graph(vertex_count)), TruncationLevel(0.0, 4, False))
    expected = (vertex_count + 2) * math.log(golden_ratio) - math.log(5) / 2
    assert expected - 1e-4 < proposal.lower <= expected <= proposal.upper < expected + 1e-4
    assert proposal.draw_batch(create_generator(), CancellationToken())[1] == pytest.approx(
        expected, abs=1e-4
    )


@pytest.mark.parametrize("is_majorizing", [False, True])
def test_degree_may_exceed_the_bits_of_a_mask(is_majorizing):
    for network, expected in (nx.complete_graph(90), 91), (nx.complete_bipartite_graph(70, 70), 2**71 - 1):
        proposal = run_pass(build_model(network), TruncationLevel(1e-3, 256, is_majorizing, 64))
        assert proposal.lower <= math.log(expected) <= proposal.upper
        assert (
            proposal.draw_batch(create_generator(), CancellationToken())[1].max() <= proposal.log_weight_bound
        )


def test_pass_respects_its_limits():
    model, level = build_model(nx.grid_2d_graph(30, 30)), TruncationLevel(1e-3, 256, False)
    assert run_pass(model, level, max_seconds=1e-3) is None
    with pytest.raises(MemoryLimitError, match="100000 bytes"):
        run_pass(model, level, max_bytes=100_000)


@pytest.mark.parametrize("thread_count", [1, 3])
def test_limits_cover_the_sum_over_the_strips(thread_count):
    model, level = build_ordered_model("grid", 400, 12), TruncationLevel(1e-3, 256, False)
    strips = split_into_strips(model.graph)
    seconds = run_pass(model, level, strips).pass_seconds
    assert run_pass(model, level, strips, thread_count, max_seconds=seconds)
    for fraction in 0.001, 0.99:
        assert run_pass(model, level, strips, thread_count, max_seconds=fraction * seconds) is None
    with pytest.raises(MemoryLimitError, match="1000 bytes"):
        run_pass(model, level, strips, thread_count, max_bytes=1000)


def test_front_moves_between_opposite_corners():
    network = nx.strong_product(nx.path_graph(30), nx.path_graph(30))
    cells = np.random.default_rng(3).permutation(list(network))
    shuffled = build_graph(nx.Graph({tuple(cell): network[tuple(cell)] for cell in cells.tolist()}))
    order, graph, component_starts = compute_order(shuffled)
    rows, columns = cells[order].T
    correlations = np.corrcoef(np.arange(900), [rows + columns, rows - columns])[0, 1:]
    assert abs(correlations).max() > 0.97 and component_starts.tolist() == [0]
    assert (abs(np.diff(cells[order][np.array(graph.get_edge_endpoints())], axis=0)).max(axis=2) == 1).all()


def test_order_is_a_relabeling_that_does_not_depend_on_the_thread_count():
    graph = build_graph(
        nx.disjoint_union(nx.grid_2d_graph(200, 200), nx.barabasi_albert_graph(2000, 5, seed=1))
    )
    (order, permuted, starts), (other_order, *_) = compute_order(graph), compute_order(graph, 3)
    expected = graph.induced_subgraph(order)
    assert (order == other_order).all() and starts.tolist() == [0, 40_000] and order[:40_000].max() < 40_000
    assert (permuted.indptr == expected.indptr).all() and (permuted.indices == expected.indices).all()
