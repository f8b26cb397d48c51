"""Small components in bulk, the deadline, and the hints in the reasons."""

import math
import re
import subprocess
import sys

import networkx as nx
import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st

import isampler
from isampler.errors import TimeLimitError
from isampler.graphs.submodel import Submodel
from isampler.methods.base import CandidatePlan, ResourceLimits, Task
from isampler.methods.exact.method import ExactMethod
from isampler.methods.exact.small_components import SmallComponentSolver, split_into_blocks
from isampler.planner.selection import MethodPlanningContext, Planner
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext


def create_solver(model, goal):
    return SmallComponentSolver(model, Task(goal), split_into_blocks(model.graph))


def propose_reply(network, max_memory=1 << 30, time_limit=None):
    planning = MethodPlanningContext(Planner([], max_memory), ExactMethod(), ExecutionContext(1, 1))
    planning.context.time_limit, planning.context.check_deadline = time_limit or math.inf, lambda: None
    submodel = Submodel.from_model(reference.build_model(network))
    limits = ResourceLimits(math.inf, max_memory)
    (reply,) = ExactMethod().propose_plans(submodel, Task("count"), limits, planning)
    return reply


@settings(max_examples=40)
@given(model=st.one_of(reference.models(8), reference.models(8, (1.0, 3.0, 2.0**53 - 1))))
def test_small_components_match_brute_force(model):
    distribution, context = reference.compute_exact_distribution(model), ExecutionContext()
    moments = create_solver(model, "moments").compute_moments(context)
    mean = math.fsum(p * len(s) for s, p in distribution.items())
    assert moments.log_count.lower <= reference.compute_log_count(model) <= moments.log_count.upper
    assert abs(moments.mean - mean) <= moments.mean_error < 1e-9
    assert moments.variance == pytest.approx(sum(p * (len(s) - mean) ** 2 for s, p in distribution.items()))
    values, error = create_solver(model, "marginals").compute_marginals(context)
    expected = [math.fsum(p for s, p in distribution.items() if v in s) for v in range(len(values))]
    assert np.abs(values - expected).max() <= error < 1e-9
    if model.integer_weights is not None:
        weights = model.integer_weights.tolist()
        (bounds,) = create_solver(model, "count").iter_bounds(0.1, 0.1, context)
        assert bounds.integer == sum(math.prod(weights[v] for v in s) for s in distribution)


def test_samples_of_small_components_follow_the_distribution():
    """The false-alarm rate is reference.FALSE_ALARM_RATE. Other weights are the negative control."""
    network, weights = nx.empty_graph(8), np.array([0.3, 1, 2, 1, 0.7, 4, 1, 1.5])
    network.add_edges_from([(0, 5), (5, 2), (2, 7), (1, 4)])
    model = reference.build_model(network, weights)
    generator = ExecutionContext(1).create_streams("test").create_generator(0)
    words = create_solver(model, "samples").draw_samples(generator, 20_001, CancellationToken())
    sets = reference.unpack_lane_sets(words)[:20_001]
    assert reference.passes_chi_squared_test(sets, reference.compute_exact_distribution(model))
    biased = reference.compute_exact_distribution(reference.build_model(network, 1.2 * weights))
    assert not reference.passes_chi_squared_test(sets, biased)


def test_small_components_combine_with_a_larger_one():
    network = nx.disjoint_union_all([nx.empty_graph(3000), nx.petersen_graph(), *[nx.path_graph(3)] * 500])
    assert isampler.count(network).integer == 2**3000 * 76 * 5**500


PEAK_MEMORY_SCRIPT = """
import numpy as np, isampler
graph = isampler.Graph.from_edges(range(2_000_000), np.empty(0, int), np.empty(0, int))
assert isampler.count(graph).integer == 1 << 2_000_000
assert isampler.count(graph, fugacity=0.5, log=True).guarantee == "exact"
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_two_million_isolated_vertices_take_under_400_megabytes():
    process = subprocess.run([sys.executable, "-c", PEAK_MEMORY_SCRIPT], capture_output=True, check=True)
    assert 1024 * int(process.stdout) < 400e6


def test_inline_count_checks_the_deadline():
    context = ExecutionContext()
    context.set_timeout(-1)
    with pytest.raises(TimeLimitError, match="time"):
        next(propose_reply(nx.path_graph(5)).solver.iter_bounds(0.1, 0.1, context))


def test_following_the_hint_gives_a_candidate():
    network = nx.grid_2d_graph(26, 26)
    hints = re.findall(r"`(\w+)=(\d+)`", propose_reply(network, time_limit=0.3).reason)
    reply = propose_reply(network, **{name: int(value) for name, value in hints})
    assert hints and isinstance(reply, CandidatePlan)


def test_intractable_graph_gets_no_hint():
    assert "`" not in propose_reply(nx.random_regular_graph(6, 400, seed=1), time_limit=1).reason
