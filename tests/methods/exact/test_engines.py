"""Every engine against brute force, for every goal."""

import math
from collections import Counter
from fractions import Fraction
from functools import partial, reduce

import networkx as nx
import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import build_model, compute_exact_distribution, list_independent_sets, passes_chi_squared_test

import isampler
from isampler.graphs.model import Model
from isampler.methods.base import Task
from isampler.methods.exact import batches, branching, circuits, contraction
from isampler.methods.exact.branching import BranchingEngine
from isampler.methods.exact.branching_workspace import BitGraph
from isampler.methods.exact.kernels.circuit import CircuitLimits
from isampler.methods.exact.query import Query
from isampler.methods.exact.slicing import Slicing
from isampler.methods.exact.solver import ExactSolver
from isampler.methods.exact.variable_elimination import EliminationEngine
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext

INTEGER_WEIGHTS = (1.0, 1.0, 2.0, 7.0, 2.0**53 - 1)
MAX_BYTES = 1 << 28
few_examples = settings(max_examples=15)


def create_random_order(query):
    return np.random.default_rng(query.graph.edges).permutation(query.vertex_count)


def create_elimination_engine(query, workload_index=0, cutset_size=0):
    order, workload = create_random_order(query), query.workloads[workload_index % len(query.workloads)]
    unsliced = contraction.build_contraction(workload, order, CircuitLimits(1 << 16), CancellationToken())
    slicing = Slicing(order, unsliced, unsliced.pass_seconds, tuple(order[::-1][:cutset_size].tolist()))
    return EliminationEngine(query, unsliced, MAX_BYTES, slicing)


def create_branching_engine(query, is_ordered=False, is_split=False):
    """With two buckets, the keys of the cache collide constantly."""
    order = create_random_order(query) if is_ordered and not query.model.maximal else None
    engine = BranchingEngine(query, BitGraph(query.graph, query.first_guard, order), 2)
    engine.set_predictions(100, MAX_BYTES)
    if is_split:
        engine.predicted_seconds = 2 * branching.MIN_SPLIT_SECONDS
    return engine


@pytest.fixture(autouse=True, scope="module")
def limit_subproblems():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(branching, "MAX_SUBPROBLEMS", 9)
        yield


FACTORIES = {
    "elimination": create_elimination_engine,
    "second workload": partial(create_elimination_engine, workload_index=1),
    "slices": partial(create_elimination_engine, cutset_size=3),
    "low-memory slices": partial(create_elimination_engine, workload_index=-1, cutset_size=3),
    "branching": create_branching_engine,
    "static order": partial(create_branching_engine, is_ordered=True),
    "subproblems": partial(create_branching_engine, is_split=True),
}
for_each_engine = pytest.mark.parametrize("factory", FACTORIES.values(), ids=FACTORIES)


def create_solver(factory, model, goal, level_count=1):
    return ExactSolver(factory(Query(model, Task(goal, level_count=level_count))))


def compute_bounds(factory, model, goal="count", threads=1):
    (bounds,) = create_solver(factory, model, goal).iter_bounds(0.1, 0.1, ExecutionContext(threads=threads))
    return bounds


def compute_coefficients(factory, model, goal="polynomial", level_count=1, threads=1):
    solver = create_solver(factory, model, goal, level_count)
    return solver.compute_coefficients(ExecutionContext(threads=threads))


def compute_marginals(factory, model, threads=1):
    return create_solver(factory, model, "marginals").compute_marginals(ExecutionContext(threads=threads))


def count_by_size(sets):
    sizes = Counter(map(len, sets))
    return [sizes[size] for size in range(max(sizes, default=0) + 1)]


@for_each_engine
@few_examples
@given(model=st.one_of(reference.models(14, weights) for weights in (INTEGER_WEIGHTS, (1.0,), (3.0,))))
def test_integer_counts(factory, model):
    weights = model.integer_weights.tolist()
    expected = sum(math.prod(weights[v] for v in members) for members in list_independent_sets(model.graph))
    assert compute_bounds(factory, model).integer == expected


@for_each_engine
@few_examples
@given(model=reference.models(12))
def test_real_counts_and_moments_lie_within_their_bounds(factory, model):
    fugacities = [Fraction(weight) for weight in np.exp(model.log_weights)]
    weights = {s: math.prod(fugacities[v] for v in s) for s in list_independent_sets(model.graph)}
    total, first, second = (sum(w * len(s) ** power for s, w in weights.items()) for power in range(3))
    moments = create_solver(factory, model, "moments").compute_moments(ExecutionContext())
    for bounds in (compute_bounds(factory, model, "log count"), moments.log_count):
        assert bounds.lower <= math.log(total) <= bounds.upper < bounds.lower + 1e-10
    assert abs(moments.mean - first / total) <= moments.mean_error < 1e-10
    assert abs(moments.variance - second / total + (first / total) ** 2) <= moments.variance_error < 1e-9


@for_each_engine
@few_examples
@given(model=reference.models(14, (1.0,)), level_count=st.sampled_from([1, 2, 3, 99]), is_small=st.booleans())
def test_polynomials_and_their_leading_terms(factory, model, level_count, is_small):
    expected = count_by_size(list_independent_sets(model.graph))
    assert compute_coefficients(factory, model) == (0, expected)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("isampler.methods.exact.query.MAX_TRIVIAL_BOUND_VERTICES", 99 * is_small)
        min_size, counts = compute_coefficients(factory, model, "largest", level_count)
    assert (min_size, counts) == (max(len(expected) - level_count, 0), expected[-level_count:])


@pytest.mark.parametrize("maximal", [False, True])
@settings(max_examples=5)
@given(model=reference.models(5, (1.0,)), copy_count=st.integers(50, 150))
def test_coefficients_that_need_different_prime_counts(model, copy_count, maximal):
    """The polynomial of a disjoint union of copies is a power."""
    network = model.graph.to_networkx()
    network.add_edge("a", "b")
    sets = [set(members) for members in list_independent_sets(isampler.read_graph(network))]
    factor = count_by_size([s for s in sets if not (maximal and any(s < other for other in sets))])
    expected = reduce(np.convolve, [np.array(factor, object)] * copy_count).tolist()
    union = Model.from_weights(isampler.read_graph(nx.disjoint_union_all([network] * copy_count)), 1, maximal)
    assert compute_coefficients(create_elimination_engine, union) == (0, expected)


@for_each_engine
@few_examples
@given(model=reference.models(11, (1.0, 1.0, 2.0, 3.0, 1.0, 5.0)))
def test_maximal_sets(factory, model):
    """A weight of 5 encodes 0: that vertex is in no set, and needs a neighbor in it."""
    graph, weights = model.graph, model.integer_weights % 5
    neighborhoods = [{v, *graph.get_neighbors(v).tolist()} for v in range(graph.vertex_count)]
    sets = [list(s) for s in list_independent_sets(graph) if all(s & n for n in neighborhoods)]
    sets = [members for members in sets if all(weights[members])]
    expected = sum(math.prod(weights[members].tolist()) for members in sets)
    assert compute_bounds(factory, Model.from_weights(graph, weights, maximal=True)).integer == expected
    unweighted = Model.from_weights(graph, weights > 0, maximal=True)
    assert compute_coefficients(factory, unweighted) == (0, count_by_size(sets))


@for_each_engine
@few_examples
@given(model=reference.models(13))
def test_marginals(factory, model):
    distribution, (values, error) = compute_exact_distribution(model), compute_marginals(factory, model)
    expected = [sum(p for members, p in distribution.items() if v in members) for v in range(len(values))]
    assert np.abs(values - expected).max() <= error < 1e-9


@pytest.mark.parametrize("is_ordered", [False, True])
@pytest.mark.parametrize("tape_work", [0, 30, 400])
def test_marginals_when_the_tape_overflows(is_ordered, tape_work):
    """Subproblems are split again, and a static order falls back to one count for each vertex."""
    model = build_model(nx.gnp_random_graph(18, 0.25, seed=2), np.linspace(0.1, 5, 18))
    engine = create_branching_engine(Query(model, Task("marginals")), is_ordered)
    engine._tape_work = tape_work
    values, error = ExactSolver(engine).compute_marginals(ExecutionContext())
    expected, expected_error = compute_marginals(create_elimination_engine, model)
    assert np.abs(values - expected).max() <= error + expected_error < 1e-9


def test_marginals_of_subproblems_do_not_depend_on_the_thread_count():
    model = build_model(nx.gnp_random_graph(40, 0.2, seed=1), np.linspace(0.1, 5, 40))
    first, second = (compute_marginals(FACTORIES["subproblems"], model, threads) for threads in (1, 3))
    assert np.array_equal(first.values, second.values) and first.error == second.error


def test_tiny_marginals_keep_their_relative_precision():
    model = build_model(nx.path_graph(3), np.array([1.0, 1e40, 1e-30]))
    values = compute_marginals(create_branching_engine, model).values
    assert values == pytest.approx([1e-40, 1, 2e-70], rel=1e-12, abs=0)


def compute_weight_levels(factory, graph, weights, level_count):
    model = Model(graph, np.zeros(graph.vertex_count), np.array(weights, np.int64))
    return create_solver(factory, model, "heaviest", level_count).compute_weight_levels(ExecutionContext())


@for_each_engine
@settings(max_examples=30)
@given(model=reference.models(13), level_count=st.sampled_from([1, 2, 3, 7, 60]), data=st.data())
def test_weight_levels(factory, model, level_count, data):
    choices = data.draw(st.sampled_from([(0, 1, 2, 3), (0,), (4,), (1, 10, 11, 2**55, 2**55 + 1)]))
    weights = [data.draw(st.sampled_from(choices)) for _ in model.log_weights]
    totals = Counter(sum(weights[v] for v in members) for members in list_independent_sets(model.graph))
    expected = sorted(totals.items(), reverse=True)[:level_count]
    assert compute_weight_levels(factory, model.graph, weights, level_count) == expected


@pytest.mark.parametrize(
    ("name", "triangle_count"), [("branching", 33), ("branching", 42), ("slices", 34), ("elimination", 700)]
)
def test_weight_levels_with_counts_beyond_a_float(name, triangle_count):
    """3³³ < 2⁵³ < 3³⁴, and 3⁷⁰⁰ overflows a float. The last vertex has the weight 5."""
    network = nx.disjoint_union_all([nx.complete_graph(3)] * triangle_count + [nx.empty_graph(1)])
    graph, weights = reference.build_graph(network), [2] * 3 * triangle_count + [5]
    top = 2 * triangle_count + 5, 3**triangle_count
    expected = [top, (top[0] - 2, triangle_count * top[1] // 3)]
    for level_count in (1, 2):
        assert compute_weight_levels(FACTORIES[name], graph, weights, level_count) == expected[:level_count]


def draw_sets(factory, model, goal, seed, sample_count=20_000):
    context = ExecutionContext(seed)
    sampler = create_solver(factory, model, goal).create_sampler(context)
    generator = context.create_streams("test").create_generator(0)
    first, second = (sampler.draw_samples(generator.copy(), sample_count, CancellationToken()) for _ in "ab")
    assert np.array_equal(first, second)
    return reference.unpack_lane_sets(first)[:sample_count]


@for_each_engine
def test_samples_follow_the_distribution(factory):
    """The false-alarm rate is reference.FALSE_ALARM_RATE. Other weights are the negative control."""
    network, weights = nx.gnp_random_graph(13, 0.5, seed=1), np.resize([0.3, 1, 2, 1, 0.7, 4, 1, 1.5], 13)
    sets = draw_sets(factory, build_model(network, weights), "samples", 1)
    assert passes_chi_squared_test(sets, compute_exact_distribution(build_model(network, weights)))
    assert not passes_chi_squared_test(sets, compute_exact_distribution(build_model(network, 1.2 * weights)))


@for_each_engine
def test_samples_of_the_maximum_sets_are_uniform(factory):
    """The negative control decides each vertex with probability 1/2 if both choices can be completed."""
    model = build_model(nx.disjoint_union(nx.path_graph(8), nx.cycle_graph(5)))
    maximum_sets = [members for members in list_independent_sets(model.graph) if len(members) == 6]
    uniform, rng = dict.fromkeys(maximum_sets, 1 / len(maximum_sets)), np.random.default_rng(0)
    assert passes_chi_squared_test(draw_sets(factory, model, "largest samples", 2), uniform)

    def draw_biased_set(candidates):
        for vertex in range(13):
            branches = [[s for s in candidates if (vertex in s) == value] for value in (False, True)]
            candidates = branches[rng.integers(2)] if all(branches) else candidates
        return candidates[0]

    assert not passes_chi_squared_test([draw_biased_set(maximum_sets) for _ in range(500)], uniform)


@for_each_engine
def test_extreme_weights_neither_overflow_nor_underflow(factory):
    model = Model(reference.build_graph(nx.path_graph(4)), np.array([1e4, -1e4, 1e4, 1e4]))
    bounds = compute_bounds(factory, model, "log count")
    assert bounds.lower <= 2e4 + math.log(2) <= bounds.upper < bounds.lower + 1e-9
    assert compute_marginals(factory, model).values == pytest.approx([1, 0, 0.5, 0.5])
    moments = create_solver(factory, model, "moments").compute_moments(ExecutionContext())
    assert moments.mean == pytest.approx(2)


@pytest.mark.parametrize("seed", range(2))
def test_split_joins_on_short_tapes_agree_with_branching(monkeypatch, seed):
    monkeypatch.setattr(contraction, "MIN_TASK_SECONDS", 1e-5)
    monkeypatch.setattr(contraction, "MIN_DIAGRAM_RATIO", 1)
    monkeypatch.setattr(circuits, "MAX_TERMS", 100)
    monkeypatch.setattr(circuits, "MAX_BLOCKS", 7)
    monkeypatch.setattr(batches, "INLINE_SECONDS", 0)
    network, slices = nx.random_regular_graph(4, 32, seed=seed), FACTORIES["slices"]
    unweighted, model = build_model(network), build_model(network, np.arange(1.0, 33) ** 5)
    expected = compute_bounds(create_branching_engine, model)
    assert compute_bounds(create_elimination_engine, model, threads=3) == expected
    assert compute_bounds(slices, model, "log count", threads=3) == compute_bounds(slices, model, "log count")
    for goal in ("polynomial", "largest"):
        expected = compute_coefficients(create_branching_engine, unweighted, goal)
        assert compute_coefficients(create_elimination_engine, unweighted, goal, threads=3) == expected
    expected = compute_marginals(create_branching_engine, model).values
    serial, parallel = (compute_marginals(create_elimination_engine, model, threads) for threads in (1, 3))
    assert serial.values == pytest.approx(expected) and np.array_equal(serial.values, parallel.values)
