import networkx as nx
import numpy as np
import pytest
from reference import (
    build_asymmetric_model,
    build_model,
    compute_exact_distribution,
    passes_chi_squared_test,
    unpack_lane_sets,
)

from isampler import Model
from isampler.jit.backends import SERIAL_BACKEND
from isampler.mcmc import replica_exchange
from isampler.mcmc.replica_exchange import Replicas, SweepModel, to_cluster_means
from isampler.runtime.cancellation import CancellationToken
from isampler.runtime.context import RandomStreams

TOKEN = CancellationToken()
TILTS = np.array([-0.9, -0.2, 0.0, 0.8])


def create_replicas(model, replica_count, backend=SERIAL_BACKEND, seed=1, class_count=1):
    classes = np.arange(model.graph.vertex_count) % class_count
    words = np.zeros((replica_count, model.graph.vertex_count, 8), np.uint64)
    generator = RandomStreams(seed, ()).create_generator(0)
    return Replicas(SweepModel.from_model(model, classes, class_count), words, generator, backend)


def get_lane_sets(replicas, index):
    words = np.empty_like(replicas.get_words()[index])
    words[replicas.model.order] = replicas.get_words()[index]
    return unpack_lane_sets(words[None])


def draw_ladder_samples(model, share_count):
    """Return samples by replica. With shared draws, only one lane of each cluster is used."""
    replicas, samples = create_replicas(model, len(TILTS)), [[] for _ in TILTS]
    lanes = [lane for lane in range(512) if share_count == 1 or lane % 64 < 8]
    for _ in range(20_000 // len(lanes)):
        replicas.run_exchange_rounds(TILTS, 1, 16, TOKEN, share_count=share_count)
        for index, replica_samples in enumerate(samples):
            replica_samples += map(get_lane_sets(replicas, index).__getitem__, lanes)
    return samples


@pytest.mark.parametrize(
    ("model", "share_count"), [(build_asymmetric_model(), 1), (build_model(nx.star_graph(9), 0.4), 8)]
)
def test_every_replica_has_its_stationary_distribution(model, share_count):
    for tilt, samples in zip(TILTS, draw_ladder_samples(model, share_count), strict=True):
        for error, is_expected in ((0, True), (0.1, False)):
            distribution = compute_exact_distribution(Model(model.graph, model.log_weights + tilt + error))
            assert passes_chi_squared_test(samples, distribution) == is_expected


def test_exchanges_move_a_frozen_replica_between_its_phases():
    model, tilts = build_model(nx.complete_bipartite_graph(6, 6), 40.0), np.linspace(-4, 0, 7)
    fractions = []
    for ladder in (tilts, tilts[-1:]):
        replicas = create_replicas(model, len(ladder))
        replicas.run_exchange_rounds(ladder, 1, 500, TOKEN)
        fractions.append(np.mean([min(members) < 6 for members in get_lane_sets(replicas, -1)]))
    assert fractions == pytest.approx([0.5, 1], abs=0.15)  # 6 standard errors


def test_measurements_count_the_classes_and_the_free_vertices():
    network = nx.gnp_random_graph(300, 0.01, seed=1)
    replicas = create_replicas(build_model(network, 3.0), 1, class_count=3)
    free_counts = replicas.allocate_free_counts(1)
    counts = replicas.run_exchange_rounds(np.zeros(1), 1, 2, TOKEN, free_counts, np.zeros(1, np.int64))
    for lane, members in list(enumerate(get_lane_sets(replicas, 0)))[::37]:
        assert counts[0, 0, :, lane].tolist() == np.bincount(np.array(list(members)) % 3).tolist()
        is_free = [members.isdisjoint(network[vertex]) for vertex in replicas.model.order.tolist()]
        assert free_counts[0, :, lane].tolist() == is_free


def test_lanes_of_different_clusters_share_no_draws():
    replicas = create_replicas(build_model(nx.empty_graph(64), 0.2), 1)
    sizes = replicas.run_exchange_rounds(np.zeros(1), 4000, 1, TOKEN)[:, 0, 0]
    assert sizes.var(axis=0).mean() == pytest.approx(64 * 5 / 36, rel=0.01)  # each lane is binomial
    correlations = np.corrcoef(to_cluster_means(sizes).T) - np.eye(64)
    assert np.abs(correlations).max() < 0.1  # 6 standard errors


def test_threads_give_the_same_bits(backend, monkeypatch):
    monkeypatch.setattr(replica_exchange, "MIN_SLICE_BLOCK_COUNT", 1)
    model = build_model(nx.gnp_random_graph(900, 0.004, seed=1), np.resize([0.3, 1.0, 4.0], 900))
    results = []
    for each in (SERIAL_BACKEND, backend):
        replicas = create_replicas(model, 3, each, class_count=2)
        free_counts, tilts = replicas.allocate_free_counts(1), np.array([0, 0.05, 0.1])
        counts = replicas.run_exchange_rounds(tilts, 3, 2, TOKEN, free_counts, np.array([-1, 0, -1]))
        sizes = replicas.run_annealing_sweeps(np.linspace(tilts, -tilts, 5), np.array([0, 1, 0]), TOKEN)
        results.append((counts, sizes, free_counts, replicas.get_words()))
    assert all(map(np.array_equal, *results, strict=True))
