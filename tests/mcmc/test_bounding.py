from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from reference import (
    build_asymmetric_model,
    build_model,
    compute_exact_distribution,
    models,
    passes_chi_squared_test,
    unpack_lane_sets,
)

from isampler.mcmc.bounding import BoundingChain, ChainSimulation, find_coalescing_chain
from isampler.mcmc.clique_cover import build_sweep
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext

REGIONS = {"singles": None, "cliques": np.ones(8, bool), "both": np.arange(8) == 1}


def create_generator(seed=1):
    return ExecutionContext(seed).create_streams("test").create_generator(0)


def has_exact_samples(chain, word_count=200):
    samples, _ = chain.draw_exact_samples(create_generator(), word_count, CancellationToken())
    return passes_chi_squared_test(
        unpack_lane_sets(samples), compute_exact_distribution(build_asymmetric_model())
    )


@pytest.mark.parametrize("region", REGIONS)
@pytest.mark.parametrize("sweep_count", [0, 30])
def test_samples_are_exact_for_any_number_of_epochs(region, sweep_count):
    assert has_exact_samples(
        BoundingChain(*build_sweep(build_asymmetric_model(), REGIONS[region]), sweep_count)
    )


def test_failed_clique_draws_preserve_the_distribution():
    updates, phase_starts = build_sweep(build_asymmetric_model(), REGIONS["cliques"])
    assert has_exact_samples(BoundingChain(updates._replace(max_draw_count=1), phase_starts))


@pytest.mark.parametrize("region", ["singles", "both"])
def test_sweeps_by_color_class_give_exact_samples(region, backend, color_small_graphs):
    chain = BoundingChain(*build_sweep(build_asymmetric_model(), REGIONS[region]), backend=backend)
    assert len(chain.phase_starts) > 2
    assert has_exact_samples(chain, 100)


def test_discarding_uncoalesced_lanes_fails_the_distribution_test():
    model, generator, samples = build_asymmetric_model(), create_generator(), []
    chain = BoundingChain(*build_sweep(model))
    for _ in range(600):
        words, is_coalesced = chain.run_forward(5, generator, CancellationToken())
        samples += [
            members for members, keep in zip(unpack_lane_sets(words[None]), is_coalesced, strict=True) if keep
        ]
    assert not passes_chi_squared_test(samples, compute_exact_distribution(model))


@pytest.mark.parametrize("has_cliques", [False, True])
def test_threads_give_the_same_chain(has_cliques, backend, color_small_graphs):
    model = build_model(nx.gnm_random_graph(5000, 7000, seed=1), 0.8)
    chain = BoundingChain(*build_sweep(model, np.arange(5000) < 100 if has_cliques else None))
    expected, actual = (
        each.run_forward(18, create_generator(), CancellationToken())
        for each in (chain, replace(chain, backend=backend))
    )
    assert 0 < expected[1].sum() < 512
    assert np.array_equal(expected[0], actual[0]) and np.array_equal(expected[1], actual[1])


@settings(max_examples=40)
@given(models(weights=(1e-5, 0.3, 1.0, 4.0, 300.0)))
def test_bounds_enclose_a_copy_from_any_start(model):
    chain = BoundingChain(*build_sweep(model, np.ones(model.graph.vertex_count, bool)))
    enclosing, single = ChainSimulation(chain, 1), ChainSimulation(chain, 1)
    bounds, copy = enclosing.state.bounds[0], single.state.bounds[0]
    copy[:] = 0
    for vertex in max(compute_exact_distribution(model), key=len):
        copy[2 * vertex : 2 * vertex + 2] = 2**64 - 1
    for simulation in (enclosing, single):
        simulation.run_sweeps(2, CancellationToken(), chain.spawn_generators(create_generator(), 1))
    assert (copy[0::2] == copy[1::2]).all()
    assert not (bounds[0::2] & ~copy[0::2]).any()
    assert not (copy[0::2] & ~bounds[1::2]).any()
    assert (enclosing.get_differences()[0] == np.bitwise_or.reduce(bounds[0::2] ^ bounds[1::2])).all()


def test_pilot_reports_the_first_sweep_at_which_all_lanes_coalesce():
    chain = find_coalescing_chain(
        build_model(nx.grid_2d_graph(9, 9)), create_generator(), CancellationToken()
    ).chain
    masks = [
        chain.run_forward(chain.sweep_count - less, create_generator(), CancellationToken())[1]
        for less in (0, 1)
    ]
    assert [mask.all() for mask in masks] == [True, False]


def test_cliques_coalesce_where_single_vertices_do_not():
    model = build_model(nx.line_graph(nx.grid_2d_graph(20, 20)))
    assert (
        len(find_coalescing_chain(model, create_generator(), CancellationToken()).chain.updates.members) > 0
    )


def test_stalled_pilot_reports_the_uncoalesced_vertices():
    network = nx.disjoint_union(nx.hypercube_graph(10), nx.cycle_graph(9))
    pilot = find_coalescing_chain(build_model(network), create_generator(), CancellationToken())
    assert pilot.chain is None
    assert (pilot.uncoalesced_counts > 0).tolist() == [True] * 1024 + [False] * 9
