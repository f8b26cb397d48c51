"""Edge relaxation against brute force, with deletions forced on graphs that would not need them."""

import math
import pickle
import subprocess
import sys
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import (
    build_asymmetric_model,
    build_model,
    compute_exact_distribution,
    compute_log_count,
    compute_set_weights,
    models,
    passes_chi_squared_test,
    unpack_lane_sets,
)

import isampler
from isampler import Bounds, CandidatePlan, Cost, ExecutionContext, Solver, Submodel
from isampler.methods import registry
from isampler.methods.relaxation import acceptance
from isampler.methods.relaxation.acceptance import AcceptanceSequence, CoalescenceBounds, SamplingPlan
from isampler.methods.relaxation.kernels.acceptance import MIN_HUB_DEGREE, Schedule
from isampler.methods.relaxation.search import RelaxationSearch
from isampler.methods.relaxation.solver import RelaxationSolver
from isampler.runtime.cancellation import CancellationToken

EPS, DELTA = 0.05, 1e-6  # a correct count fails a test with probability DELTA
MODELS = {
    "asymmetric": build_asymmetric_model(),
    "dense": build_model(nx.gnp_random_graph(12, 0.6, seed=2), np.geomspace(0.2, 9, 12)),
    "regular": build_model(nx.random_regular_graph(4, 14, seed=1), np.linspace(0.8, 1.2, 14)),
    "bipartite": build_model(nx.complete_bipartite_graph(4, 6), np.linspace(3, 0.5, 10)),
}


def force_relaxation(model, min_gap, max_round_count=40):
    """Return the first candidate whose estimated gap is at least `min_gap`, or the search's last."""
    context = ExecutionContext(1, 1)
    search, candidate = RelaxationSearch(model, context), None
    for _ in range(max_round_count):
        candidate = search.run_rounds(math.inf, 10.0, context) or candidate
        if candidate.gap >= min_gap:
            break
        search.discard_best()
    return candidate


def compute_gap(model, relaxed):
    return compute_log_count(relaxed.core) + relaxed.log_factor - compute_log_count(model)


def get_adjacent_rows(indptr, indices, row):
    return indices[indptr[row] : indptr[row + 1]].tolist()


class ReferenceSolver(Solver):
    """Bounds from brute force. Like annealing on a stalled chain, it may have no upper bound."""

    def __init__(self, model, has_upper_bound):
        self.log_count, self.margin = compute_log_count(model), 1e-9 if has_upper_bound else 50

    def iter_bounds(self, eps, delta, context):
        yield Bounds(self.log_count, self.log_count - 1e-9, self.log_count + self.margin)


def build_solver(model, candidate):
    plans = [
        CandidatePlan(
            "reference",
            Submodel.from_model(each),
            "proven",
            Cost(1e-6),
            ReferenceSolver(each, each is not model),
        )
        for each in (model, candidate.relaxed.core)
    ]
    return RelaxationSolver(candidate, *plans, 1 << 30).measure_gap(ExecutionContext(1, 1))


def perturb_lifting(candidate):
    """The negative control: the later endpoints of the deleted edges get another weight."""
    proposal = candidate.relaxed.proposal
    probabilities = np.where(np.diff(proposal.deleted_indptr) > 0, 0.2, proposal.probabilities)
    return replace(
        candidate, relaxed=replace(candidate.relaxed, proposal=proposal._replace(probabilities=probabilities))
    )


@settings(max_examples=30)
@given(models(max_vertices=9), st.sampled_from([0.3, 1.0, 3.0]))
def test_proposal_is_proportional_to_the_weight_of_every_independent_set(model, min_gap):
    relaxed = force_relaxation(model, min_gap).relaxed
    proposal, rows = relaxed.proposal, np.argsort(relaxed.vertex_indices)
    core_weights = compute_set_weights(relaxed.core)
    probabilities = np.where(proposal.probabilities < 0, 1 + proposal.probabilities, proposal.probabilities)
    for members, expected in compute_set_weights(model).items():
        occupied = set(rows[list(members)].tolist())
        weight = core_weights[frozenset(row for row in occupied if row < proposal.core_size)]
        for row in range(proposal.core_size, len(rows)):
            clique = get_adjacent_rows(proposal.indptr, proposal.indices, row)
            assert max(clique, default=-1) < row
            if occupied.isdisjoint(clique):
                weight *= probabilities[row] if row in occupied else 1 - probabilities[row]
        assert weight * math.exp(relaxed.log_factor) == pytest.approx(expected, rel=1e-10)
    tested = {
        frozenset((row, other))
        for row in range(len(rows))
        for arrays in (proposal[1:3], proposal[4:6])
        for other in get_adjacent_rows(*arrays, row)
    }
    assert tested == {
        frozenset(rows[list(edge)].tolist()) for edge in zip(*model.graph.get_edge_endpoints(), strict=True)
    }


def test_forced_relaxations_delete_core_edges_and_keep_cliques():
    proposals = [force_relaxation(model, 0.3).relaxed.proposal for model in MODELS.values()]
    assert any(proposal.deleted_indptr[proposal.core_size] for proposal in proposals)
    assert any((np.diff(proposal.indptr)[proposal.core_size :] > 1).any() for proposal in proposals)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("min_gap", [0.3, 1.5])
def test_count_agrees_with_brute_force(name, min_gap):
    model = MODELS[name]
    candidate, expected = force_relaxation(model, min_gap), compute_log_count(model)
    assert compute_gap(model, candidate.relaxed) > 0.15
    history = list(build_solver(model, candidate).iter_bounds(EPS, DELTA, ExecutionContext(1, 1)))
    assert all(bounds.lower <= expected <= bounds.upper for bounds in history)
    assert history[-1].width <= 2 * math.atanh(EPS) and not history[-1].reason


@pytest.mark.parametrize("is_perturbed", [False, True])
def test_acceptance_bounds_contain_the_probability_unless_perturbed(is_perturbed):
    model = MODELS["bipartite"]
    candidate = force_relaxation(model, 1.5)
    gap = compute_gap(model, candidate.relaxed)
    plan = acceptance.plan_sampling(replace(candidate, gap=gap), 0.02, DELTA)
    candidate = perturb_lifting(candidate) if is_perturbed else candidate
    *_, (lower, upper, _) = acceptance.iter_acceptance_bounds(
        candidate, plan, DELTA, 300, 1 << 30, ExecutionContext(1, 1)
    )
    assert (lower <= -gap <= upper) != is_perturbed
    assert is_perturbed or upper - lower < 0.4


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("min_gap", "is_perturbed"), [(0.3, False), (1.5, False), (1.5, True)])
def test_samples_have_the_exact_distribution_unless_perturbed(name, min_gap, is_perturbed):
    model, context = MODELS[name], ExecutionContext(1, 1)
    candidate = force_relaxation(model, min_gap)
    sampler = build_solver(model, perturb_lifting(candidate) if is_perturbed else candidate).create_sampler(
        context
    )
    generator = context.create_streams("test").create_generator(0)
    words = pickle.loads(pickle.dumps(sampler)).draw_samples(generator, 16384, CancellationToken())
    assert passes_chi_squared_test(unpack_lane_sets(words), compute_exact_distribution(model)) != is_perturbed


@pytest.mark.parametrize(("delay", "is_valid"), [(200.0, True), (1.0, False)])
def test_upper_bound_covers_a_trapped_chain_only_with_its_true_delay(delay, is_valid):
    """A two-state chain restarts with probability 1/200 at each test, and is then accepted with 1e-4."""
    generator, test_count, probability = np.random.default_rng(1), 2000, 1e-4
    plan = SamplingPlan(Schedule(100, 1, test_count), 10, probability, 1.0, 1, 1)
    sequence = AcceptanceSequence(plan, CoalescenceBounds(1e-3, delay), DELTA)
    is_accepted = generator.random(100_000) < probability
    starts, counts = np.zeros(len(is_accepted), np.int64), np.zeros(len(is_accepted), np.int64)
    while (starts < test_count).any():
        ends = np.minimum(starts + generator.geometric(1 / 200, len(starts)), test_count)
        counts += is_accepted * (ends - starts)
        starts, is_accepted = ends, generator.random(len(starts)) < probability
    sequence.add_task(counts)
    upper = sequence.compute_log_bounds()[1]
    assert upper < 0 and (upper >= math.log(probability)) == is_valid


def test_coalescence_bounds_cover_the_exact_values_on_one_edge():
    """Only a sweep in which both endpoints propose to join leaves them uncoalesced, with probability p²."""
    model, context = build_model(nx.path_graph(2), 9.0), ExecutionContext(1, 1)
    candidate = force_relaxation(model, 0)
    plan = SamplingPlan(Schedule(0, 1, 1000), 8, 1.0, 1.0, 1, 1)
    failure_rate, delay = acceptance.bound_coalescence(candidate.chain, plan, 1.0, DELTA, context)
    survival = [0.9 * 0.81 ** (sweep - 1) for sweep in range(1, 9)]
    assert survival[-1] <= failure_rate <= 1.2 * survival[-1]
    assert sum(survival) / (1 - survival[-1]) <= delay <= 1.2 * sum(survival) / (1 - survival[-1])


def test_acceptance_bounds_contain_the_probability_on_a_graph_with_hubs():
    model = build_model(nx.gnp_random_graph(60, 0.8, seed=1), np.geomspace(0.02, 0.5, 60))
    candidate = force_relaxation(model, 0.1)
    assert candidate.relaxed.core.graph.degrees.max() >= MIN_HUB_DEGREE
    gap = compute_gap(model, candidate.relaxed)
    plan = acceptance.plan_sampling(replace(candidate, gap=gap), 0.02, DELTA)
    *_, (lower, upper, _) = acceptance.iter_acceptance_bounds(
        candidate, plan, DELTA, 60, 1 << 30, ExecutionContext(1, 1)
    )
    assert lower <= -gap <= upper < min(0.03 - gap, 0)


def test_bounds_do_not_depend_on_threads_or_batches():
    model = MODELS["dense"]
    solver = build_solver(model, force_relaxation(model, 1.5))
    histories = [
        list(replace(solver, max_bytes=max_bytes).iter_bounds(0.02, 0.05, ExecutionContext(1, thread_count)))
        for thread_count, max_bytes in ((1, 1 << 30), (3, 1))
    ]
    assert histories[0] == histories[1] and len(histories[0]) > 3


@pytest.fixture
def without_exact_methods(monkeypatch):
    methods = [method for method in registry.METHODS if method.name not in ("exact", "truncated")]
    monkeypatch.setattr("isampler.planner.selection.METHODS", methods)


@pytest.mark.usefixtures("without_exact_methods")
@pytest.mark.parametrize(("size", "density"), [(14, 0.5), (24, 0.8), (30, 1.0)])
def test_planted_heavy_set_is_counted_or_unproven(size, density):
    """The planted vertices have so many neighbors that a chain from the empty set rarely finds them."""
    network, generator = nx.gnp_random_graph(50, 0.3, seed=size), np.random.default_rng(size)
    network.add_edges_from(
        (50 + u, v) for u, v in np.argwhere(generator.random((size, 50)) < density).tolist()
    )
    expected = isampler.count(network, method="exact").log_estimate
    result = isampler.count(network, method="relaxed", delta=DELTA, seed=1, threads=1, best_effort=True)
    assert result.log_lower <= expected <= result.log_upper
    assert result.guarantee == "unproven" or abs(math.expm1(result.log_estimate - expected)) <= 0.1


@pytest.mark.usefixtures("without_exact_methods")
def test_stalled_components_are_proven_one_by_one():
    network = nx.disjoint_union(*(nx.random_regular_graph(7, 60, seed) for seed in (1, 2)))
    options = {"fugacity": 2.5, "seed": 1, "threads": 1, "exclude": [0], "include": [61]}
    assert isampler.count(network, method="anneal", best_effort=True, **options).guarantee == "unproven"
    result, expected = (
        isampler.count(network, method=method, delta=DELTA, **options) for method in ("relaxed", "exact")
    )
    assert result.guarantee == "proven" and result.log_lower <= expected.log_estimate <= result.log_upper


def test_auto_proves_and_samples_a_graph_on_which_the_chain_stalls():
    graph, stages = isampler.generate("regular", 180, 7, seed=1), set()
    result = isampler.count(graph, seed=1, threads=1, progress=lambda progress: stages.add(progress.stage))
    assert (result.guarantee, result.method) == ("proven", "relaxed")
    assert {"relaxing edges", "testing deleted edges"} <= stages
    samples = isampler.sample(graph, samples=10, seed=1, threads=1)
    tails, heads = graph.get_edge_endpoints()
    assert samples.guarantee == "exact" and not (samples.array[:, tails] & samples.array[:, heads]).any()


def test_infeasible_proof_still_lowers_the_upper_bound(monkeypatch):
    monkeypatch.setattr("isampler.methods.relaxation.cost_functions.UNPROVEN_SAMPLING_SECONDS", 0.05)
    graph = isampler.generate("regular", 500, 8, seed=1)
    relaxed, annealed = (
        isampler.count(graph, method=method, seed=1, threads=1, best_effort=True)
        for method in ("relaxed", "anneal")
    )
    assert relaxed.guarantee == "unproven" and "edge relaxation" in relaxed.reason
    assert annealed.log_lower < relaxed.log_upper < annealed.log_upper - 1


def test_memory_limit_is_respected():
    result = isampler.count(
        isampler.generate("regular", 180, 7, seed=1), method="relaxed", max_memory=100_000, best_effort=True
    )
    assert result.guarantee == "unproven" and "`max_memory`" in result.reason


def test_coalescing_graph_imports_no_relaxation_code():
    script = (
        "import sys, isampler; isampler.count(isampler.generate('regular', 400, 4, seed=1), seed=1);"
        "print(*(name for name in sys.modules if '.relaxation.' in name))"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert output.split() == ["isampler.methods.relaxation.method"]
