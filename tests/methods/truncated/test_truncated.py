"""Truncated elimination through the public functions, with each of its strategies."""

import math
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from reference import build_graph, build_model, compute_log_count, list_independent_sets, models

import isampler
from isampler.graphs.graph import Graph
from isampler.graphs.model import Model
from isampler.graphs.submodel import Submodel
from isampler.methods.base import NotApplicable, ResourceLimits, Solver, Task
from isampler.methods.truncated import cost_functions, counting, ordered_model, strategy_selection
from isampler.methods.truncated.method import TruncatedMethod
from isampler.planner.selection import MethodPlanningContext, Planner
from isampler.runtime import cost_model
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext

# ln Z of the 20×20 lattices, from the polynomials of Liu, Gao, Cain, Lukin and Wang (arXiv:2205.03718).
PUBLISHED = {
    "king": {0.3: 63.801589222, 1: 123.286826349, 3: 196.127840472, 10: 292.596461246, 100: 507.507139598},
    "grid": {0.3: 77.528159041, 1: 165.744240632, 3: 288.776358677, 10: 481.12071186, 100: 923.741957172},
}
UNPROVEN_CASES = {("grid", 10), ("grid", 100)}  # far above the critical fugacity, 3.80
GRID_30_LOG_COUNT = 370.832895899
HARD_SQUARE_CONSTANT = 1.5030480824753323


def generate_shuffled(*arguments, **options):
    graph = isampler.generate(*arguments, seed=1, **options)
    labels = np.random.default_rng(1).permutation(graph.vertex_count)
    return Graph.from_edges(range(graph.vertex_count), *labels[np.array(graph.get_edge_endpoints())])


def count_sets(graph, **options):
    defaults = {"method": "truncated", "seed": 1, "threads": 1, "delta": 1e-3}
    return isampler.count(graph, best_effort=True, log=True, **defaults | options)


def propose_plans(model, goal, max_seconds=math.inf, max_bytes=1 << 30):
    method, limits = TruncatedMethod(), ResourceLimits(max_seconds, max_bytes)
    planning = MethodPlanningContext(Planner([method], max_bytes), method, ExecutionContext(1, 1))
    return list(method.propose_plans(Submodel.from_model(model), Task(goal), limits, planning))


def bounds_contain(result, expected, tolerance=1e-8):
    return result.log_lower - tolerance <= expected <= result.log_upper + tolerance


@pytest.fixture
def strategies(monkeypatch):
    """The strategies that counts have used."""
    used, original = [], counting.BoundRefiner.iter_proven_bounds

    def record_strategy(self, pilot, sampler):
        used.append(self.cost_model.plan_sampling(pilot).strategy)
        return original(self, pilot, sampler)

    monkeypatch.setattr(counting.BoundRefiner, "iter_proven_bounds", record_strategy)
    return used


@pytest.mark.parametrize(("family", "fugacity"), [(name, x) for name, row in PUBLISHED.items() for x in row])
def test_bounds_contain_the_published_values(family, fugacity):
    result = count_sets(generate_shuffled(family, 20, 20), fugacity=fugacity)
    assert bounds_contain(result, PUBLISHED[family][fugacity])
    assert result.guarantee == ("unproven" if (family, fugacity) in UNPROVEN_CASES else "proven")


def test_accurate_pass_needs_no_sampling(strategies):
    result = count_sets(generate_shuffled("king", 20, 20), fugacity=0.3, eps=1e-5)
    assert strategies == ["deterministic"] and result.guarantee == "proven"
    assert bounds_contain(result, PUBLISHED["king"][0.3])


def test_bounded_weights_give_a_proof_where_the_chain_stalls(strategies):
    result = count_sets(generate_shuffled("king", 50, 50), fugacity=2)
    assert strategies == ["bounded"] and result.guarantee == "proven"
    assert bounds_contain(result, 1013.671, 0.005)


@pytest.mark.parametrize("is_large", [False, True])
def test_reciprocal_weights_give_the_same_proof_on_any_thread_count(strategies, is_large, monkeypatch):
    if is_large:  # strips, a compressed proposal, and one batch at a time
        monkeypatch.setattr(ordered_model, "MAX_SERIAL_VERTEX_COUNT", 1000)
        monkeypatch.setattr(ordered_model, "MAX_SMALL_VERTEX_COUNT", 1000)
        monkeypatch.setattr(counting, "MAX_CONCURRENT_BYTES", 0)
    graph = generate_shuffled("grid", 200, 200, periodic=True)
    serial, parallel = count_sets(graph), count_sets(graph, threads=3)
    assert strategies == ["reciprocal"] * 2 and replace(serial, seconds=0) == replace(parallel, seconds=0)
    assert serial.guarantee == "proven" and bounds_contain(serial, 200**2 * math.log(HARD_SQUARE_CONSTANT))


def test_subtask_completes_the_proof_if_the_bounds_do_not_converge(strategies, monkeypatch):
    monkeypatch.setattr(strategy_selection.StrategySelector, "_propose_without_chain", lambda *_: None)
    monkeypatch.setattr(cost_functions, "predict_upper_gap", lambda _, bets, *__: (bets, 9.0))
    monkeypatch.setattr(counting, "CLIQUE_WEIGHT_ERROR", 1e-2)
    result = count_sets(generate_shuffled("grid", 30, 30))
    assert strategies == ["reciprocal"] and result.guarantee == "proven"
    assert bounds_contain(result, GRID_30_LOG_COUNT)


def test_bimodal_distribution_is_unproven_and_blames_no_parameter():
    result = count_sets(nx.hypercube_graph(8), eps=1e-7, time_limit=1e4)
    assert result.guarantee == "unproven" and "too inaccurate" in result.reason and "`" not in result.reason
    assert result.log_lower <= 130 * math.log(2) and math.log(2**129 - 1) <= result.log_upper


def test_infeasible_eps_is_named_in_the_reason():
    result = count_sets(generate_shuffled("king", 8, 8), eps=1e-12)
    assert result.guarantee == "unproven" and "`eps`" in result.reason


@settings(max_examples=40, deadline=None, derandomize=True)
@given(models(12, (1e-300, 1e-5, 0.3, 1.0, 1.0, 7.5, 1e5, 1e300)))
def test_every_small_weighted_graph_is_proven(model):
    (candidate,) = propose_plans(model, "log count")
    assert candidate.guarantee == "proven"
    *_, bounds = candidate.solver.iter_bounds(0.01, 1e-4, ExecutionContext(1))
    log_weights = [sum(model.log_weights[list(members)]) for members in list_independent_sets(model.graph)]
    assert bounds.lower <= np.logaddexp.reduce(log_weights) <= bounds.upper <= bounds.lower + 0.021


def test_thousands_of_small_components():
    expected = 2000 * compute_log_count(build_model(nx.petersen_graph(), 2.0))
    endpoints, offsets = build_graph(nx.petersen_graph()).get_edge_endpoints(), 10 * np.arange(2000)[:, None]
    graph = Graph.from_edges(range(20_000), *((each + offsets).ravel() for each in endpoints))
    result = count_sets(graph, fugacity=2)
    assert result.guarantee == "proven" and bounds_contain(result, expected)
    assert isampler.sample(graph, fugacity=2, samples=3, method="truncated", seed=1).guarantee == "exact"


def test_small_component_beside_a_large_one_is_proven():
    result = count_sets(nx.disjoint_union(nx.grid_2d_graph(30, 30), nx.cycle_graph(5)), max_memory=5_000_000)
    assert result.guarantee == "proven" and bounds_contain(result, GRID_30_LOG_COUNT + math.log(11))


def test_intractable_component_does_not_affect_the_others():
    king = nx.strong_product(nx.path_graph(20), nx.path_graph(20))
    replies = propose_plans(build_model(nx.disjoint_union(king, nx.hypercube_graph(8))), "samples")
    (candidate,) = (reply for reply in replies if not isinstance(reply, NotApplicable))
    assert (len(replies), len(candidate.submodel), candidate.guarantee) == (2, 400, "exact")


def test_rejection_declares_a_rounding_error_that_grows_with_the_gap():
    model = Model.from_weights(generate_shuffled("king", 12, 12))
    (candidate,) = propose_plans(model, "samples")
    solver = replace(candidate.solver, pilot=candidate.solver.pilot._replace(width=2.0**40))
    assert solver.bound_rounding_error(model) == Solver().bound_rounding_error(model) + 2.0**-8


@pytest.mark.parametrize("max_bytes", [1000, 10_000, 1_000_000, 10_000_000])
def test_every_proposed_sampler_runs_within_the_memory_limit(max_bytes):
    (reply,) = propose_plans(build_model(nx.grid_2d_graph(16, 16)), "samples", max_bytes=max_bytes)
    assert isinstance(reply, NotApplicable) == (max_bytes <= 10_000)
    if isinstance(reply, NotApplicable):
        assert "`max_memory`" in reply.reason
    else:
        context = ExecutionContext(1, 1)
        generator = context.create_streams("test").create_generator(0)
        assert reply.solver.create_sampler(context).draw_samples(generator, 1, CancellationToken()).any()


def test_best_effort_marginals_survive_a_small_memory_limit():
    result = isampler.marginals(nx.hypercube_graph(8), max_memory=1000, best_effort=True, seed=1, threads=1)
    assert result.guarantee == "unproven" and len(result.marginals) == 256


@pytest.mark.parametrize("family", [("regular", 3000, 5), ("grid", 14, 14, 14)])
def test_nonplanar_graphs_are_left_to_a_fast_alternative(family):
    replies = propose_plans(Model.from_weights(generate_shuffled(*family)), "log count", max_seconds=0.05)
    assert replies and all(isinstance(reply, NotApplicable) for reply in replies)


def test_marginals_with_weights_and_conditions_match_exact_ones():
    graph = generate_shuffled("king", 9, 9, fill=0.9)
    weights = dict(enumerate(np.random.default_rng(2).lognormal(0.3, 1, graph.vertex_count).tolist()))
    options = {"weights": weights, "include": [3], "exclude": [5, 8], "seed": 1}
    expected = isampler.marginals(graph, method="exact", **options).marginals
    result = isampler.marginals(graph, method="truncated", eps=0.02, delta=1e-3, **options)
    assert result.guarantee == "proven"
    assert max(abs(result.marginals[vertex] - expected[vertex]) for vertex in expected) <= 0.02


def test_time_limit_that_prevents_a_proof_still_gives_close_bounds(monkeypatch):
    monkeypatch.setattr(ordered_model, "MAX_SMALL_VERTEX_COUNT", 1000)
    monkeypatch.setattr(cost_model, "PROPOSAL_CALL_SECONDS", 50.0)
    monkeypatch.setattr(cost_model, "MAX_ONLY_METHOD_SECONDS", 1e6)
    result = count_sets(generate_shuffled("grid", 100, 100), time_limit=100)
    assert result.guarantee == "unproven" and "`time_limit`" in result.reason
    assert bounds_contain(result, 4088.426, 1e-3) and result.log_upper - result.log_lower < 100


def test_small_memory_limit_leaves_valid_bounds():
    result = count_sets(generate_shuffled("king", 20, 20), max_memory=1000)
    assert result.guarantee == "unproven" and "`max_memory`" in result.reason
    assert bounds_contain(result, PUBLISHED["king"][1])


@pytest.mark.parametrize("max_width_ratio", [0, 10])
def test_count_is_proven_with_and_without_a_pilot_batch_on_the_full_graph(max_width_ratio, monkeypatch):
    monkeypatch.setattr("isampler.methods.truncated.ordered_model.MAX_CONFIRMATION_SECONDS", 0)
    monkeypatch.setattr("isampler.methods.truncated.pilot_runs.MAX_WIDTH_RATIO", max_width_ratio)
    (candidate,) = propose_plans(Model.from_weights(generate_shuffled("grid", 100, 100)), "log count")
    assert bool(candidate.solver.ordered.full_runner.adopted_levels) == bool(max_width_ratio)
    *_, bounds = candidate.solver.iter_bounds(0.1, 1e-4, ExecutionContext(1))
    assert bounds.lower <= 4088.426 <= bounds.upper <= bounds.lower + 0.201
