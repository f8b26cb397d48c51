"""`fit` against brute force, and its command."""

import itertools
import json
import math

import networkx as nx
import numpy as np
import pytest
from cli_helpers import generate_edge_list, run_command
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import (
    build_asymmetric_model,
    build_graph,
    compute_exact_distribution,
    list_independent_sets,
    models,
    networks,
)
from scipy.optimize import linprog

import isampler
from isampler.analysis.estimation.marginals import CheckedMarginals
from isampler.analysis.fit import feasibility, fitter, infeasibility, kikuchi
from isampler.analysis.fit.kikuchi import KikuchiApproximation
from isampler.analysis.fit.state import FitState, Targets
from isampler.analysis.fit.stochastic_approximation import AdaptiveChains
from isampler.errors import InputError, TimeLimitError, UnprovenError
from isampler.planner.selection import Planner
from isampler.runtime.cancellation import CancellationToken


def compute_marginals(graph, fugacities):
    distribution = compute_exact_distribution(isampler.Model.from_weights(graph, np.array(list(fugacities))))
    vertices = range(graph.vertex_count)
    return np.array([math.fsum(p for members, p in distribution.items() if v in members) for v in vertices])


def compute_error(graph, result, targets):
    return np.abs(compute_marginals(graph, result.fugacities.values()) - targets).max()


def find_boundary_point(graph, seed):
    """Return a random point on the boundary of the independent set polytope, by a linear program."""
    direction, sets = (
        np.random.default_rng(seed).uniform(0.7, 1, graph.vertex_count),
        list_independent_sets(graph),
    )
    matrix = [[-float(vertex in members) for members in sets] for vertex in range(graph.vertex_count)]
    return direction / linprog(np.ones(len(sets)), matrix, -direction).fun


def build_targets(graph, values):
    return Targets(graph, np.full(graph.vertex_count, values), np.ones(graph.vertex_count))


def generate_disk_graph(point_count, seed):
    """Return a disk graph of mean degree about 8, and the size of the largest clique at each vertex."""
    graph = isampler.generate("geometric", point_count, math.sqrt(8 / math.pi / point_count), seed=seed)
    clique_sizes = np.ones(point_count)
    for clique in nx.find_cliques(nx.convert_node_labels_to_integers(graph.to_networkx())):
        clique_sizes[clique] = np.maximum(clique_sizes[clique], len(clique))
    return graph, clique_sizes


@settings(max_examples=20)
@given(models(8))
def test_fugacities_are_recovered_from_their_marginals(model):
    weights = np.exp(model.log_weights)
    targets = compute_marginals(model.graph, weights)
    result = isampler.fit(model.graph, targets)
    assert result.guarantee == "exact"
    assert list(result.fugacities.values()) == pytest.approx(weights, rel=1e-5)
    assert compute_error(model.graph, result, targets) <= result.largest_error


@settings(max_examples=20)
@given(networks(8, 5), st.integers(0, 1000))
def test_only_interior_targets_are_fitted(network, seed):
    boundary = find_boundary_point(graph := build_graph(network), seed)
    assert compute_error(graph, isampler.fit(graph, 0.995 * boundary), 0.995 * boundary) <= 0.001
    for factor in (1 + 1e-12, 1.0001, 1.2):
        with pytest.raises(InputError, match=r"infeasible|less than 1"):
            isampler.fit(graph, factor * boundary)


@pytest.mark.parametrize(
    ("network", "target", "message"),
    [
        (nx.complete_graph(3), 1 / 3, "form a clique"),
        (nx.lollipop_graph(4, 9), 0.6, "the 4 vertices '0', '1', '2', '3' form a clique"),
        (nx.cycle_graph(5), 0.45, "more than 2 of the 5 vertices"),
        (nx.cycle_graph(5), 0.4, "more than 2 of the 5 vertices"),
        (nx.disjoint_union(nx.path_graph(9), nx.cycle_graph(7)), 3 / 7, "more than 3 of the 7 vertices '9'"),
        (nx.petersen_graph(), 0.4, "no independent set contains more than"),
        (nx.wheel_graph(6), [0.25, *[0.31] * 5], r"weight above 2 on the 6 vertices '0' \(weight 2\)"),
    ],
)
def test_infeasible_targets_raise_input_error_with_certificate(network, target, message):
    with pytest.raises(InputError, match=message):
        isampler.fit(network, target, best_effort=True)


def test_undecided_targets_are_unproven(monkeypatch):
    for name in ("check_divergent_fugacities", "check_local_constraints"):
        monkeypatch.setattr(infeasibility, name, lambda *_: None)
    with pytest.raises(UnprovenError, match="boundary") as error:
        isampler.fit(nx.cycle_graph(5), 0.4)
    assert error.value.result.largest_error < 0.001 and not error.value.result.reachable
    assert run_command("fit --target 0.4 --best-effort", generate_edge_list("cycle 5"))[:2] == (3, "")


@settings(max_examples=30)
@given(networks(9), st.floats(0.01, 0.6))
def test_schedule_is_a_fractional_coloring(network, target):
    graph, slots = build_graph(network), np.zeros((len(network), 8), np.int64)
    is_feasible = feasibility.prove_feasible_by_schedule(build_targets(graph, target), slots)
    assert not (slots[graph.tails] & slots[graph.indices]).any()
    assert (np.bitwise_count(slots.view(np.uint64)).sum(axis=1)[is_feasible] > 512 * target).all()
    assert is_feasible.all() or target * (graph.degrees.max() + 1) > 0.95


@settings(max_examples=8)
@given(networks(9, 5), st.integers(0, 1000))
def test_local_checks_agree_with_the_linear_program(network, seed):
    boundary = find_boundary_point(graph := build_graph(network), seed)
    context, token = isampler.ExecutionContext(1, 1), CancellationToken()
    interior, exterior = build_targets(graph, 0.9999 * boundary), build_targets(graph, 1.0001 * boundary)
    infeasibility.check_local_constraints(interior, np.zeros(len(network)), context)
    ratios = feasibility.schedule_longest_queues(core := feasibility.find_core(exterior), token)
    assert ratios.min() <= 1
    with pytest.raises(infeasibility.InfeasibleTargetsError, match="array") as error:
        infeasibility.check_local_constraints(core, ratios, context)
    weights = np.bincount(error.value.vertex_indices, error.value.coefficients, len(network))
    max_sum = max(weights[list(members)].sum() for members in list_independent_sets(graph))
    assert max_sum == error.value.max_sum <= weights @ exterior.values


@settings(max_examples=20)
@given(networks(9), st.integers(0, 1000))
def test_kikuchi_approximation_is_exact_on_chordal_graphs(network, seed):
    graph, rng = build_graph(nx.complete_to_chordal_graph(network)[0]), np.random.default_rng(seed)
    weights, step = np.exp(rng.normal(0, 1, len(network))), rng.normal(0, 1e-5, len(network))
    marginals = compute_marginals(graph, weights)
    approximation = KikuchiApproximation(build_targets(graph, marginals))
    assert approximation.compute_fugacities() == pytest.approx(weights, rel=1e-7)
    residuals = compute_marginals(graph, weights * np.exp(step)) - marginals
    assert approximation.compute_newton_step(residuals) == pytest.approx(step, abs=1e-8)


def test_too_many_cliques_give_the_bethe_approximation(monkeypatch):
    monkeypatch.setattr(kikuchi, "MAX_MEMBER_COUNT", 1)
    approximation = KikuchiApproximation(build_targets(build_graph(nx.complete_graph(4)), 0.1))
    assert approximation.compute_fugacities() == pytest.approx([0.1 * 0.9**2 / 0.8**3] * 4)


def test_newton_step_is_positive_definite_on_a_lattice():
    approximation = KikuchiApproximation(build_targets(build_graph(nx.hypercube_graph(4)), 0.45))
    assert np.linalg.eigvalsh([approximation.compute_newton_step(row) for row in np.eye(16)]).min() > 0


@pytest.mark.parametrize(("method", "guarantee"), [("auto", "exact"), ("truncated", "proven")])
def test_disk_graph_is_fitted_near_the_clique_limit(method, guarantee):
    """The false-alarm rate is at most `delta`."""
    graph, clique_sizes = generate_disk_graph(400, 3)
    target = 0.99 / clique_sizes.max()
    result = isampler.fit(graph, target, eps=0.01, delta=1e-6, method=method, seed=1, threads=1)
    marginals = isampler.marginals(graph, weights=list(result.fugacities.values()), method="exact").marginals
    assert result.guarantee == guarantee
    assert max(abs(value - target) for value in marginals.values()) <= result.largest_error <= 0.01


def test_large_disk_graph_has_a_local_certificate():
    graph, clique_sizes = generate_disk_graph(1500, 1)
    with pytest.raises(InputError, match="infeasible: no independent set"):
        isampler.fit(graph, 0.99 / clique_sizes, threads=1)


def test_sampled_fit_has_its_proven_error():
    model = build_asymmetric_model()
    targets = compute_marginals(model.graph, np.exp(model.log_weights))
    options = {"eps": 0.01, "delta": 1e-6, "method": "coupling", "seed": 1}
    result = isampler.fit(model.graph, targets, threads=1, **options)
    assert (result.guarantee, result.reachable) == ("proven", True)
    assert compute_error(model.graph, result, targets) <= result.largest_error <= 0.01
    assert isampler.fit(model.graph, targets, threads=3, **options).fugacities == result.fugacities


def test_exact_and_sampled_components_are_fitted_together():
    network = nx.disjoint_union_all([nx.cycle_graph(5), nx.random_regular_graph(3, 300, 1), nx.path_graph(3)])
    result = isampler.fit(network, [0.39] * 5 + [0.1] * 300 + [0.25] * 3, eps=0.01, seed=1, threads=1)
    fugacities = list(result.fugacities.values())
    assert result.guarantee == "proven" and fugacities[-3:] == pytest.approx([0.5, 0.75, 0.5])
    assert compute_marginals(build_graph(nx.cycle_graph(5)), fugacities[:5]) == pytest.approx([0.39] * 5)
    assert fugacities[5:-3] == pytest.approx([0.1 * 0.9**2 / 0.8**3] * 300, rel=0.1)  # as on a tree


def test_time_limit_gives_an_error_bound_and_no_weights():
    command = "fit --target 0.2 --eps 1e-4 --time-limit 0.3 --best-effort"
    status, output, summary = run_command(command, generate_edge_list("grid 60 60"))
    assert (status, output) == (3, "") and "a longer --time-limit" in summary and "largest error" in summary


def test_cut_verification_keeps_its_error_bound(monkeypatch):
    def cut_run(progress):
        if progress.stage == "checking" and next(batch_indices) == 2:
            raise TimeLimitError

    batch_indices = itertools.count()
    monkeypatch.setattr(fitter, "_needs_chains", lambda _: False)
    graph, options = build_asymmetric_model().graph, {"delta": 1e-6, "method": "coupling", "seed": 1}
    result = isampler.fit(graph, 0.2, eps=1e-4, progress=cut_run, best_effort=True, **options)
    assert result.guarantee == "unproven" and compute_error(graph, result, 0.2) <= result.largest_error < 0.05


def test_newton_steps_repair_a_bad_start_and_verification_rejects_it_without_them(monkeypatch):
    adapt, graph = AdaptiveChains.adapt_fugacities, build_asymmetric_model().graph
    monkeypatch.setattr(AdaptiveChains, "adapt_fugacities", lambda *arguments: 1.25 * adapt(*arguments))
    assert compute_error(graph, isampler.fit(graph, 0.2, eps=0.01, method="coupling", seed=1), 0.2) <= 0.01
    monkeypatch.setattr(fitter, "MAX_LOG_STEP", 0)
    with pytest.raises(UnprovenError, match="did not come within") as error:
        isampler.fit(graph, 0.2, eps=0.01, method="coupling", seed=1)
    assert 0.01 < compute_error(graph, error.value.result, 0.2) <= error.value.result.largest_error


class InapplicableMethod(isampler.Method):
    name, goals, uses_reductions = "inapplicable", {"samples": "exact"}, True

    def estimate_cost(self, model, task):
        return isampler.Cost(1.0)

    def propose_plans(self, submodel, task, limits, planning):
        yield isampler.NotApplicable("there are no exact samples")


@pytest.fixture
def no_exact_samples(monkeypatch):
    monkeypatch.setattr("isampler.api.fit.resolve_methods", lambda *_: [InapplicableMethod()])


def test_best_effort_fit_is_checked_by_estimates(no_exact_samples):
    """Each estimate is within five standard errors, except with a probability of about 1e-5."""
    graph = build_asymmetric_model().graph
    result = isampler.fit(graph, 0.2, eps=0.005, best_effort=True, seed=1, threads=1)
    assert (result.guarantee, result.diagnostics.converged) == ("unproven", True)
    errors = np.abs(compute_marginals(graph, result.fugacities.values()) - list(result.marginals.values()))
    assert (errors <= 5 * np.array(list(result.marginals_stderr.values()))).all()
    assert max(compute_error(graph, result, 0.2), result.largest_error) <= 0.005


@pytest.mark.parametrize(
    ("option", "value", "failure", "status", "message"),
    [
        ("--best-effort", 0.2, "", 0, "largest error is estimated at 0.000"),
        ("--best-effort", 0.3, "", 3, "largest error is estimated at 0.1"),
        ("--best-effort", math.nan, "the chains disagree", 3, "the chains disagree"),
        ("", 0.2, "", 3, "try: --best-effort"),
    ],
)
def test_command_prints_only_checked_weights(
    option, value, failure, status, message, no_exact_samples, monkeypatch
):
    diagnostics = isampler.Diagnostics(not failure, 1.0, 1e4, 1000, 0.0, 1)
    estimate = CheckedMarginals(np.full(5, value), np.full(5, 1e-4), 0.0, diagnostics, failure)
    monkeypatch.setattr(fitter, "estimate_checked_marginals", lambda *_: estimate)
    command, cycle = f"fit --target 0.2 --eps 0.01 --seed 1 {option}", generate_edge_list("cycle 5")
    actual_status, output, summary = run_command(command, cycle)
    assert (actual_status, len(output.splitlines()), message in summary) == (status, 0 if status else 5, True)
    fields = json.loads(run_command(f"{command} --json", cycle)[1])
    assert (fields["largest_error"] <= 0.01) == (status == 0)
    assert (fields["marginals_stderr"] is None) == bool(failure or not option)
    assert not option or fields["diagnostics"]["converged"] == (not failure)


def test_chains_prove_feasibility_where_greedy_schedules_fail(monkeypatch):
    monkeypatch.setattr(fitter.Fitter, "_examine_core", lambda _: None)
    options = {"eps": 0.02, "method": "coupling", "seed": 1}
    assert isampler.fit(nx.cycle_graph(5), 0.37, **options).guarantee == "proven"
    with pytest.raises(InputError, match="more than 2 of the 5"):
        isampler.fit(nx.cycle_graph(5), 0.41, **options)


def test_hub_fugacity_may_span_the_float_range():
    expected = math.log(0.3 / 0.7) + 300 * math.log(0.7 / 0.4)
    assert math.log(isampler.fit(nx.star_graph(300), 0.3).fugacities[0]) == pytest.approx(expected)
    with pytest.raises(UnprovenError, match="above 1e304"):
        isampler.fit(nx.star_graph(500), 0.45)


def test_zero_targets_and_vertices_without_a_target():
    result = isampler.fit(nx.path_graph(4), {0: 0.3, 2: 0}, fugacity=2, weights={3: 5})
    assert result.fugacities == pytest.approx({0: 9 / 7, 1: 2, 2: 0, 3: 5})
    assert result.marginals[3] == pytest.approx(5 / 6) and result.targets[3] is None
    assert "2 of the 4 vertices have no target" in result.notes[-1]
    assert isampler.fit(nx.path_graph(3), 0).fugacities == {0: 0, 1: 0, 2: 0}
    assert isampler.fit(nx.path_graph(3), 0.75, exclude=[1]).fugacities == pytest.approx({0: 3, 1: 0, 2: 3})
    with pytest.raises(InputError, match="no vertex has a target"):
        isampler.fit(nx.path_graph(2), 0.1, weights=[1, 2])
    assert isampler.fit(nx.empty_graph(0), 0.5).guarantee == "exact"


@pytest.mark.parametrize("target", [1e-30, 1e-6, 0.999999])
def test_extreme_targets_are_fitted(target):
    result = isampler.fit(nx.empty_graph(2), target)
    assert result.fugacities[0] == pytest.approx(target / (1 - target), rel=1e-3, abs=0)


@pytest.mark.parametrize("target", ["1", "-0.1", "nan", "1e-201", "1/0", "0,3", "missing.txt"])
def test_invalid_target_exits_2(target):
    status, output, message = run_command(f"fit --target {target}", "1 2\n")
    assert (status, output) == (2, "") and "--target must be" in message


def test_output_is_readable_as_weights(tmp_path):
    points = "name,x,y\nhall 1,0,0\n-roof,1,0\n#3,1,1\nλ,2,1.5\n007,9,9\n"
    targets_path, weights_path = tmp_path / "targets.txt", tmp_path / "rates.tsv"
    targets_path.write_text("name,value\nhall 1,0.2\n-roof,0.3\n#3,1e-7\nλ,0\n007,0.9\n", "utf-8")
    status, output, summary = run_command(f"fit --radius 1.5 --target {targets_path}", points)
    assert status == 0, summary
    weights_path.write_text(output, "utf-8")
    status, output, summary = run_command(f"marginals --radius 1.5 --weights {weights_path} --json", points)
    assert status == 0, summary
    assert list(json.loads(output)["marginals"].values()) == pytest.approx([0.2, 0.3, 1e-7, 0, 0.9], abs=1e-8)
    fields = json.loads(run_command("fit --target 1/4 --json", "1 2\n")[1])
    assert fields["fugacities"] == pytest.approx({"1": 0.5, "2": 0.5}) and fields["largest_error"] < 1e-8


def test_congested_region_is_corrected_before_sampling():
    """Away from a nearly full 5-cycle, the graph is a path, so the corrected start is nearly exact."""
    graph = build_graph(nx.compose(nx.cycle_graph(5), nx.path_graph(range(4, 14))))
    targets = build_targets(graph, [0.39] * 5 + [0.1] * 9)
    planner, context = Planner([], 1 << 30), isampler.ExecutionContext(1, 1)
    instance = fitter.Fitter(FitState(targets), 1e-4, 0.05, False, planner, context)
    assert np.abs(compute_marginals(graph, instance.fugacities) - targets.values).max() > 0.01
    assert instance._correct_congested_region()
    assert compute_marginals(graph, instance.fugacities) == pytest.approx(targets.values, abs=1e-5)


def test_newton_gain_damps_an_overshooting_hessian(monkeypatch):
    compute_step, graph = KikuchiApproximation.compute_newton_step, build_asymmetric_model().graph
    monkeypatch.setattr(KikuchiApproximation, "compute_newton_step", lambda *args: 3 * compute_step(*args))
    monkeypatch.setattr(AdaptiveChains, "adapt_fugacities", lambda *_: None)  # their residual stays at 1
    assert (
        compute_error(graph, isampler.fit(graph, 0.27, eps=0.002, method="coupling", seed=1), 0.27) <= 0.002
    )
