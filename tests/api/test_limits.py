"""Extreme parameters, deadlines, and inputs that can be read only once."""

import copy
import io
import math
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest

import isampler
from isampler.analysis.fit.feasibility import prove_feasible_by_margin
from isampler.analysis.fit.state import Targets
from isampler.errors import UnprovenError
from isampler.planner.execution import Plan

PATH = [("a", "b"), ("b", "c")]


def test_log_count_bounds_are_nonnegative():
    assert isampler.count(PATH, fugacity=1e-100, log=True).log_lower == 0
    assert isampler.scan(PATH, 1e-100)[0].log_lower == 0


@pytest.mark.parametrize("options", [{"fugacity": 2**53 + 1}, {"weights": [2**53 + 1, 1, 1]}])
def test_rounded_integer_weights_get_a_note(options):
    result = isampler.count(PATH, **options)
    assert result.integer is None and "float64" in result.notes[-1]


@pytest.mark.parametrize("function", [isampler.count, isampler.marginals, isampler.scan, isampler.mixing])
@pytest.mark.parametrize("name", ["eps", "delta"])
def test_subnormal_tolerances_are_rejected(function, name):
    with pytest.raises(isampler.InputError, match=f"`{name}` must be at least 1e-100"):
        function(PATH, **{name: 5e-324})


def test_stream_of_weights_serves_every_graph():
    sources = [io.BytesIO(b"1 2\n"), io.BytesIO(b"1 3\n")]
    collection = isampler.Collection(sources, weights=io.BytesIO(b"1 5\n"))
    assert [outcome.result.integer for outcome in collection.apply(isampler.count)] == [7, 7]


def test_only_an_unseeded_sampler_is_reseeded_when_copied():
    for seed, expected in ((None, False), (1, True)):
        sampler = isampler.Sampler(nx.path_graph(30), seed=seed, threads=1)
        first, second = (copy.deepcopy(sampler).draw(20).sets for _ in range(2))
        assert (first == second) == expected


@pytest.mark.parametrize("options", [{}, {"weights": {0: 3, 4: 0.5}, "include": [0, 2], "exclude": [6]}])
def test_rows_after_the_deadline_have_valid_bounds(options):
    network, fugacities = nx.cycle_graph(9), [1, 0, 0.01, 2, 1e9]
    expired = {"time_limit": 1e-9, "best_effort": True}
    results = isampler.count_at(network, fugacities, **expired, **options)
    for result, expected in zip(results, isampler.count_at(network, fugacities, **options), strict=True):
        assert result.log_lower <= expected.log_estimate <= result.log_upper < math.inf
    assert "time limit" in results[-1].reason


def test_repr_shows_the_samples():
    samples = isampler.sample(PATH, size="max", seed=1)
    assert repr(samples) == "Samples([{'a', 'c'}], count=1, guarantee='exact', seed=1)"


def test_margin_requires_a_positive_lower_bound():
    targets = Targets(isampler.read_graph(nx.empty_graph(1)), np.array([0.1]), np.ones(1))
    assert not prove_feasible_by_margin(targets, np.array([1e-304]), np.zeros(1)).any()


def test_tilt_beyond_float64_requires_the_exact_method():
    options = {"weights": [1e300, 1e-300, 1e-300], "size": 3, "seed": 1, "threads": 1}
    assert isampler.sample(nx.empty_graph(3), **options)[0] == {0, 1, 2}
    with pytest.raises(UnprovenError, match="beyond the range"):
        isampler.sample(nx.empty_graph(3), method="coupling", **options)


def test_best_effort_marginals_survive_a_failed_sampler(monkeypatch):
    def raise_memory_error(plan, context):
        raise UnprovenError("not enough memory")

    monkeypatch.setattr(Plan, "create_reduced_sampler", raise_memory_error)
    assert isampler.marginals(PATH, method="coupling", best_effort=True).reason == "not enough memory"


def test_graph_weights_are_used_and_exclude_other_weights():
    graph = replace(isampler.read_graph(PATH), weights=np.array([2, np.nan, 3]))
    assert isampler.count(graph).integer == 13
    for options in ({"weights": [1, 1, 1]}, {"line_graph": True}):
        with pytest.raises(isampler.InputError, match="cannot be combined with `weight_attribute`"):
            isampler.count(graph, **options)
