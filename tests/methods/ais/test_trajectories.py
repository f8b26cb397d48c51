"""The identities E[W] = Z forward and E[1/W] = 1/Z backward, and the kernel that samples the paths."""

import math
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from reference import (
    build_asymmetric_model,
    build_model,
    compute_exact_distribution,
    compute_log_count,
    models,
)

from isampler.jit.bit_parallel import allocate_zeroed_words, encode_probabilities
from isampler.mcmc.bounding import BoundingChain
from isampler.mcmc.clique_cover import build_sweep
from isampler.methods.ais import kernels
from isampler.methods.ais.schedule import Schedule
from isampler.methods.ais.trajectories import Batch, PathSampler, PathWeights
from isampler.methods.ais.vertex_classes import SweepLayout, TiledGraph, build_layout
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import ExecutionContext


def build_sampler(model, layout=None):
    layout = layout or build_layout(model)
    schedule = Schedule.from_layout(layout)
    random_lag = np.random.default_rng(1).normal(0, 0.3, schedule.log_free_polynomials.shape)
    graphs, streams = (
        (TiledGraph(layout), TiledGraph(layout.reverse_order())),
        ExecutionContext(1).create_streams("test"),
    )
    schedule = replace(schedule, log_free_polynomials=random_lag)
    return PathSampler(layout, graphs, schedule, streams, BoundingChain(*build_sweep(model)))


def enumerate_paths(layout, tables, start):
    """Return the probability, the log weight and the end of every path from `start`, under these tables."""
    paths = [(1.0, 0.0, start)]
    for encoded, per_member, per_free in zip(*tables, strict=True):
        for vertex, index in zip(layout.order.tolist(), layout.vertex_classes, strict=True):
            neighbors = set(layout.model.graph.get_neighbors(vertex).tolist())
            occupation = encoded[index] + (math.copysign(1, encoded[index]) < 0)
            free = [
                (p, log + per_free[index], members) for p, log, members in paths if not members & neighbors
            ]
            paths = [path for path in paths if path[2] & neighbors]
            paths += [(p * (1 - occupation), log, members - {vertex}) for p, log, members in free]
            paths += [
                (p * occupation, log + per_member[index], members | {vertex}) for p, log, members in free
            ]
    return paths


@settings(max_examples=25)
@given(models(max_vertices=4))
def test_both_identities_hold_over_all_paths(model):
    sampler = build_sampler(model)
    end_terms = sampler.compute_end_terms(3)[np.argsort(sampler.layout.order)]
    forward = enumerate_paths(sampler.layout, sampler.compute_tables(Batch(0, 3), 0, 3)[0], frozenset())
    mean = sum(p * math.exp(log + end_terms[list(end)].sum()) for p, log, end in forward)
    assert math.log(mean) == pytest.approx(compute_log_count(model), abs=1e-12)
    mean, tables = 0, sampler.compute_tables(Batch(0, 3, is_backward=True), 0, 3)[0]
    for start, probability in compute_exact_distribution(model).items():
        weight = sum(
            p * math.exp(log) for p, log, _ in enumerate_paths(sampler.layout.reverse_order(), tables, start)
        )
        mean += probability * weight * math.exp(-end_terms[list(start)].sum())
    assert math.log(mean) == pytest.approx(-compute_log_count(model), abs=1e-12)


@pytest.mark.parametrize("is_backward", [False, True])
def test_tables_do_not_depend_on_the_launch_size(is_backward):
    sampler, batch = build_sampler(build_asymmetric_model()), Batch(0, 9, is_backward)
    pieces = zip(sampler.compute_tables(batch, 0, 4)[0], sampler.compute_tables(batch, 4, 5)[0], strict=True)
    for expected, halves in zip(sampler.compute_tables(batch, 0, 9)[0], pieces, strict=True):
        np.testing.assert_allclose(np.concatenate(halves), expected, atol=1e-14)


def assert_unbiased(sampler, is_backward):
    expected = compute_log_count(sampler.layout.model) * (-1 if is_backward else 1)
    batches = (sampler(Batch(number, 6, is_backward, 80), CancellationToken()) for number in range(300))
    ratios = np.exp(np.concatenate([weights.get_observations() for weights in batches]) - expected)
    error = 5 * ratios.std() / math.sqrt(len(ratios))  # a false alarm has probability about 1e-6
    assert abs(ratios.mean() - 1) < error < 0.03


@pytest.mark.parametrize("is_backward", [False, True])
def test_sequential_sweeps_give_unbiased_weights(is_backward):
    assert_unbiased(build_sampler(build_asymmetric_model()), is_backward)


@pytest.mark.parametrize("is_backward", [False, True])
def test_sweeps_by_color_class_give_unbiased_weights(is_backward, color_small_graphs):
    sampler = build_sampler(build_asymmetric_model())
    assert sampler.layout.segment_colors is not None
    assert_unbiased(sampler, is_backward)


@pytest.mark.parametrize("is_backward", [False, True])
def test_threads_give_the_same_weights(is_backward, backend, color_small_graphs):
    weights = np.random.default_rng(1).choice([0.3, 0.7], 12_000)
    sampler = replace(
        build_sampler(build_model(nx.gnm_random_graph(12_000, 15_000, seed=1), weights)), is_pilot=True
    )
    parallel = replace(sampler, backend=backend, chain=replace(sampler.chain, backend=backend))
    expected, actual = (
        each(Batch(0, 24, is_backward, 40), CancellationToken()) for each in (sampler, parallel)
    )
    assert np.isfinite(expected.logs).all()
    assert np.array_equal(expected.logs, actual.logs) and np.array_equal(
        expected.free_counts, actual.free_counts
    )


def run_one_sweep(model, log_odds, generator, monkeypatch):
    """Return the words after one sequential sweep from the empty set, and the weights 1e4 N + F."""
    size = model.graph.vertex_count
    layout = SweepLayout(model, np.arange(size), np.array([0, size]), np.zeros(1, int), None)
    sampler, weights = build_sampler(model, layout), PathWeights()
    tables = kernels.SweepTables(
        encode_probabilities(np.array([[log_odds]])), np.array([[1e4]]), np.array([[1.0]])
    )
    monkeypatch.setattr(PathSampler, "compute_tables", lambda *_: (tables, np.zeros((1, 1))))
    words = allocate_zeroed_words(sampler.graphs[0].row_count + 1)
    words[-1] = 2**64 - 1
    return sampler._run_sweeps(Batch(0, 1), words, generator, weights, CancellationToken())[
        :size
    ], weights.logs


@pytest.mark.parametrize(
    ("size", "edge_count"), [(1, 0), (5, 5), (64, 0), (257, 900), (2048, 0), (3000, 3000)]
)
def test_kernel_counts_members_and_free_vertices(size, edge_count, monkeypatch):
    model = build_model(nx.gnm_random_graph(size, edge_count, seed=1))
    words, totals = run_one_sweep(
        model, 0.3, ExecutionContext(1).create_streams("test").create_generator(0), monkeypatch
    )
    members = np.unpackbits(words.view(np.uint8), axis=1, bitorder="little").astype(int)
    free = [~members[[u for u in model.graph.get_neighbors(v) if u < v]].any(axis=0) for v in range(size)]
    assert (members <= free).all()
    assert (totals == 1e4 * members.sum(axis=0) + np.sum(free, axis=0)).all()


@pytest.mark.parametrize("size", [2, 9, 100])
def test_random_bits_are_shared_only_between_different_lanes_of_one_group(size, monkeypatch):
    """Without edges, a sweep shows the draws. Two uses of one draw agree in all 64 sweeps."""
    model, generator = (
        build_model(nx.empty_graph(size)),
        ExecutionContext(1).create_streams("test").create_generator(0),
    )
    sweeps = np.stack([run_one_sweep(model, 0.0, generator, monkeypatch)[0] for _ in range(64)])
    bits = np.unpackbits(sweeps.view(np.uint8), axis=2, bitorder="little")
    histories = (
        np.packbits(bits.transpose(2, 1, 0).copy()).view(np.uint64).reshape(512, size)
    )  # by lane and vertex
    assert all(len(set(lane)) == size for lane in histories.tolist())
    groups = [
        np.isfinite(PathWeights(np.where(np.arange(512) == lane, 0, -np.inf)).get_observations()).argmax()
        for lane in range(512)
    ]
    uses = {
        (history, group) for lane, group in zip(histories.tolist(), groups, strict=True) for history in lane
    }
    assert len(uses) == len(np.unique(histories))
