"""The method as the public functions use it, against published counts, closed forms and brute force."""

import math
import subprocess
import sys
from collections import Counter
from itertools import combinations, product

import networkx as nx
import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st

import isampler
from isampler.errors import InputError, UnprovenError
from isampler.graphs.submodel import Submodel
from isampler.methods.base import CandidatePlan, ResourceLimits, Task
from isampler.methods.exact import component_classification, contraction, engine_selection
from isampler.methods.exact.kernels.circuit import CircuitLimits
from isampler.methods.exact.method import ExactMethod
from isampler.methods.exact.query import Query
from isampler.planner.selection import MethodPlanningContext, Planner
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext

GIGABYTE = 1 << 30


def shuffle_graph(network):
    return reference.build_graph(network).induced_subgraph(np.random.default_rng(0).permutation(len(network)))


def propose_replies(graph, goal="count", max_seconds=math.inf, max_bytes=GIGABYTE, threads=None):
    planning = MethodPlanningContext(Planner([], max_bytes), ExactMethod(), ExecutionContext(1, threads))
    submodel = Submodel.from_model(reference.Model.from_weights(graph))
    limits = ResourceLimits(max_seconds, max_bytes)
    return list(ExactMethod().propose_plans(submodel, Task(goal), limits, planning))


def plan_engine(graph, **options):
    (candidate,) = propose_replies(graph, **options)
    return candidate.solver.engine


def count_exactly(graph, **options):
    return isampler.count(graph, method="exact", **options).integer


def build_king_graph(side):
    return nx.strong_product(nx.path_graph(side), nx.path_graph(side))


def build_board_graph(side, is_adjacent):
    pairs = combinations(product(range(side), repeat=2), 2)
    return nx.Graph((a, b) for a, b in pairs if is_adjacent(abs(a[0] - b[0]), abs(a[1] - b[1])))


@pytest.mark.parametrize(
    ("network", "expected"),
    [
        (nx.grid_2d_graph(10, 10), 2030049051145980050),  # OEIS A006506
        (nx.hypercube_graph(6), 19768832143),  # A027624
        (build_board_graph(8, lambda dx, dy: dx * dy == 0 or dx == dy), 118969),  # queens
        (nx.complete_graph(300), 301),
        (nx.complete_bipartite_graph(150, 140), 2**150 + 2**140 - 1),
        (nx.line_graph(nx.complete_graph(20)), 23758664096),  # matchings, A000085
        (nx.empty_graph(0), 1),
    ],
)
def test_known_counts(network, expected):
    result = isampler.count(shuffle_graph(network))
    assert (result.guarantee, result.integer) == ("exact", expected)


@pytest.mark.parametrize(("side", "expected"), [(8, 281571), (10, 32572756), (12, 5109144543)])
def test_maximum_sets_of_king_graphs_match_published_counts(side, expected):
    """OEIS A018807. The polynomial comes from residues, and the levels from digits of one limb or more."""
    graph = shuffle_graph(build_king_graph(side))
    result, integers = isampler.largest(graph, levels=2), isampler.polynomial(graph).integers
    assert (result.sizes[0], result.integers[0]) == (side**2 // 4, expected)
    assert result.integers == integers[:-3:-1]
    assert isampler.largest(graph, levels=20).integers == integers[:-21:-1]


@pytest.mark.parametrize("triangle_count", [60, 400])
def test_counts_of_maximum_sets_span_several_limbs(triangle_count):
    network = nx.disjoint_union_all([nx.complete_graph(3)] * triangle_count)
    assert isampler.largest(network, levels=2).integers == (
        3**triangle_count,
        triangle_count * 3 ** (triangle_count - 1),
    )
    assert isampler.count(network, maximal=True).integer == 3**triangle_count


@settings(max_examples=40)
@given(network=reference.networks(8), data=st.data(), complement=st.booleans(), line_graph=st.booleans())
def test_sizes_with_transforms_and_conditions(network, data, complement, line_graph):
    expected_graph = nx.complement(network) if complement else network
    line_graph = line_graph and expected_graph.number_of_edges() <= 12
    expected_graph = nx.line_graph(expected_graph) if line_graph else expected_graph
    vertices = st.sampled_from(list(network))
    selected = data.draw(st.lists(vertices, max_size=0 if line_graph else 3, unique=True))
    include, exclude = selected[2:], selected[:2]
    options = {"complement": complement, "line_graph": line_graph, "include": include, "exclude": exclude}

    def count_sizes(sets):
        return Counter(len(s) for s in sets if set(include) <= set(s) and not set(exclude) & set(s))

    independent = count_sizes([[], *nx.enumerate_all_cliques(nx.complement(expected_graph))])
    maximal = count_sizes(list(nx.find_cliques(nx.complement(expected_graph))) or [[]])
    result = isampler.largest(network, levels=3, **options)
    expected = sorted(independent.items(), reverse=True)[:3]
    assert list(zip(result.sizes, result.integers, strict=True)) == expected
    assert isampler.count(network, maximal=True, **options).integer == maximal.total()
    coefficients = isampler.polynomial(network, maximal=True, **options).integers
    assert +Counter(dict(enumerate(coefficients))) == maximal
    samples = isampler.sample(network, samples=5, size="max", seed=1, **options)
    assert {len(members) for members in samples} == {max(independent)}


def test_maximal_sets_of_larger_graphs():
    perrin = [3, 0, 2]
    while len(perrin) <= 500:
        perrin.append(perrin[-2] + perrin[-3])
    assert count_exactly(shuffle_graph(nx.cycle_graph(500)), maximal=True) == perrin[500]
    grid = nx.grid_2d_graph(3, 23)
    coefficients = isampler.polynomial(shuffle_graph(grid), maximal=True).integers
    assert count_exactly(grid, maximal=True) == sum(coefficients)
    network = nx.gnp_random_graph(150, 0.15, seed=1)
    assert count_exactly(network, maximal=True, complement=True) == len(list(nx.find_cliques(network)))
    assert count_exactly(nx.complete_graph(8), maximal=True, line_graph=True) == 105


def test_maximal_sets_with_loops_and_weights():
    looped = nx.Graph([(0, 1), (1, 1), (2, 2)])
    assert count_exactly(looped, maximal=True, loops="forbid") == 1  # {0}: no loop can be added
    assert count_exactly(looped, maximal=True, exclude=[2]) == 0
    assert count_exactly(nx.path_graph(3), maximal=True, weights=[2, 5, 3]) == 11
    with pytest.raises(InputError, match="maximal sets"):
        count_exactly(looped, maximal=True, fugacity=0.5)


@pytest.mark.parametrize(
    ("network", "row_state_count"),
    [
        (nx.grid_2d_graph(24, 24), 121393),
        (build_king_graph(24), 121393),
        (nx.grid_2d_graph(12, 12, True), 322**2),
    ],
)
def test_shuffled_lattices_cost_little_more_than_a_transfer_matrix(network, row_state_count):
    assert plan_engine(shuffle_graph(network)).unsliced.term_count < 2.5 * row_state_count * len(network)


def test_annealing_reduces_the_terms_of_a_cubic_graph_and_slices_fit_max_memory():
    """Minimum degree alone leaves more than 10¹⁰ terms."""
    graph, max_bytes = reference.build_graph(nx.random_regular_graph(3, 160, seed=1)), 20_000_000
    engine = plan_engine(graph)
    assert engine.unsliced.term_count < 3e8
    assert engine.unsliced.peak_bytes > 2 * max_bytes
    assert count_exactly(graph, max_memory=max_bytes, threads=2) == count_exactly(graph)


def test_concurrent_annealing_chains_give_one_order_on_any_thread_count(monkeypatch):
    monkeypatch.setattr(engine_selection, "MIN_CHAIN_SECONDS", 0.0005)
    graph = reference.build_graph(nx.random_regular_graph(3, 140, seed=1))
    first, second = (plan_engine(graph, threads=threads).unsliced.order for threads in (1, 3))
    assert np.array_equal(first, second)


def test_long_joins_are_split_into_at_least_16_tasks():
    query = Query(reference.build_model(nx.grid_2d_graph(34, 34)), Task("count"))
    order, limits = np.arange(34**2), CircuitLimits(1 << 12)
    unsliced = contraction.build_contraction(query.workloads[0], order, limits, CancellationToken())
    assert np.average(unsliced.task_counts, weights=unsliced.join_seconds) >= 16


MEMORY_GROWTH_SCRIPT = """
import isampler
def get_peak_bytes():
    return 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
isampler.count(isampler.generate("regular", 150, 3, seed=1), method="exact", max_memory=5_000_000, threads=2)
before = get_peak_bytes()
isampler.count(isampler.generate("regular", 200, 3, seed=1), method="exact", max_memory=50_000_000, threads=2)
print(get_peak_bytes() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_process_grows_by_at_most_max_memory():
    process = subprocess.run([sys.executable, "-c", MEMORY_GROWTH_SCRIPT], capture_output=True, check=True)
    assert 5_000_000 < int(process.stdout) < 1.1 * 50_000_000


def test_rejection_states_the_predicted_time():
    with pytest.raises(UnprovenError, match=r"would take (about|more than) \d"):
        isampler.largest(nx.grid_2d_graph(30, 30), time_limit=1)


def test_count_of_a_long_cycle_is_its_lucas_number():
    previous, lucas = 2, 1
    for _ in range(19_999):
        previous, lucas = lucas, previous + lucas
    assert isampler.count(nx.cycle_graph(20_000)).integer == lucas


def test_star_with_many_leaves_does_not_underflow():
    result = isampler.count(nx.star_graph(2000), fugacity=3, log=True)
    assert result.log_lower <= math.log(4**2000 + 3) <= result.log_upper < result.log_lower + 1e-9


def test_float_overflow_falls_back_to_extended_floats(monkeypatch):
    monkeypatch.setattr("isampler.methods.exact.query.MAX_ESTIMATED_BITS", math.inf)
    result = isampler.count(nx.star_graph(2000), log=True)
    assert result.log_lower <= math.log(2**2000 + 1) <= result.log_upper < result.log_lower + 1e-9
    (candidate,) = propose_replies(reference.build_graph(nx.star_graph(2000)), "marginals")
    assert candidate.solver.engine.uses_floats
    assert candidate.solver.compute_marginals(ExecutionContext()).values == pytest.approx([0] + [0.5] * 2000)


def test_underestimated_arena_grows(monkeypatch):
    monkeypatch.setattr(contraction, "LIMB_ESTIMATE_FACTOR", 0.01)
    assert count_exactly(nx.star_graph(500), fugacity=1000) == 1001**500 + 1000


def test_easy_components_are_accepted_beside_an_intractable_one(monkeypatch):
    monkeypatch.setattr(component_classification, "BALL_VERTEX_COUNT", 1000)
    network = nx.disjoint_union_all([nx.random_regular_graph(8, 1200, seed=1), *[nx.petersen_graph()] * 300])
    replies = propose_replies(reference.build_graph(network), "marginals", 1)
    (candidate,) = [reply for reply in replies if isinstance(reply, CandidatePlan)]
    assert (len(replies), candidate.submodel.vertex_indices.tolist()) == (2, list(range(1200, 4200)))
    assert candidate.solver.compute_marginals(ExecutionContext()).values == pytest.approx([18 / 76] * 3000)


@pytest.mark.parametrize("network", [nx.grid_2d_graph(24, 24), nx.gnp_random_graph(110, 0.2, seed=1)])
def test_deadline_cancels_a_long_count(network):
    (candidate,) = propose_replies(reference.build_graph(network), max_seconds=8)
    with pytest.raises(isampler.errors.TimeLimitError, match="time limit"):
        next(candidate.solver.iter_bounds(0.1, 0.1, ExecutionContext(time_limit=0.005)))
