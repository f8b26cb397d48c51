import subprocess

import networkx as nx
import numpy as np
import pytest
from reference import build_graph, list_independent_sets

from isampler.errors import TimeLimitError
from isampler.graphs.model import Model
from isampler.methods.base import Incumbent, Task
from isampler.methods.maximum import INCUMBENT_KEY, branch_and_bound
from isampler.methods.maximum.branch_and_bound import BranchAndBoundMethod
from isampler.methods.maximum.clique_bound import build_clique_cover
from isampler.methods.maximum.elimination import ExactMaximumMethod
from isampler.methods.maximum.highs_worker import solve_program
from isampler.methods.maximum.milp import MilpMethod
from isampler.planner.selection import Planner
from isampler.runtime.context import ExecutionContext


def make_plan(method, graph, weights, context):
    model, planner = Model(graph, np.log(weights), weights), Planner([method], 2**30)
    planner.caches[model] = {INCUMBENT_KEY: Incumbent(np.zeros(len(weights), bool), int(weights.sum()))}
    return planner.make_plan(model, Task("maximum"), context)


def solve_from_empty_set(method, graph, weights, context=None):
    """Return the optimal set's mask, after checking it against the method's last bound."""
    context, is_member = context or ExecutionContext(1, 1), np.zeros(len(weights), bool)
    plan = make_plan(method, graph, weights, context)
    assert not plan.reason
    for candidate in plan.candidates:
        indices = candidate.submodel.vertex_indices
        start = Incumbent(is_member[indices], int(weights.sum()))
        *_, (is_member[indices], upper_bound) = candidate.solver.iter_incumbents(start, context)
        assert weights[indices][is_member[indices]].sum() == upper_bound
    assert not (is_member[graph.tails] & is_member[graph.indices]).any()
    return is_member


def iter_solved_problems(problem_count, max_weights):
    random = np.random.default_rng(2)
    for seed in range(problem_count):
        graph = build_graph(nx.gnp_random_graph(int(random.integers(5, 17)), random.choice([0.2, 0.5]), seed))
        weights = random.choice(max_weights) - random.integers(0, 3, graph.vertex_count)  # near ties
        yield graph, weights, max(weights[list(s)].sum() for s in list_independent_sets(graph))


@pytest.mark.parametrize(
    ("method", "max_weights", "problem_count"),
    [
        (BranchAndBoundMethod(), [3, 10, 2**57], 60),
        (ExactMaximumMethod(), [3, 10, 2**39], 60),
        (MilpMethod(), [10**7], 1),
    ],
    ids=["branch and bound", "exact", "milp"],
)
def test_method_agrees_with_brute_force(method, max_weights, problem_count):
    for graph, weights, expected in iter_solved_problems(problem_count, max_weights):
        assert weights[solve_from_empty_set(method, graph, weights)].sum() == expected


def test_highs_finds_a_set_exactly_if_one_exceeds_the_cutoff():
    for graph, weights, expected in iter_solved_problems(25, [3, 10, 10**7]):
        is_member, bound = solve_program(weights, *build_clique_cover(graph), expected - 1, np.inf)
        assert weights[is_member].sum() == expected == round(bound)
        assert round(solve_program(weights, *build_clique_cover(graph), expected, np.inf)[1]) <= expected


def test_unit_propagation_never_prunes_the_optimum():
    random = np.random.default_rng(3)
    for seed in range(150):
        graph = build_graph(nx.gnm_random_graph(44, int(random.integers(70, 200)), seed))
        weights = random.integers(*[(1, 2), (1, 4), (50, 100)][seed % 3], 44)
        methods = BranchAndBoundMethod(), ExactMaximumMethod()
        assert len({weights[solve_from_empty_set(method, graph, weights)].sum() for method in methods}) == 1


def test_parallel_search_agrees_with_elimination_and_ignores_the_thread_count(monkeypatch):
    monkeypatch.setattr(branch_and_bound, "PILOT_WORK", 0)
    monkeypatch.setattr(branch_and_bound, "PROBE_WORK", 0)
    graph, weights = build_graph(nx.random_regular_graph(4, 70, 3)), np.arange(70) % 3 + 1
    first, second = (
        solve_from_empty_set(BranchAndBoundMethod(), graph, weights, ExecutionContext(1, threads))
        for threads in (1, 3)
    )
    assert np.array_equal(first, second)
    assert weights[first].sum() == weights[solve_from_empty_set(ExactMaximumMethod(), graph, weights)].sum()


@pytest.mark.parametrize("method", [ExactMaximumMethod(), MilpMethod()], ids=["exact", "milp"])
def test_floating_point_methods_decline_long_weights(method):
    plan = make_plan(method, build_graph(nx.cycle_graph(5)), 2**50 + np.arange(5), ExecutionContext(1, 1))
    assert "`weights` have too many digits" in plan.reason


def test_timeout_kills_the_highs_process(monkeypatch):
    processes, start_process, context = [], subprocess.Popen, ExecutionContext(1, 1)
    graph, weights = build_graph(nx.random_regular_graph(8, 400, 1)), np.ones(400, np.int64)
    (candidate,) = make_plan(MilpMethod(), graph, weights, context).candidates
    build_clique_cover(graph)  # so that no compiler process starts below

    def start_and_expire(*arguments, **options):
        processes.append(start_process(*arguments, **options))
        context.set_timeout(0)
        return processes[-1]

    monkeypatch.setattr(subprocess, "Popen", start_and_expire)
    with pytest.raises(TimeLimitError, match="time limit"):
        list(candidate.solver.iter_incumbents(Incumbent(np.zeros(400, bool), 400), context))
    assert [process.poll() is not None for process in processes] == [True]
