"""The planner's choices, with methods from outside the package."""

import logging
import math
from dataclasses import dataclass, field

import networkx as nx
import numpy as np
import pytest
from reference import build_model

import isampler


@dataclass
class EdgelessSolver(isampler.Solver):
    vertex_count: int

    def iter_bounds(self, eps, delta, context):
        yield isampler.Bounds.from_integer(2**self.vertex_count)


class EdgelessMethod(isampler.Method):
    """Solves the isolated vertices of weight 1, each of which doubles the count."""

    name, goals = "edgeless", {"count": "exact"}

    def estimate_cost(self, model, task):
        return isampler.Cost(0.0)

    def propose_plans(self, submodel, task, limits, planning):
        isolated = submodel.select_vertices(
            (submodel.model.graph.degrees == 0) & (submodel.model.log_weights == 0)
        )
        if len(isolated):
            yield isampler.CandidatePlan(
                self.name, isolated, "exact", isampler.Cost(0.0), EdgelessSolver(len(isolated))
            )


@dataclass(eq=False)
class RecordingMethod(isampler.Method, isampler.Solver):
    """Proposes each component separately, claims ln Z = 1 for it, and records its arguments."""

    predicted_seconds: float = 0.0
    tolerances: list = field(default_factory=list)
    max_seconds: list = field(default_factory=list)
    name, goals, uses_reductions = "recording", {"log count": "proven"}, True

    def estimate_cost(self, model, task):
        return isampler.Cost(0.0)

    def propose_plans(self, submodel, task, limits, planning):
        self.max_seconds.append(limits.max_seconds)
        if self.predicted_seconds > limits.max_seconds:
            yield isampler.NotApplicable("too expensive", self.predicted_seconds)
            return
        while len(submodel):
            component = submodel.select_components(np.array([0]))
            submodel = submodel.remove_submodels([component])
            yield isampler.CandidatePlan(self.name, component, "proven", isampler.Cost(len(component)), self)

    def iter_bounds(self, eps, delta, context):
        self.tolerances.append((eps, delta))
        yield isampler.Bounds(1.0, 1 - math.atanh(eps), 1 + math.atanh(eps))


class DelegatingMethod(EdgelessMethod):
    name, goals = "delegating", {"count": "exact", "samples": "exact"}

    def propose_plans(self, submodel, task, limits, planning):
        yield planning.plan_subtask(submodel, task, limits)


@pytest.fixture
def register_method():
    cleanups = []
    yield lambda method: cleanups.append(isampler.register_method(method))
    for unregister in cleanups:
        unregister()


def test_registered_method_is_selected_automatically_and_by_name(register_method):
    network = nx.disjoint_union(nx.empty_graph(70), nx.path_graph(3))
    assert isampler.count(network).method == "exact"
    register_method(EdgelessMethod())
    result = isampler.count(network)
    assert (result.method, result.guarantee, result.integer) == ("edgeless+exact", "exact", 5 << 70)
    assert isampler.info(network).method == result.method
    assert isampler.count(nx.empty_graph(9), method="edgeless").integer == 512
    with pytest.raises(isampler.UnprovenError, match="no method"):
        isampler.count(nx.petersen_graph(), method="edgeless")
    with pytest.raises(isampler.InputError, match="not in use"):
        register_method(EdgelessMethod())


def test_subtask_is_planned_with_the_other_methods(register_method):
    register_method(DelegatingMethod())
    assert isampler.count(nx.petersen_graph(), method="delegating").integer == 76
    samples = isampler.sample(nx.path_graph(2), method="delegating", samples=100, seed=1)
    assert samples.guarantee == "exact" and set(samples) == {frozenset(), frozenset([0]), frozenset([1])}


def test_components_share_eps_and_delta():
    method, network = RecordingMethod(), nx.disjoint_union_all([nx.cycle_graph(size) for size in (5, 50, 7)])
    result = isampler.count(network, method=method, eps=0.1, delta=0.06)
    assert (result.guarantee, result.log_estimate) == ("proven", pytest.approx(3, abs=0.01))
    assert sum(delta for _, delta in method.tolerances) == pytest.approx(0.06)
    assert 0.98 * math.atanh(0.1) < sum(math.atanh(eps) for eps, _ in method.tolerances) < math.atanh(0.1)


def test_expensive_method_is_retried_only_after_alternatives_fail(register_method):
    register_method(method := RecordingMethod(predicted_seconds=1e9))
    assert "recording" not in isampler.count(nx.random_regular_graph(3, 600, seed=1), seed=1).method
    assert len(method.max_seconds) == 1
    assert isampler.info(nx.hypercube_graph(9), seed=1).method == "recording"
    assert method.max_seconds[-1] == math.inf


def test_planner_logs_costs_candidates_and_its_choice(caplog):
    with caplog.at_level(logging.INFO, "isampler"):
        isampler.count(nx.petersen_graph())
    assert all(text in caplog.text for text in ("anneal: cost estimate", "exact candidate", "selected exact"))


def test_annealing_respects_max_memory():
    with pytest.raises(isampler.UnprovenError, match="needs a `max_memory` of 600 kB"):
        isampler.count(nx.random_regular_graph(3, 2000, seed=1), method="anneal", max_memory=500_000)


def test_candidates_cannot_overlap_or_belong_to_another_model():
    class OverlappingMethod(EdgelessMethod):
        def propose_plans(self, *arguments):
            return 2 * list(super().propose_plans(*arguments))

    with pytest.raises(ValueError, match="overlap"):
        isampler.count(nx.empty_graph(3), method=OverlappingMethod())
    first, second = (isampler.Submodel.from_model(build_model(nx.path_graph(3))) for _ in range(2))
    with pytest.raises(ValueError, match=r"different (parent )?models"):
        first.remove_submodels([second])
    with pytest.raises(ValueError, match="graph"):
        first.replace_weights(build_model(nx.cycle_graph(3)))
