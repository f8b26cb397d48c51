import math

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from reference import (
    build_model,
    compute_exact_distribution,
    compute_log_count,
    models,
    passes_chi_squared_test,
    unpack_lane_sets,
)

from isampler.graphs.model import Model
from isampler.graphs.reductions import reduce_model
from isampler.runtime.context import ExecutionContext


def draw_reference_samples(model, batch_count):
    """Return samples from the brute-force distribution, as words of shape (batches, n, 8)."""
    distribution = compute_exact_distribution(model)
    indicators = np.array(
        [[v in members for v in range(model.graph.vertex_count)] for members in distribution]
    )
    bits = np.random.default_rng(1).choice(indicators, (batch_count, 512), p=list(distribution.values()))
    packed = np.packbits(bits.transpose(0, 2, 1), axis=2, bitorder="little")
    return np.ascontiguousarray(packed).view(np.uint64)


@settings(max_examples=300)
@given(models())
def test_partition_function_is_preserved(model):
    reduction = reduce_model(model)
    log_count = reduction.log_factor + compute_log_count(reduction.reduced_model)
    assert abs(log_count - compute_log_count(model)) <= reduction.error + 1e-14


@pytest.mark.parametrize(
    ("network", "expected_count"),
    [
        (nx.star_graph(5000), 2**5000 + 1),
        (nx.complete_graph(600), 601),
        (nx.complete_bipartite_graph(300, 200), 2**300 + 2**200 - 1),
        (nx.complete_multipartite_graph(3, 4, 5, 6), 8 + 16 + 32 + 64 - 3),
        (nx.empty_graph(0), 1),
    ],
    ids=["star", "complete", "bipartite", "multipartite", "empty"],
)
def test_stars_cliques_and_twins_reduce_completely(network, expected_count):
    reduction = reduce_model(build_model(network))
    assert reduction.reduced_model.graph.vertex_count == 0
    assert abs(reduction.log_factor - math.log(expected_count)) <= reduction.error < 1e-6


def test_fan_graph_reduces_within_the_operation_budget():
    fan = nx.path_graph(20_000)
    fan.add_edges_from((-1, vertex) for vertex in range(20_000))
    assert reduce_model(build_model(fan)).reduced_model.graph.vertex_count == 0


def test_lifted_samples_have_the_exact_distribution():
    """At FALSE_ALARM_RATE. The negative control lifts samples with the wrong fugacities."""
    network = nx.cycle_graph(5)  # with non-adjacent twins, adjacent twins and a pendant triangle
    network.add_edges_from([(5, 0), (5, 2), (6, 2), (6, 3), (6, 4), (7, 0), (8, 7), (8, 0)])
    model = build_model(network, np.array([1, 0.5, 2, 1.5, 1, 3, 0.4, 1, 2]))
    reduction, generator = reduce_model(model), ExecutionContext(1).create_streams("test").create_generator(0)
    assert reduction.reduced_model.graph.vertex_count == 5

    def is_exact_after_lifting(reduced_model):
        lifted = reduction.lift_samples(draw_reference_samples(reduced_model, 100), generator)
        return passes_chi_squared_test(unpack_lane_sets(lifted), compute_exact_distribution(model))

    assert is_exact_after_lifting(reduction.reduced_model)
    assert not is_exact_after_lifting(Model.from_weights(reduction.reduced_model.graph))
