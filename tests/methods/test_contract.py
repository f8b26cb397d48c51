"""One harness for every registered method and each goal that it declares, against independent values."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import get_args

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from reference import (
    build_asymmetric_model,
    build_model,
    compute_exact_distribution,
    compute_log_count,
    list_independent_sets,
    models,
    passes_chi_squared_test,
    unpack_lane_sets,
)

from isampler import CandidatePlan, ExecutionContext, Model, ResourceLimits, Submodel, Task
from isampler.methods.base import Goal
from isampler.methods.edge_ratios import EdgeRatioMethod
from isampler.methods.registry import METHODS
from isampler.planner.selection import MethodPlanningContext, Planner
from isampler.runtime.cancellation import CancellationToken

EPS, DELTA, SAMPLE_COUNT, LEVEL_COUNT = 0.05, 1e-6, 8192, 2  # a false alarm has probability about 1e-6
STRENGTHS = ["unproven", "proven", "exact"]


def propose_candidates(method, model, goal):
    """Return the method's candidates when it has no alternative, and their context."""
    task, context = Task(goal, EPS, DELTA, SAMPLE_COUNT, LEVEL_COUNT), ExecutionContext(1, 1)
    planning = MethodPlanningContext(Planner([method], 1 << 30), method, context)
    replies = method.propose_plans(
        Submodel.from_model(model), task, ResourceLimits(math.inf, 1 << 30, True), planning
    )
    return [reply for reply in replies if isinstance(reply, CandidatePlan)], context


def find_contract_violations(method, model, goal):
    if goal in ("polynomial", "largest"):
        model = Model.from_weights(model.graph)
    elif goal == "heaviest":
        model = Model(model.graph, 0 * model.log_weights, np.rint(np.exp(model.log_weights)).astype(np.int64))
    candidates, context = propose_candidates(method, model, goal)
    covered = sorted(vertex for candidate in candidates for vertex in candidate.submodel.vertex_indices)
    violations = (
        [] if covered == list(range(model.graph.vertex_count)) else ["the candidates are no partition"]
    )
    for candidate in candidates:
        if (
            not STRENGTHS.index("proven")
            <= STRENGTHS.index(candidate.guarantee)
            <= STRENGTHS.index(method.goals[goal])
        ):
            violations.append(f"the guarantee is {candidate.guarantee}")
        elif not CHECKS[goal](candidate.solver, candidate.submodel.model, context):
            violations.append("the result is wrong")
    return violations


def has_valid_bounds(solver, model, context, expected=None):
    expected, history = expected or compute_log_count(model), list(solver.iter_bounds(EPS, DELTA, context))
    is_valid = all(bounds.lower - 1e-12 <= expected <= bounds.upper + 1e-12 for bounds in history)
    return is_valid and history[-1].width <= 2 * math.atanh(EPS) + 1e-12


def draw_words(solver, context):
    generator = context.create_streams("test").create_generator(0)
    return solver.create_sampler(context).draw_samples(generator, SAMPLE_COUNT, CancellationToken())


def has_exact_samples(solver, model, context, min_size=0):
    weights = {
        members: p for members, p in compute_exact_distribution(model).items() if len(members) >= min_size
    }
    expected = {members: weight / sum(weights.values()) for members, weight in weights.items()}
    samples = unpack_lane_sets(draw_words(solver, context))
    return set(samples) == set(expected) if len(expected) == 1 else passes_chi_squared_test(samples, expected)


def has_exact_largest_samples(solver, model, context):
    return has_exact_samples(solver, model, context, max(map(len, list_independent_sets(model.graph))))


def has_valid_marginals(solver, model, context):
    (values, error), distribution = solver.compute_marginals(context), compute_exact_distribution(model)
    expected = [
        math.fsum(p for members, p in distribution.items() if v in members) for v in range(len(values))
    ]
    return np.abs(values - expected).max() <= error + 1e-15


def has_valid_moments(solver, model, context):
    moments, distribution = solver.compute_moments(context), compute_exact_distribution(model)
    mean = math.fsum(p * len(members) for members, p in distribution.items())
    variance = math.fsum(p * (len(members) - mean) ** 2 for members, p in distribution.items())
    return (
        abs(moments.mean - mean) <= moments.mean_error + 1e-13
        and abs(moments.variance - variance) <= moments.variance_error + 1e-13
        and abs(moments.log_count.estimate - compute_log_count(model)) <= 1e-12
    )


def has_exact_coefficients(solver, model, context, level_count=None):
    min_size, counts = solver.compute_coefficients(context)
    expected = sorted(Counter(map(len, list_independent_sets(model.graph))).items(), reverse=True)
    return list(enumerate(counts, min_size))[::-1][:level_count] == expected[:level_count]


def has_exact_weight_levels(solver, model, context):
    totals = Counter(
        int(model.integer_weights[list(members)].sum()) for members in list_independent_sets(model.graph)
    )
    return (
        solver.compute_weight_levels(context)[:LEVEL_COUNT]
        == sorted(totals.items(), reverse=True)[:LEVEL_COUNT]
    )


CHECKS = {
    "count": has_valid_bounds,
    "log count": has_valid_bounds,
    "samples": has_exact_samples,
    "marginals": has_valid_marginals,
    "moments": has_valid_moments,
    "polynomial": has_exact_coefficients,
    "largest": lambda *arguments: has_exact_coefficients(*arguments, LEVEL_COUNT),
    "largest samples": has_exact_largest_samples,
    "heaviest": has_exact_weight_levels,
}
CASES = [
    pytest.param(method, goal, id=f"{method.name}-{goal}")
    for method in (*METHODS, EdgeRatioMethod("tight"))
    for goal in method.goals
    if math.isfinite(
        method.estimate_cost(build_asymmetric_model(), Task(goal)).seconds
    )  # not only complements
]


def reset_method(method):
    return EdgeRatioMethod("tight") if isinstance(method, EdgeRatioMethod) else method


def test_every_goal_has_a_check():
    assert {*CHECKS, "maximum"} == set(get_args(Goal))  # methods/maximum/ has tests of its own


@pytest.mark.parametrize(("method", "goal"), CASES)
@settings(max_examples=10)
@given(models(max_vertices=8))
def test_method_agrees_with_brute_force(method, goal, model):
    assert not find_contract_violations(reset_method(method), model, goal)


@dataclass(frozen=True)
class PerturbedMethod:
    """The negative control: a correct method that is given the graph without most edges of one vertex."""

    method: object

    def __getattr__(self, name):
        return getattr(self.method, name)

    def propose_plans(self, submodel, *arguments):
        model = submodel.parent_model
        tails, heads = model.graph.get_edge_endpoints()
        is_kept = ((tails != 2) | (heads == 3)) & (heads != 2)
        graph = type(model.graph).from_edges(model.graph.labels, tails[is_kept], heads[is_kept])
        for candidate in self.method.propose_plans(
            Submodel.from_model(replace(model, graph=graph)), *arguments
        ):
            yield replace(candidate, submodel=Submodel(model, candidate.submodel.vertex_indices))


@pytest.mark.parametrize(("method", "goal"), CASES)
def test_harness_rejects_a_perturbed_method(method, goal):
    assert not find_contract_violations(reset_method(method), build_asymmetric_model(), goal)
    violations = find_contract_violations(
        PerturbedMethod(reset_method(method)), build_asymmetric_model(), goal
    )
    assert violations == ["the result is wrong"]


def compute_strip_statistics(width, length, fugacity):
    """Return ln Z and the mean size on a grid, from its transfer matrix and that matrix's derivative."""
    rows = np.array([row for row in range(1 << width) if not row & row << 1])
    sizes, is_compatible = np.bitwise_count(rows), (rows[:, None] & rows) == 0
    weights, size_sums, log_count = 1.0 * (rows == 0), np.zeros(len(rows)), 0.0
    for _ in range(length):
        weights = is_compatible @ weights * fugacity**sizes
        size_sums = is_compatible @ size_sums * fugacity**sizes + sizes * weights
        log_count, size_sums, weights = (
            log_count + math.log(weights.sum()),
            size_sums / weights.sum(),
            weights / weights.sum(),
        )
    return log_count, size_sums.sum()


@pytest.mark.parametrize(
    ("method", "goal"),
    [case for case in CASES if case.values[1] in ("log count", "samples") and case.values[0] in METHODS],
)
def test_method_agrees_with_a_transfer_matrix_on_a_graph_that_needs_its_full_algorithm(method, goal):
    log_count, mean_size = compute_strip_statistics(14, 40, 1.3)
    (candidate,), context = propose_candidates(method, build_model(nx.grid_2d_graph(14, 40), 1.3), goal)
    assert candidate.guarantee == method.goals[goal]
    if goal == "log count":
        assert has_valid_bounds(candidate.solver, None, context, log_count)
    else:
        sizes = np.array(list(map(len, unpack_lane_sets(draw_words(candidate.solver, context)))))
        assert abs(sizes.mean() - mean_size) < 5 * sizes.std() / math.sqrt(SAMPLE_COUNT) < 0.5
